"""The policy of the paper on one-shot priority sampling."""
