"""Electrostatic global placement, in JAX."""
