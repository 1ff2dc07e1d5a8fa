"""Learned models for three graph problems: `ranking`, `placement` and `scheduling`."""

from tpuml.core.errors import InputError

__all__ = ["InputError"]
