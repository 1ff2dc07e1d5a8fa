"""What the list scheduler knows at a moment: which tasks are visible, which run, and what is free."""

from typing import NamedTuple

import numpy as np

from tpuml.core.runtime.kernels import Record, leaf_kernel, lowest_bit, record, record_type, records
from tpuml.scheduling.engine import ready_tree
from tpuml.scheduling.engine.graphs import strongest_links
from tpuml.scheduling.engine.instance import Instance
from tpuml.scheduling.engine.ready_tree import ReadyTree

_BACKLOG = record_type(left=float, queued=float, busy_until=float)
"""Of a group: the area still to start, the visible part of it, and when the started area will be done."""
_TALLY = record_type(running=np.uint64, changed=np.uint64, choices=np.int64, bound=float, log_probability=float)
"""How many tasks run, groups have changed, and choices were drawn; the makespan's bound; those choices' odds."""
_CANDIDATES = 16
_ONE = np.uint64(1)
_WORD = np.uint64(6)
"""A word has 2**6 bits. Unsigned numbers stay so only beside their like."""


class Shop(NamedTuple):
    """What the simulation derives from an instance, once for all samples. Its queues hold modes, not tasks."""

    first: np.ndarray
    """Where each group's tasks begin when tasks are sorted by group."""
    sole: np.ndarray
    """Each group's resource, or -1 if it has several."""
    least: np.ndarray
    """Each group's smallest need."""
    candidates: int
    """Startable modes among which the learned policy chooses."""
    need: np.ndarray
    """What each task needs of its group's sole resource, if it has one."""
    follower: np.ndarray
    """Each task's most critical successor, or -1."""
    sources: np.ndarray
    """The tasks without predecessors."""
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
    awaited: np.ndarray
    """Predecessors that still keep each task from being visible."""
    ready: np.ndarray
    """Each visible task's ready time."""
    end: np.ndarray
    """Of each task that has started."""
    free: np.ndarray
    backlog: np.ndarray
    running: np.ndarray
    running_end: np.ndarray
    """With `running`, a binary heap from slot 1 on. Slot 0 holds minus infinity, and spare slots infinity."""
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
    path = instance.duration[instance.usual] + instance.tail
    extras = instance.extras
    follower, _ = strongest_links(instance.after, path)
    return Shop(
        first=np.concatenate([[0], np.cumsum(np.bincount(instance.group, minlength=groups))]),
        sole=sole,
        least=least,
        candidates=_CANDIDATES * (3 if extras and len(extras.setups.time) else 1),
        need=np.bincount(instance.need_mode, instance.amount, len(instance.duration)).astype(float),
        follower=follower,
        sources=np.flatnonzero(np.diff(instance.before.first) == 0).astype(np.uint32),
        load=load,
        unit=instance.unit,
        horizon=float(max(load.max(), (path + instance.head if extras else path).max(initial=0))) or 1.0,
        tree=ready_tree.empty(),
    )


