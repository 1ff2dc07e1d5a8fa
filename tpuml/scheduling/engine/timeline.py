"""What is booked on each resource over time, and the earliest room for one more task."""

from typing import NamedTuple

import numpy as np

from tpuml.core.runtime.kernels import leaf_kernel
from tpuml.scheduling.engine.extras import Extras, after_breaks, setup_time
from tpuml.scheduling.engine.instance import Instance

LOOK_BACK = 4096
"""Gaps are sought among this many of a resource's latest entries, which keeps a pass linear in a large problem."""


class Timeline(NamedTuple):
    """Resource `r` has the entries from `first[r]` up to `stop[r]`, each of which begins at its `time`.

    An entry is a step with a `free` amount that lasts until the next. On a resource with set-ups it is a task instead,
    with an `end` and a `family`; the first stands for none.
    """

    first: np.ndarray
    stop: np.ndarray
    time: np.ndarray
    free: np.ndarray
    end: np.ndarray
    family: np.ndarray
    front: np.ndarray
    """The latest start booked on each resource, fixed tasks aside."""


def new_timeline(instance: Instance) -> Timeline:
    room = 2 * np.bincount(instance.needs.to, minlength=len(instance.capacity)) + 2
    first = np.cumsum(room) - room
    size = room.sum()
    return Timeline(
        first=first,
        stop=first.copy(),
        time=np.empty(size),
        free=np.empty(size),
        end=np.zeros(size),
        family=np.zeros(size, np.int32),
        front=np.zeros(len(room)),
    )


@leaf_kernel
def clear(instance: Instance, timeline: Timeline) -> None:
    for resource, capacity in enumerate(instance.capacity):
        step = timeline.first[resource]
        timeline.time[step] = 0.0
        timeline.time[step + 1] = np.inf
        timeline.free[step] = capacity
        timeline.stop[resource] = step + 1
        timeline.front[resource] = 0.0


@leaf_kernel
def earliest(
    instance: Instance, extras: Extras | None, timeline: Timeline, mode: int, begin: float, duration: float
) -> float:
    """The earliest time from `begin` on at which all of a mode's needs have room for so long."""
    first = instance.needs.first[mode]
    stop = instance.needs.first[mode + 1]
    need = first
    satisfied = 0
    while satisfied < stop - first:
        resource = instance.needs.to[need]
        if extras is not None and extras.setups.width[resource]:
            found = _earliest_turn(extras, timeline, resource, extras.setups.family[need], begin, duration)
        else:
            found = _earliest_room(extras, timeline, resource, instance.amount[need], begin, duration)
        satisfied = satisfied + 1 if found == begin else 1
        begin = found
        if extras is not None and len(extras.breaks.end) and duration > 0:
            begin = after_breaks(extras.breaks, resource, found, duration - extras.slack)
            satisfied *= begin == found
        need = need + 1 if need + 1 < stop else first
    return begin


@leaf_kernel
def book(instance: Instance, extras: Extras | None, timeline: Timeline, mode: int, begin: float) -> None:
    end = begin + instance.duration[mode]
    for need in range(instance.needs.first[mode], instance.needs.first[mode + 1]):
        resource = instance.needs.to[need]
        if extras is not None:
            if not extras.is_fixed[extras.modes.task[mode]]:
                timeline.front[resource] = max(timeline.front[resource], begin)
            if extras.setups.width[resource]:
                _take_turn(timeline, resource, extras.setups.family[need], begin, end)
                continue
        low = _split(timeline, resource, begin)
        for step in range(low, _split(timeline, resource, end)):
            timeline.free[np.uint64(step)] -= instance.amount[need]


@leaf_kernel
def _entry_at(timeline: Timeline, resource: int, time: float) -> int:
    """The last that has begun by then. Mostly that is one of the very last."""
    entry = timeline.stop[resource] - 1
    for _ in range(3):
        if timeline.time[np.uint64(entry)] <= time:
            return entry
        entry -= 1
    size = entry + 1 - timeline.first[resource]
    entry = timeline.first[resource]
    while size > 1:
        half = size >> 1
        entry += half * (timeline.time[np.uint64(entry + half)] <= time)
        size -= half
    return entry


@leaf_kernel
def _entry_in_sight(extras: Extras | None, timeline: Timeline, resource: int, time: float) -> int:
    entry = _entry_at(timeline, resource, time)
    last = timeline.stop[resource]
    if extras is not None and last - entry > LOOK_BACK:
        last = _entry_at(timeline, resource, timeline.front[resource])
    return max(entry, last - LOOK_BACK)


@leaf_kernel
def _earliest_room(
    extras: Extras | None, timeline: Timeline, resource: int, amount: float, begin: float, duration: float
) -> float:
    step = _entry_in_sight(extras, timeline, resource, begin)
    begin = max(begin, timeline.time[step])
    while timeline.time[np.uint64(step)] < begin + duration:
        if timeline.free[np.uint64(step)] < amount:
            while timeline.free[np.uint64(step)] < amount:  # the last step is wholly free
                step += 1
            begin = timeline.time[np.uint64(step)]
        step += 1
    return begin


@leaf_kernel
def _earliest_turn(
    extras: Extras, timeline: Timeline, resource: int, family: int, begin: float, duration: float
) -> float:
    """With time to set up after the task before it, and for the task after it."""
    entry = _entry_in_sight(extras, timeline, resource, begin)
    while True:
        found = max(begin, timeline.end[entry] + setup_time(extras.setups, resource, timeline.family[entry], family))
        entry += 1
        if entry == timeline.stop[resource]:
            return found
        onward = setup_time(extras.setups, resource, family, timeline.family[entry])
        if found + duration + onward <= timeline.time[entry]:
            return found


@leaf_kernel
def _take_turn(timeline: Timeline, resource: int, family: int, begin: float, end: float) -> None:
    entry = timeline.stop[resource]
    while timeline.time[entry - 1] > begin:
        timeline.time[entry] = timeline.time[entry - 1]
        timeline.end[entry] = timeline.end[entry - 1]
        timeline.family[entry] = timeline.family[entry - 1]
        entry -= 1
    timeline.time[entry] = begin
    timeline.end[entry] = end
    timeline.family[entry] = family
    timeline.stop[resource] += 1


@leaf_kernel
def _split(timeline: Timeline, resource: int, time: float) -> int:
    """The step that begins at this time, made if there is none."""
    step = _entry_at(timeline, resource, time)
    if timeline.time[step] == time:
        return step
    for moved in range(timeline.stop[resource], step - 1, -1):
        source = np.uint64(moved)
        target = np.uint64(moved + 1)
        timeline.time[target] = timeline.time[source]
        timeline.free[target] = timeline.free[source]
    timeline.time[step + 1] = time
    timeline.stop[resource] += 1
    return step + 1
