"""The independent check of a schedule. It shares no code with the simulator, the policy or the search."""

import math
from itertools import pairwise

import numpy as np

from tpuml.core.errors import InputError, listed
from tpuml.core.io.tables import plain
from tpuml.scheduling.terms import Breaks, Lags, Setups
from tpuml.scheduling.types import LARGEST_WHOLE, PRECISION, Problem, Schedule, shortest

LOAD_TOLERANCE = 1e-9
"""Share of a capacity by which fractional needs may exceed it through rounding."""


def find_faults(schedule: Schedule) -> list[str]:
    """What makes the schedule illegal, one kind of fault an entry."""
    missing = np.flatnonzero(np.isnan(schedule.start))
    return [*schedule.faults, *_named(schedule.problem, {"no start time": missing}), *broken_rules(schedule)]


def broken_rules(schedule: Schedule) -> list[str]:
    """Among the tasks that have a start."""
    if schedule.mode is not None:
        unknown = np.flatnonzero((schedule.mode < 0) | (schedule.mode >= schedule.problem.mode_count))
        if len(unknown):
            return _named(schedule.problem, {"in a mode or on a machine that it lacks": unknown})
    problem = schedule.chosen
    start = schedule.start
    end = schedule.end
    check_resolution(problem, schedule.makespan)
    slack = schedule.tolerance
    early = "starts sooner than a link allows" if problem.lags else "starts before a predecessor has ended"
    found = {"starts before time 0": np.flatnonzero(start < 0), early: _too_early(schedule)}
    if problem.dates:
        found["starts before its release"] = np.flatnonzero(start < problem.dates.release - slack)
        found["is not at its fixed start"] = np.flatnonzero(abs(start - problem.dates.fixed) > 0)
    faults = _named(problem, found)
    for resource, (name, rows) in enumerate(zip(problem.resources, problem.rows_by_resource(), strict=True)):
        rows = rows[end[problem.needs[rows, 0]] - start[problem.needs[rows, 0]] > slack]
        tasks = problem.needs[rows, 0]
        capacity = problem.capacity[resource]
        if (task := _first_overload(schedule, tasks, problem.amount[rows], capacity, slack)) is not None:
            faults.append(f"{name!r} is over capacity when {problem.ids[task]!r} starts at {plain(start[task])}")
        if name in schedule.units:
            faults += _unit_faults(schedule, name, tasks, capacity, slack)
        if problem.breaks:
            faults += _named(
                problem, {f"holds {name!r} in a break": _in_breaks(schedule, problem.breaks, resource, tasks)}
            )
        if problem.setups:
            hasty = _not_set_up(schedule, problem.setups, resource, tasks)
            faults += _named(problem, {f"leaves {name!r} no time to set up": hasty})
    return faults


def _too_early(schedule: Schedule) -> np.ndarray:
    """The later tasks of the links that are broken."""
    problem = schedule.chosen
    earlier, later = problem.edges.T
    theirs = schedule.end[earlier]
    ours = schedule.start[later]
    if lags := problem.lags:
        theirs = np.where(lags.from_start, schedule.start[earlier], theirs) + (lags.lag + _transfers(problem, lags))
        ours = np.where(lags.to_end, schedule.end[later], ours)
    return np.unique(later[ours < theirs - schedule.tolerance])


def _transfers(problem: Problem, lags: Lags) -> np.ndarray | float:
    """The time that each link's data takes. A task's processor is the first that it needs."""
    if not problem.bandwidth:
        return 0
    place = np.full(len(problem.capacity), -1)
    place[problem.bandwidth.processor] = np.arange(len(problem.bandwidth.processor))
    task, resource = problem.needs[place[problem.needs[:, 1]] >= 0].T
    task, first = np.unique(task, return_index=True)
    processor = np.full(problem.size, -1)
    processor[task] = place[resource[first]]
    source, target = processor[problem.edges.T]
    return np.where((source >= 0) & (target >= 0), lags.data / problem.bandwidth.rate[source, target], 0)


def _in_breaks(schedule: Schedule, breaks: Breaks, resource: int, tasks: np.ndarray) -> np.ndarray:
    own = np.flatnonzero(breaks.resource == resource)
    own = own[np.argsort(breaks.begin[own])]
    latest_end = np.maximum.accumulate(np.concatenate([[-np.inf], breaks.end[own]]))
    begun = np.searchsorted(breaks.begin[own], schedule.end[tasks] - schedule.tolerance)
    return tasks[schedule.start[tasks] < latest_end[begun] - schedule.tolerance]


def _not_set_up(schedule: Schedule, setups: Setups, resource: int, tasks: np.ndarray) -> np.ndarray:
    own = setups.resource == resource
    family = schedule.problem.family
    if not own.any() or family is None:
        return tasks[:0]
    pairs = zip(setups.earlier[own].tolist(), setups.later[own].tolist(), strict=True)
    times = dict(zip(pairs, setups.time[own].tolist(), strict=True))
    tasks = tasks[np.argsort(schedule.start[tasks], kind="stable")]
    wait = np.array([times.get(pair, 0) for pair in pairwise(family[tasks].tolist())])
    return tasks[1:][schedule.start[tasks[1:]] < schedule.end[tasks[:-1]] + wait - schedule.tolerance]


def check_resolution(problem: Problem, makespan: float) -> None:
    """Refuse times so large that a float loses the shortest task in them."""
    least = shortest(problem.duration)
    if makespan > LARGEST_WHOLE and 0 < PRECISION * least < math.ulp(makespan):
        raise InputError(
            f"{problem.name}: times reach {makespan:.4g}, past {LARGEST_WHOLE:.4g}, where a task of {plain(least)} "
            "is lost in rounding; count from a later origin, or in a coarser unit"
        )


def _named(problem: Problem, found: dict[str, np.ndarray]) -> list[str]:
    return [f"{fault}: {listed([problem.ids[task] for task in tasks])}" for fault, tasks in found.items() if len(tasks)]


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
    return _named(schedule.problem, found)
