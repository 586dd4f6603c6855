"""The policy file: its schema, its defaults, and import from the descheduler."""
