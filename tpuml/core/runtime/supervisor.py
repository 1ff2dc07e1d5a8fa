"""Holding searches to a time limit, and ending them at a signal."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import wait
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any, Self, TypeVar

import numpy as np

from tpuml.core.runtime import kernels, signals
from tpuml.core.runtime.clock import Stopwatch

T = TypeVar("T")
_GRACE_SECONDS = 0.3
"""Work that cannot stop at once may pass a time limit by this much."""
_SHORTEST_LIMIT = 1e-9
"""A limit of 0 would stand for none."""


Flag = kernels.Record
"""One thread sets its field `raised`, and kernels on other threads poll that."""
_FLAG = kernels.record_type(raised=np.bool_)


def new_flag() -> Flag:
    """Unless it is handed to someone who raises it, a kernel that polls it runs to its end."""
    return kernels.record(_FLAG)


class Overdue(Exception):
    """Work was given up at the time limit. Whoever has an older result catches this."""


class Supervisor:
    """Runs searches on all cores, and tells them when to stop: at the time limit, or at a signal inside `with`.

    Kernels that `run` has started poll one of two flags. At `halt` a search returns its best. `overdue` follows
    shortly after the time limit, and then even the work that makes a result legal gives up, if there is an older one.
    """

    def __init__(self, watch: Stopwatch | None = None, limit: float | None = None) -> None:
        self.watch = copy.copy(watch) if watch else Stopwatch()
        self.watch.limit = limit
        self._deadline = (limit or math.inf) + _GRACE_SECONDS
        self.halt = new_flag()
        self.overdue = new_flag()
        self.has_answer = False
        """Set once an answer is put aside. Further attempts are then given up at any point, also at a signal."""
        self._received = signals.Received()
        self._handlers = ExitStack()

    def __enter__(self) -> Self:
        self._received = self._handlers.enter_context(signals.watched())
        return self

    def __exit__(self, *_: object) -> None:
        self.halt.raised = True
        self.overdue.raised = True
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
        return -math.inf if self.has_answer and self.interrupted else self._deadline - self.watch.seconds

    @property
    def stopped(self) -> bool:
        return bool(self.halt.raised) or self.interrupted or self.remaining <= 0

    def stop(self) -> None:
        self.halt.raised = True

    def share(self, share: float = 1, keeping: float = 0) -> AbstractContextManager[None]:
        """Inside, work should take this share of the remaining time, and must leave `keeping` seconds for later."""
        available = self.remaining - keeping
        limit = max(_SHORTEST_LIMIT, self.watch.seconds + min(available, share * available))
        return self._limited(self.watch.limit and limit, self._deadline - keeping)

    def without_limit(self) -> AbstractContextManager[None]:
        """For work without which there would be no answer."""
        return nullcontext() if self.has_answer else self._limited(None, math.inf)

    @contextmanager
    def _limited(self, limit: float | None, deadline: float) -> Iterator[None]:
        outer = self.watch.limit, self._deadline
        self.watch.limit = limit
        self._deadline = deadline
        try:
            yield
        finally:
            self.watch.limit, self._deadline = outer
            self.halt.raised = False
            self.overdue.raised = False

    def run(self, function: Callable[[Any], T], jobs: Iterable[Any]) -> list[T]:
        self._raise_flags()
        futures = [kernels.pool().submit(function, job) for job in jobs]
        while wait(futures, timeout=0.005).not_done:
            self._raise_flags()
        return [future.result() for future in futures]

    def attempt(self, function: Callable[[Flag], T]) -> T:
        """Call it with the flag `overdue`. It may raise `Overdue`."""
        return self.run(function, [self.overdue])[0]

    def insist(self, function: Callable[[Flag], T]) -> T:
        """The same, but it gets all the time that it needs, unless there is an answer already."""
        with self.without_limit():
            return self.attempt(function)

    def _raise_flags(self) -> None:
        if self.stopped:
            self.halt.raised = True
        if self.spare < 0:
            self.overdue.raised = True


class Budget:
    """A search's progress from 0 to 1: over a fixed count of stages, or with a time limit, over the time until then.

    Run `while budget.remains`, and call `advance` after each stage. `until` is the share of the limit at which to end.
    """

    def __init__(self, supervisor: Supervisor, stages: int, until: float = 1) -> None:
        self.is_timed = bool(supervisor.watch.limit)
        self.stage = 0
        self.progress = 0.0
        self._supervisor = supervisor
        self._stages = stages
        self._begun = supervisor.watch.used
        self._span = max(until - self._begun, 1e-9)

    @property
    def remains(self) -> bool:
        return self.progress < 1 and not self._supervisor.stopped

    def advance(self) -> None:
        self.stage += 1
        if self.is_timed:
            self.progress = (self._supervisor.watch.used - self._begun) / self._span
        else:
            self.progress = self.stage / self._stages
