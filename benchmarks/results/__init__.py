"""What a run achieves, and what it costs in disruption, on a real control plane."""
