"""Lower bounds on the cost. They leave out set-ups and breaks, and take each task at the best of its modes."""

import heapq
from typing import NamedTuple

import numpy as np

from tpuml.core.runtime.kernels import kernel
from tpuml.scheduling.engine.extras import Charges, Extras
from tpuml.scheduling.engine.graphs import Links, delayed_paths, links
from tpuml.scheduling.engine.instance import Instance
from tpuml.scheduling.types import tolerance

_EPSILON = float(np.finfo(float).eps)


class _Paths(NamedTuple):
    """By task, whatever the modes: the least start, duration, and time from its end to the last end."""

    head: np.ndarray
    duration: np.ndarray
    tail: np.ndarray
    onward: np.ndarray
    """The least gap of each link of `after`, from the earlier task's end to where the later one's duration counts."""


class _Machines(NamedTuple):
    """Resource `r` as one machine, which each of `task[first[r]:first[r + 1]]` takes for its `length`."""

    first: np.ndarray
    task: np.ndarray
    length: np.ndarray


def lower_bound(instance: Instance) -> float:
    """Of the objective."""
    extras = instance.extras
    if extras is None or not extras.charges.summed:
        return makespan_bound(instance)
    paths = _paths(instance)
    charges = extras.charges
    alone = charges.weight * np.maximum(0, paths.head + paths.duration - charges.due)
    target, distance = _targets(instance.order[::-1].copy(), instance.after, paths, charges.weight)
    gains = (_queueing(own, paths.head, target, distance, charges, alone) for own in _machines(instance))
    gain = max(gains) * (1 - 1e-9) - 1e-13 * alone.sum()
    whole = not any(np.any(values % 1) for values in (instance.duration, *paths, charges.due, charges.weight))
    return float(alone.sum() + max(0, np.ceil(gain) if whole else gain))


def makespan_bound(instance: Instance) -> float:
    """The longest path, the longest that one resource would take if tasks could be paused, or the evenest load."""
    head, duration, tail, _ = _paths(instance)
    bound = float((head + duration).max(initial=0))
    whole = not any(np.any(values % 1) for values in (instance.duration, head, tail))
    for first, task, length in _machines(instance):
        bound = max(bound, _preemptive(first, head[task], length, tail[task], whole))
    if instance.extras:
        load = instance.extras.modes.least_load * (1 - 1e-9)
        bound = max(bound, float(head.min() + (np.ceil(load) if whole else load) + tail.min()))
    return bound


def goal(instance: Instance, bound: float) -> float:
    """A cost up to this meets the bound: sums in another order round differently."""
    weight = instance.extras.charges.weight.max() if instance.extras and instance.summed else 1
    return bound + weight * tolerance(instance.duration, np.array([bound]), bound) / 2


def _paths(instance: Instance) -> _Paths:
    extras = instance.extras
    if extras is None:
        return _Paths(instance.head, instance.duration, instance.tail, np.zeros(0))
    duration = extras.modes.shortest
    forward, backward = _least_gaps(instance, extras)
    onward = backward[extras.terms.after]
    return _Paths(
        head=delayed_paths(instance.order, instance.before, duration, forward[extras.terms.before], extras.release),
        duration=duration,
        tail=delayed_paths(instance.order[::-1].copy(), instance.after, duration, onward, np.zeros(len(duration))),
        onward=onward,
    )


def _least_gaps(instance: Instance, extras: Extras) -> tuple[np.ndarray, np.ndarray]:
    """By edge, for paths that run forward and backward. A transfer counts if both tasks have just one processor."""
    terms = extras.terms
    if not len(terms.lag):
        return np.zeros(len(terms.before)), np.zeros(len(terms.before))
    earlier, later = np.empty((2, len(terms.lag)), int)
    earlier[terms.before] = instance.before.to
    later[terms.after] = instance.after.to
    first = extras.modes.first[:-1]
    shortest = extras.modes.shortest
    longest = np.maximum.reduceat(instance.duration, first)
    processor = np.maximum.reduceat(terms.processor, first)
    processor[np.minimum.reduceat(terms.processor, first) < processor] = 0
    wait = terms.lag + terms.data / terms.rate[processor[earlier], processor[later]]
    return (
        wait - terms.from_start * shortest[earlier] - terms.to_end * longest[later],
        wait - terms.from_start * longest[earlier] - terms.to_end * shortest[later],
    )


def _machines(instance: Instance) -> list[_Machines]:
    """Two views of each resource, for the tasks that need it in every mode.

    In one, a task's length is scaled by its share of the capacity. The other has only the tasks that need more than
    half of it, since no two of those run together.
    """
    resource = instance.needs.to
    resources = len(instance.capacity)
    whole_needs = np.bincount(resource, instance.amount % 1, resources) == 0
    share = instance.amount / np.where(whole_needs, np.floor(instance.capacity), instance.capacity)[resource]
    first, rows = links(resource, np.arange(len(resource)), resources)
    task = instance.need_mode[rows]
    lengths = [instance.duration[task] * part[rows] for part in (share, share > 0.5)]
    if instance.extras is None or not len(task):
        return [_Machines(first, task, length) for length in lengths]
    modes = instance.extras.modes
    pairs = np.int64(len(modes.usual)) * resource[rows] + modes.task[task]
    _, begins, counts = np.unique(pairs, return_index=True, return_counts=True)
    task = modes.task[task[begins]].astype(int)
    always = counts == np.diff(modes.first)[task]
    first = np.searchsorted(resource[rows[begins[always]]], np.arange(resources + 1)).astype(np.int32)
    return [_Machines(first, task[always], np.minimum.reduceat(length, begins)[always]) for length in lengths]


@kernel
def _targets(backward: np.ndarray, after: Links, paths: _Paths, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each task: itself or a later one whose end costs, or -1; and the least time between their ends."""
    target = np.full(len(weight), -1)
    distance = np.zeros(len(weight))
    for task in backward:
        if weight[task] > 0:
            target[task] = task
            continue
        for link in range(after.first[task], after.first[task + 1]):
            later = after.to[link]
            length = paths.onward[link] + paths.duration[later] + distance[later]
            if target[later] >= 0 and (target[task] < 0 or length > distance[task]):
                target[task] = target[later]
                distance[task] = length
    return target, distance


def _queueing(
    machines: _Machines, head: np.ndarray, target: np.ndarray, distance: np.ndarray, charges: Charges, alone: np.ndarray
) -> float:
    """The most that the queue at one machine adds to what the targets would cost `alone`.

    A target's tasks there count as one. Smith's rule gives their least weighted lateness, and shortest first, matched
    with the due times in order, their least tardiness.
    """
    gain = 0.0
    for resource in np.flatnonzero(np.diff(machines.first) > 1):
        own = slice(machines.first[resource], machines.first[resource + 1])
        counts = (target[machines.task[own]] >= 0) & (machines.length[own] > 0)
        if not len(task := machines.task[own][counts]):
            continue
        charged, part = np.unique(target[task], return_inverse=True)
        length = np.bincount(part, machines.length[own][counts])
        nearest = np.full(len(charged), np.inf)
        np.minimum.at(nearest, part, distance[task])
        due = charges.due[charged] - head[task].min() - nearest
        weight = charges.weight[charged]
        order = np.argsort(length / weight)
        lateness = weight[order] @ (np.cumsum(length[order]) - due[order])
        tardiness = weight.min() * np.maximum(0, np.cumsum(np.sort(length)) - np.sort(due)).sum()
        gain = max(gain, max(lateness, tardiness) - alone[charged].sum())
    return gain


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
