"""The one error that bad input raises."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager


class InputError(ValueError):
    """A file, flag or setting is at fault. The message names it, and the remedy."""


@contextmanager
def located(where: object) -> Iterator[None]:
    """Put a file's name, or an item's, in front of any `InputError` raised inside."""
    try:
        yield
    except InputError as error:
        if str(error).startswith(str(where)):
            raise
        raise InputError(f"{where}: {error}") from None


def listed(names: Sequence[object], most: int = 5) -> str:
    """The first few names, quoted, for a message."""
    shown = ", ".join(repr(str(name)) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"
