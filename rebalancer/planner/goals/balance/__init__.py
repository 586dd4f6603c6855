"""The goal `balance`: even load within a pool, by the fewest moves."""
