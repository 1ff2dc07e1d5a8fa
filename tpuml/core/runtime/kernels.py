"""Numba kernels on the host: their compilation, records, random numbers and threads."""

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

import numba
import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from tpuml.core.runtime import leaves
from tpuml.core.runtime.clock import start_up
from tpuml.core.runtime.kernel_cache import KernelCache
from tpuml.core.runtime.process import cores

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")
Record = Any
"""A NumPy record, whose fields are its attributes."""
Number = Any
"""A NumPy scalar whose width or lack of a sign matters to a kernel's speed."""
_THREAD = threading.local()


def kernel(function: F) -> F:
    """Compile on first use and off the clock, cache on disk, and release the interpreter lock."""
    compiled: Any = numba.njit(nogil=True, error_model="numpy")(function)
    if not numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        compiled.compile = start_up()(compiled.compile)
        with suppress(RuntimeError):  # neither the package's folder nor the user's cache can be written
            compiled._cache = KernelCache(compiled)
    return compiled


def leaf_kernel(function: F) -> F:
    """A kernel that makes no arrays. It is inlined and counts no references: both dominate small, hot calls."""
    return leaves.compiled(function)


def record_type(**fields: Any) -> np.dtype:
    """Named fields that a kernel can change, as it cannot those of a named tuple."""
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


def records(kind: np.dtype, count: int) -> Any:
    """An array of zeroed records. One is read as `array[index].field`, and outside kernels all as `array["field"]`."""
    return np.zeros(count, kind)


def record(kind: np.dtype) -> Record:
    """One zeroed record. Make it outside kernels: inside, nothing would keep its memory alive."""
    return records(kind, 1)[0]


def streams(count: int, *seeds: int) -> np.ndarray:
    """One random state a row. Row `i` follows from the seeds and `i`, whichever thread draws from it."""
    return np.random.SeedSequence(seeds).generate_state(count, np.uint64).reshape(count, 1)


@leaf_kernel
def uniform(stream: np.ndarray) -> float:
    """The next number in [0, 1) of a SplitMix64 stream."""
    stream[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = stream[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@leaf_kernel
def below(stream: np.ndarray, limit: int) -> int:
    """A random integer in [0, limit)."""
    return int(uniform(stream) * limit)


@leaf_kernel
def lowest_bit(bits: int) -> int:
    """The position of the lowest bit that is set."""
    return np.int64(trailing_zeros(bits))  # type: ignore[call-arg, return-value]


def pool() -> ThreadPoolExecutor:
    return _pool_of(os.getpid())


@cache
def _pool_of(process: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads, so each has a pool of its own."""
    return ThreadPoolExecutor(cores())


def own_cores() -> int:
    """All cores; or inside `side_by_side`, this job's share."""
    return getattr(_THREAD, "cores", None) or cores()


def on_all_cores(function: Callable[[Any], T], jobs: Iterable[Any]) -> list[T]:
    """The function's result for each job, in order. The jobs must not use the pool themselves."""
    return list((pool().map if own_cores() > 1 else map)(function, jobs))


def side_by_side(function: Callable[[Any], T], jobs: Sequence[Any]) -> list[T]:
    """The same on threads of their own, for jobs that may wait for the pool, a file or a device."""
    threads = min(own_cores(), len(jobs))
    if threads <= 1:
        return [function(job) for job in jobs]
    share = -(-own_cores() // threads)
    with ThreadPoolExecutor(threads, initializer=lambda: setattr(_THREAD, "cores", share)) as own:
        return list(own.map(function, jobs))
