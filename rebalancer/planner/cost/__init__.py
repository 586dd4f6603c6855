"""How well a pod is placed on each node."""