def new_state(instance: Instance, shop: Shop) -> State:
    tasks = len(instance.duration)
    events = tasks if instance.extras is None else 2 * tasks
    groups = instance.groups + 1
    return State(
        ranked=np.empty(tasks, np.uint32),
        rank=np.empty(tasks, np.uint32),
        visible=np.zeros(tasks // 64 + 1, np.uint64),
        any_visible=np.zeros(tasks // 64**2 + 2, np.uint64),
        urgent=np.full(2 * len(shop.tree.least), ready_tree.NONE, np.int32),
        branches=np.empty(ready_tree.STACK, np.int64),
        top=np.empty(groups, np.int64),
        awaited=np.empty(tasks, np.int32),
        ready=np.empty(tasks),
        end=np.empty(tasks),
        free=np.empty(len(instance.capacity)),
        backlog=records(_BACKLOG, groups),
        running=np.empty(events + 2, np.uint32),
        running_end=np.concatenate([[-np.inf], np.full(events + 1, np.inf)]),
        stack=np.empty(tasks, np.uint32),
        changed=np.empty(groups + 1, np.uint32),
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
def note_start(instance: Instance, state: State, mode: int, task: int, begin: float) -> None:
    """In its group's backlog, and in the makespan's bound."""
    backlog = state.backlog[instance.group[mode]]
    busy = max(begin, backlog.busy_until)
    by_path = begin + instance.duration[mode] + instance.tail[task]
    state.tally.bound = max(state.tally.bound, by_path, busy + backlog.left)
    backlog.left -= instance.area[mode]
    backlog.busy_until = busy + instance.area[mode]


@leaf_kernel
def queue(instance: Instance, state: State, mode: int, share: float) -> None:
    group = instance.group[mode]
    show(state, state.rank[mode])
    state.top[group] = min(state.top[group], state.rank[mode])
    state.backlog[group].queued += share * instance.area[mode]


@leaf_kernel
def unqueue(instance: Instance, state: State, mode: int, share: float) -> None:
    hide(state, state.rank[mode])
    state.backlog[instance.group[mode]].queued -= share * instance.area[mode]


@leaf_kernel
def is_visible(state: State, position: int) -> bool:
    at = np.uint64(position)
    return state.visible[at >> _WORD] & _bit(at) != 0


@leaf_kernel
def show(state: State, position: int) -> None:
    at = np.uint64(position)
    state.visible[at >> _WORD] |= _bit(at)
    state.any_visible[at >> _WORD >> _WORD] |= _bit(at >> _WORD)


@leaf_kernel
def hide(state: State, position: int) -> None:
    at = np.uint64(position)
    left = state.visible[at >> _WORD] ^ _bit(at)
    state.visible[at >> _WORD] = left
    state.any_visible[at >> _WORD >> _WORD] ^= _bit(at >> _WORD) * np.uint64(left == 0)


@leaf_kernel
def next_visible(state: State, position: int, stop: int) -> int:
    """The first visible position from this one on; `stop` or more if there is none before that."""
    while position < stop:
        bits = state.visible[np.uint64(position >> 6)] >> np.uint64(position & 63)
        if bits:
            return position + lowest_bit(bits)
        word = (position >> 6) + 1
        words = state.any_visible[np.uint64(word >> 6)] >> np.uint64(word & 63)
        position = (word + lowest_bit(words) if words else (word | 63) + 1) << 6
    return position


@leaf_kernel
def _bit(position: int) -> int:
    """A position's bit in its word."""
    return _ONE << (position & np.uint64(63))


@leaf_kernel
def mark_changed(state: State, group: int) -> None:
    """Without a branch, which the processor could not predict."""
    state.changed[state.tally.changed] = group
    state.tally.changed += np.uint64(not state.is_changed[np.uint32(group)])
    state.is_changed[np.uint32(group)] = True


@leaf_kernel
def next_end(state: State) -> float:
    """Of the running tasks; infinity if there is none."""
    return state.running_end[1]


@leaf_kernel
def push_running(state: State, task: int, end: float) -> None:
    ends = state.running_end
    state.tally.running += _ONE
    slot = state.tally.running
    while ends[slot >> _ONE] > end:
        ends[slot] = ends[slot >> _ONE]
        state.running[slot] = state.running[slot >> _ONE]
        slot >>= _ONE
    ends[slot] = end
    state.running[slot] = task


@leaf_kernel
def pop_running(state: State) -> int:
    """The task that ends first."""
    ends = state.running_end
    last = state.tally.running
    state.tally.running -= _ONE
    first = state.running[1]
    end = ends[last]
    slot = _ONE
    while slot + slot < last:
        child = slot + slot + np.uint64(ends[slot + slot + _ONE] < ends[slot + slot])
        if ends[child] >= end:
            break
        ends[slot] = ends[child]
        state.running[slot] = state.running[child]
        slot = child
    ends[slot] = end
    state.running[slot] = state.running[last]
    ends[last] = np.inf
    return first
