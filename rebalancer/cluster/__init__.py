"""Typed, slim Kubernetes objects, and the snapshot that holds them."""
