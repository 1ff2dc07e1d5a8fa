"""From labelled graphs to shards, and from shards to a model."""
