"""Views of a plan, a run and an audit."""
