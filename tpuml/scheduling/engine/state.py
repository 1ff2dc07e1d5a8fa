"""What the list scheduler knows at a moment: which tasks are visible, which run, and what is free."""

from typing import NamedTuple

import numpy as np

from tpuml.core.runtime.kernels import Record, leaf_kernel, lowest_bit, record, record_type, records
from tpuml.scheduling.engine import ready_tree
from tpuml.scheduling.engine.instance import Instance, strongest_links
from tpuml.scheduling.engine.ready_tree import ReadyTree

_BACKLOG = record_type(left=float, queued=float, busy_until=float)
"""Of a group: the area still to start, the visible part of it, and when the started area will be done."""
_RUNNING = record_type(end=float, task=np.uint32)
_TALLY = record_type(running=np.int64, changed=np.int64, choices=np.int64, bound=float, log_probability=float)
"""How many tasks run, groups have changed, and choices were drawn; the makespan's bound; those choices' odds."""


class Shop(NamedTuple):
    """What the simulation derives from an instance, once for all samples."""

    first: np.ndarray
    """Where each group's tasks begin when tasks are sorted by group."""
    sole: np.ndarray
    """Each group's resource, or -1 if it has several."""
    least: np.ndarray
    """Each group's smallest need."""
    follower: np.ndarray
    """Each task's most critical successor, or -1."""
    load: np.ndarray
    unit: float
    horizon: float
    tree: ReadyTree
    """For a rule on groups too large to read through; otherwise empty."""


class State(NamedTuple):
    ranked: np.ndarray
    """The tasks by group, and then by priority."""
    rank: np.ndarray
    visible: np.ndarray
    """One bit for each position of `ranked`."""
    any_visible: np.ndarray
    """One bit for each word of `visible`."""
    urgent: np.ndarray
    branches: np.ndarray
    """With `urgent`: the ready tasks in the shop's tree, and room to search it."""
    top: np.ndarray
    """No task of a group is visible before this position."""
    unstarted_before: np.ndarray
    ready: np.ndarray
    """Each visible task's ready time."""
    end: np.ndarray
    """Of each task that has started."""
    free: np.ndarray
    backlog: np.ndarray
    running: np.ndarray
    """A binary heap, by end."""
    stack: np.ndarray
    changed: np.ndarray
    is_changed: np.ndarray
    held: np.ndarray
    tally: Record


def shop_of(instance: Instance) -> Shop:
    groups = instance.groups + 1
    load = instance.load
    sole = np.full(groups, -1, np.int32)
    sole[instance.resource_group] = np.arange(len(instance.capacity))
    sole[np.bincount(instance.resource_group, minlength=groups) > 1] = -1
    least = np.full(groups, np.inf)
    np.minimum.at(least, instance.resource_group[instance.needs.to], instance.amount)
    path = instance.duration + instance.tail
    follower, _ = strongest_links(instance.after, path)
    return Shop(
        first=np.concatenate([[0], np.cumsum(np.bincount(instance.group, minlength=groups))]),
        sole=sole,
        least=least,
        follower=follower,
        load=load,
        unit=instance.unit,
        horizon=max(load.max(), path.max(initial=0)) or 1.0,
        tree=ready_tree.empty(),
    )


