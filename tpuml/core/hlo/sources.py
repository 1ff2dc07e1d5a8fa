"""Telling which inputs are programs, and loading those written as `FILE.py:NAME`."""

import re
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tpuml.core.errors import InputError
from tpuml.core.io import files
from tpuml.core.runtime import process

SUFFIXES = (".pb", ".hlo")


def is_program(path: files.PathLike) -> bool:
    """By its name. HLO text may have any name, and shows by `is_hlo_text`."""
    return files.suffix(Path(path)) in (*SUFFIXES, ".py") or files.function_in(path) is not None


def is_hlo_text(text: str) -> bool:
    return re.search(r"^\s*HloModule\b", text[:4096], re.MULTILINE) is not None


def load(source: files.PathLike) -> tuple[Callable[..., Any], Sequence[Any]]:
    """Run the user's file, and call `NAME()` in it for a function and its example arguments."""
    named = files.function_in(source)
    if named is None:
        raise InputError(f"{source}: write FILE.py:NAME, where NAME() returns a function and its example arguments")
    path = files.existing(named[0])
    name = named[1]
    process.refuse_if_forked()
    sys.path.insert(0, str(path.resolve().parent))
    try:
        with users_code(source):
            names = runpy.run_path(str(path))
            if not callable(names.get(name)):
                raise InputError(f"{path}: defines no function {name!r}; check the name after the colon")
            made = names[name]()
    finally:
        sys.path.remove(str(path.resolve().parent))
    if not (isinstance(made, tuple | list) and len(made) >= 2 and callable(made[0])):
        raise InputError(f"{source}: should return a function and its example arguments, as in `return f, (x, w)`")
    return made[0], made[1] if len(made) == 2 and isinstance(made[1], tuple | list) else made[1:]


@contextmanager
def users_code(source: files.PathLike) -> Iterator[None]:
    """An error that passes through the user's file becomes one line, with its place there."""
    named = files.function_in(source)
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        lines = [
            frame.lineno
            for frame in traceback.extract_tb(error.__traceback__)
            if named and frame.filename == str(named[0])
        ]
        lines += [error.lineno] if isinstance(error, SyntaxError) else []
        if not lines and not isinstance(error, TypeError):  # as when the arguments do not suit the function
            raise
        where = f"line {lines[-1]}: " if lines else ""
        cause = str(error).partition("\n")[0]
        raise InputError(f"{source}: {where}{type(error).__name__}: {cause}; fix the program") from None
