"""Numbers that describe a candidate at the moment of a choice. Its logit weighs them by its task's coefficients.

None depends on the unit of time or on the size of the problem. They are features too: a new `FEATURES_VERSION` may add
signals at the end, and changes none.
"""

import numpy as np

from tpuml.core.runtime.kernels import leaf_kernel
from tpuml.scheduling.engine.agenda import Agenda, set_up_by
from tpuml.scheduling.engine.extras import Extras, task_of
from tpuml.scheduling.engine.instance import Instance, fits
from tpuml.scheduling.engine.state import Shop, State, next_end
from tpuml.scheduling.engine.timeline import earliest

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
IDLING = 11
"""The delay times the pressure."""
HARM = 12
"""The greatest urgency among the other candidates, if they had to wait for this one."""
FLOAT = 13
"""The urgency on the scale of the time that is left."""
PLAIN_SIGNALS = 14
"""The rest are for problems with extras."""

SETUP = 14
SLOWNESS = 15
"""How much longer the mode is than its task's shortest."""
REGRET = 16
UNDECIDED = 17
"""Whether the task has other open modes."""
ELSEWHERE = 18
"""How much later it would end in the best of those."""
LATENESS = 19
"""How far it would end past its deadline, from -1 to 1."""
LEEWAY = 20
"""The time that it would have to spare."""
TASK_SIGNALS = 21
"""The rest are for the choice among one task's modes."""

MODE_WAITS = 21
MODE_DELAY = 22
MODE_SLOWNESS = 23
MODE_REGRET = 24
MODE_HERE = 25
"""Whether its group is the one that drew the task."""
MODE_SETUP = 26
MODE_QUEUE = 27
MODE_PRESSURE = 28
"""Of its group, with the whole task on it."""
MODE_LOAD = 29
"""How much later than the makespan's bound that group would finish."""
MODE_URGENCY = 30
MODE_LATENESS = 31
MODE_BLOCKING = 32
"""Its duration times its group's pressure."""
MODE_ONWARD = 33
"""How soon after its end the task's most critical successor could end, given where the data would be."""
SIGNALS = 34

_MOST_MODES = 8
"""Of another task, so many modes are looked at."""


@leaf_kernel
def describe(
    instance: Instance,
    extras: Extras | None,
    agenda: Agenda | None,
    shop: Shop,
    state: State,
    candidates: np.ndarray,
    table: np.ndarray,
    now: float,
) -> None:
    """Fill a row of the table for each of one group's candidates."""
    group = instance.group[candidates[0]]
    bound = state.tally.bound
    unit = shop.unit
    pressure = _tightness(now + state.backlog[group].left, bound, unit)
    longest = 0.0
    second = 0.0
    for mode in candidates:
        path = instance.duration[mode] + instance.tail[task_of(extras, mode)]
        second = max(second, min(longest, path))
        longest = max(longest, path)
    for entry, mode in enumerate(candidates):
        task = task_of(extras, mode)
        signals = table[entry]
        need = instance.needs.first[mode]
        resource = instance.needs.to[need]
        share = instance.amount[need] / max(state.free[resource], instance.amount[need])
        begin = max(now, state.ready[mode]) if fits(instance, state.free, mode) else next_end(state)
        end = begin + instance.duration[mode]
        if extras is not None:
            end = _describe_extras(instance, extras, agenda, shop, state, mode, signals, begin, now)
        is_longest = instance.duration[mode] + instance.tail[task] == longest
        signals[PRIORITY] = 1
        signals[WAITS] = begin > now
        signals[DELAY] = min((begin - now) / unit, 4)
        signals[PROGRESS] = now / bound
        signals[PRESSURE] = pressure
        signals[URGENCY] = _tightness(end + instance.tail[task], bound, unit)
        signals[FIT] = share if share < 0.999 or shop.least[group] < 0.5 * instance.capacity[resource] else 0
        signals[IDLING] = signals[DELAY] * pressure
        signals[HARM] = _tightness(end + (second if is_longest else longest), bound, unit)
        signals[FLOAT] = min((end + instance.tail[task] - bound) / (max(0.0, bound - now) + unit), 1)
        later = shop.follower[task]
        signals[NEXT_QUEUE], signals[NEXT_PRESSURE], end = _outlook(instance, extras, shop, state, later, now, end)
        later = shop.follower[later] if later >= 0 else later
        signals[SECOND_QUEUE], signals[SECOND_PRESSURE], _ = _outlook(instance, extras, shop, state, later, now, end)


@leaf_kernel
def _describe_extras(
    instance: Instance,
    extras: Extras,
    agenda: Agenda,
    shop: Shop,
    state: State,
    mode: int,
    signals: np.ndarray,
    begin: float,
    now: float,
) -> float:
    """Returns the candidate's end."""
    task = extras.modes.task[mode]
    unit = shop.unit
    set_up = set_up_by(instance, extras, agenda, mode, begin)
    end = set_up + instance.duration[mode]
    elsewhere = np.inf
    if not agenda.decided[task]:
        for other in range(extras.modes.first[task], extras.modes.first[task + 1]):
            if other != mode:
                elsewhere = min(elsewhere, _free_by(instance, agenda, state, other, now) + instance.duration[other])
    late = (end - extras.charges.deadline[task]) / unit if extras.charges.summed else 0.0
    signals[SETUP] = min((set_up - begin) / unit, 4)
    signals[SLOWNESS] = min((instance.duration[mode] - extras.modes.shortest[task]) / unit, 4)
    signals[REGRET] = 0 if agenda.decided[task] else min(extras.modes.regret[mode] / unit, 4)
    signals[UNDECIDED] = not agenda.decided[task]
    signals[ELSEWHERE] = 0 if agenda.decided[task] else _squashed((elsewhere - end) / unit) - 1
    signals[LATENESS] = _squashed(max(late, -1e3) / 3)
    signals[LEEWAY] = np.log1p(min(max(0.0, -late), 1e3) / 3)
    return end


