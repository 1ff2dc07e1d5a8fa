"""Progress bars, on standard error and only when asked for."""

from collections.abc import Iterable
from typing import TypeVar

from rich.console import Console
from rich.progress import track

T = TypeVar("T")


def tracked(things: Iterable[T], label: str, show: bool, total: int | None = None, completed: int = 0) -> Iterable[T]:
    if not show:
        return things
    return track(things, label, total=total, completed=completed, console=Console(stderr=True))
