"""One row of a task table, read by itself."""

import math
import re
import unicodedata
from dataclasses import dataclass, field

from tpuml.core.errors import InputError, option
from tpuml.core.io import tables
from tpuml.core.io.tables import Row
from tpuml.scheduling.formats import dates
from tpuml.scheduling.formats.table import times as timing
from tpuml.scheduling.formats.table.columns import Columns, folded, is_blank, split_title
from tpuml.scheduling.formats.table.machines import Machines
from tpuml.scheduling.formats.table.times import Times
from tpuml.scheduling.tasks import Link, Mode

_CONSTRAINTS = {"as soon as possible": "", "start no earlier than": "release", "must start on": "fixed start"}
_TOTAL = re.compile(r"(?i)(grand |sub ?)?(total|sum)s?:?")


@dataclass
class Entry:
    """A task, one of its modes, or a summary of other rows."""

    line: int
    id: str
    modes: list[Mode]
    """Empty without a duration."""
    name: str | None = None
    job: str | None = None
    step: float | None = None
    family: str | None = None
    release: float | None = None
    due: float | None = None
    start: float | None = None
    weight: float | None = None
    after: list[Link] = field(default_factory=list)


class Reader:
    def __init__(self, columns: Columns, times: Times, machines: Machines) -> None:
        self.columns = columns
        self.times = times
        self.machines = machines
        self._first = {role: own[0] for role, own in columns.roles.items() if own}
        self._bare = {role: header_unit(columns, role) for role in self._first}
        self._spellings: dict[tuple[str, str], str] = {}

    def entry(self, row: Row) -> Entry:
        """Without its links."""
        line = row.line
        cell = {role: row.cells[at] for role, at in self._first.items() if not is_blank(row.cells[at])}
        if "id" in self._first:
            cell["id"] = row.cells[self._first["id"]]
        if kind := folded(cell.get("constraint", "")):
            if kind not in _CONSTRAINTS or (_CONSTRAINTS[kind] and "constraint date" not in cell):
                raise InputError(
                    f"line {line} has the constraint {cell['constraint']!r}; tpuml takes {', '.join(_CONSTRAINTS)}, "
                    "the last two with a date"
                )
            cell[_CONSTRAINTS[kind]] = cell.get("constraint date", "")
        elif "constraint date" in cell:
            raise InputError(f"line {line} has a constraint date but no type; add it, or say {option('column')}")

        def point(role: str) -> float | None:
            if role not in cell:
                return None
            what = f"the {role} on line {line}"
            if role == "fixed start" and dates.is_date(cell[role]):
                if (start := dates.start_of(cell[role], what, self.times.clock)) < 0:
                    raise InputError(f"{what} is before {option('begin')}; begin the plan earlier")
                return start
            time = self.times.point(cell[role], what, self._bare.get(role, ""), is_end=role == "due")
            return max(0, time) if role == "release" and dates.is_date(cell[role]) else time

        def number(role: str) -> float | None:
            return tables.typed_number(cell[role], f"the {role} on line {line}") if role in cell else None

        def label(role: str) -> str | None:
            return self._spellings.setdefault((role, folded(cell[role])), cell[role]) if role in cell else None

        return Entry(
            line=line,
            id=unicodedata.normalize("NFC", cell.get("id", "")),
            modes=self._modes(row, cell) if "duration" in cell else [],
            name=cell.get("name"),
            job=label("job"),
            step=number("step"),
            family=label("family"),
            release=point("release"),
            due=point("due"),
            start=point("fixed start"),
            weight=number("weight"),
        )

    def _modes(self, row: Row, cell: dict[str, str]) -> list[Mode]:
        line, cells = row
        lengths = [
            self.times.length(cell[role], f"the {role} on line {line}", self._bare[role])
            for role in ("duration", "setup")
            if role in cell
        ]
        if min(lengths) < 0:
            raise InputError(f"line {line} has a negative time; write one from 0 up")
        pools = {
            name: tables.typed_number(cells[at], f"{name} on line {line}")
            for name, at in self.columns.pools.items()
            if not is_blank(cells[at])
        }
        first, others = ([cells[at] for at in self.columns.roles[role]] for role in ("machine", "alternative"))
        return [Mode(sum(lengths), {**needs, **pools}) for needs in self.machines.ways(first, others, line)]


def header_unit(columns: Columns, role: str) -> str:
    return timing.unit_named(split_title(columns.title(role))[1])


def drop_total(columns: Columns) -> None:
    """A last row that adds up the others is none of the tasks, if it lacks something that all of them have."""
    rows = columns.sheet.rows
    called = [row for row in rows if _is_called_total(row.cells)]
    if not called or len(called) == len(rows):
        return
    lines = {row.line for row in called}
    filled = [all(column) for column in zip(*(row.cells for row in rows if row.line not in lines), strict=True)]
    *parts, whole = (timing.amount_of(word or "0")[0][0].replace(",", ".") for word in columns.cells("duration"))
    adds_up = all(re.fullmatch(r"\d*\.?\d+", word) for word in (*parts, whole))
    adds_up = adds_up and math.isclose(float(whole), sum(map(float, parts)), rel_tol=1e-3)
    for line, cells in called:
        lacks = any(is_filled and not cell for is_filled, cell in zip(filled, cells, strict=True))
        is_last = line == rows[-1].line
        if lacks and is_last and (adds_up or not columns.cells("duration")[-1]):
            rows.pop()
        elif lacks or (is_last and adds_up):
            raise InputError(f"line {line} could be a total or a task; remove it, or call the task something else")


def _is_called_total(cells: list[str]) -> bool:
    """With nothing but amounts beside that word."""
    if not any(map(_TOTAL.fullmatch, cells)):
        return False
    return sum(not re.match(r"[\d.]|$", cell) for cell in cells) == 1


def refuse_unclear(columns: Columns) -> None:
    """Rows that may be comments, and cells that may have slipped out of a list of predecessors."""
    rows = columns.sheet.rows
    if (marked := [row.line for row in rows if row.cells[0].startswith("#")]) and len(marked) < len(rows):
        raise InputError(f"line {marked[0]} could be a row or a comment; remove the line, or its #")
    ids = set(columns.cells("id")) - {""}
    for after in columns.roles["after"] if columns.sheet.is_ragged else ():
        for line, cells in rows:
            if cells[after] and ids & set(cells[after + 1 : after + 2]):
                raise InputError(
                    f"on line {line}, {cells[after + 1]!r} could be a predecessor or the next cell, as some lines are "
                    "short; quote lists of predecessors, or give every line all its cells"
                )
