"""What a schedule file says, in whichever format."""

from typing import Any

import msgspec


class Entry(msgspec.Struct, omit_defaults=True, gc=False):
    id: str | int
    start: float
    end: float | None = None
    mode: int | None = None
    job: Any = None
    name: Any = None
    start_date: Any = None
    end_date: Any = None
    units: dict[str, float] = {}


class Stated(msgspec.Struct):
    tasks: list[Entry]
    makespan: float | None = None
