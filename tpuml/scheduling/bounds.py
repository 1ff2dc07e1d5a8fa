"""Lower bounds on the makespan."""

import heapq
import math

import numpy as np

from tpuml.core.kernels import kernel
from tpuml.scheduling.instance import FIT_TOLERANCE, Instance, links

TOLERANCE = 10 * FIT_TOLERANCE
"""A makespan within this share of the bound meets it: sums in another order round differently."""


def lower_bound(instance: Instance) -> float:
    """The longest path, or the longest that one resource would take if tasks could be paused and resumed.

    A resource is seen as one machine twice: with each task's length scaled by its share of the capacity, and with only
    the tasks that need more than half of it, since no two of those run together.
    """
    bound = float((instance.head + instance.duration).max(initial=0))
    task, share = instance.need_task, instance.amount / instance.capacity[instance.needs.to]
    first, rows = links(instance.needs.to, np.arange(len(task)), len(instance.capacity))
    for part in (share, share > 0.5):
        length = (instance.duration[task] * part)[rows]
        bound = max(bound, _preemptive(first, instance.head[task[rows]], length, instance.tail[task[rows]]))
    whole = bound < 1 / TOLERANCE and bool(np.all(instance.duration % 1 == 0))
    return float(math.ceil(bound * (1 - TOLERANCE))) if whole else bound


def beside(bound: float, makespan: float) -> float:
    """The bound to report with a makespan: the makespan itself if they differ only by rounding."""
    return makespan if math.isclose(makespan, bound, rel_tol=TOLERANCE) else bound


@kernel
def _preemptive(first: np.ndarray, head: np.ndarray, length: np.ndarray, tail: np.ndarray) -> float:
    """Jackson's rule on each machine: always run the released task with the longest tail."""
    bound = 0.0
    for machine in range(len(first) - 1):
        arrivals = first[machine] + np.argsort(head[first[machine] : first[machine + 1]])
        ready, now, arrived = [(0.0, 0.0) for _ in range(0)], 0.0, 0
        while ready or arrived < len(arrivals):
            if not ready:
                now = max(now, head[arrivals[arrived]])
            while arrived < len(arrivals) and head[arrivals[arrived]] <= now:
                heapq.heappush(ready, (-tail[arrivals[arrived]], length[arrivals[arrived]]))
                arrived += 1
            urgency, left = heapq.heappop(ready)
            pause = head[arrivals[arrived]] if arrived < len(arrivals) else np.inf
            if now + left > pause:
                heapq.heappush(ready, (urgency, left - (pause - now)))
                now = pause
            else:
                now += left
                bound = max(bound, now - urgency)
    return bound
