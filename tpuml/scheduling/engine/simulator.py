"""The list scheduler: one event-driven simulation for rules, sampled orders and the learned policy.

A task is startable once its predecessors have ended and its needs fit. Whenever a group changes, its visible tasks are
read in priority order. A rule starts all that are startable, in `following.py`. The learned policy looks ahead, and
sees a task once its predecessors have started. It draws among the first few startable ones, and among tasks worth
waiting for; a task that is waited for holds its needs until the group's next change.
"""

from typing import NamedTuple

import numpy as np

from tpuml.core.runtime.kernels import kernel, leaf_kernel, on_all_cores, own_cores
from tpuml.core.runtime.supervisor import Flag, Supervisor, new_flag
from tpuml.scheduling.engine import choices, following, ready_tree
from tpuml.scheduling.engine.choices import PRIORITY, SIGNALS, Choice
from tpuml.scheduling.engine.instance import Instance, fits, ready_time
from tpuml.scheduling.engine.state import (
    Shop,
    State,
    hide,
    mark_changed,
    new_state,
    next_end,
    pop_running,
    push_running,
    return_needs,
    shop_of,
    show,
    take_needs,
)

REACH = 1024
"""Visible tasks that are read to find a choice's candidates."""


class Samples(NamedTuple):
    start: np.ndarray
    makespan: np.ndarray
    """Infinite for a sample that a supervisor stopped."""
    log_probability: np.ndarray
    """Mean over each sample's choices among several tasks."""
    gradient: np.ndarray
    """Of each sample's total log-probability, by the coefficients: (samples, tasks, SIGNALS). Empty unless wanted."""


class _Draws(NamedTuple):
    """How each sample chooses. One row of orders or of coefficients serves all samples."""

    orders: np.ndarray
    coefficients: np.ndarray
    """For a rule, of no task."""
    streams: np.ndarray
    temperature: np.ndarray
    reach: int
    """0 for a rule, which does not look ahead."""


def follow_orders(
    instance: Instance, orders: np.ndarray, reach: int | None = None, supervisor: Supervisor | None = None
) -> Samples:
    """The non-delay schedule of each priority order: a task that does not fit is skipped.

    With `reach`, it looks ahead as the learned policy does, and reads only so many visible tasks at a time.
    """
    shop = shop_of(instance)
    if reach is None and np.diff(shop.first[:-1]).max(initial=0) > REACH:
        shop = shop._replace(tree=ready_tree.build(instance))
    draws = _Draws(
        orders=np.ascontiguousarray(orders, np.uint32),
        coefficients=np.zeros((1, 0, SIGNALS), np.float32),
        streams=np.zeros((len(orders), 1), np.uint64),
        temperature=np.zeros(len(orders)),
        reach=reach or 0,
    )
    return _run(instance, shop, draws, False, supervisor)


def follow_priority(instance: Instance, priority: np.ndarray, reach: int | None = None) -> np.ndarray:
    """The start times of one non-delay schedule."""
    return follow_orders(instance, np.argsort(-priority, kind="stable")[None], reach).start[0]


def draw(
    instance: Instance,
    coefficients: np.ndarray,
    streams: np.ndarray,
    temperature: np.ndarray,
    gradient: bool = False,
    supervisor: Supervisor | None = None,
) -> Samples:
    """One schedule for each stream, by Gumbel-max draws wherever tasks compete. Temperature 0 takes the likeliest.

    The coefficients are (1 or samples, tasks, SIGNALS).
    """
    draws = _Draws(
        orders=np.ascontiguousarray(np.argsort(-coefficients[..., PRIORITY], kind="stable"), np.uint32),
        coefficients=np.ascontiguousarray(coefficients, np.float32),
        streams=streams,
        temperature=temperature,
        reach=REACH,
    )
    return _run(instance, shop_of(instance), draws, gradient, supervisor)


def _run(instance: Instance, shop: Shop, draws: _Draws, gradient: bool, supervisor: Supervisor | None) -> Samples:
    samples = len(draws.streams)
    tasks = len(instance.duration)
    out = Samples(
        start=np.empty((samples, tasks)),
        makespan=np.full(samples, np.inf),
        log_probability=np.empty(samples),
        gradient=np.zeros((samples, tasks if gradient else 0, SIGNALS), np.float32),
    )
    halt = supervisor.halt if supervisor else new_flag()
    parts = min(own_cores(), samples)

    def simulate(part: int) -> None:
        _simulate_many(instance, shop, new_state(instance, shop), choices.new_choice(), draws, out, halt, part, parts)

    if supervisor:
        supervisor.run(simulate, range(parts))
    elif parts > 1:
        on_all_cores(simulate, range(parts))
    else:
        simulate(0)
    return out


