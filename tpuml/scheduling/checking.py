"""The independent check of a schedule. It shares no code with the simulator, the policy or the search."""

import math

import numpy as np

from tpuml.core.errors import InputError, listed
from tpuml.core.io.tables import plain
from tpuml.scheduling.types import LARGEST_WHOLE, PRECISION, Problem, Schedule, shortest

LOAD_TOLERANCE = 1e-9
"""Share of a capacity by which fractional needs may exceed it through rounding."""


def find_faults(schedule: Schedule) -> list[str]:
    """What makes the schedule illegal, one kind of fault an entry."""
    problem = schedule.problem
    start = schedule.start
    end = schedule.end
    check_resolution(problem, schedule.makespan)
    slack = schedule.tolerance
    earlier, later = problem.edges.T
    found = {
        "no start time": np.flatnonzero(np.isnan(start)),
        "starts before time 0": np.flatnonzero(start < 0),
        "starts before a predecessor has ended": np.unique(later[start[later] < end[earlier] - slack]),
    }
    faults = [*schedule.faults, *(_fault(problem, fault, tasks) for fault, tasks in found.items() if len(tasks))]
    for name, capacity, rows in zip(problem.resources, problem.capacity, problem.rows_by_resource(), strict=True):
        rows = rows[end[problem.needs[rows, 0]] - start[problem.needs[rows, 0]] > slack]
        tasks = problem.needs[rows, 0]
        amount = problem.amount[rows]
        if (task := _first_overload(schedule, tasks, amount, capacity, slack)) is not None:
            faults.append(f"{name!r} is over capacity when {problem.ids[task]!r} starts at {plain(start[task])}")
        if name in schedule.units:
            faults += _unit_faults(schedule, name, tasks, capacity, slack)
    return faults


def check_resolution(problem: Problem, makespan: float) -> None:
    """Refuse times so large that a float loses the shortest task in them."""
    least = shortest(problem.duration)
    if makespan > LARGEST_WHOLE and 0 < PRECISION * least < math.ulp(makespan):
        raise InputError(
            f"{problem.name}: times reach {makespan:.4g}, past {LARGEST_WHOLE:.4g}, where a task of {plain(least)} "
            "is lost in rounding; count from a later origin, or in a coarser unit"
        )


def _fault(problem: Problem, fault: str, tasks: np.ndarray) -> str:
    return f"{fault}: {listed([problem.ids[task] for task in tasks])}"


def _first_overload(
    schedule: Schedule, tasks: np.ndarray, amount: np.ndarray, capacity: float, slack: float
) -> int | None:
    """The first of these holders of a resource that starts when it has no room."""
    exact = capacity < LARGEST_WHOLE and not np.any(amount % 1)
    time = np.concatenate([schedule.end[tasks], schedule.start[tasks] + slack])
    events = np.argsort(time, kind="stable")  # ends come before starts
    load = np.cumsum(np.concatenate([-amount, amount])[events])
    over = events[load > (capacity if exact else capacity * (1 + LOAD_TOLERANCE))]
    return int(tasks[over[0] % len(tasks)]) if len(over) else None


def _unit_faults(schedule: Schedule, name: str, holders: np.ndarray, capacity: float, slack: float) -> list[str]:
    stated = schedule.units[name]
    tasks = holders[np.isin(holders, list(stated))]
    unit = np.array([stated[task] for task in tasks.tolist()], float)
    order = np.lexsort((schedule.start[tasks], unit))
    tasks = tasks[order]
    unit = unit[order]
    exists = (unit >= 0) & (unit < capacity) & (unit == np.floor(unit))
    taken = (unit[1:] == unit[:-1]) & (schedule.start[tasks[1:]] < schedule.end[tasks[:-1]] - slack)
    found = {
        f"on a unit that {name!r} lacks, which has 0 to {math.ceil(capacity) - 1}": tasks[~exists],
        f"on a unit of {name!r} that another task still holds": tasks[1:][taken],
    }
    return [_fault(schedule.problem, fault, own) for fault, own in found.items() if len(own)]
