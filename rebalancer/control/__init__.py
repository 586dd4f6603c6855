"""The plan-and-wave loop of `run` and `watch`."""
