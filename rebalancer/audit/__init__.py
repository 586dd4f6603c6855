"""Findings that no move can fix."""
