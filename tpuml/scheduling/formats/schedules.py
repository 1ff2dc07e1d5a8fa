"""Schedules as JSON, as CSV, and as a trace for Perfetto."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from tpuml.core.errors import listed, located
from tpuml.core.io import files, outputs, tables
from tpuml.core.io.tables import plain
from tpuml.scheduling import lanes
from tpuml.scheduling.formats import taskgraph
from tpuml.scheduling.types import Problem, Schedule

_MICROSECONDS = 1e6
_UNIT = " unit"
"""Ends the title of a resource's column of units."""
_STARTS = (
    r'\{\s*("makespan"\s*:[^,{\[]*,\s*"tasks"\s*:|"tasks"\s*:\s*\[\s*\{(?![^}]*"(duration|modes|needs|after)")[^}]*"start")',
    r'\{"displayTimeUnit": "ms", "traceEvents": \[\n(\n\]| \{"name": "process_name")',
    r'id[,;\t]start([,;\t]end([,;\t](mode|job|name))*)?([,;\t]("[^"]* unit"|[^,;\t\n]* unit))*(\r|\n|$)',
)
"""Of a schedule as JSON, as a trace and as a table. A table with further columns is somebody's own."""
recognises = outputs.starting_with("|".join(_STARTS))
KIND = outputs.Kind("a schedule", (".json", ".csv", ".tsv"), recognises)


class _Entry(msgspec.Struct, omit_defaults=True, gc=False):
    id: str | int
    start: float
    end: float | None = None
    mode: int | None = None
    job: Any = None
    name: Any = None
    units: dict[str, float] = {}


class _Schedule(msgspec.Struct):
    tasks: list[_Entry]
    makespan: float | None = None


def read_schedule(problem: Problem, path: files.PathLike) -> Schedule:
    """Read anyone's schedule. It need not be legal: `score` judges it.

    Args:
        problem: The problem that it solves.
        path: JSON, or a table with the columns `id` and `start`.
    """
    document = stated(problem, path)
    index = {name: task for task, name in enumerate(problem.ids)}
    start, end = np.full((2, len(index)), np.nan)
    mode = np.zeros(len(index), int)
    unknown = []
    repeated = []
    units: dict[str, dict[int, float]] = defaultdict(dict)
    for entry in document.tasks:
        task = index.get(str(entry.id))
        if task is None:
            unknown.append(entry.id)
        elif not np.isnan(start[task]):
            repeated.append(entry.id)
        elif np.isfinite(entry.start):
            start[task] = entry.start
            mode[task] = max(-1, min(entry.mode or 0, len(problem.duration)))
            end[task] = np.nan if entry.end is None else entry.end
            for resource, unit in entry.units.items():
                units[resource][task] = unit
    times = Schedule(problem, start, mode=mode)
    found: dict[str, list[Any]] = {
        "not in the problem": unknown,
        "listed twice": repeated,
        "the end is not start plus duration": [
            problem.ids[task] for task in np.flatnonzero(abs(times.end - end) > times.tolerance).tolist()
        ],
        "has units, but is no resource": sorted(units.keys() - set(problem.resources)),
    }
    faults = [f"{fault}: {listed(names)}" for fault, names in found.items() if names]
    if document.makespan is not None and not abs(document.makespan - times.makespan) <= times.tolerance:
        faults.append(f"the stated makespan, {plain(document.makespan)}, is not the last end")
    return Schedule(problem, start, faults=faults, units=dict(units), mode=mode)


def stated(problem: Problem, path: files.PathLike) -> _Schedule:
    """What a schedule file says."""
    text = files.read_text(path)
    with located(path):
        if files.suffix(Path(path)) in (".csv", ".tsv"):
            return _Schedule(_table_entries(text, problem))
        remedy = "a schedule has `tasks`, each with `id` and `start`"
        return taskgraph.convert(taskgraph.parse_json(text), _Schedule, remedy)


