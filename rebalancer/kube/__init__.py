"""The gateway to the API server."""
