"""JAX compilation: once a shape, off the clock, and under tpuml's own settings of JAX."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax

from tpuml.core.errors import InputError
from tpuml.core.runtime import malloc, process
from tpuml.core.runtime.clock import announce_compilation, start_up

_ON_CPU: dict[str, Any] = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
}
"""By default XLA stops at vectors of 256 bits, and keeps more tensors alive so as to overlap operations."""
_LOADING_SECONDS = 0.7
"""A program that takes longer is not in the cache."""


@contextmanager
def own_settings() -> Iterator[None]:
    """Inside, and on this thread alone, JAX computes as tpuml's models expect, whatever the user has set."""
    process.refuse_if_forked()
    with (
        jax.enable_x64(False),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.default_prng_impl("threefry2x32"),
        jax.default_matmul_precision("float32"),
    ):
        yield


@own_settings()
def to_device(tree: Any) -> Any:
    return jax.device_put(tree)


class Compiled:
    """`jax.jit`, with compilation counted as start-up. The first `static` arguments are hashable settings."""

    def __init__(self, function: Callable[..., Any], static: int = 0, **options: Any) -> None:
        self.function = function
        self.static = static
        self.jitted = jax.jit(function, static_argnums=range(static), **options)
        self.programs: dict[Any, Any] = {}
        self._compiling = threading.Lock()

    @own_settings()
    def __call__(self, *arguments: Any) -> Any:
        fixed = arguments[: self.static]
        traced = arguments[self.static :]
        leaves, structure = jax.tree.flatten(traced)
        signature = (fixed, structure, *((x.shape, x.dtype, getattr(x, "sharding", None)) for x in leaves))
        if signature not in self.programs:
            with start_up(), self._compiling:
                if signature not in self.programs:  # or another thread has just compiled it
                    self.programs[signature] = self._compile(arguments)
        program, work_space = self.programs[signature]
        if work_space < malloc.LARGE_BYTES or not process.STATE.configured:
            return program(*traced)
        malloc.make_room(work_space)
        return jax.block_until_ready(program(*traced))

    def _compile(self, arguments: tuple[Any, ...]) -> tuple[Any, int]:
        """The program, and its work space on a CPU."""
        process.use_disk_cache()
        options = _ON_CPU if jax.default_backend() == "cpu" else None
        lowered = self._lower(arguments)
        notice = threading.Timer(_LOADING_SECONDS, announce_compilation)
        if process.STATE.configured and not process.STATE.is_one_of_several:  # or no later run reuses the result
            notice.start()
        try:
            program = lowered.compile(options)
        finally:
            notice.cancel()
        return program, program.memory_analysis().temp_size_in_bytes if options else 0

    def _lower(self, arguments: tuple[Any, ...]) -> Any:
        try:
            return self.jitted.lower(*arguments)
        except Exception as error:
            from flax.errors import ScopeParamNotFoundError, ScopeParamShapeError  # not every program is a network

            if not isinstance(error, ScopeParamNotFoundError | ScopeParamShapeError):
                raise
            cause = str(error).partition(" (https")[0]
            raise InputError(f"the model's weights do not fit its header ({cause}); copy it again") from None
