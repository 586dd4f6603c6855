"""What `run`, `watch` and `drain` do between connecting and reporting."""
