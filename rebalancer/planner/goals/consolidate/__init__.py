"""The goal `consolidate`: empty whole nodes, for the autoscaler to remove."""
