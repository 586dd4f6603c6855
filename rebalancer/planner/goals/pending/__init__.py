"""The goal `pending`: make room for pods that the scheduler has turned away."""
