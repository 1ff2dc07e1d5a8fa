"""Forward-backward improvement, for resources that several tasks share and for tasks that need several.

A pass puts each task, in a given order, at the earliest time that its predecessors and the resources allow. Run
backwards in the order of a schedule's ends, it packs that schedule tighter. Shaken orders keep the walk moving.
"""

import numpy as np

from tpuml.core.runtime.kernels import below, kernel, uniform
from tpuml.core.runtime.supervisor import Flag
from tpuml.scheduling.engine import packing
from tpuml.scheduling.engine.extras import Extras
from tpuml.scheduling.engine.instance import Instance, Plan
from tpuml.scheduling.engine.packing import sorted_tasks
from tpuml.scheduling.engine.timeline import Timeline, new_timeline
from tpuml.scheduling.search.method import Method


class Justification(Method):
    """For the makespan. It keeps the modes, and with extras only its forward passes obey them."""

    walk = 500
    breadth = 0.45

    def __init__(self, instance: Instance) -> None:
        self.instance = instance
        self.nanoseconds = 3 * packing.nanoseconds(instance) + 6 * len(instance.after.to)

    def improve(
        self, order: np.ndarray, mode: np.ndarray, stream: np.ndarray, iterations: int, goal: float, halt: Flag
    ) -> Plan:
        forward = self.instance
        backward = forward.plain(mode).reversed()
        first = packing.packed(forward, order, mode, halt)
        rest = backward, new_timeline(forward), first, forward.unit, stream, iterations, goal, halt
        return Plan(
            _walk_forward(forward.bare, forward.extras, *rest) if forward.extras else _walk(forward, *rest), mode
        )


@kernel
def _walk_forward(
    forward: Instance,
    extras: Extras,
    backward: Instance,
    timeline: Timeline,
    plan: Plan,
    unit: float,
    stream: np.ndarray,
    iterations: int,
    goal: float,
    halt: Flag,
) -> np.ndarray:
    """Backward passes only suggest orders."""
    duration = backward.duration
    best = plan.start
    makespan = (best + duration).max()
    for _ in range(iterations):
        if makespan <= goal or halt.raised:
            break
        if below(stream, 2):
            priority = _shaken(backward, makespan - best - duration, unit, stream)
        else:
            priority = _shaken(forward, best, unit, stream)
            priority = -_pack(forward, extras, timeline, sorted_tasks(forward, priority), plan.mode, halt) - duration
        outward = _pack(backward, None, timeline, sorted_tasks(backward, priority), plan.mode, halt)
        homeward = _pack(forward, extras, timeline, sorted_tasks(forward, -outward - duration), plan.mode, halt)
        if (homeward + duration).max() <= makespan:
            best = homeward
            makespan = (best + duration).max()
    return best


@kernel
def _walk(
    forward: Instance,
    backward: Instance,
    timeline: Timeline,
    plan: Plan,
    unit: float,
    stream: np.ndarray,
    iterations: int,
    goal: float,
    halt: Flag,
) -> np.ndarray:
    duration = forward.duration
    best = plan.start
    shortest = (best + duration).max()
    # The current schedule, as seen from either end of time.
    from_start = best
    from_end = shortest - best - duration
    makespan = shortest
    for iteration in range(iterations):
        if shortest <= goal or halt.raised:
            break
        backward_first = below(stream, 2) == 1 if iteration else True
        there = backward if backward_first else forward
        back = forward if backward_first else backward
        current = from_end if backward_first else from_start
        priority = _shaken(there, current, unit, stream) if iteration else current
        outward = _pack(there, None, timeline, sorted_tasks(there, priority), plan.mode, halt)
        if halt.raised:
            break
        homeward = _pack(back, None, timeline, sorted_tasks(back, -outward - duration), plan.mode, halt)
        length = (homeward + duration).max()
        if length <= makespan:
            from_start = homeward if backward_first else outward
            from_end = outward if backward_first else homeward
            makespan = length
        if length < shortest:
            packed = homeward
            if not backward_first:
                packed = _pack(forward, None, timeline, sorted_tasks(forward, -homeward - duration), plan.mode, halt)
            if (packed + duration).max() < shortest:
                best = packed
                shortest = (packed + duration).max()
    return best


@kernel
def _shaken(instance: Instance, start: np.ndarray, unit: float, stream: np.ndarray) -> np.ndarray:
    """Start times with noise on all of them, or with a few tasks moved far."""
    priority = start.copy()
    if uniform(stream) < 0.5:
        reach = unit * 0.3 * 12 ** uniform(stream)
        for task in range(len(start)):
            priority[task] += reach * uniform(stream)
    else:
        horizon = start.max() + unit
        for _ in range(1 + below(stream, 6)):
            task = below(stream, len(start))
            priority[task] += (2 * uniform(stream) - 1) * unit * (horizon / unit) ** uniform(stream)
    for task in instance.order[::-1]:  # a task that moves up takes its predecessors along
        for later in instance.after.to[instance.after.first[task] : instance.after.first[task + 1]]:
            priority[task] = min(priority[task], priority[later])
    return priority


@kernel
def _pack(
    instance: Instance, extras: Extras | None, timeline: Timeline, order: np.ndarray, mode: np.ndarray, halt: Flag
) -> np.ndarray:
    start = np.empty(len(order))
    packing.pack(instance, extras, timeline, order, Plan(start, mode), halt)
    return start
