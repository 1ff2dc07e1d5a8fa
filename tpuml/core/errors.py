"""The one error that bad input raises, and the parts of its messages."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager


class InputError(ValueError):
    """A file, option or setting is at fault. The message names it, and the remedy."""


_as_flags = False


def option(keyword: str, value: str = "") -> str:
    """An option as its user would type it: a keyword in Python, and a flag inside `options_as_flags`."""
    if _as_flags:
        return f"--{keyword.replace('_', '-')} {value}".rstrip()
    return f"`{keyword}={value!r}`" if value else f"`{keyword}`"


@contextmanager
def options_as_flags() -> Iterator[None]:
    """For the command. It holds on all threads, as searches raise errors too."""
    global _as_flags
    before = _as_flags
    _as_flags = True
    try:
        yield
    finally:
        _as_flags = before


@contextmanager
def located(where: object) -> Iterator[None]:
    """Put a file's name, or an item's, in front of any `InputError` raised inside."""
    try:
        yield
    except InputError as error:
        if str(error).startswith(str(where)):
            raise
        raise type(error)(f"{where}: {error}") from None


def listed(names: Sequence[object], most: int = 5) -> str:
    """The first few names, quoted, for a message."""
    shown = ", ".join(repr(str(name)) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"
