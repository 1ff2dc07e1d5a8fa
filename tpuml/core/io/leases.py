"""One writer at a time in a store that has no locks."""

import itertools
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from tpuml.core.errors import InputError
from tpuml.core.io.urls import Url

LEASE_SECONDS = 5.0
"""The holder rewrites the lease this often. One that stays the same three times as long is a dead process's."""
_LOOKS = 15
"""In that time."""


@contextmanager
def held(file: Url, busy: str) -> Iterator[Callable[[], None]]:
    """Take the lease, or raise the message `busy`. Gives a guard, which raises it once another has taken over."""
    lease = _Lease(file, busy)
    lease.take()
    keeper = threading.Thread(target=lease.keep, daemon=True)
    keeper.start()
    try:
        yield lease.confirm
    finally:
        lease.ended.set()
        keeper.join(LEASE_SECONDS)  # in an outage, the lease is left to run out


class _Lease:
    def __init__(self, file: Url, busy: str) -> None:
        self.ended = threading.Event()
        self._file = file
        self._busy = busy
        self._holder = uuid.uuid4().hex
        self._versions = itertools.count()
        self._renewed = 0.0

    def take(self) -> None:
        """Looks are counted, not seconds: in an outage, a live holder cannot write either."""
        pause = 3 * LEASE_SECONDS / _LOOKS
        found = self._read()
        for _ in range(_LOOKS):
            if found is None:
                break
            time.sleep(pause)
            if (now := self._read()) not in (found, None):
                raise InputError(self._busy)
            found = now

        def untaken() -> None:
            if (now := self._read()) != found and not (now or "").startswith(self._holder):
                raise InputError(self._busy)

        self._write(untaken)
        time.sleep(pause)
        self._check()  # two may have begun at once, and the last to write wins

    def keep(self) -> None:
        """Renew it until the end, and then remove it. The holder learns of any fault at its own next change."""
        while not self.ended.wait(LEASE_SECONDS):
            with suppress(OSError, InputError):
                self._write(self._check_in_use)
        with suppress(OSError, InputError):
            replace(self._file, guard=self._check).unlink()

    def confirm(self) -> None:
        """Nobody takes over a fresh lease. After an outage or a pause, it must be read and renewed first."""
        if self.ended.is_set() or time.time() - self._renewed > 2 * LEASE_SECONDS:
            self._write(self._check_in_use)

    def _read(self) -> str | None:
        with suppress(FileNotFoundError):
            return self._file.read_text()
        return None

    def _check(self) -> None:
        if not (self._read() or "").startswith(self._holder):
            raise InputError(self._busy)

    def _check_in_use(self) -> None:
        self._check()
        if self.ended.is_set():
            raise InputError(self._busy)

    def _write(self, guard: Callable[[], None]) -> None:
        began = time.time()  # unlike the monotonic clock, this one goes on while a machine sleeps
        replace(self._file, guard=guard).write_text(f"{self._holder} {next(self._versions)}")
        self._renewed = began