def new_state(instance: Instance, shop: Shop) -> State:
    tasks = len(instance.duration)
    groups = instance.groups + 1
    return State(
        ranked=np.empty(tasks, np.uint32),
        rank=np.empty(tasks, np.int32),
        visible=np.zeros(tasks // 64 + 1, np.uint64),
        any_visible=np.zeros(tasks // 64**2 + 2, np.uint64),
        urgent=np.full(2 * len(shop.tree.least), ready_tree.NONE, np.int32),
        branches=np.empty(ready_tree.STACK, np.int64),
        top=np.empty(groups, np.int64),
        unstarted_before=np.empty(tasks, np.int32),
        ready=np.empty(tasks),
        end=np.empty(tasks),
        free=np.empty(len(instance.capacity)),
        backlog=records(_BACKLOG, groups),
        running=records(_RUNNING, tasks),
        stack=np.empty(tasks, np.uint32),
        changed=np.empty(groups, np.uint32),
        is_changed=np.zeros(groups, np.bool_),
        held=np.empty(tasks, np.uint32),
        tally=record(_TALLY),
    )


@leaf_kernel
def take_needs(instance: Instance, state: State, task: int) -> None:
    for need in range(np.uint64(instance.needs.first[task]), np.uint64(instance.needs.first[task + 1])):
        state.free[instance.needs.to[need]] -= instance.amount[need]


@leaf_kernel
def return_needs(instance: Instance, state: State, task: int) -> None:
    for need in range(np.uint64(instance.needs.first[task]), np.uint64(instance.needs.first[task + 1])):
        state.free[instance.needs.to[need]] += instance.amount[need]


@leaf_kernel
def show(instance: Instance, shop: Shop, state: State, task: int, now: float) -> None:
    position = state.rank[task]
    group = instance.group[task]
    state.visible[position >> 6] |= _bit(position)
    state.any_visible[position >> 12] |= _bit(position >> 6)
    state.top[group] = min(state.top[group], position)
    state.backlog[group].queued += instance.area[task]
    if state.ready[task] <= now:
        make_ready(shop, state, task)


@leaf_kernel
def make_ready(shop: Shop, state: State, task: int) -> None:
    position = state.rank[task]
    if len(state.urgent) and state.visible[position >> 6] & _bit(position):
        ready_tree.update(shop.tree, state.urgent, task, position)


@leaf_kernel
def hide(instance: Instance, shop: Shop, state: State, task: int) -> None:
    position = state.rank[task]
    state.visible[position >> 6] ^= _bit(position)
    if state.visible[position >> 6] == 0:
        state.any_visible[position >> 12] ^= _bit(position >> 6)
    state.backlog[instance.group[task]].queued -= instance.area[task]
    if len(state.urgent):
        ready_tree.update(shop.tree, state.urgent, task, ready_tree.NONE)


@leaf_kernel
def next_visible(state: State, position: int, stop: int) -> int:
    """The first visible position from this one on; `stop` or more if there is none before that."""
    while position < stop:
        bits = state.visible[position >> 6] >> np.uint64(position & 63)
        if bits:
            return position + lowest_bit(bits)
        word = (position >> 6) + 1
        words = state.any_visible[word >> 6] >> np.uint64(word & 63)
        position = (word + lowest_bit(words) if words else (word | 63) + 1) << 6
    return position


@leaf_kernel
def _bit(position: int) -> int:
    """A position's bit in its word."""
    return np.uint64(1) << np.uint64(position & 63)


@leaf_kernel
def mark_changed(state: State, group: int) -> None:
    if not state.is_changed[group]:
        state.is_changed[group] = True
        state.changed[state.tally.changed] = group
        state.tally.changed += 1


@leaf_kernel
def next_end(state: State) -> float:
    """Of the running tasks, of which there must be one."""
    return state.running[0].end


@leaf_kernel
def push_running(state: State, task: int, end: float) -> None:
    heap = state.running
    slot = state.tally.running
    state.tally.running += 1
    while slot > 0 and heap[(slot - 1) >> 1].end > end:
        heap[slot] = heap[(slot - 1) >> 1]
        slot = (slot - 1) >> 1
    heap[slot].task = task
    heap[slot].end = end


@leaf_kernel
def pop_running(state: State) -> int:
    """The task that ends first."""
    heap = state.running
    state.tally.running -= 1
    size = state.tally.running
    first = heap[0].task
    slot = 0
    while 2 * slot + 1 < size:
        child = 2 * slot + 1 + (2 * slot + 2 < size and heap[2 * slot + 2].end < heap[2 * slot + 1].end)
        if heap[child].end >= heap[size].end:
            break
        heap[slot] = heap[child]
        slot = child
    heap[slot] = heap[size]
    return first
