"""Schedules as JSON, as a dispatch list, and as a trace for Perfetto."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tpuml.core.errors import listed, located
from tpuml.core.io import files, outputs, workbooks
from tpuml.core.io.tables import plain
from tpuml.scheduling import lanes
from tpuml.scheduling.formats import dispatch, taskgraph
from tpuml.scheduling.formats.entries import Entry, Stated
from tpuml.scheduling.types import Problem, Schedule, tolerance

_MICROSECONDS = 1e6
_STARTS = (
    r'\{\s*("makespan"\s*:[^,{\[]*,\s*"tasks"\s*:|"tasks"\s*:\s*\[\s*\{(?![^}]*"(duration|modes|needs|after)")[^}]*"start")',
    r'\{"displayTimeUnit": "ms", "traceEvents": \[\n(\n\]| \{"name": "process_name")',
    rf"id[,;\t]start([,;\t]end([,;\t]({'|'.join(dispatch.FURTHER)}))*)?"
    r'([,;\t]("[^"]* unit"|[^,;\t\n]* unit))*(\r|\n|$)',
)
"""Of a schedule as JSON, as a trace and as a table. A table with further columns is somebody's own."""


def recognises(path: Path) -> bool:
    if files.suffix(path) == workbooks.SUFFIX:
        return dispatch.is_own_header(workbooks.first_row(path))
    return outputs.starting_with("|".join(_STARTS))(path)


KIND = outputs.Kind("a schedule", (".json", *dispatch.SUFFIXES), recognises)


def read_schedule(problem: Problem, path: files.PathLike) -> Schedule:
    """Read anyone's schedule. It need not be legal: `score` judges it.

    Args:
        problem: The problem that it solves.
        path: JSON, or a table or workbook with the columns `id` and `start`.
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


def stated(problem: Problem, path: files.PathLike) -> Stated:
    """What a schedule file says."""
    files.existing(path)
    with located(path):
        if files.suffix(Path(path)) in dispatch.SUFFIXES:
            return Stated(_at_fixed_starts(list(dispatch.entries(dispatch.sheet_in(path), problem)), problem))
        remedy = "a schedule has `tasks`, each with `id` and `start`"
        return taskgraph.convert(taskgraph.parse_json(files.read_text(path)), Stated, remedy)


def _at_fixed_starts(entries: list[Entry], problem: Problem) -> list[Entry]:
    """A table's times are rounded, and fixed starts are compared exactly."""
    if problem.dates is not None:
        fixed = dict(zip(problem.ids, problem.dates.fixed.tolist(), strict=True))
        slack = tolerance(problem.duration, problem.dates.fixed, float(np.nanmax(problem.dates.fixed, initial=0)))
        for entry in entries:
            if abs(entry.start - (start := fixed.get(str(entry.id), np.nan))) <= slack:
                entry.start = start
    return entries


def dump(schedule: Schedule, path: Path) -> str | bytes:
    """In the format that the file's name asks for."""
    if files.suffix(path) in dispatch.SUFFIXES:
        return dispatch.dump(schedule, path)
    return _to_trace(schedule) if ".trace" in map(str.lower, path.suffixes[-3:]) else _to_json(schedule)


def _times(schedule: Schedule) -> list[list[Any]]:
    """The columns of ids, starts and ends."""
    exact = schedule.tolerance == 0 and not np.isnan(schedule.start).any()
    columns = [
        times.astype(np.int64).tolist() if exact else list(map(plain, times.tolist()))
        for times in (schedule.start, schedule.end)
    ]
    return [list(schedule.problem.ids), *columns]


def _further(schedule: Schedule) -> dict[str, Sequence[Any]]:
    """The columns of modes, labels and dates, where the problem has them."""
    columns: dict[str, Sequence[Any]] = dict(schedule.problem.labels)
    if schedule.problem.first_mode is not None:
        columns["mode"] = [0] * len(schedule.start) if schedule.mode is None else schedule.mode.tolist()
    if moments := dispatch.moments(schedule):
        columns["start_date"], columns["end_date"] = (list(map(dispatch.as_text, own)) for own in moments)
    return columns


def _to_json(schedule: Schedule) -> str:
    entries = list(map(Entry, *_times(schedule)))
    for key, values in _further(schedule).items():
        for entry, value in zip(entries, values, strict=True):
            setattr(entry, key, value)
    for name, (tasks, units) in lanes.units(schedule).items():
        for task, unit in zip(tasks.tolist(), units.tolist(), strict=True):
            entries[task].units[name] = unit
    return taskgraph.one_entry_a_line({"makespan": plain(schedule.makespan)}, "tasks", entries)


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
