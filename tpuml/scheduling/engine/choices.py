"""One choice of the list scheduler: which modes compete, and the draw among them."""

from typing import NamedTuple

import numpy as np

from tpuml.core.runtime.kernels import leaf_kernel, uniform
from tpuml.scheduling.engine.agenda import Agenda, is_put_off
from tpuml.scheduling.engine.extras import Extras
from tpuml.scheduling.engine.instance import Instance, fits
from tpuml.scheduling.engine.signals import SIGNALS
from tpuml.scheduling.engine.state import Shop, State, next_visible


class Choice(NamedTuple):
    """Room for the candidates of one choice."""

    modes: np.ndarray
    tasks: np.ndarray
    signals: np.ndarray
    odds: np.ndarray


class Chooser(NamedTuple):
    """How one sample draws."""

    coefficients: np.ndarray
    """By task and signal. For a rule, of no task."""
    stream: np.ndarray
    temperature: float
    gradient: np.ndarray


def new_choice(instance: Instance, shop: Shop) -> Choice:
    most = max(2 * shop.candidates + 1, np.diff(instance.extras.modes.first).max() if instance.extras else 0)
    return Choice(
        modes=np.empty(most, np.uint32),
        tasks=np.empty(most, np.uint32),
        signals=np.empty((most, SIGNALS), np.float32),
        odds=np.empty(most),
    )


@leaf_kernel
def gather(
    instance: Instance,
    extras: Extras | None,
    agenda: Agenda | None,
    shop: Shop,
    state: State,
    choice: Choice,
    group: int,
    now: float,
    learned: bool,
    reach: int,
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
    while seen < reach and startable < shop.candidates:
        position = next_visible(state, position, stop)
        if position >= stop:
            break
        if seen == 0:
            state.top[group] = position
        mode = state.ranked[position]
        position += 1
        seen += 1
        is_ready = state.ready[mode] <= now
        fitting = fits(instance, state.free, mode)
        if extras is not None and is_ready and fitting:
            is_ready = not is_put_off(instance, extras, agenda, state, mode, now)
        if is_ready and fitting:
            if not learned:
                return _only(choice, mode)
            startable += 1
            first_end = min(first_end, now + instance.duration[mode])
        elif not learned or count - startable >= shop.candidates or not (fitting or (is_ready and not blocked)):
            continue
        blocked |= not fitting
        choice.modes[count] = mode
        count += 1
    return _worth_choosing(instance, state, choice, count, sole, now, first_end) if startable else 0


@leaf_kernel
def _only(choice: Choice, mode: int) -> int:
    choice.modes[0] = mode
    return 1


@leaf_kernel
def _worth_choosing(
    instance: Instance, state: State, choice: Choice, count: int, sole: int, now: float, first_end: float
) -> int:
    """Waiting is pointless if a startable task would be over by then, and choosing is if there is room for all."""
    kept = 0
    wanted = 0.0
    any_ready = 0
    for mode in choice.modes[:count]:
        if state.ready[mode] < first_end or state.ready[mode] <= now:
            choice.modes[kept] = mode
            kept += 1
            wanted += instance.amount[instance.needs.first[mode]]
            any_ready = mode if state.ready[mode] <= now else any_ready
    return _only(choice, any_ready) if sole >= 0 and wanted <= state.free[sole] else kept


@leaf_kernel
def choose(state: State, choice: Choice, count: int, chooser: Chooser, first: int, stop: int) -> int:
    """Draw an entry from the softmax of the candidates' logits over the signals from `first` up to `stop`."""
    coefficients, stream, temperature, gradient = chooser
    odds = choice.odds
    chosen = 0
    for entry in range(count):
        logit = 0.0
        for signal in range(np.uint64(first), np.uint64(stop)):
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
                for signal in range(np.uint64(first), np.uint64(stop)):
                    gradient[choice.tasks[entry], signal] += surprise * choice.signals[entry, signal]
    return chosen
