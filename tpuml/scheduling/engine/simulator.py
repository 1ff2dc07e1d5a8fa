"""The list scheduler: one event-driven simulation for rules, sampled orders and the learned policy.

A task is visible once its predecessors have all started, and startable once they have ended and its needs fit. Whenever
a group changes, its visible tasks are read in priority order. A rule starts the first startable one. The learned policy
draws among the first few, and among tasks worth waiting for; a task that is waited for holds its needs until the
group's next change.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from tpuml.core.runtime.kernels import cores, kernel, leaf_kernel, on_all_cores, uniform
from tpuml.core.runtime.supervisor import Supervisor, never
from tpuml.scheduling.engine import ready_tree
from tpuml.scheduling.engine.instance import Instance, fits, strongest_links
from tpuml.scheduling.engine.ready_tree import ReadyTree

SIGNALS = 11
"""Numbers that describe a candidate at the moment of a choice. Its logit weighs them by its own coefficients."""
PRIORITY, WAITS, DELAY, PROGRESS, PRESSURE, URGENCY, FIT, ONWARD = range(8)
CANDIDATES = 16
"""Startable tasks among which the learned policy chooses."""
REACH = 1024
"""Visible tasks that are read to find them."""


class Samples(NamedTuple):
    start: np.ndarray
    makespan: np.ndarray
    """Infinite for a sample that a supervisor stopped."""
    log_probability: np.ndarray
    """Mean over each sample's contested choices."""
    gradient: np.ndarray
    """Of each sample's total log-probability, by the coefficients: (samples, tasks, SIGNALS). Empty unless wanted."""


class _Shop(NamedTuple):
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


class _State(NamedTuple):
    ranked: np.ndarray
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
    release: np.ndarray
    free: np.ndarray
    backlog: np.ndarray
    """Per group: the area still to start, the visible part of it, and when the started area will be done."""
    running: np.ndarray
    """A heap of tasks by end time, with its times in `ends`."""
    ends: np.ndarray
    stack: np.ndarray
    changed: np.ndarray
    is_changed: np.ndarray
    held: np.ndarray
    counts: np.ndarray
    candidates: np.ndarray
    signals: np.ndarray
    odds: np.ndarray
    totals: np.ndarray


_LEFT, _QUEUED, _BUSY = 0, 1, 2  # columns of `backlog`
_RUNNING, _CHANGED, _CHOICES = 0, 1, 2  # entries of `counts`
_BOUND, _LOG_PROBABILITY = 0, 1  # entries of `totals`


def follow_orders(
    instance: Instance, orders: np.ndarray, reach: int | None = None, supervisor: Supervisor | None = None
) -> Samples:
    """The non-delay schedule of each priority order: a task that does not fit is skipped.

    With `reach`, only so many visible tasks are read at a time.
    """
    no_streams, no_coefficients = np.zeros((len(orders), 1), np.uint64), np.zeros((1, 0, SIGNALS), np.float32)
    return _run(instance, orders, no_coefficients, no_streams, np.zeros(len(orders)), reach, False, supervisor)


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
    """One schedule for each stream, by Gumbel-max draws at each contested choice. Temperature 0 takes the likeliest.

    The coefficients are (1 or samples, tasks, SIGNALS).
    """
    orders = np.argsort(-coefficients[..., PRIORITY], kind="stable")
    coefficients = np.ascontiguousarray(coefficients, np.float32)
    return _run(instance, orders, coefficients, streams, temperature, REACH, gradient, supervisor)


def _run(
    instance: Instance,
    orders: np.ndarray,
    coefficients: np.ndarray,
    streams: np.ndarray,
    temperature: np.ndarray,
    reach: int | None,
    gradient: bool,
    supervisor: Supervisor | None,
) -> Samples:
    samples, tasks = len(streams), len(instance.duration)
    shop, orders = _shop(instance), np.ascontiguousarray(orders, np.int32)
    if reach is None and np.diff(shop.first[:-1]).max(initial=0) > REACH:
        shop = shop._replace(tree=ready_tree.build(instance))
    out = Samples(
        np.empty((samples, tasks)),
        np.full(samples, np.inf),
        np.empty(samples),
        np.zeros((samples, tasks if gradient else 0, SIGNALS), np.float32),
    )
    halt, parts = supervisor.halt if supervisor else never(), min(cores(), samples)
    arguments = (instance, shop, orders, coefficients, streams, temperature, reach or REACH, out, halt)
    if parts == 1 and not supervisor:
        _simulate_many(*arguments, 0, 1)
    else:
        run = supervisor.run if supervisor else on_all_cores
        run(lambda part: _simulate_many(*arguments, part, parts), range(parts))
    return out


