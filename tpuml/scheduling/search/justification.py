"""Forward-backward improvement, for resources that several tasks share and for tasks that need several.

A pass puts each task, in a given order, at the earliest time that its predecessors and the resources allow. Run
backwards in the order of a schedule's ends, it packs that schedule tighter. Shaken orders keep the walk moving.
"""

from typing import NamedTuple

import numpy as np

from tpuml.core.runtime.kernels import below, kernel, leaf_kernel, uniform
from tpuml.core.runtime.supervisor import Flag
from tpuml.scheduling.engine.instance import Instance, ready_time

WALK = 500
BREADTH = 0.45
_LOOK_BACK = 4096
"""Gaps are sought among this many of a resource's latest steps, which keeps a pass linear in a large problem."""
_SHORT_PROFILE = 1000


class _Profiles(NamedTuple):
    """Each resource's free amount over time: steps `first[r]` up to `stop[r]`, each lasting until the next."""

    first: np.ndarray
    stop: np.ndarray
    time: np.ndarray
    free: np.ndarray


def nanoseconds(instance: Instance) -> float:
    """Roughly what an iteration takes. It only sizes the search."""
    tasks = len(instance.duration)
    steps: float = min(tasks, _LOOK_BACK)
    # Far back in a long profile, a task with several needs meets many gaps that suit one of them, but not the others.
    steps += max(0, steps - _SHORT_PROFILE) * max(0, 2 * (len(instance.amount) / tasks) ** 2 - 2)
    return 150 * (tasks + len(instance.amount)) + 6 * len(instance.after.to) + 0.3 * tasks * steps


def improve(
    instance: Instance, order: np.ndarray, stream: np.ndarray, iterations: int, goal: float, halt: Flag
) -> np.ndarray:
    """The best start times met on a walk from this topological order."""
    return _walk(instance, instance.reversed(), instance.unit, order, stream, iterations, goal, halt)


@kernel
def _walk(
    forward: Instance,
    backward: Instance,
    unit: float,
    order: np.ndarray,
    stream: np.ndarray,
    iterations: int,
    goal: float,
    halt: Flag,
) -> np.ndarray:
    duration = forward.duration
    steps = np.ones(len(forward.capacity) + 1, np.int64)
    for resource in forward.needs.to:
        steps[resource + 1] += 2
    first = np.cumsum(steps + 1) - 2
    profiles = _Profiles(first=first, stop=first.copy(), time=np.empty(first[-1]), free=np.empty(first[-1]))
    best = _pack(forward, profiles, order, halt)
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
        outward = _pack(there, profiles, _by_priority(there, priority), halt)
        if halt.raised:
            break
        homeward = _pack(back, profiles, _by_priority(back, -outward - duration), halt)
        length = (homeward + duration).max()
        if length <= makespan:
            from_start = homeward if backward_first else outward
            from_end = outward if backward_first else homeward
            makespan = length
        if length < shortest:
            packed = homeward
            if not backward_first:
                packed = _pack(forward, profiles, _by_priority(forward, -homeward - duration), halt)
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
def _by_priority(instance: Instance, priority: np.ndarray) -> np.ndarray:
    """A topological order, lowest priority first where precedence allows."""
    key = priority.copy()
    rank = np.empty(len(priority))
    for position, task in enumerate(instance.order):
        for earlier in instance.before.to[instance.before.first[task] : instance.before.first[task + 1]]:
            key[task] = max(key[task], key[earlier])
        rank[position] = key[task]
    return instance.order[np.argsort(rank, kind="mergesort")]


@kernel
def _pack(instance: Instance, profiles: _Profiles, order: np.ndarray, halt: Flag) -> np.ndarray:
    """Tasks that it has not reached when it is halted start at infinity."""
    start = np.full(len(order), np.inf)
    end = np.empty(len(order))
    for resource, capacity in enumerate(instance.capacity):
        step = profiles.first[resource]
        profiles.time[step] = 0.0
        profiles.time[step + 1] = np.inf
        profiles.free[step] = capacity
        profiles.stop[resource] = step + 1
    for task in order:
        if halt.raised:
            break
        start[task] = _place(instance, profiles, task, ready_time(instance.before, end, task))
        end[task] = start[task] + instance.duration[task]
    return start


@leaf_kernel
def _place(instance: Instance, profiles: _Profiles, task: int, begin: float) -> float:
    """Book the task's needs at the earliest time from `begin` on, and return that."""
    duration = instance.duration[task]
    first = instance.needs.first[task]
    stop = instance.needs.first[task + 1]
    need = first
    satisfied = 0
    while satisfied < stop - first:
        earliest = _earliest(profiles, instance.needs.to[need], instance.amount[need], begin, duration)
        satisfied = satisfied + 1 if earliest == begin else 1
        begin = earliest
        need = need + 1 if need + 1 < stop else first
    for need in range(first, stop):
        resource = instance.needs.to[need]
        low = _split(profiles, resource, begin)
        for step in range(low, _split(profiles, resource, begin + duration)):
            profiles.free[np.uint64(step)] -= instance.amount[need]
    return begin


@leaf_kernel
def _step_at(profiles: _Profiles, resource: int, time: float) -> int:
    step = profiles.first[resource]
    size = profiles.stop[resource] - profiles.first[resource]
    while size > 1:
        half = size >> 1
        step += half * (profiles.time[np.uint64(step + half)] <= time)
        size -= half
    return step


@leaf_kernel
def _earliest(profiles: _Profiles, resource: int, amount: float, begin: float, duration: float) -> float:
    step = max(_step_at(profiles, resource, begin), profiles.stop[resource] - _LOOK_BACK)
    begin = max(begin, profiles.time[step])
    while profiles.time[np.uint64(step)] < begin + duration:
        if profiles.free[np.uint64(step)] < amount:
            while profiles.free[np.uint64(step)] < amount:  # the last step is wholly free
                step += 1
            begin = profiles.time[np.uint64(step)]
        step += 1
    return begin


@leaf_kernel
def _split(profiles: _Profiles, resource: int, time: float) -> int:
    """The step that begins at this time, made if there is none."""
    step = _step_at(profiles, resource, time)
    if profiles.time[step] == time:
        return step
    for moved in range(profiles.stop[resource], step - 1, -1):
        source = np.uint64(moved)
        target = np.uint64(moved + 1)
        profiles.time[target] = profiles.time[source]
        profiles.free[target] = profiles.free[source]
    profiles.time[step + 1] = time
    profiles.stop[resource] += 1
    return step + 1
