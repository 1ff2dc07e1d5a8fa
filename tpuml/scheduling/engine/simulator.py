"""The list scheduler: one event-driven simulation for rules, sampled orders and the learned policy.

A task is startable once its predecessors have ended and its needs fit. Whenever a group changes, its visible tasks are
read in priority order. A rule starts all that are startable, in `following.py`. The learned policy looks ahead, and
sees a task once its predecessors have started. It draws among the first few startable ones, and among tasks worth
waiting for; a task that is waited for holds its needs until the group's next change. `agenda.py` adds modes, and all
else that a problem may have.
"""

from typing import NamedTuple

import numpy as np

from tpuml.core.runtime.kernels import kernel, leaf_kernel, on_all_cores, own_cores
from tpuml.core.runtime.supervisor import Flag, Supervisor, new_flag
from tpuml.scheduling.engine import agenda as agendas
from tpuml.scheduling.engine import choices, following, ready_tree, signals
from tpuml.scheduling.engine.agenda import Agenda
from tpuml.scheduling.engine.choices import Choice, Chooser
from tpuml.scheduling.engine.extras import Extras, cost_of, task_of
from tpuml.scheduling.engine.graphs import ready_time
from tpuml.scheduling.engine.instance import Instance, Plan, fits
from tpuml.scheduling.engine.signals import PLAIN_SIGNALS, PRIORITY, SIGNALS, TASK_SIGNALS
from tpuml.scheduling.engine.state import (
    Shop,
    State,
    mark_changed,
    new_state,
    next_end,
    note_start,
    pop_running,
    push_running,
    queue,
    return_needs,
    shop_of,
    take_needs,
    unqueue,
)

_FORESIGHT = 4
"""In typical durations: with extras, how long before it is ready the learned policy sees a task."""
REACH = 1024
"""Visible tasks that are read to find a choice's candidates."""


class Samples(NamedTuple):
    start: np.ndarray
    mode: np.ndarray
    """Without extras, one row serves all samples."""
    cost: np.ndarray
    """Infinite for a sample that a supervisor stopped."""
    log_probability: np.ndarray
    """Mean over each sample's choices among several tasks."""
    gradient: np.ndarray
    """Of each sample's total log-probability, by the coefficients: (samples, tasks, signals). Empty unless wanted."""

    def plan(self, sample: int) -> Plan:
        return Plan(self.start[sample], self.mode[sample % len(self.mode)])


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
    if instance.extras:
        reach = reach or REACH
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

    The coefficients are (1 or samples, tasks, signals), and without extras need only hold the plain signals.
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
    tasks = len(instance.order)
    out = Samples(
        start=np.empty((samples, tasks)),
        mode=np.tile(instance.usual, (samples if instance.extras else 1, 1)),
        cost=np.full(samples, np.inf),
        log_probability=np.empty(samples),
        gradient=np.zeros((samples, tasks if gradient else 0, draws.coefficients.shape[2]), np.float32),
    )
    halt = supervisor.halt if supervisor else new_flag()
    parts = min(own_cores(), samples)

    def simulate(part: int) -> None:
        agenda = agendas.new_agenda(instance, _FORESIGHT * shop.unit if draws.coefficients.size else 0.0)
        state = new_state(instance, shop)
        choice = choices.new_choice(instance, shop)
        _simulate_many(instance.bare, instance.extras, agenda, shop, state, choice, draws, out, halt, part, parts)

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
    extras: Extras | None,
    agenda: Agenda | None,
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
        plan = Plan(start=out.start[sample], mode=out.mode[sample % len(out.mode)])
        chooser = Chooser(
            coefficients=draws.coefficients[sample % len(draws.coefficients)],
            stream=draws.streams[sample],
            temperature=draws.temperature[sample],
            gradient=out.gradient[sample],
        )
        _reset(instance, extras, shop, state, order)
        if extras is None and not draws.reach:
            cost = following.follow(instance, shop, state, plan.start, halt)
        else:
            cost = _look_ahead(instance, extras, agenda, shop, state, choice, chooser, order, draws.reach, plan, halt)
        if cost == np.inf:
            return
        out.cost[sample] = cost
        out.log_probability[sample] = state.tally.log_probability / max(1, state.tally.choices)


@leaf_kernel
def _reset(instance: Instance, extras: Extras | None, shop: Shop, state: State, order: np.ndarray) -> None:
    for group in range(instance.groups + 1):
        state.top[group] = shop.first[group]
        state.backlog[group].left = shop.load[group]
        state.backlog[group].queued = 0
        state.backlog[group].busy_until = 0
    for task in order:
        if extras is None:
            _rank_next(instance, state, task)
        else:
            for mode in range(extras.modes.first[task], extras.modes.first[task + 1]):
                _rank_next(instance, state, mode)
    for task in range(len(order)):
        state.awaited[task] = instance.before.first[task + 1] - instance.before.first[task]
        state.ready[task] = 0
    for resource in range(len(state.free)):
        state.free[resource] = instance.capacity[resource]
    state.tally.choices = 0
    state.tally.bound = shop.horizon
    state.tally.log_probability = 0


@leaf_kernel
def _rank_next(instance: Instance, state: State, mode: int) -> None:
    own = np.uint32(instance.group[mode])
    position = state.top[own]
    state.top[own] += 1
    state.ranked[np.uint64(position)] = mode
    state.rank[mode] = position


