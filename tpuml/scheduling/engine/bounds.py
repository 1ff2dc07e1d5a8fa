"""Lower bounds on the makespan."""

import heapq

import numpy as np

from tpuml.core.runtime.kernels import kernel
from tpuml.scheduling.engine.instance import Instance, links
from tpuml.scheduling.types import tolerance

_EPSILON = float(np.finfo(float).eps)


def lower_bound(instance: Instance) -> float:
    """The longest path, or the longest that one resource would take if tasks could be paused and resumed.

    A resource is seen as one machine twice: with each task's length scaled by its share of the capacity, and with only
    the tasks that need more than half of it, since no two of those run together.
    """
    bound = float((instance.head + instance.duration).max(initial=0))
    whole = bool(np.all(instance.duration % 1 == 0))
    first, rows = links(instance.needs.to, np.arange(len(instance.amount)), len(instance.capacity))
    whole_needs = np.bincount(instance.needs.to, instance.amount % 1, len(instance.capacity)) == 0
    capacity = np.where(whole_needs, np.floor(instance.capacity), instance.capacity)
    task = instance.need_task[rows]
    share = (instance.amount / capacity[instance.needs.to])[rows]
    for part in (share, share > 0.5):
        length = instance.duration[task] * part
        bound = max(bound, _preemptive(first, instance.head[task], length, instance.tail[task], whole))
    return bound


def goal(instance: Instance, bound: float) -> float:
    """A makespan up to this meets the bound: sums in another order round differently."""
    return bound + tolerance(instance.duration, np.array([bound]), bound) / 2


@kernel
def _preemptive(first: np.ndarray, head: np.ndarray, length: np.ndarray, tail: np.ndarray, whole: bool) -> float:
    """Jackson's rule on each machine: always run the released task with the longest tail.

    Time is the latest arrival plus the work since, so that a late start adds no rounding. With `whole` durations, the
    best schedule ends at a whole time.
    """
    bound = 0.0
    for machine in range(len(first) - 1):
        arrivals = first[machine] + np.argsort(head[first[machine] : first[machine + 1]], kind="mergesort")
        work = length[first[machine] : first[machine + 1]]
        rounding = 4 * _EPSILON * len(work) * work.sum() if np.any(work % 1) else 0.0
        ready = [(0.0, 0.0) for _ in range(0)]
        arrived = 0
        while arrived < len(arrivals):
            now = head[arrivals[arrived]]
            while arrived < len(arrivals) and head[arrivals[arrived]] <= now:
                if length[arrivals[arrived]]:
                    heapq.heappush(ready, (-tail[arrivals[arrived]], length[arrivals[arrived]]))
                arrived += 1
            until_next = head[arrivals[arrived]] - now if arrived < len(arrivals) else np.inf
            worked = 0.0
            while ready:
                urgency, left = heapq.heappop(ready)
                if worked + left > until_next + rounding:
                    heapq.heappush(ready, (urgency, left - (until_next - worked)))
                    break
                worked += left
                bound = max(bound, now - urgency + (np.ceil(worked - rounding) if whole else worked))
                worked = min(worked, until_next)
    return bound
