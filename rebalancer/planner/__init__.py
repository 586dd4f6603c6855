"""Snapshot, policy and time in; moves and refusals out."""
