"""JAX compilation: once a shape, kept on disk, and off the clock."""

import math
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import jax
import platformdirs

from tpuml.core import memory
from tpuml.core.clock import announce_compilation, start_up

_ON_CPU: dict[str, Any] = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
}
"""By default XLA stops at vectors of 256 bits, and keeps more tensors alive so as to overlap operations."""
_LOADING_SECONDS = 0.7
"""A program that takes longer is not in the cache."""


@cache
def use_persistent_cache() -> None:
    """Keep compiled programs in the user's cache folder, unless JAX has been given another."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = os.environ.get("TPUML_CACHE") or platformdirs.user_cache_dir("tpuml")
        with suppress(OSError):
            Path(folder).mkdir(parents=True, exist_ok=True)
            jax.config.update("jax_compilation_cache_dir", folder)
            # From a folder that cannot be written, programs are only read.
            jax.config.update(
                "jax_persistent_cache_min_compile_time_secs", 0 if os.access(folder, os.W_OK) else math.inf
            )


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
                lowered, notice = self.jitted.lower(*arguments), threading.Timer(_LOADING_SECONDS, announce_compilation)
                notice.start()
                try:
                    program = lowered.compile(options)
                finally:
                    notice.cancel()
                self.programs[signature] = program, program.memory_analysis().temp_size_in_bytes if options else 0  # type: ignore[union-attr]
        program, work_space = self.programs[signature]
        if work_space < memory.LARGE_BYTES:
            return program(*traced)
        memory.make_room(work_space)
        return jax.block_until_ready(program(*traced))
