"""Forward-backward improvement, for resources that several tasks share and for tasks that need several.

A pass puts each task, in a given order, at the earliest time that its predecessors and the resources allow. Run
backwards in the order of a schedule's ends, it packs that schedule tighter. Shaken orders keep the walk moving.
"""

from typing import NamedTuple

import numpy as np

from tpuml.core.runtime.kernels import below, kernel, leaf_kernel, uniform
from tpuml.scheduling.engine.instance import Instance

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
    instance: Instance, order: np.ndarray, stream: np.ndarray, iterations: int, goal: float, halt: np.ndarray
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
    halt: np.ndarray,
) -> np.ndarray:
    duration, steps = forward.duration, np.ones(len(forward.capacity) + 1, np.int64)
    for resource in forward.needs.to:
        steps[resource + 1] += 2
    first = np.cumsum(steps + 1) - 2
    profiles = _Profiles(first, first.copy(), np.empty(first[-1]), np.empty(first[-1]))
    best = _pack(forward, profiles, order, halt)
    shortest = (best + duration).max()
    # The current schedule, as seen from either end of time.
    current, makespan = (best, shortest - best - duration), shortest
    for iteration in range(iterations):
        if shortest <= goal or halt[0]:
            break
        side = below(stream, 2) if iteration else 1
        there, back = (backward, forward) if side else (forward, backward)
        priority = _shaken(there, current[side], unit, stream) if iteration else current[side]
        outward = _pack(there, profiles, _by_priority(there, priority), halt)
        if halt[0]:
            break
        homeward = _pack(back, profiles, _by_priority(back, -outward - duration), halt)
        length = (homeward + duration).max()
        if length <= makespan:
            current, makespan = ((homeward, outward) if side else (outward, homeward)), length
        if length < shortest:
            packed = homeward if side else _pack(forward, profiles, _by_priority(forward, -homeward - duration), halt)
            if (packed + duration).max() < shortest:
                best, shortest = packed, (packed + duration).max()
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
    key, rank = priority.copy(), np.empty(len(priority))
    for position, task in enumerate(instance.order):
        for earlier in instance.before.to[instance.before.first[task] : instance.before.first[task + 1]]:
            key[task] = max(key[task], key[earlier])
        rank[position] = key[task]
    return instance.order[np.argsort(rank, kind="mergesort")]


@kernel
def _pack(instance: Instance, profiles: _Profiles, order: np.ndarray, halt: np.ndarray) -> np.ndarray:
    """Tasks that it has not reached when it is halted start at infinity."""
    start = np.full(len(order), np.inf)
    for resource, capacity in enumerate(instance.capacity):
        step = profiles.first[resource]
        profiles.time[step], profiles.time[step + 1], profiles.free[step] = 0.0, np.inf, capacity
        profiles.stop[resource] = step + 1
    for task in order:
        if halt[0]:
            break
        start[task] = _place(instance, profiles, task, start)
    return start


@leaf_kernel
def _place(instance: Instance, profiles: _Profiles, task: int, start: np.ndarray) -> float:
    begin, duration = 0.0, instance.duration[task]
    for link in range(instance.before.first[task], instance.before.first[task + 1]):
        earlier = instance.before.to[link]
        begin = max(begin, start[earlier] + instance.duration[earlier])
    first, stop = instance.needs.first[task], instance.needs.first[task + 1]
    need, satisfied = first, 0
    while satisfied < stop - first:
        earliest = _earliest(profiles, instance.needs.to[need], instance.amount[need], begin, duration)
        satisfied = satisfied + 1 if earliest == begin else 1
        begin, need = earliest, need + 1 if need + 1 < stop else first
    for need in range(first, stop):
        resource = instance.needs.to[need]
        low = _split(profiles, resource, begin)
        for step in range(low, _split(profiles, resource, begin + duration)):
            profiles.free[np.uint64(step)] -= instance.amount[need]
    return begin


@leaf_kernel
def _step_at(profiles: _Profiles, resource: int, time: float) -> int:
    step, size = profiles.first[resource], profiles.stop[resource] - profiles.first[resource]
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
        source, target = np.uint64(moved), np.uint64(moved + 1)
        profiles.time[target], profiles.free[target] = profiles.time[source], profiles.free[source]
    profiles.time[step + 1] = time
    profiles.stop[resource] += 1
    return step + 1
