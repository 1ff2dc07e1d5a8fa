"""One choice of the list scheduler: which tasks compete, the signals that describe each, and the draw among them."""

from typing import NamedTuple

import numpy as np

from tpuml.core.runtime.kernels import leaf_kernel, uniform
from tpuml.scheduling.engine.instance import Instance, fits
from tpuml.scheduling.engine.state import Shop, State, next_end, next_visible

SIGNALS = 11
"""Numbers that describe a candidate at the moment of a choice. Its logit weighs them by its own coefficients.

They are features too: a change to one needs a new `FEATURES_VERSION`.
"""
PRIORITY = 0
"""Always 1, so that its coefficient is the task's priority."""
WAITS = 1
DELAY = 2
"""Whether the task cannot start at once, and for how long."""
PROGRESS = 3
PRESSURE = 4
"""How near its group's remaining work comes to the makespan's bound."""
URGENCY = 5
"""The same for the longest path through the task."""
FIT = 6
"""The share of what is free that it would take."""
NEXT_QUEUE = 7
NEXT_PRESSURE = 8
"""At the group of its most critical successor."""
SECOND_QUEUE = 9
SECOND_PRESSURE = 10
"""At the group after that."""

CANDIDATES = 16
"""Startable tasks among which the learned policy chooses."""


class Choice(NamedTuple):
    """Room for the candidates of one choice."""

    tasks: np.ndarray
    signals: np.ndarray
    odds: np.ndarray


def new_choice() -> Choice:
    most = 2 * CANDIDATES + 1
    return Choice(tasks=np.empty(most, np.uint32), signals=np.empty((most, SIGNALS), np.float32), odds=np.empty(most))


@leaf_kernel
def gather(
    instance: Instance, shop: Shop, state: State, choice: Choice, group: int, now: float, learned: bool, reach: int
) -> int:
    """List the candidates and count them: 0 if nothing can start, 1 if there is nothing to choose."""
    sole = shop.sole[group]
    stop = shop.first[group + 1]
    if sole >= 0 and state.free[sole] < shop.least[group]:
        return 0
    count = 0
    startable = 0
    seen = 0
    blocked = False
    first_end = np.inf
    position = state.top[group]
    while seen < reach and startable < CANDIDATES:
        position = next_visible(state, position, stop)
        if position >= stop:
            break
        if seen == 0:
            state.top[group] = position
        task = state.ranked[position]
        position += 1
        seen += 1
        is_ready = state.ready[task] <= now
        fitting = fits(instance, state.free, task)
        if is_ready and fitting:
            if not learned:
                return _only(choice, task)
            startable += 1
            first_end = min(first_end, now + instance.duration[task])
        elif not learned or count - startable >= CANDIDATES or not (fitting or (is_ready and not blocked)):
            continue
        blocked |= not fitting
        choice.tasks[count] = task
        count += 1
    return _worth_choosing(instance, state, choice, count, sole, now, first_end) if startable else 0


@leaf_kernel
def _only(choice: Choice, task: int) -> int:
    choice.tasks[0] = task
    return 1


@leaf_kernel
def _worth_choosing(
    instance: Instance, state: State, choice: Choice, count: int, sole: int, now: float, first_end: float
) -> int:
    """Waiting is pointless if a startable task would be over by then, and choosing is if there is room for all."""
    kept = 0
    wanted = 0.0
    any_ready = 0
    for task in choice.tasks[:count]:
        if state.ready[task] < first_end or state.ready[task] <= now:
            choice.tasks[kept] = task
            kept += 1
            wanted += instance.amount[instance.needs.first[task]]
            any_ready = task if state.ready[task] <= now else any_ready
    return _only(choice, any_ready) if sole >= 0 and wanted <= state.free[sole] else kept


@leaf_kernel
def describe(instance: Instance, shop: Shop, state: State, choice: Choice, count: int, group: int, now: float) -> None:
    """The signals of each candidate. None depends on the unit of time or on the size of the problem."""
    bound = state.tally.bound
    unit = shop.unit
    pressure = _tightness(now + state.backlog[group].left, bound, unit)
    for entry in range(count):
        task = choice.tasks[entry]
        signals = choice.signals[entry]
        need = instance.needs.first[task]
        resource = instance.needs.to[need]
        share = instance.amount[need] / max(state.free[resource], instance.amount[need])
        begin = max(now, state.ready[task]) if fits(instance, state.free, task) else next_end(state)
        end = begin + instance.duration[task]
        signals[PRIORITY] = 1
        signals[WAITS] = begin > now
        signals[DELAY] = min((begin - now) / unit, 4)
        signals[PROGRESS] = now / bound
        signals[PRESSURE] = pressure
        signals[URGENCY] = _tightness(end + instance.tail[task], bound, unit)
        signals[FIT] = share if share < 0.999 or shop.least[group] < 0.5 * instance.capacity[resource] else 0
        task = shop.follower[task]
        signals[NEXT_QUEUE], signals[NEXT_PRESSURE] = _outlook(instance, shop, state, task, now, end)
        if task >= 0:
            end += instance.duration[task]
            task = shop.follower[task]
        signals[SECOND_QUEUE], signals[SECOND_PRESSURE] = _outlook(instance, shop, state, task, now, end)


@leaf_kernel
def _outlook(
    instance: Instance, shop: Shop, state: State, task: int, now: float, arrival: float
) -> tuple[float, float]:
    """The queue that a later task would meet at its group, and the pressure there; zeros for no task."""
    if task < 0:
        return 0.0, 0.0
    backlog = state.backlog[instance.group[task]]
    busy = max(now, backlog.busy_until)
    queue = (busy + backlog.queued - arrival) / shop.unit
    pressure = _tightness(busy + backlog.left, state.tally.bound, shop.unit)
    return queue / (2 + abs(queue)), pressure / (1 + max(0, queue))


@leaf_kernel
def _tightness(finish: float, bound: float, unit: float) -> float:
    """Near 0 when something could end well before the makespan's running bound, 1 at it, and up to 2 beyond."""
    slack = (bound - finish) / (2 * unit)
    return 1 - slack / (1 + abs(slack))


@leaf_kernel
def choose(
    state: State,
    choice: Choice,
    count: int,
    coefficients: np.ndarray,
    stream: np.ndarray,
    temperature: float,
    gradient: np.ndarray,
) -> int:
    """Draw an entry from the softmax of the candidates' logits, as the largest Gumbel-perturbed logit would."""
    odds = choice.odds
    chosen = 0
    for entry in range(count):
        logit = 0.0
        for signal in range(SIGNALS):
            logit += coefficients[choice.tasks[entry], signal] * choice.signals[entry, signal]
        odds[entry] = logit
        chosen = entry if logit > odds[chosen] else chosen
    if temperature == 0:
        return chosen
    largest = odds[chosen]
    total = 0.0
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
        state.tally.choices += 1
        state.tally.log_probability += np.log(odds[chosen] / total)
        for entry in range(count):
            surprise = np.float32((entry == chosen) - odds[entry] / total)
            if surprise != 0:
                for signal in range(SIGNALS):
                    gradient[choice.tasks[entry], signal] += surprise * choice.signals[entry, signal]
    return chosen
