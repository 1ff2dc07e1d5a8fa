"""Learned models for three graph problems: `ranking`, `placement` and `scheduling`."""

from tpuml.core.errors import InputError
from tpuml.core.runtime.process import configure_process

__all__ = ["InputError", "configure_process"]
