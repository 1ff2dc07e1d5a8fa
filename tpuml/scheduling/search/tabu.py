"""Tabu search for problems whose resources take one task at a time."""

import numpy as np

from tpuml.core.runtime.kernels import below, kernel, leaf_kernel, uniform
from tpuml.core.runtime.supervisor import Flag
from tpuml.scheduling.engine.instance import Instance
from tpuml.scheduling.search.neighbourhood import Side, Walk, chain, choose, job_reach, jump, new_walk, side_of

WALK = 25_000
"""Iterations of one child's walk."""
BREADTH = 0.7
"""The population's size over the square root of all the walks that the budget allows."""
_TENURE = 7


def applies(instance: Instance) -> bool:
    """Whether each task needs at most one resource, and more than half of it."""
    single = np.diff(instance.needs.first).max(initial=0) <= 1
    return bool(single and np.all(instance.amount > instance.capacity[instance.needs.to] / 2))


def nanoseconds(instance: Instance) -> float:
    """Roughly what an iteration takes. It only sizes the search."""
    return 600 + 2 * len(instance.duration) + len(instance.after.to)


def improve(
    instance: Instance, order: np.ndarray, stream: np.ndarray, iterations: int, goal: float, halt: Flag
) -> np.ndarray:
    """The best start times met on a walk from the schedule that runs each machine in this topological order."""
    tenure = _TENURE + min(len(order) / instance.groups**2, 4)
    return _search(instance, new_walk(instance, order), float(tenure), stream, iterations, goal, halt)


@kernel
def _search(
    instance: Instance, walk: Walk, tenure: float, stream: np.ndarray, iterations: int, goal: float, halt: Flag
) -> np.ndarray:
    tasks = len(walk.order)
    early = side_of(instance.before)
    late = side_of(instance.after)
    last = np.full(instance.groups, tasks, np.uint32)
    for task in walk.order:
        if instance.group[task] < instance.groups:
            chain(early, late, last[instance.group[task]], task)
            last[instance.group[task]] = task
    ends = np.flatnonzero(late.job[:tasks] == tasks).astype(np.uint32)
    best = np.inf
    best_start = np.zeros(tasks)
    low = 0
    high = tasks - 1
    for iteration in range(1, iterations + 2):
        _lengthen(walk, early, low, tasks, 1)
        _lengthen(walk, late, high, -1, -1)
        length = _critical_path(walk, early, ends, stream)
        last_task = walk.path[0]
        makespan = early.reach[last_task]
        if makespan < best:
            best = makespan
            for task in range(tasks):
                best_start[task] = max(job_reach(early, task), early.reach[early.machine[task]])
        if best <= goal or halt.raised or not choose(walk, early, late, length, iteration, best, stream):
            break
        task = walk.move.task
        passed = walk.move.passed
        low = min(walk.position[task], walk.position[passed])
        high = max(walk.position[task], walk.position[passed])
        until = iteration + int(tenure * (1 + uniform(stream)))
        if walk.move.direction > 0:
            jump(walk, early, late, task, passed, 1, until)
        else:
            jump(walk, late, early, task, passed, -1, until)
    return best_start


@leaf_kernel
def _lengthen(walk: Walk, side: Side, first: int, stop: int, step: int) -> None:
    for position in range(first, stop, step):
        task = walk.order[np.uint32(position)]
        by_job = job_reach(side, task)
        by_machine = side.reach[side.machine[task]]
        side.reach[task] = (by_job if by_job > by_machine else by_machine) + walk.duration[task]


@leaf_kernel
def _critical_path(walk: Walk, early: Side, ends: np.ndarray, stream: np.ndarray) -> int:
    """Fill `path` with a random longest path, from its end backwards, and return its length."""
    none = len(walk.order)
    task = walk.order[0]
    ties = 0
    for candidate in ends:
        if early.reach[candidate] > early.reach[task]:
            task = candidate
            ties = 1
        elif early.reach[candidate] == early.reach[task]:
            ties += 1
            task = candidate if below(stream, ties) == 0 else task
    length = 0
    while task != none:
        walk.path[length] = task
        length += 1
        by_job = job_reach(early, task)
        by_machine = early.reach[early.machine[task]]
        if by_machine > by_job or (by_machine == by_job and uniform(stream) < 0.5):
            task = early.machine[task]
        else:
            link = early.links.first[task]
            task = early.job[task]
            while early.reach[task] != by_job:
                link += 1
                task = early.links.to[link]
    return length
