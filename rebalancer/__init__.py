"""Moves Kubernetes pods to where they belong, without downtime."""

__version__ = "0.1.0"
