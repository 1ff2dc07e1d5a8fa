"""The blocking critical-path rule: no task starts while a more urgent one is ready but does not fit."""

import heapq

import numpy as np

from tpuml import scheduling
from tpuml.scheduling.engine.instance import build


def makespan(problem: scheduling.Problem) -> float:
    """For tasks that all need one pool. Ties go to the later task, as in the plain rule."""
    instance = build(problem)
    count = len(problem.ids)
    [free] = problem.capacity
    need = np.bincount(problem.needs[:, 0], problem.amount, count)
    path = instance.duration + instance.tail
    waiting = np.diff(instance.before.first)
    ready = sorted((-path[task], -task) for task in np.flatnonzero(waiting == 0))
    running: list[tuple[float, int]] = []
    start = np.zeros(count)
    now = 0.0
    while ready or running:
        while ready and need[-ready[0][1]] <= free:
            task = -heapq.heappop(ready)[1]
            start[task] = now
            free -= need[task]
            heapq.heappush(running, (now + instance.duration[task], task))
        now = running[0][0]
        while running and running[0][0] <= now:
            task = heapq.heappop(running)[1]
            free += need[task]
            for later in instance.after.to[instance.after.first[task] : instance.after.first[task + 1]].tolist():
                waiting[later] -= 1
                if waiting[later] == 0:
                    heapq.heappush(ready, (-path[later], -later))
    verdict = scheduling.score(scheduling.Schedule(problem, start))
    assert verdict.legal, verdict.faults
    return verdict.makespan
