"""One module a goal."""
