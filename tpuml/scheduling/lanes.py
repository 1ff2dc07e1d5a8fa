"""Which unit of a resource each task takes, and which row of a chart."""

import heapq
from collections.abc import Iterator

import numpy as np

from tpuml.core.runtime.kernels import kernel
from tpuml.scheduling.types import Schedule

NO_RESOURCE = "(no resource)"


def pack(schedule: Schedule, tasks: np.ndarray) -> np.ndarray:
    """The lowest lane that is free when each task starts. A task of length zero takes none, and shows in lane 0."""
    start = schedule.start[tasks]
    return _lanes(np.argsort(start, kind="stable"), start.astype(float), schedule.end[tasks], schedule.tolerance)


@kernel
def _lanes(order: np.ndarray, start: np.ndarray, end: np.ndarray, slack: float) -> np.ndarray:
    lane = np.zeros(len(order), np.int64)
    busy = [(0.0, 0) for _ in range(0)]
    free = [0 for _ in range(0)]
    for entry in order:
        while busy:
            until, taken = busy[0]
            if until > start[entry] + slack:
                break
            heapq.heappop(busy)
            heapq.heappush(free, taken)
        if end[entry] > start[entry]:
            lane[entry] = heapq.heappop(free) if free else len(busy)
            heapq.heappush(busy, (float(end[entry]), int(lane[entry])))
    return lane


def by_resource(schedule: Schedule) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each used resource's name, tasks and their lanes; then the same for the tasks that need nothing."""
    problem = schedule.chosen
    members = [problem.needs[rows, 0] for rows in problem.rows_by_resource()]
    members.append(np.setdiff1d(np.arange(len(problem.ids)), problem.needs[:, 0]))
    for name, tasks in zip([*problem.resources, NO_RESOURCE], members, strict=True):
        tasks = tasks[~np.isnan(schedule.start[tasks])]
        if len(tasks):
            yield name, tasks, pack(schedule, tasks)


def units(schedule: Schedule) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """For each larger resource: the tasks that hold exactly one unit of it, if any, and which, from 0."""
    problem = schedule.chosen
    taken = {}
    for name, capacity, rows in zip(problem.resources, problem.capacity, problem.rows_by_resource(), strict=True):
        if capacity > 1 and len(tasks := problem.needs[rows[problem.amount[rows] == 1], 0]):
            taken[name] = tasks, pack(schedule, tasks)
    return taken
