"""What tpuml stores: shards and model files, and their versioned headers."""
