"""Which unit of a resource each task takes, and which row of a chart."""

import heapq
from collections.abc import Iterator

import numpy as np

from tpuml.scheduling.types import Problem, Schedule

NO_RESOURCE = "(no resource)"


def rows_by_resource(problem: Problem) -> list[np.ndarray]:
    """For each resource, its rows of `problem.needs`."""
    resource = problem.needs[:, 1]
    ends = np.cumsum(np.bincount(resource, minlength=len(problem.capacity)))
    return np.split(np.argsort(resource, kind="stable"), ends)[:-1]


def pack(schedule: Schedule, tasks: np.ndarray) -> np.ndarray:
    """The lowest lane that is free when each task starts. A task of length zero takes none, and shows in lane 0."""
    start, end = schedule.start[tasks].tolist(), schedule.end[tasks].tolist()
    lane = np.zeros(len(tasks), int)
    busy: list[tuple[float, int]] = []
    free: list[int] = []
    for entry in np.argsort(start, kind="stable").tolist():
        while busy and busy[0][0] <= start[entry]:
            heapq.heappush(free, heapq.heappop(busy)[1])
        if end[entry] > start[entry]:
            lane[entry] = taken = heapq.heappop(free) if free else len(busy)
            heapq.heappush(busy, (end[entry], taken))
    return lane


def by_resource(schedule: Schedule) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each used resource's name, tasks and their lanes; then the same for the tasks that need nothing."""
    problem = schedule.problem
    members = [problem.needs[rows, 0] for rows in rows_by_resource(problem)]
    members.append(np.setdiff1d(np.arange(len(problem.ids)), problem.needs[:, 0]))
    for name, tasks in zip([*problem.resources, NO_RESOURCE], members, strict=True):
        tasks = tasks[~np.isnan(schedule.start[tasks])]
        if len(tasks):
            yield name, tasks, pack(schedule, tasks)


def units(schedule: Schedule) -> list[dict[str, int]]:
    """For each task, the unit, from 0, of every larger resource of which it holds exactly one."""
    problem = schedule.problem
    taken: list[dict[str, int]] = [{} for _ in problem.ids]
    for name, capacity, rows in zip(problem.resources, problem.capacity, rows_by_resource(problem), strict=True):
        if capacity > 1:
            tasks = problem.needs[rows[problem.amount[rows] == 1], 0]
            for task, unit in zip(tasks.tolist(), pack(schedule, tasks).tolist(), strict=True):
                taken[task][name] = unit
    return taken
