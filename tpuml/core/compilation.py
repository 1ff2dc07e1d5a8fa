"""JAX compilation: once a shape, kept on disk, and off the clock."""

import ctypes
import os
import platform
from collections.abc import Callable
from functools import cache
from typing import Any

import jax
import platformdirs

from tpuml.core.clock import start_up

_ON_CPU: dict[str, Any] = {"xla_cpu_prefer_vector_width": 512}
"""XLA stops at 256 bits by default. Processors without wider vectors ignore this."""


@cache
def use_persistent_cache() -> None:
    """Keep compiled programs in the user's cache folder, unless JAX has been given another."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = os.environ.get("TPUML_CACHE") or platformdirs.user_cache_dir("tpuml")
        jax.config.update("jax_compilation_cache_dir", folder)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


@cache
def reuse_freed_memory() -> None:
    """Have glibc keep freed blocks for the next step, in this whole process.

    XLA allocates its work space on every call. By default large blocks go back to the system each time, and on a CPU
    the page faults that follow cost as much as the arithmetic.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max, arena_max = -1, -4, -8
        for option, value in ((trim_threshold, 2**31 - 1), (mmap_max, 0), (arena_max, 1)):
            ctypes.CDLL(None).mallopt(option, value)


class Compiled:
    """`jax.jit`, with compilation counted as start-up. The first `static` arguments are hashable settings."""

    def __init__(self, function: Callable[..., Any], static: int = 0, **options: Any) -> None:
        self.jitted = jax.jit(function, static_argnums=range(static), **options)
        self.programs: dict[Any, Any] = {}
        self._static = static

    def __call__(self, *arguments: Any) -> Any:
        fixed, traced = arguments[: self._static], arguments[self._static :]
        leaves, structure = jax.tree.flatten(traced)
        signature = (fixed, structure, *((x.shape, x.dtype, getattr(x, "sharding", None)) for x in leaves))
        if signature not in self.programs:
            with start_up():
                use_persistent_cache()
                options = _ON_CPU if jax.default_backend() == "cpu" else None
                self.programs[signature] = self.jitted.lower(*arguments).compile(options)
        return self.programs[signature](*traced)
