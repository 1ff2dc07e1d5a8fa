"""Numba kernels on the host: their compilation, random numbers and threads."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, Self, TypeVar

import numba
import numpy as np
from numba.core import event

from tpuml.core.clock import CLOCK, Stopwatch, announce_compilation
from tpuml.core.settings import cores

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")


class _OffTheClock(event.Listener):
    def on_start(self, _: event.Event) -> None:
        CLOCK.pause()

    def on_end(self, _: event.Event) -> None:
        CLOCK.resume()


class _Announced(event.Listener):
    def on_start(self, _: event.Event) -> None:
        announce_compilation()

    def on_end(self, _: event.Event) -> None:
        pass


event.register("numba:compiler_lock", _OffTheClock())
event.register("numba:compile", _Announced())


def kernel(function: F) -> F:
    """Compile on first use, cache on disk, and release the interpreter lock."""
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # neither the package's folder nor the user's cache can be written
        compiled.enable_caching()
    return compiled  # type: ignore[return-value]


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
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(cores())


def on_all_cores(function: Callable[[Any], T], jobs: Iterable[Any]) -> list[T]:
    """The function's result for each job, in order."""
    return list(_pool().map(function, jobs))


class Supervisor:
    """Runs searches on all cores, and tells them when to stop: at the time limit, or at the first Ctrl-C inside `with`.

    Kernels poll `used[0]`, and return their best once it reaches 1. A second Ctrl-C interrupts as usual.
    """

    def __init__(self, watch: Stopwatch | None, limit: float | None) -> None:
        self.watch = watch or Stopwatch()
        self.watch.limit = limit
        self.used = np.zeros(1)
        self.interrupted = False

    def __enter__(self) -> Self:
        is_main = threading.current_thread() is threading.main_thread()
        self._listening = is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if self._listening:
            signal.signal(signal.SIGINT, self._interrupt)
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        if self._listening:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def _interrupt(self, *_: object) -> None:
        if self.interrupted:
            raise KeyboardInterrupt
        self.interrupted = True
        self.stop()

    @property
    def stopped(self) -> bool:
        return bool(self.used[0] >= 1 or self.watch.used >= 1)

    def stop(self) -> None:
        self.used[0] = np.inf

    @contextmanager
    def share(self, share: float) -> Iterator[None]:
        """Inside, only this share of the remaining time is available."""
        limit = self.watch.limit
        self.watch.limit = limit and min(limit, self.watch.seconds + share * (limit - self.watch.seconds))
        try:
            yield
        finally:
            self.watch.limit, self.used[0] = limit, np.inf if self.interrupted else 0

    def run(self, function: Callable[[Any], T], jobs: Iterable[Any]) -> list[T]:
        futures = [_pool().submit(function, job) for job in jobs]
        while wait(futures, timeout=0.005).not_done:
            if self.stopped:
                self.stop()
        return [future.result() for future in futures]
