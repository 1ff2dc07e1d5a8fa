"""Numba kernels on the host: their compilation, random numbers and threads."""

import copy
import math
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cache
from typing import Any, Self, TypeVar

import numba
import numpy as np

from tpuml.core import signals
from tpuml.core.clock import Stopwatch, start_up
from tpuml.core.kernel_cache import KernelCache
from tpuml.core.settings import cores

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")
_GRACE_SECONDS = 0.3
"""Work that cannot stop at once may pass a time limit by this much."""
_SHORTEST_LIMIT = 1e-9
"""A limit of 0 would stand for none."""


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
    options: dict[str, Any] = {"_nrt": False, "forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(nogil=True, error_model="numpy", **options)(function)  # type: ignore[return-value]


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


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads, so each has a pool of its own."""
    return ThreadPoolExecutor(cores())


def on_all_cores(function: Callable[[Any], T], jobs: Iterable[Any]) -> list[T]:
    """The function's result for each job, in order."""
    return list(_pool(os.getpid()).map(function, jobs))


def never() -> np.ndarray:
    """A flag that is never raised, for a kernel that is to run to its end."""
    return np.zeros(1, bool)


class Overdue(Exception):
    """Work was given up at the time limit. Whoever has an older result catches this."""


class Supervisor:
    """Runs searches on all cores, and tells them when to stop: at the time limit, or at a signal inside `with`.

    Kernels that `run` has started poll one of two flags. At `halt[0]` a search returns its best. `overdue[0]` follows
    shortly after the time limit, and then even the work that makes a result legal gives up, if there is an older one.
    """

    def __init__(self, watch: Stopwatch | None, limit: float | None) -> None:
        self.watch = copy.copy(watch) if watch else Stopwatch()
        self.watch.limit = limit
        self._deadline = (limit or math.inf) + _GRACE_SECONDS
        self.halt = never()
        self.overdue = never()
        self._received = signals.Received()
        self._handlers = ExitStack()

    def __enter__(self) -> Self:
        self._received = self._handlers.enter_context(signals.watched())
        return self

    def __exit__(self, *_: object) -> None:
        self.halt[0] = True
        self.overdue[0] = True
        self._handlers.close()

    @property
    def interrupted(self) -> bool:
        return self._received.number != 0

    @property
    def remaining(self) -> float:
        """Seconds; infinite without a limit, and negative past it."""
        return self.watch.limit - self.watch.seconds if self.watch.limit else math.inf

    @property
    def spare(self) -> float:
        """Seconds until work is overdue, whatever its share."""
        return self._deadline - self.watch.seconds

    @property
    def stopped(self) -> bool:
        return bool(self.halt[0]) or self.interrupted or self.remaining <= 0

    def stop(self) -> None:
        self.halt[0] = True

    def share(self, share: float = 1, keeping: float = 0) -> AbstractContextManager[None]:
        """Inside, work should take this share of the remaining time, and must leave `keeping` seconds for later."""
        available = self.remaining - keeping
        limit = max(_SHORTEST_LIMIT, self.watch.seconds + min(available, share * available))
        return self._limited(self.watch.limit and limit, self._deadline - keeping)

    def without_limit(self) -> AbstractContextManager[None]:
        """For work without which there is no answer."""
        return self._limited(None, math.inf)

    @contextmanager
    def _limited(self, limit: float | None, deadline: float) -> Iterator[None]:
        outer = self.watch.limit, self._deadline
        self.watch.limit = limit
        self._deadline = deadline
        try:
            yield
        finally:
            self.watch.limit, self._deadline = outer
            self.halt[0] = False
            self.overdue[0] = False

    def run(self, function: Callable[[Any], T], jobs: Iterable[Any]) -> list[T]:
        self._raise_flags()
        futures = [_pool(os.getpid()).submit(function, job) for job in jobs]
        while wait(futures, timeout=0.005).not_done:
            self._raise_flags()
        return [future.result() for future in futures]

    def run_one(self, function: Callable[[], T]) -> T:
        return self.run(lambda _: function(), [None])[0]

    def _raise_flags(self) -> None:
        if self.stopped:
            self.halt[0] = True
        if self.spare < 0:
            self.overdue[0] = True
