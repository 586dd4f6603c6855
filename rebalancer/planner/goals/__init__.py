"""What moves are for. `ranking.py` lists the goals."""
