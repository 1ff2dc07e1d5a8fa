"""Users' own programs: as graphs, timed under layout configs, and tuned."""
