"""XLA programs: reading them, and following their values."""
