"""The independent check of a schedule. Its test of legality shares no code with the simulator or the search."""

from dataclasses import dataclass

import numpy as np

from tpuml.core.errors import listed
from tpuml.scheduling import bounds, instance
from tpuml.scheduling.lanes import rows_by_resource
from tpuml.scheduling.types import Schedule

TIME_TOLERANCE = 1e-11
"""Share of the makespan by which times may disagree through rounding."""
LOAD_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Score:
    makespan: float
    lower_bound: float
    faults: list[str]
    """What makes the schedule illegal, one kind of fault an entry."""

    @property
    def legal(self) -> bool:
        return not self.faults

    @property
    def optimal(self) -> bool:
        return self.legal and self.makespan <= self.lower_bound


def score(schedule: Schedule) -> Score:
    """Judge any schedule. A lower bound is worked out unless the schedule carries one."""
    problem, start, end = schedule.problem, schedule.start, schedule.end
    slack = TIME_TOLERANCE * schedule.makespan
    earlier, later = problem.edges.T
    found = {
        "no start time": np.flatnonzero(np.isnan(start)),
        "starts before time 0": np.flatnonzero(start < 0),
        "starts before a predecessor has ended": np.unique(later[start[later] < end[earlier] - slack]),
    }
    faults = [
        f"{fault}: {listed([problem.ids[task] for task in tasks])}" for fault, tasks in found.items() if len(tasks)
    ]
    for name, capacity, rows in zip(problem.resources, problem.capacity, rows_by_resource(problem), strict=True):
        rows = rows[end[problem.needs[rows, 0]] - start[problem.needs[rows, 0]] > slack]
        tasks, amount = problem.needs[rows, 0], problem.amount[rows]
        time, change = np.concatenate([start[tasks] + slack, end[tasks]]), np.concatenate([amount, -amount])
        events = np.lexsort((change, time))
        over = events[np.cumsum(change[events]) > capacity * (1 + LOAD_TOLERANCE)]
        if len(over):
            task = tasks[over[0]]
            faults.append(f"{name!r} is over capacity when {problem.ids[task]!r} starts at {start[task]:g}")
    bound = schedule.lower_bound or bounds.lower_bound(instance.build(problem))
    return Score(schedule.makespan, bounds.beside(bound, schedule.makespan), [*schedule.faults, *faults])