@leaf_kernel
def _free_by(instance: Instance, agenda: Agenda, state: State, mode: int, now: float) -> float:
    """When a mode could start after all the work that has been started on its resources, or promised to them."""
    begin = max(now, state.ready[mode])
    for need in range(instance.needs.first[mode], instance.needs.first[mode + 1]):
        begin = max(begin, agenda.use[instance.needs.to[need]].claimed)
    return begin


@leaf_kernel
def expected_start(
    instance: Instance, extras: Extras, agenda: Agenda, state: State, mode: int, now: float
) -> tuple[float, float]:
    """When a mode's resources would be free for it, and when it would start once they are set up."""
    free = _free_by(instance, agenda, state, mode, now)
    if agenda.is_booked:
        free = earliest(instance, extras, agenda.timeline, mode, free, instance.duration[mode])
    return free, set_up_by(instance, extras, agenda, mode, free)


@leaf_kernel
def describe_modes(
    instance: Instance,
    extras: Extras,
    agenda: Agenda,
    shop: Shop,
    state: State,
    drawn: int,
    table: np.ndarray,
    now: float,
) -> None:
    """Fill a row of the table for each mode of the task that a group has drawn in the mode `drawn`."""
    task = extras.modes.task[drawn]
    bound = state.tally.bound
    unit = shop.unit
    for mode in range(extras.modes.first[task], extras.modes.first[task + 1]):
        signals = table[mode - extras.modes.first[task]]
        duration = instance.duration[mode]
        backlog = state.backlog[instance.group[mode]]
        own = agenda.entry[mode].share * instance.area[mode]
        free, begin = expected_start(instance, extras, agenda, state, mode, now)
        end = begin + duration
        finish = max(now, backlog.busy_until) + backlog.left - own + instance.area[mode]
        late = (end - extras.charges.deadline[task]) / unit if extras.charges.summed else 0.0
        signals[MODE_WAITS] = free > now
        signals[MODE_DELAY] = _damped((free - now) / unit)
        signals[MODE_SLOWNESS] = _damped((duration - extras.modes.shortest[task]) / unit)
        signals[MODE_REGRET] = _damped(extras.modes.regret[mode] / unit)
        signals[MODE_HERE] = mode == drawn
        signals[MODE_SETUP] = _damped((begin - free) / unit)
        signals[MODE_QUEUE] = _squashed((backlog.queued - own) / (2 * unit))
        signals[MODE_PRESSURE] = _tightness(finish, bound, unit)
        signals[MODE_LOAD] = _damped((finish - bound) / unit) / 2
        signals[MODE_URGENCY] = _tightness(end + instance.tail[task], bound, unit)
        signals[MODE_LATENESS] = _squashed(max(late, -1e3) / 3)
        signals[MODE_BLOCKING] = min(duration / unit, 4) * signals[MODE_PRESSURE]
        signals[MODE_ONWARD] = _damped(_onward(instance, extras, shop, mode) / unit)


@leaf_kernel
def _onward(instance: Instance, extras: Extras, shop: Shop, mode: int) -> float:
    """What transfers and slow processors add to the most critical successor's least duration, at the least."""
    task = extras.modes.task[mode]
    later = shop.follower[task]
    terms = extras.terms
    if later < 0 or len(terms.rate) == 1 or not len(terms.data):
        return 0.0
    link = instance.after.first[task]
    while instance.after.to[link] != later:
        link += 1
    least = np.inf
    for other in range(extras.modes.first[later], extras.modes.first[later + 1]):
        transfer = terms.data[terms.after[link]] / terms.rate[terms.processor[mode], terms.processor[other]]
        least = min(least, transfer + instance.duration[other])
    return least - extras.modes.shortest[later]


@leaf_kernel
def _outlook(
    instance: Instance, extras: Extras | None, shop: Shop, state: State, task: int, now: float, arrival: float
) -> tuple[float, float, float]:
    """The queue that a later task would meet at its best group, the pressure there, and its end if it met none."""
    if task < 0:
        return 0.0, 0.0, arrival
    mode = np.int64(task)
    if extras is not None:
        soonest = np.inf
        first = extras.modes.first[task]
        for other in range(first, min(extras.modes.first[task + 1], first + _MOST_MODES)):
            backlog = state.backlog[instance.group[other]]
            end = max(arrival, max(now, backlog.busy_until) + backlog.queued) + instance.duration[other]
            if end < soonest:
                soonest = end
                mode = other
    backlog = state.backlog[instance.group[mode]]
    busy = max(now, backlog.busy_until)
    queue = (busy + backlog.queued - arrival) / shop.unit
    pressure = _tightness(busy + backlog.left, state.tally.bound, shop.unit)
    return queue / (2 + abs(queue)), pressure / (1 + max(0, queue)), arrival + instance.duration[mode]


@leaf_kernel
def _tightness(finish: float, bound: float, unit: float) -> float:
    """Near 0 when something could end well before the makespan's running bound, 1 at it, and up to 2 beyond."""
    return 1 - _squashed((bound - finish) / (2 * unit))


@leaf_kernel
def _squashed(value: float) -> float:
    """Between -1 and 1."""
    return value / (1 + abs(value))


@leaf_kernel
def _damped(value: float) -> float:
    """The value where it is small, and about its square root far out, so that large ones still differ."""
    return value / np.sqrt(1 + abs(value) / 4)
