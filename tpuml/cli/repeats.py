"""Flags that are given more than once. The parser alone would keep only the last."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import is_dataclass
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import tyro

from tpuml.core.errors import InputError, listed


def merged(command: Any, arguments: Sequence[str]) -> list[str]:
    """The arguments with each list flag once, holding all its values. A flag for one input file may not name two."""
    end = arguments.index("--") if "--" in arguments else len(arguments)
    words = list(arguments[:end])
    for flag, hint in _flags(command):
        if get_origin(hint) in (list, Sequence) or get_args(hint)[1:] == (...,):
            others, values = _taken_out(words, flag, most=len(words))
            words = words if values is None else [*others, flag, *values]
        elif (Path in (hint, *get_args(hint)) and flag != "--out") or flag in ("--model", "--init-from"):
            _, values = _taken_out(words, flag, most=1)
            if values and len(set(values)) > 1:
                raise InputError(f"{flag} takes one file, and names {listed(values)}; keep one")
    return [*words, *arguments[end:]]


def _flags(owner: Any) -> Iterator[tuple[str, Any]]:
    """A function's or a dataclass's flags and their types, but for those that the parser adds up itself."""
    for name, annotated in get_type_hints(owner, include_extras=True).items():
        hint, *marks = get_args(annotated) if get_origin(annotated) is Annotated else [annotated]
        if is_dataclass(hint):
            yield from _flags(hint)
        elif name != "return" and not any(mark in (tyro.conf.UseAppendAction, tyro.conf.Positional) for mark in marks):
            yield f"--{name.replace('_', '-')}", hint


def _taken_out(words: list[str], flag: str, most: int) -> tuple[list[str], list[str] | None]:
    """The other words, and the flag's values; None if it is not there. Each mention takes `most` words at most."""
    others = []
    values = []
    room = 0
    for word in words:
        name, equals, value = word.partition("=")
        if name.replace("_", "-") == flag:
            values += [value] if equals else []
            room = 0 if equals else most
        elif room and not re.match(r"-[^\d]", word):
            values.append(word)
            room -= 1
        else:
            others.append(word)
            room = 0
    return others, values if len(others) < len(words) else None
