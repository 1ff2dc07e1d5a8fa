"""The rankers: what the networks see, the networks, and scoring configs with them."""
