"""Users' files: reading them, and writing results that appear whole."""
