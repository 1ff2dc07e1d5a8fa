"""Searching a space of parameters with few measurements."""
