"""Clocks that stand still while code is imported or compiled, for time limits and reported seconds."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache


class _Clock:
    """Wall and CPU seconds, less those during which any thread had paused it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pauses = 0
        self._paused_at = (0.0, 0.0)
        self._skipped = (0.0, 0.0)

    def _running(self) -> tuple[float, float]:
        return time.perf_counter() - self._skipped[0], time.process_time() - self._skipped[1]

    def read(self) -> tuple[float, float]:
        with self._lock:
            return self._paused_at if self._pauses else self._running()

    def pause(self) -> None:
        with self._lock:
            if not self._pauses:
                self._paused_at = self._running()
            self._pauses += 1

    def resume(self) -> None:
        with self._lock:
            self._pauses -= 1
            if not self._pauses:
                self._skipped = time.perf_counter() - self._paused_at[0], time.process_time() - self._paused_at[1]


CLOCK = _Clock()


@contextmanager
def start_up() -> Iterator[None]:
    """Time spent inside does not count."""
    CLOCK.pause()
    try:
        yield
    finally:
        CLOCK.resume()


@cache
def announce_compilation() -> None:
    """Once, to the `tpuml` logger."""
    logging.getLogger("tpuml").info("compiling, which can take a minute; later runs reuse the result")


class Stopwatch:
    """Time since it was made, and how much of a limit that is."""

    def __init__(self, limit: float | None = None) -> None:
        self.limit = limit
        self._start = CLOCK.read()

    @property
    def seconds(self) -> float:
        return CLOCK.read()[0] - self._start[0]

    @property
    def cpu_seconds(self) -> float:
        return CLOCK.read()[1] - self._start[1]

    @property
    def used(self) -> float:
        """Share of the limit that has passed; 0 if there is none."""
        return self.seconds / self.limit if self.limit else 0.0
