"""From problems to shards, and from shards to a model."""
