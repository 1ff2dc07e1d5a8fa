"""From designs to shards, from shards to a model, and tuning that to one design."""
