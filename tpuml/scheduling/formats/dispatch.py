"""A schedule as a dispatch list, in text or in a workbook, and the way back from one that has been edited."""

import math
import re
from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from tpuml.core.errors import InputError
from tpuml.core.io import files, tables, workbooks
from tpuml.core.io.tables import Sheet, plain
from tpuml.scheduling import lanes
from tpuml.scheduling.formats import dates
from tpuml.scheduling.formats.entries import Entry
from tpuml.scheduling.formats.table.columns import folded, is_blank
from tpuml.scheduling.types import PRECISION, Problem, Schedule, shortest

SUFFIXES = (".csv", ".tsv", workbooks.SUFFIX)
UNIT = " unit"
"""Ends the title of a resource's column of units."""
FURTHER = ("name", "job", "machine", "lateness", "mode")
"""The columns that may follow id, start and end, before those of units."""


def rounded(schedule: Schedule, times: np.ndarray) -> list[Any]:
    """To a tenth of the tolerance of its checker, or a little finer."""
    if schedule.tolerance:
        digits = max(0, math.ceil(-math.log10(schedule.tolerance / 10)))
        times = np.array([round(time, digits) for time in times.tolist()])
    return list(map(plain, times.tolist()))


def moments(schedule: Schedule) -> tuple[list[datetime], list[datetime]] | None:
    """Starts and ends as dates, if it has a calendar. They are whole seconds if that changes nothing."""
    clock = schedule.problem.clock
    if clock is None or clock.begin is None or np.isnan(schedule.start).any():
        return None
    seconds = np.concatenate([schedule.start, schedule.end]) * clock.unit_seconds
    slack = 0.1 * PRECISION * shortest(schedule.chosen.duration) * clock.unit_seconds
    step = 1 if np.all(abs(seconds - seconds.round()) <= slack) else 1e-3 if slack > 1e-3 else 1e-6
    return clock.dates_of(schedule.start, schedule.start == schedule.end, step), clock.dates_of(
        schedule.end, True, step
    )


def as_text(moment: datetime) -> str:
    return moment.isoformat(" ", "auto" if moment.second or moment.microsecond else "minutes")


def _machines(problem: Problem) -> list[str]:
    """What each mode holds."""
    names: list[list[str]] = [[] for _ in problem.duration]
    for mode, resource in problem.needs.tolist():
        names[mode].append(problem.resources[resource])
    return list(map(", ".join, names))


def _table(schedule: Schedule) -> tuple[list[str], list[tuple[Any, ...]]]:
    """In the order of their starts. The mode is there only if the machines do not tell it."""
    problem = schedule.problem
    start, end = moments(schedule) or (rounded(schedule, schedule.start), rounded(schedule, schedule.end))
    columns: dict[str, Any] = {"id": problem.ids, "start": start, "end": end}
    columns |= {key: [label or "" for label in problem.labels[key]] for key in FURTHER if key in problem.labels}
    if len(problem.needs):
        columns["machine"] = _machines(schedule.chosen)
    if not np.isnan(schedule.lateness).all():
        columns["lateness"] = ["" if math.isnan(own) else own for own in rounded(schedule, schedule.lateness)]
    if problem.first_mode is not None:
        owner = np.repeat(np.arange(problem.size), problem.mode_count).tolist()
        if len(set(zip(owner, map(_key, _machines(problem)), strict=True))) < len(owner):
            columns["mode"] = [0] * problem.size if schedule.mode is None else schedule.mode.tolist()
    header = list(columns)
    values = list(columns.values())
    for name, (tasks, units) in lanes.units(schedule).items():
        column = np.full(problem.size, "", object)
        column[tasks] = units
        header.append(name + UNIT)
        values.append(column.tolist())
    rows = list(zip(*values, strict=True))
    return header, [rows[task] for task in np.argsort(schedule.start, kind="stable").tolist()]


def dump(schedule: Schedule, path: Path) -> str | bytes:
    header, rows = _table(schedule)
    if files.suffix(path) == workbooks.SUFFIX:
        return workbooks.dump("Dispatch list", header, rows)
    if rows and isinstance(rows[0][1], datetime):
        rows = [(name, as_text(start), as_text(end), *rest) for name, start, end, *rest in rows]
    return tables.to_csv([header, *rows], tables.separator_for(path))


def is_own_header(header: list[str]) -> bool:
    """A table with further columns is somebody's own."""
    return header[:3] == ["id", "start", "end"] and all(own in FURTHER or own.endswith(UNIT) for own in header[3:])


def sheet_in(path: files.PathLike) -> Sheet:
    def is_header(cells: list[str]) -> bool:
        return {"id", "start"} <= set(map(folded, cells))

    if files.suffix(Path(path)) == workbooks.SUFFIX:
        found = [workbooks.find(rows, is_header) for rows in workbooks.read(path).values()]
    else:
        found = [tables.find_in_csv(files.read_text(path), is_header)]
    sheets = [sheet for sheet in found if sheet]
    if len(sheets) != 1:
        raise InputError(f"should have one table with the columns id and start, and has {len(sheets)}; check the path")
    return sheets[0]


def entries(sheet: Sheet, problem: Problem) -> Iterator[Entry]:
    """A task's machines decide its mode. If it has no such mode, that is -1."""
    titles = list(map(folded, sheet.header))
    spelling = {folded(name): name for name in problem.resources} | {name: name for name in problem.resources}
    stems = {column: sheet.header[column][: -len(UNIT)] for column, title in enumerate(titles) if title.endswith(UNIT)}
    pools = {column: name for column, stem in stems.items() if (name := spelling.get(stem, spelling.get(folded(stem))))}
    held = list(map(_key, _machines(problem))) if "machine" in titles else []
    spans = zip(problem.mode_offset.tolist(), problem.mode_count.tolist(), strict=True)
    modes = {name: held[first : first + count] for name, (first, count) in zip(problem.ids, spans, strict=True)}
    for line, cells in sheet.rows:
        cell = dict(zip(titles, cells, strict=True))
        start = _time(cell["start"], f"the start on line {line}", problem, is_end=False)
        end = _time(cell["end"], f"the end on line {line}", problem, is_end=True) if cell.get("end") else None
        units = {
            name: tables.typed_number(cells[column], f"the unit of {name} on line {line}")
            for column, name in pools.items()
            if cells[column]
        }
        allowed = range(len(own := modes.get(cell["id"], [])))
        if stated := cell.get("mode"):
            number = tables.typed_number(stated, f"the mode on line {line}")
            allowed = range(int(number), int(number) + (number % 1 == 0))
        mode = next(iter(allowed), -1 if stated else 0)
        if own and (cell["machine"] or len(own) > 1):
            mode = next((at for at in allowed if own[at : at + 1] == [_key(cell["machine"])]), -1)
        yield Entry(cell["id"], start, end, mode, units=units)


def _time(word: str, what: str, problem: Problem, is_end: bool) -> float:
    if not dates.is_date(word):
        return tables.typed_number(word, what)
    return dates.time_of(word, what, problem.clock, True) if is_end else dates.start_of(word, what, problem.clock)


@lru_cache(4096)
def _key(machines: str) -> frozenset[str]:
    """The same for all spellings and orders of a list of names."""
    return frozenset(folded(name) for name in re.split(r"[,;]", machines) if not is_blank(name.strip()))
