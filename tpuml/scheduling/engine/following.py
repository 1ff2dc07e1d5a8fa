"""The list scheduler under a fixed order of priority. It never waits, so a task is visible only once it is ready."""

import numpy as np

from tpuml.core.runtime.kernels import leaf_kernel
from tpuml.core.runtime.supervisor import Flag
from tpuml.scheduling.engine import ready_tree
from tpuml.scheduling.engine.instance import Instance, fits
from tpuml.scheduling.engine.state import (
    Shop,
    State,
    hide,
    mark_changed,
    next_end,
    next_visible,
    pop_running,
    push_running,
    return_needs,
    show,
    take_needs,
)


@leaf_kernel
def follow(instance: Instance, shop: Shop, state: State, start: np.ndarray, halt: Flag) -> float:
    """Returns the makespan, or infinity if it is halted."""
    now = 0.0
    for task in shop.sources:
        _release(instance, shop, state, task, now, start)
    while not halt.raised:
        while next_end(state) <= now:
            _finish(instance, shop, state, pop_running(state), now, start)
        for entry in range(state.tally.changed):
            group = state.changed[entry]
            state.is_changed[group] = False
            if shop.sole[group] >= 0 and not len(state.urgent):
                _fill_one_pool(instance, shop, state, group, now, start)
            elif group < instance.groups:
                _fill(instance, shop, state, group, now, start)
        state.tally.changed = 0
        if state.tally.running == 0:
            return now
        now = next_end(state)
    return np.inf


@leaf_kernel
def _finish(instance: Instance, shop: Shop, state: State, task: int, now: float, start: np.ndarray) -> None:
    group = np.uint32(instance.group[task])
    if shop.sole[group] >= 0:
        state.free[np.uint32(shop.sole[group])] += shop.need[task]
    else:
        return_needs(instance, state, task)
    mark_changed(state, group)
    for link in range(np.uint64(instance.after.first[task]), np.uint64(instance.after.first[task + np.uint32(1)])):
        later = instance.after.to[link]
        state.awaited[later] -= 1
        if state.awaited[later] == 0:
            _release(instance, shop, state, later, now, start)


@leaf_kernel
def _release(instance: Instance, shop: Shop, state: State, task: int, now: float, start: np.ndarray) -> None:
    """Its predecessors have ended. If it needs nothing, it starts."""
    if instance.group[task] == instance.groups:
        _start(instance, state, task, now, start)
        return
    mark_changed(state, instance.group[task])
    if len(state.urgent):
        ready_tree.update(shop.tree, state.urgent, task, state.rank[task])
    else:
        show(state, state.rank[task])


@leaf_kernel
def _fill(instance: Instance, shop: Shop, state: State, group: int, now: float, start: np.ndarray) -> None:
    """Start all of a group's visible tasks that fit. One that was passed over stays too large, so one pass will do."""
    sole = shop.sole[group]
    position = shop.first[group]
    stop = shop.first[group + 1]
    while sole < 0 or state.free[sole] >= shop.least[group]:
        if len(state.urgent):
            position = ready_tree.first_fit(
                instance, shop.tree, state.urgent, state.ranked, state.free, shop.first[group], stop, state.branches
            )
        else:
            position = next_visible(state, position, stop)
        if position >= stop:
            return
        task = state.ranked[np.uint64(position)]
        if fits(instance, state.free, task):
            take_needs(instance, state, task)
            if len(state.urgent):
                ready_tree.update(shop.tree, state.urgent, task, ready_tree.NONE)
            else:
                hide(state, position)
            _start(instance, state, task, now, start)
        position += 1


@leaf_kernel
def _fill_one_pool(instance: Instance, shop: Shop, state: State, group: int, now: float, start: np.ndarray) -> None:
    """`_fill` for the usual group: of one resource, and without a tree. What is free then stays in a register."""
    sole = np.uint32(shop.sole[group])
    free = state.free[sole]
    position = shop.first[group]
    stop = shop.first[group + np.uint32(1)]
    while free >= shop.least[group]:
        position = next_visible(state, position, stop)
        if position >= stop:
            break
        task = state.ranked[np.uint64(position)]
        if shop.need[task] <= free:
            free -= shop.need[task]
            hide(state, position)
            _start(instance, state, task, now, start)
        position += 1
    state.free[sole] = free


@leaf_kernel
def _start(instance: Instance, state: State, task: int, now: float, start: np.ndarray) -> None:
    start[task] = now
    push_running(state, task, now + instance.duration[task])