@kernel
def _simulate_many(
    instance: Instance,
    shop: Shop,
    state: State,
    choice: Choice,
    draws: _Draws,
    out: Samples,
    halt: Flag,
    part: int,
    parts: int,
) -> None:
    for sample in range(part, len(draws.streams), parts):
        order = draws.orders[sample % len(draws.orders)]
        _reset(instance, shop, state, order)
        if draws.reach:
            makespan = _look_ahead(instance, shop, state, choice, draws, out, sample, halt)
        else:
            makespan = following.follow(instance, shop, state, out.start[sample], halt)
        if makespan == np.inf:
            return
        out.makespan[sample] = makespan
        out.log_probability[sample] = state.tally.log_probability / max(1, state.tally.choices)


@leaf_kernel
def _reset(instance: Instance, shop: Shop, state: State, order: np.ndarray) -> None:
    for group in range(instance.groups + 1):
        state.top[group] = shop.first[group]
        state.backlog[group].left = shop.load[group]
        state.backlog[group].queued = 0
        state.backlog[group].busy_until = 0
    for task in order:
        own = np.uint32(instance.group[task])
        position = state.top[own]
        state.top[own] += 1
        state.ranked[np.uint64(position)] = task
        state.rank[task] = position
    for task in range(len(order)):
        state.awaited[task] = instance.before.first[task + 1] - instance.before.first[task]
        state.ready[task] = 0
    for resource in range(len(state.free)):
        state.free[resource] = instance.capacity[resource]
    state.tally.choices = 0
    state.tally.bound = shop.horizon
    state.tally.log_probability = 0


@leaf_kernel
def _look_ahead(
    instance: Instance, shop: Shop, state: State, choice: Choice, draws: _Draws, out: Samples, sample: int, halt: Flag
) -> float:
    """Returns the makespan, or infinity if it is halted."""
    coefficients = draws.coefficients[sample % len(draws.coefficients)]
    learned = len(coefficients) > 0
    stream = draws.streams[sample]
    temperature = draws.temperature[sample]
    start = out.start[sample]
    gradient = out.gradient[sample]
    now = 0.0
    for task in draws.orders[sample % len(draws.orders)]:
        if instance.before.first[task + 1] > instance.before.first[task]:
            continue
        if instance.group[task] == instance.groups:
            _start(instance, shop, state, task, now, start)
        else:
            _queue(instance, state, task)
            mark_changed(state, instance.group[task])
    while not halt.raised:
        for group in state.changed[: state.tally.changed]:
            state.is_changed[group] = False
            held = 0
            while group < instance.groups:
                count = choices.gather(instance, shop, state, choice, group, now, learned, draws.reach)
                if count == 0:
                    break
                chosen = 0
                if count > 1:
                    choices.describe(instance, shop, state, choice, count, group, now)
                    chosen = choices.choose(state, choice, count, coefficients, stream, temperature, gradient)
                task = choice.tasks[chosen]
                startable = state.ready[task] <= now and fits(instance, state.free, task)
                take_needs(instance, state, task)
                hide(state, state.rank[task])
                state.backlog[group].queued -= instance.area[task]
                if startable:
                    _start(instance, shop, state, task, now, start)
                else:
                    state.held[held] = task
                    held += 1
            for task in state.held[:held]:
                return_needs(instance, state, task)
                _queue(instance, state, task)
        state.tally.changed = 0
        if state.tally.running == 0:
            return now
        now = next_end(state)
        _finish(instance, shop, state, now)
    return np.inf


@leaf_kernel
def _finish(instance: Instance, shop: Shop, state: State, now: float) -> None:
    """End the tasks whose time is up."""
    while next_end(state) <= now:
        task = pop_running(state)
        return_needs(instance, state, task)
        mark_changed(state, instance.group[task])
        for later in instance.after.to[instance.after.first[task] : instance.after.first[task + 1]]:
            if state.awaited[later] == 0 and state.ready[later] == now:
                mark_changed(state, instance.group[later])


@leaf_kernel
def _start(instance: Instance, shop: Shop, state: State, task: int, now: float, start: np.ndarray) -> None:
    """Start a task, and with it every task that it leaves waiting for nothing but time."""
    backlog = state.backlog[instance.group[task]]
    busy = max(now, backlog.busy_until)
    by_path = now + instance.duration[task] + instance.tail[task]
    state.tally.bound = max(state.tally.bound, by_path, busy + backlog.left)
    backlog.left -= instance.area[task]
    backlog.busy_until = busy + instance.area[task]
    start[task] = now
    state.stack[0] = task
    depth = 1
    while depth:
        depth -= 1
        task = state.stack[depth]
        state.end[task] = start[task] + instance.duration[task]
        push_running(state, task, state.end[task])
        for later in instance.after.to[instance.after.first[task] : instance.after.first[task + 1]]:
            state.awaited[later] -= 1
            if state.awaited[later] > 0:
                continue
            state.ready[later] = ready_time(instance.before, state.end, later)
            if instance.group[later] == instance.groups:
                start[later] = state.ready[later]
                state.stack[depth] = later
                depth += 1
            else:
                _queue(instance, state, later)


@leaf_kernel
def _queue(instance: Instance, state: State, task: int) -> None:
    group = instance.group[task]
    show(state, state.rank[task])
    state.top[group] = min(state.top[group], state.rank[task])
    state.backlog[group].queued += instance.area[task]