@leaf_kernel
def _look_ahead(
    instance: Instance,
    extras: Extras | None,
    agenda: Agenda | None,
    shop: Shop,
    state: State,
    choice: Choice,
    chooser: Chooser,
    order: np.ndarray,
    reach: int,
    plan: Plan,
    halt: Flag,
) -> float:
    """Returns the cost, or infinity if it is halted."""
    now = 0.0
    if extras is None:
        _queue_sources(instance, state, order, plan.start)
    else:
        agendas.reveal(
            instance, extras, agenda, state, plan, agendas.open_day(instance, extras, agenda, state, plan), now
        )
    while not halt.raised:
        for group in state.changed[: state.tally.changed]:
            state.is_changed[group] = False
            if group < instance.groups:
                _fill(instance, extras, agenda, shop, state, choice, chooser, group, reach, plan, now)
        state.tally.changed = 0
        if state.tally.running == 0:
            return now if extras is None else cost_of(extras, instance.duration, plan.start, plan.mode)[0]
        now = next_end(state)
        while next_end(state) <= now:
            if extras is None:
                _finish(instance, state, pop_running(state), now)
            else:
                agendas.handle(instance, agenda, state, pop_running(state), now)
    return np.inf


@leaf_kernel
def _fill(
    instance: Instance,
    extras: Extras | None,
    agenda: Agenda | None,
    shop: Shop,
    state: State,
    choice: Choice,
    chooser: Chooser,
    group: int,
    reach: int,
    plan: Plan,
    now: float,
) -> None:
    """Draw among a group's modes until no more can start."""
    learned = len(chooser.coefficients) > 0
    held = 0
    while True:
        count = choices.gather(instance, extras, agenda, shop, state, choice, group, now, learned, reach)
        if count == 0:
            break
        chosen = 0
        if count > 1:
            signals.describe(instance, extras, agenda, shop, state, choice.modes[:count], choice.signals, now)
            for entry in range(count):
                choice.tasks[entry] = task_of(extras, choice.modes[entry])
            chosen = choices.choose(state, choice, count, chooser, 0, PLAIN_SIGNALS if extras is None else TASK_SIGNALS)
        mode = choice.modes[chosen]
        startable = state.ready[mode] <= now and fits(instance, state.free, mode)
        if extras is not None and startable and not agenda.decided[extras.modes.task[mode]]:
            mode = _choose_mode(instance, extras, agenda, shop, state, choice, chooser, mode, now)
            startable = state.ready[mode] <= now and fits(instance, state.free, mode)
            if not startable or agendas.is_put_off(instance, extras, agenda, state, mode, now):
                continue
        take_needs(instance, state, mode)
        unqueue(instance, state, mode, 1.0 if extras is None else agenda.entry[mode].share)
        if not startable:
            state.held[held] = mode
            held += 1
        elif extras is None:
            _start(instance, state, mode, now, plan.start)
        else:
            revealed = agendas.start(instance, extras, agenda, state, plan, mode, now)
            agendas.reveal(instance, extras, agenda, state, plan, revealed, now)
    for mode in state.held[:held]:
        return_needs(instance, state, mode)
        if extras is None:
            queue(instance, state, mode, 1.0)
        elif not agenda.entry[mode].closed:
            queue(instance, state, mode, agenda.entry[mode].share)


@leaf_kernel
def _choose_mode(
    instance: Instance,
    extras: Extras,
    agenda: Agenda,
    shop: Shop,
    state: State,
    choice: Choice,
    chooser: Chooser,
    drawn: int,
    now: float,
) -> int:
    """For a task that was drawn in one of its modes. A rule takes the one that should end first."""
    task = extras.modes.task[drawn]
    first = extras.modes.first[task]
    count = extras.modes.first[task + 1] - first
    chosen = np.int64(drawn)
    if len(chooser.coefficients):
        signals.describe_modes(instance, extras, agenda, shop, state, drawn, choice.signals, now)
        for entry in range(count):
            choice.tasks[entry] = task
        chosen = first + choices.choose(state, choice, count, chooser, TASK_SIGNALS, SIGNALS)
    else:
        soonest = np.inf
        for mode in range(first, first + count):
            end = signals.expected_start(instance, extras, agenda, state, mode, now)[1] + instance.duration[mode]
            if end < soonest or (end == soonest and mode == drawn):
                soonest = end
                chosen = mode
    agendas.decide(instance, extras, agenda, state, chosen)
    agendas.claim(instance, agenda, chosen, max(now, state.ready[chosen]), True)
    return np.uint32(chosen)


@leaf_kernel
def _queue_sources(instance: Instance, state: State, order: np.ndarray, start: np.ndarray) -> None:
    """This and the rest are for problems without extras."""
    for task in order:
        if instance.before.first[task + 1] > instance.before.first[task]:
            continue
        if instance.group[task] == instance.groups:
            _start(instance, state, task, 0.0, start)
        else:
            queue(instance, state, task, 1.0)
            mark_changed(state, instance.group[task])


@leaf_kernel
def _finish(instance: Instance, state: State, task: int, now: float) -> None:
    return_needs(instance, state, task)
    mark_changed(state, instance.group[task])
    for later in instance.after.to[instance.after.first[task] : instance.after.first[task + 1]]:
        if state.awaited[later] == 0 and state.ready[later] == now:
            mark_changed(state, instance.group[later])


@leaf_kernel
def _start(instance: Instance, state: State, task: int, now: float, start: np.ndarray) -> None:
    """Start a task, and with it every task that it leaves waiting for nothing but time."""
    note_start(instance, state, task, task, now)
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
                queue(instance, state, later, 1.0)