def _shop(instance: Instance) -> _Shop:
    groups, load = instance.groups + 1, instance.load
    sole, least = np.full(groups, -1, np.int32), np.full(groups, np.inf)
    sole[instance.resource_group] = np.arange(len(instance.capacity))
    sole[np.bincount(instance.resource_group, minlength=groups) > 1] = -1
    np.minimum.at(least, instance.resource_group[instance.needs.to], instance.amount)
    first = np.concatenate([[0], np.cumsum(np.bincount(instance.group, minlength=groups))])
    path = instance.duration + instance.tail
    follower = strongest_links(instance.after, path)[:, 0].copy()
    horizon = max(load.max(), path.max(initial=0)) or 1.0
    return _Shop(first, sole, least, follower, load, instance.unit, horizon, ready_tree.empty())


@kernel
def _simulate_many(
    instance: Instance,
    shop: _Shop,
    orders: np.ndarray,
    coefficients: np.ndarray,
    streams: np.ndarray,
    temperature: np.ndarray,
    reach: int,
    out: Samples,
    halt: np.ndarray,
    part: int,
    parts: int,
) -> None:
    tasks, groups = len(instance.duration), instance.groups + 1
    state = _State(
        ranked=np.empty(tasks, np.int32),
        rank=np.empty(tasks, np.int32),
        visible=np.zeros(tasks // 64 + 1, np.uint64),
        any_visible=np.zeros(tasks // 64**2 + 2, np.uint64),
        urgent=np.full(2 * len(shop.tree.least), ready_tree.NONE, np.int32),
        branches=np.empty(ready_tree.STACK, np.int64),
        top=np.empty(groups, np.int64),
        unstarted_before=np.empty(tasks, np.int32),
        release=np.empty(tasks),
        free=np.empty(len(instance.capacity)),
        backlog=np.empty((groups, 3)),
        running=np.empty(tasks, np.int32),
        ends=np.empty(tasks),
        stack=np.empty(tasks, np.int32),
        changed=np.empty(groups, np.int32),
        is_changed=np.zeros(groups, np.bool_),
        held=np.empty(tasks, np.int32),
        counts=np.zeros(3, np.int64),
        candidates=np.empty(2 * CANDIDATES + 1, np.int32),
        signals=np.empty((2 * CANDIDATES + 1, SIGNALS), np.float32),
        odds=np.empty(2 * CANDIDATES + 1),
        totals=np.empty(2),
    )
    for sample in range(part, len(streams), parts):
        start, stream, gradient = out.start[sample], streams[sample], out.gradient[sample]
        _reset(instance, shop, state, orders[sample % len(orders)], start)
        own = coefficients[sample % len(coefficients)]
        now = _simulate(instance, shop, state, own, stream, temperature[sample], reach, start, gradient, halt)
        if now == np.inf:
            return
        out.makespan[sample] = now
        out.log_probability[sample] = state.totals[_LOG_PROBABILITY] / max(1, state.counts[_CHOICES])


@leaf_kernel
def _reset(instance: Instance, shop: _Shop, state: _State, order: np.ndarray, start: np.ndarray) -> None:
    for group in range(instance.groups + 1):
        state.top[group] = shop.first[group]
        state.backlog[group, _LEFT], state.backlog[group, _QUEUED], state.backlog[group, _BUSY] = shop.load[group], 0, 0
    for task in order:
        position = state.top[instance.group[task]]
        state.top[instance.group[task]] += 1
        state.ranked[position], state.rank[task] = task, position
        state.unstarted_before[task] = instance.before.first[task + 1] - instance.before.first[task]
        state.release[task] = 0
    for resource in range(len(state.free)):
        state.free[resource] = instance.capacity[resource]
    state.counts[_CHOICES], state.totals[_BOUND], state.totals[_LOG_PROBABILITY] = 0, shop.horizon, 0
    for task in order:
        if instance.before.first[task + 1] > instance.before.first[task]:
            continue
        if instance.group[task] == instance.groups:
            _start(instance, shop, state, task, 0.0, start)
        else:
            _show(instance, shop, state, task, 0.0)
            _mark(state, instance.group[task])


@leaf_kernel
def _simulate(
    instance: Instance,
    shop: _Shop,
    state: _State,
    coefficients: np.ndarray,
    stream: np.ndarray,
    temperature: float,
    reach: int,
    start: np.ndarray,
    gradient: np.ndarray,
    halt: np.ndarray,
) -> float:
    now, learned = 0.0, len(coefficients) > 0
    while not halt[0]:
        for entry in range(state.counts[_CHANGED]):
            group, held = state.changed[entry], 0
            state.is_changed[group] = False
            while group < instance.groups:
                count = _gather(instance, shop, state, group, now, learned, reach)
                if count == 0:
                    break
                task = state.candidates[0]
                if count > 1:
                    _describe(instance, shop, state, count, now)
                    task = state.candidates[_choose(state, coefficients, count, stream, temperature, gradient)]
                startable = state.release[task] <= now and fits(instance, state.free, task)
                _hold(instance, state, task, 1.0)
                _hide(instance, shop, state, task)
                if startable:
                    _start(instance, shop, state, task, now, start)
                else:
                    state.held[held] = task
                    held += 1
            for task in state.held[:held]:
                _hold(instance, state, task, -1.0)
                _show(instance, shop, state, task, now)
        state.counts[_CHANGED] = 0
        if state.counts[_RUNNING] == 0:
            return now
        now = state.ends[0]
        while state.counts[_RUNNING] > 0 and state.ends[0] <= now:
            task = _pop(state)
            _hold(instance, state, task, -1.0)
            _mark(state, instance.group[task])
            for later in instance.after.to[instance.after.first[task] : instance.after.first[task + 1]]:
                if state.unstarted_before[later] == 0 and state.release[later] == now:
                    _mark(state, instance.group[later])
                    _make_ready(shop, state, later)
    return np.inf


@leaf_kernel
def _gather(instance: Instance, shop: _Shop, state: _State, group: int, now: float, learned: bool, reach: int) -> int:
    """Fill `candidates` and count them: 0 if nothing can start, 1 if there is nothing to choose."""
    sole, end = shop.sole[group], shop.first[group + 1]
    if sole >= 0 and state.free[sole] < shop.least[group]:
        return 0
    if len(state.urgent):
        rank = ready_tree.first_fit(
            instance, shop.tree, state.urgent, state.ranked, state.free, shop.first[group], end, state.branches
        )
        if rank == ready_tree.NONE:
            return 0
        state.candidates[0] = state.ranked[rank]
        return 1
    count, startable, seen, blocked, first_end = 0, 0, 0, False, np.inf
    position = state.top[group]
    while position < end and seen < reach and startable < CANDIDATES:
        bits = state.visible[position >> 6] >> np.uint64(position & 63)
        if bits == 0:
            position = _next_word(state, position)
            continue
        position += np.int64(trailing_zeros(bits))
        if position >= end:
            break
        if seen == 0:
            state.top[group] = position
        task = state.ranked[position]
        position, seen = position + 1, seen + 1
        released, fitting = state.release[task] <= now, fits(instance, state.free, task)
        if released and fitting:
            if not learned:
                state.candidates[0] = task
                return 1
            startable, first_end = startable + 1, min(first_end, now + instance.duration[task])
        elif not learned or count - startable >= CANDIDATES or not (fitting or (released and not blocked)):
            continue
        blocked |= not fitting
        state.candidates[count] = task
        count += 1
    if startable == 0:
        return 0
    # Waiting is pointless if a startable task would be over by then.
    kept, wanted, any_startable = 0, 0.0, 0
    for task in state.candidates[:count]:
        if state.release[task] < first_end or state.release[task] <= now:
            state.candidates[kept] = task
            kept, wanted = kept + 1, wanted + instance.amount[instance.needs.first[task]]
            any_startable = task if state.release[task] <= now else any_startable
    if sole >= 0 and wanted <= state.free[sole]:
        state.candidates[0] = any_startable
        return 1
    return kept


@leaf_kernel
def _describe(instance: Instance, shop: _Shop, state: _State, count: int, now: float) -> None:
    """The signals of each candidate. None depends on the unit of time or on the size of the problem."""
    group, bound, unit = instance.group[state.candidates[0]], state.totals[_BOUND], shop.unit
    pressure = _tightness(now + state.backlog[group, _LEFT], bound, unit)
    for entry in range(count):
        task, signals = state.candidates[entry], state.signals[entry]
        need = instance.needs.first[task]
        share = instance.amount[need] / max(state.free[instance.needs.to[need]], instance.amount[need])
        begin = max(now, state.release[task]) if fits(instance, state.free, task) else state.ends[0]
        end = begin + instance.duration[task]
        signals[PRIORITY] = 1
        signals[WAITS] = begin > now
        signals[DELAY] = min((begin - now) / unit, 4)
        signals[PROGRESS] = now / bound
        signals[PRESSURE] = pressure
        signals[URGENCY] = _tightness(end + instance.tail[task], bound, unit)
        signals[FIT] = (
            share if share < 0.999 or shop.least[group] < 0.5 * instance.capacity[instance.needs.to[need]] else 0
        )
        for hop in range(2):  # how the next two groups on the task's way are doing
            task = shop.follower[task] if task >= 0 else -1
            if task < 0:
                signals[ONWARD + 2 * hop] = signals[ONWARD + 1 + 2 * hop] = 0
                continue
            backlog = state.backlog[instance.group[task]]
            busy = max(now, backlog[_BUSY])
            queue = (busy + backlog[_QUEUED] - end) / unit
            signals[ONWARD + 2 * hop] = queue / (2 + abs(queue))
            signals[ONWARD + 1 + 2 * hop] = _tightness(busy + backlog[_LEFT], bound, unit) / (1 + max(0, queue))
            end += instance.duration[task]


@leaf_kernel
def _tightness(finish: float, bound: float, unit: float) -> float:
    """Near 0 when something could end well before the makespan's running bound, 1 at it, and up to 2 beyond."""
    slack = (bound - finish) / (2 * unit)
    return 1 - slack / (1 + abs(slack))


@leaf_kernel
def _choose(
    state: _State, coefficients: np.ndarray, count: int, stream: np.ndarray, temperature: float, gradient: np.ndarray
) -> int:
    """Draw from the softmax of the candidates' logits, which is what the largest Gumbel-perturbed logit does."""
    odds, chosen = state.odds, 0
    for entry in range(count):
        logit = 0.0
        for signal in range(SIGNALS):
            logit += coefficients[state.candidates[entry], signal] * state.signals[entry, signal]
        odds[entry] = logit
        chosen = entry if logit > odds[chosen] else chosen
    if temperature == 0:
        return chosen
    largest, total = odds[chosen], 0.0
    for entry in range(count):
        logit = (odds[entry] - largest) / temperature
        odds[entry] = np.exp(logit) if logit > -15 else 0.0
        total += odds[entry]
    dart = uniform(stream) * total
    for entry in range(count):
        dart -= odds[entry]
        if dart < 0:
            chosen = entry
            break
    if len(gradient):
        state.counts[_CHOICES] += 1
        state.totals[_LOG_PROBABILITY] += np.log(odds[chosen] / total)
        for entry in range(count):
            surprise = np.float32((entry == chosen) - odds[entry] / total)
            if surprise != 0:
                for signal in range(SIGNALS):
                    gradient[state.candidates[entry], signal] += surprise * state.signals[entry, signal]
    return chosen


@leaf_kernel
def _start(instance: Instance, shop: _Shop, state: _State, task: int, now: float, start: np.ndarray) -> None:
    """Start a task, and with it every task that it leaves waiting for nothing but time."""
    backlog = state.backlog[instance.group[task]]
    bound = max(now + instance.duration[task] + instance.tail[task], max(now, backlog[_BUSY]) + backlog[_LEFT])
    state.totals[_BOUND] = max(state.totals[_BOUND], bound)
    backlog[_LEFT] -= instance.area[task]
    backlog[_BUSY] = max(now, backlog[_BUSY]) + instance.area[task]
    start[task], state.stack[0], depth = now, task, 1
    while depth:
        depth -= 1
        task = state.stack[depth]
        end = start[task] + instance.duration[task]
        _push(state, task, end)
        for later in instance.after.to[instance.after.first[task] : instance.after.first[task + 1]]:
            state.release[later] = max(state.release[later], end)
            state.unstarted_before[later] -= 1
            if state.unstarted_before[later] > 0:
                continue
            if instance.group[later] == instance.groups:
                start[later], state.stack[depth] = state.release[later], later
                depth += 1
            else:
                _show(instance, shop, state, later, now)


@leaf_kernel
def _hold(instance: Instance, state: _State, task: int, sign: float) -> None:
    for need in range(instance.needs.first[task], instance.needs.first[task + 1]):
        state.free[instance.needs.to[need]] -= sign * instance.amount[need]


@leaf_kernel
def _show(instance: Instance, shop: _Shop, state: _State, task: int, now: float) -> None:
    position, group = state.rank[task], instance.group[task]
    state.visible[position >> 6] |= _bit(position)
    state.any_visible[position >> 12] |= _bit(position >> 6)
    state.top[group] = min(state.top[group], position)
    state.backlog[group, _QUEUED] += instance.area[task]
    if state.release[task] <= now:
        _make_ready(shop, state, task)


@leaf_kernel
def _make_ready(shop: _Shop, state: _State, task: int) -> None:
    position = state.rank[task]
    if len(state.urgent) and state.visible[position >> 6] & _bit(position):
        ready_tree.update(shop.tree, state.urgent, task, position)


@leaf_kernel
def _hide(instance: Instance, shop: _Shop, state: _State, task: int) -> None:
    position = state.rank[task]
    state.visible[position >> 6] ^= _bit(position)
    if state.visible[position >> 6] == 0:
        state.any_visible[position >> 12] ^= _bit(position >> 6)
    state.backlog[instance.group[task], _QUEUED] -= instance.area[task]
    if len(state.urgent):
        ready_tree.update(shop.tree, state.urgent, task, ready_tree.NONE)


@leaf_kernel
def _bit(position: int) -> int:
    """A position's bit in its word."""
    return np.uint64(1) << np.uint64(position & 63)


@leaf_kernel
def _next_word(state: _State, position: int) -> int:
    """The first position of a later word of `visible`, skipping only empty ones."""
    word = (position >> 6) + 1
    bits = state.any_visible[word >> 6] >> np.uint64(word & 63)
    return (word + np.int64(trailing_zeros(bits)) if bits else (word | 63) + 1) << 6


@leaf_kernel
def _mark(state: _State, group: int) -> None:
    if not state.is_changed[group]:
        state.is_changed[group] = True
        state.changed[state.counts[_CHANGED]] = group
        state.counts[_CHANGED] += 1


@leaf_kernel
def _push(state: _State, task: int, end: float) -> None:
    slot = state.counts[_RUNNING]
    state.counts[_RUNNING] += 1
    while slot > 0 and state.ends[(slot - 1) >> 1] > end:
        state.running[slot], state.ends[slot] = state.running[(slot - 1) >> 1], state.ends[(slot - 1) >> 1]
        slot = (slot - 1) >> 1
    state.running[slot], state.ends[slot] = task, end


@leaf_kernel
def _pop(state: _State) -> int:
    state.counts[_RUNNING] -= 1
    size, first, slot = state.counts[_RUNNING], state.running[0], 0
    while 2 * slot + 1 < size:
        child = 2 * slot + 1 + (2 * slot + 2 < size and state.ends[2 * slot + 2] < state.ends[2 * slot + 1])
        if state.ends[child] >= state.ends[size]:
            break
        state.running[slot], state.ends[slot] = state.running[child], state.ends[child]
        slot = child
    state.running[slot], state.ends[slot] = state.running[size], state.ends[size]
    return first
