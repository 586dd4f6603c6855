"""What the cluster autoscaler will do with a node."""