def dump(schedule: Schedule, path: Path) -> str:
    """In the format that the file's name asks for."""
    if files.suffix(path) in (".csv", ".tsv"):
        return _to_table(schedule, tables.separator_for(path))
    return _to_trace(schedule) if ".trace" in map(str.lower, path.suffixes[-3:]) else _to_json(schedule)


def _table_entries(text: str, problem: Problem) -> list[_Entry]:
    header, rows = tables.from_csv(text, ("id", "start"))
    spelling = {name.lower(): name for name in problem.resources} | {name: name for name in problem.resources}
    stems = {column: title[: -len(_UNIT)] for column, title in enumerate(header) if title.lower().endswith(_UNIT)}
    pools = {column: name for column, stem in stems.items() if (name := spelling.get(stem, spelling.get(stem.lower())))}
    entries = []
    for line, cells in rows:
        cell = dict(zip(map(str.lower, header), cells, strict=True))
        start = tables.typed_number(cell["start"], f"the start on line {line}")
        end = tables.typed_number(cell["end"], f"the end on line {line}") if cell.get("end") else None
        units = {
            name: tables.typed_number(cells[column], f"the unit of {name} on line {line}")
            for column, name in pools.items()
            if cells[column]
        }
        mode = tables.typed_number(cell.get("mode") or "0", f"the mode on line {line}")
        entries.append(_Entry(cell["id"], start, end, int(mode) if mode % 1 == 0 else -1, units=units))
    return entries


def _times(schedule: Schedule) -> list[list[Any]]:
    """The columns of ids, starts and ends."""
    exact = schedule.tolerance == 0 and not np.isnan(schedule.start).any()
    columns = [
        times.astype(np.int64).tolist() if exact else list(map(plain, times.tolist()))
        for times in (schedule.start, schedule.end)
    ]
    return [list(schedule.problem.ids), *columns]


def _further(schedule: Schedule) -> dict[str, Sequence[Any]]:
    """The columns of modes and labels, where the problem has them."""
    if schedule.problem.first_mode is None:
        return dict(schedule.problem.labels)
    modes = [0] * len(schedule.start) if schedule.mode is None else schedule.mode.tolist()
    return {"mode": modes, **schedule.problem.labels}


def _to_json(schedule: Schedule) -> str:
    entries = list(map(_Entry, *_times(schedule)))
    for key, values in _further(schedule).items():
        for entry, value in zip(entries, values, strict=True):
            setattr(entry, key, value)
    for name, (tasks, units) in lanes.units(schedule).items():
        for task, unit in zip(tasks.tolist(), units.tolist(), strict=True):
            entries[task].units[name] = unit
    return taskgraph.one_entry_a_line({"makespan": plain(schedule.makespan)}, "tasks", entries)


def _to_table(schedule: Schedule, separator: str) -> str:
    further = _further(schedule)
    header = ["id", "start", "end", *further]
    columns = [*_times(schedule), *(["" if value is None else value for value in own] for own in further.values())]
    for name, (tasks, units) in lanes.units(schedule).items():
        column = np.full(len(schedule.start), "", object)
        column[tasks] = units
        header.append(name + _UNIT)
        columns.append(column.tolist())
    return tables.to_csv(chain([header], zip(*columns, strict=True)), separator)


def _to_trace(schedule: Schedule) -> str:
    """Chrome's trace format: a process for each resource, a thread for each lane, a second for each unit of time."""
    ids = schedule.problem.ids
    events = []
    for process, (resource, tasks, lane) in enumerate(lanes.by_resource(schedule), 1):
        events.append({"name": "process_name", "ph": "M", "pid": process, "args": {"name": resource}})
        for task, thread in zip(tasks.tolist(), lane.tolist(), strict=True):
            # Both ends are rounded first, so that no slice spills into the next.
            start, end = (round(float(times[task]) * _MICROSECONDS) for times in (schedule.start, schedule.end))
            events.append(
                {"name": ids[task], "ph": "X", "pid": process, "tid": thread + 1, "ts": start, "dur": end - start}
            )
    return taskgraph.one_entry_a_line({"displayTimeUnit": "ms"}, "traceEvents", events)
