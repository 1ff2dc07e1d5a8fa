"""A problem as flat arrays, and what runs on those: list scheduling, priority rules and lower bounds."""
