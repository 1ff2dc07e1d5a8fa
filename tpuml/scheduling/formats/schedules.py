"""Schedules as JSON, as CSV, and as a trace for Perfetto."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from tpuml.core import files, tables
from tpuml.core.errors import listed, located
from tpuml.core.tables import plain
from tpuml.scheduling import lanes
from tpuml.scheduling.formats import taskgraph
from tpuml.scheduling.scoring import TIME_TOLERANCE
from tpuml.scheduling.types import Problem, Schedule

_MICROSECONDS = 1e6


class _Entry(msgspec.Struct):
    id: str | int
    start: float
    end: float | None = None


class _Schedule(msgspec.Struct):
    tasks: list[_Entry]
    makespan: float | None = None


def read_schedule(problem: Problem, path: files.PathLike) -> Schedule:
    """Anyone's schedule of a problem, from JSON or from a table with the columns `id` and `start`."""
    text = files.read_text(path)
    with located(path):
        if files.suffix(Path(path)) in (".csv", ".tsv"):
            stated = _Schedule(_table_entries(text))
        else:
            remedy = "a schedule has `tasks`, each with `id` and `start`"
            stated = taskgraph.convert(taskgraph.parse_json(text), _Schedule, remedy)
    index = {name: task for task, name in enumerate(problem.ids)}
    start, end = np.full((2, len(index)), np.nan)
    unknown, repeated = [], []
    for entry in stated.tasks:
        task = index.get(str(entry.id))
        if task is None:
            unknown.append(entry.id)
        elif not np.isnan(start[task]):
            repeated.append(entry.id)
        elif np.isfinite(entry.start):
            start[task], end[task] = entry.start, np.nan if entry.end is None else entry.end
    makespan = Schedule(problem, start).makespan
    wrong = [
        problem.ids[t] for t in np.flatnonzero(abs(start + problem.duration - end) > TIME_TOLERANCE * makespan).tolist()
    ]
    found: dict[str, list[Any]] = {
        "not in the problem": unknown,
        "listed twice": repeated,
        "the end is not start plus duration": wrong,
    }
    faults = [f"{fault}: {listed(names)}" for fault, names in found.items() if names]
    if stated.makespan is not None and not abs(stated.makespan - makespan) <= TIME_TOLERANCE * makespan:
        faults.append(f"the stated makespan, {plain(stated.makespan)}, is not the last end")
    return Schedule(problem, start, faults=faults)


def writer(path: Path) -> Callable[[Schedule], str]:
    """The format that a file name asks for."""
    if files.suffix(path) == ".csv":
        return _to_csv
    return _to_trace if ".trace" in map(str.lower, path.suffixes[-3:]) else _to_json


def _table_entries(text: str) -> list[_Entry]:
    header, rows = tables.from_csv(text, ("id", "start"))
    entries = []
    for line, cells in rows:
        cell = dict(zip(map(str.lower, header), cells, strict=True))
        end = tables.typed_number(cell["end"], f"the end on line {line}") if cell.get("end") else None
        entries.append(_Entry(cell["id"], tables.typed_number(cell["start"], f"the start on line {line}"), end))
    return entries


def _entries(schedule: Schedule) -> list[dict[str, Any]]:
    times = zip(
        schedule.problem.ids, schedule.start.tolist(), schedule.end.tolist(), lanes.units(schedule), strict=True
    )
    return [
        {"id": name, "start": plain(start), "end": plain(end), **({"units": units} if units else {})}
        for name, start, end, units in times
    ]


def _to_json(schedule: Schedule) -> str:
    return taskgraph.one_entry_a_line({"makespan": plain(schedule.makespan)}, "tasks", _entries(schedule))


def _to_csv(schedule: Schedule) -> str:
    entries = _entries(schedule)
    pools = list(dict.fromkeys(name for entry in entries for name in entry.get("units", ())))
    rows = ([e["id"], e["start"], e["end"], *(e.get("units", {}).get(name, "") for name in pools)] for e in entries)
    return tables.to_csv([["id", "start", "end", *(f"{name} unit" for name in pools)], *rows])


def _to_trace(schedule: Schedule) -> str:
    """Chrome's trace format: a process for each resource, a thread for each lane, a second for each unit of time."""
    ids, events = schedule.problem.ids, []
    for process, (resource, tasks, lane) in enumerate(lanes.by_resource(schedule), 1):
        events.append({"name": "process_name", "ph": "M", "pid": process, "args": {"name": resource}})
        for task, thread in zip(tasks.tolist(), lane.tolist(), strict=True):
            # Both ends are rounded first, so that no slice spills into the next.
            start, end = (round(float(times[task]) * _MICROSECONDS) for times in (schedule.start, schedule.end))
            events.append(
                {"name": ids[task], "ph": "X", "pid": process, "tid": thread + 1, "ts": start, "dur": end - start}
            )
    return taskgraph.one_entry_a_line({"displayTimeUnit": "ms"}, "traceEvents", events)
