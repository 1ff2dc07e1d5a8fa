"""What differs between a CPU and an accelerator while a step is traced."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

import jax

from tpuml.core.settings import Precision

_TARGET: ContextVar[str | None] = ContextVar("target", default=None)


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


def computing_in(precision: Precision) -> AbstractContextManager[None]:
    """With bfloat16, matrix products round their operands to it and accumulate in float32. All else stays float32."""
    rounded = precision == "bfloat16" or (precision == "auto" and on_accelerator())
    return jax.default_matmul_precision("BF16_BF16_F32" if rounded else "float32")
