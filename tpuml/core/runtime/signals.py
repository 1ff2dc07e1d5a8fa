"""Ctrl-C and SIGTERM: putting them off until the work so far is safe."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn


class Received:
    """A handler that notes the signal. Only a second Ctrl-C interrupts at once."""

    def __init__(self) -> None:
        self.number = 0
        """Of the latest signal; 0 if there has been none."""

    def __call__(self, number: int, _: object) -> None:
        if number == self.number == signal.SIGINT:
            raise KeyboardInterrupt
        self.number = number


def end_by(number: int, _: object = None) -> NoReturn:
    """Unwind the stack, so that the program ends with the signal's usual status. It also serves as a handler."""
    raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)


@contextmanager
def handled(handler: Received | None, *numbers: int) -> Iterator[None]:
    """Inside, these signals go to the handler, or with None end the program by `end_by`. Ignored ones stay so."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    taken = [number for number in numbers if on_main_thread and signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, handler or end_by) for number in taken}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, signal.SIG_DFL if earlier is None else earlier)


@contextmanager
def noted() -> Iterator[Received]:
    """Inside, both signals are only noted. The caller must act on them."""
    outer = signal.getsignal(signal.SIGTERM)
    received = outer if isinstance(outer, Received) else Received()
    with handled(received, signal.SIGINT, signal.SIGTERM):
        yield received


@contextmanager
def put_off() -> Iterator[None]:
    """Inside, a signal ends any search early. It ends the program once the block has saved the result."""
    with noted() as received:
        yield
    if received.number:
        end_by(received.number)


@contextmanager
def watched() -> Iterator[Received]:
    """For a search: what `put_off` has noted; or else Ctrl-C alone, unless the program has a handler of its own."""
    for number in (signal.SIGINT, signal.SIGTERM):
        if isinstance(outer := signal.getsignal(number), Received):
            yield outer
            return
    received = Received()
    is_free = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    with handled(received, *[signal.SIGINT] * is_free):
        yield received
