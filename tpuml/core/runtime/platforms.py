"""What differs between a CPU and an accelerator while a step is traced."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

import jax

from tpuml.core.errors import InputError, option
from tpuml.core.settings import Precision

_TARGET: ContextVar[str | None] = ContextVar("target", default=None)
_FIRST_WITH_BFLOAT16 = 8
"""NVIDIA's compute capability. XLA refuses bfloat16 products on a T4, V100 or P100."""


def on_accelerator() -> bool:
    return (_TARGET.get() or jax.default_backend()) != "cpu"


def on_one_cpu() -> bool:
    return not on_accelerator() and jax.device_count() == 1


@contextmanager
def tracing_for(platform: str) -> Iterator[None]:
    """Inside, steps are traced as they would be on that platform, to be lowered for it."""
    token = _TARGET.set(platform)
    try:
        yield
    finally:
        _TARGET.reset(token)


def has_bfloat16() -> bool:
    platform = _TARGET.get() or jax.default_backend()
    if platform != "gpu":
        return platform == "tpu"
    found = (re.match(r"(\d+)\.", str(getattr(device, "compute_capability", ""))) for device in jax.devices())
    return all(major and int(major[1]) >= _FIRST_WITH_BFLOAT16 for major in found)


def check_precision(precision: Precision) -> None:
    """For training, where it is the user's choice. A finished model runs in float32 wherever it must."""
    if precision == "bfloat16" and on_accelerator() and not has_bfloat16():
        raise InputError(f"{jax.devices()[0].device_kind} has no bfloat16; use {option('precision', 'float32')}")


def computing_in(precision: Precision) -> AbstractContextManager[None]:
    """With bfloat16, matrix products round their operands to it and accumulate in float32. All else stays float32."""
    rounded = precision != "float32" and has_bfloat16()
    return jax.default_matmul_precision("BF16_BF16_F32" if rounded else "float32")
