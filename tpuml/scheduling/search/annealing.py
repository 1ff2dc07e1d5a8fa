"""Simulated annealing over an order of the tasks and their modes. It packs every trial, so it suits any problem."""

from typing import NamedTuple

import numpy as np

from tpuml.core.runtime.kernels import below, kernel, leaf_kernel, uniform
from tpuml.core.runtime.supervisor import Flag
from tpuml.scheduling.engine import packing
from tpuml.scheduling.engine.extras import Extras, cost_of, ready_in_mode
from tpuml.scheduling.engine.graphs import Links, components
from tpuml.scheduling.engine.instance import Instance, Plan
from tpuml.scheduling.engine.timeline import Timeline, new_timeline
from tpuml.scheduling.search.method import Method

_COLDEST = 0.01
_HOTTEST = 0.3
"""A walk's first temperature, in typical changes of cost, is drawn between these."""
_TIE_BREAK = 0.02
"""The weight of the makespan beside a sum."""


class _Mix(NamedTuple):
    """What a problem's moves are made of."""

    job: np.ndarray
    """Each task's connected component."""
    job_share: float
    mode_share: float
    """Of all moves: those that shift a whole job, and those that change a mode."""
    flexible_fixed: np.ndarray
    """The fixed tasks with several modes."""
    heat: float


class _Trial(NamedTuple):
    order: np.ndarray
    """Without the fixed tasks."""
    plan: Plan
    marked: np.ndarray
    spare: np.ndarray
    key: np.ndarray


class Annealing(Method):
    walk = 20_000
    breadth = 0.3

    def __init__(self, instance: Instance) -> None:
        instance, extras = instance.general()
        tasks = len(instance.order)
        self.instance = instance
        self.extras = extras
        self.nanoseconds = 1000 + 0.3 * packing.nanoseconds(instance) + 4 * len(instance.after.to)
        job = components(instance.before.to, np.repeat(np.arange(tasks), np.diff(instance.before.first)), tasks)
        has_modes = np.diff(extras.modes.first) > 1
        weight = extras.charges.weight[extras.charges.weight > 0]
        self.mix = _Mix(
            job=job,
            job_share=0.15 * (2 < job.max() + 1 < tasks),
            mode_share=0.5 * float(np.sqrt(has_modes.mean())),
            flexible_fixed=np.flatnonzero(has_modes & extras.is_fixed),
            heat=instance.unit * (weight.mean() * np.sqrt(len(weight)) if instance.summed and len(weight) else 1.0),
        )

    def improve(
        self, order: np.ndarray, mode: np.ndarray, stream: np.ndarray, iterations: int, goal: float, halt: Flag
    ) -> Plan:
        tasks = len(order)
        order = order[~self.extras.is_fixed[order]].astype(np.int32)
        trial = _Trial(
            order=order,
            plan=Plan(np.empty(tasks), mode.copy()),
            marked=np.zeros(tasks, np.bool_),
            spare=np.empty(tasks, np.int32),
            key=np.zeros(tasks),
        )
        best = Plan(np.full(tasks, np.inf), mode.copy())
        timeline = new_timeline(self.instance)
        _anneal(self.instance.bare, self.extras, timeline, self.mix, trial, best, stream, iterations, goal, halt)
        return best


@kernel
def _anneal(
    instance: Instance,
    extras: Extras,
    timeline: Timeline,
    mix: _Mix,
    trial: _Trial,
    best: Plan,
    stream: np.ndarray,
    iterations: int,
    goal: float,
    halt: Flag,
) -> None:
    order = trial.order.copy()
    current = Plan(best.start.copy(), best.mode.copy())
    heat = mix.heat * _COLDEST * (_HOTTEST / _COLDEST) ** uniform(stream)
    tie_break = _TIE_BREAK * extras.charges.weight.max() * extras.charges.summed
    least = np.inf, np.inf
    energy = np.inf
    for iteration in range(iterations + 1):
        if iteration:
            _copy(order, trial.order)
            _copy(current.mode, trial.plan.mode)
            _change(instance, extras, mix, current, trial, stream)
        packing.pack(instance, extras, timeline, trial.order, trial.plan, halt)
        if halt.raised:
            break
        if len(extras.fixed) and trial.plan.start[extras.fixed[-1]] == np.inf:  # their modes clash
            continue
        cost, makespan = cost_of(extras, instance.duration, trial.plan.start, trial.plan.mode)
        if (cost, makespan) < least:
            least = cost, makespan
            _copy(trial.plan.start, best.start)
            _copy(trial.plan.mode, best.mode)
            if cost <= goal:
                break
        if cost + tie_break * makespan <= energy - heat * (1 - iteration / iterations) * np.log(1 - uniform(stream)):
            energy = cost + tie_break * makespan
            _sort_by_start(instance.before, trial)
            _copy(trial.order, order)
            _copy(trial.plan.start, current.start)
            _copy(trial.plan.mode, current.mode)


@leaf_kernel
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for index, value in enumerate(source):
        target[index] = value


@leaf_kernel
def _sort_by_start(before: Links, trial: _Trial) -> None:
    """Where links allow. The order is nearly sorted, and no task moves far."""
    order = trial.order
    key = trial.key
    for position, task in enumerate(order):
        key[task] = trial.plan.start[task]
        for earlier in before.to[before.first[task] : before.first[task + 1]]:
            key[task] = max(key[task], key[earlier])
        place = position
        while place > max(0, position - 256) and key[order[place - 1]] > key[task]:
            order[place] = order[place - 1]
            place -= 1
        order[place] = task


@leaf_kernel
def _change(instance: Instance, extras: Extras, mix: _Mix, current: Plan, trial: _Trial, stream: np.ndarray) -> None:
    count = len(trial.order)
    if len(mix.flexible_fixed) and (not count or below(stream, len(current.start)) < len(mix.flexible_fixed)):
        _change_mode(extras, trial.plan, mix.flexible_fixed[below(stream, len(mix.flexible_fixed))], stream)
        if not count or below(stream, 2):
            return
    if not count:
        return
    place = below(stream, count)
    other = place - int(count ** uniform(stream))
    if uniform(stream) < 0.7:
        place, other = _critical_pair(instance, extras, current, trial.order, place, other, stream)
    other = max(0, other)
    kind = uniform(stream)
    if kind < mix.job_share:
        shift = int(count ** (0.3 + 0.7 * uniform(stream)))
        is_earlier = below(stream, 2)
        _shift_job(
            mix.job, trial, mix.job[trial.order[place if is_earlier else other]], -shift if is_earlier else shift
        )
        return
    if kind < mix.job_share + mix.mode_share:
        _change_mode(extras, trial.plan, trial.order[place if below(stream, 3) else other], stream)
        if below(stream, 2):  # a near task may take the room that this leaves
            near = min(count - 1, max(0, place + below(stream, 13) - 6))
            trial.plan.mode[trial.order[near]] = packing.ANY_MODE
        if below(stream, 2):
            return
    if below(stream, 2):
        _carry(instance.after, trial, place, other, -1)
    else:
        _carry(instance.before, trial, other, place, 1)


@leaf_kernel
def _change_mode(extras: Extras, plan: Plan, task: int, stream: np.ndarray) -> None:
    """The cheaper of two others."""
    first = extras.modes.first[task]
    count = extras.modes.first[task + 1] - first
    one = first + (plan.mode[task] - first + 1 + below(stream, count - 1)) % count
    other = first + (plan.mode[task] - first + 1 + below(stream, count - 1)) % count
    plan.mode[task] = one if extras.modes.regret[one] <= extras.modes.regret[other] else other


@leaf_kernel
def _critical_pair(
    instance: Instance, extras: Extras, plan: Plan, order: np.ndarray, place: int, other: int, stream: np.ndarray
) -> tuple[int, int]:
    """The positions of a random task on the chain that holds up a costly end, and of the task that it waits for.

    If there is none, `place` and `other`.
    """
    duration = instance.duration
    charges = extras.charges
    position = -1
    total = 0.0
    for index, task in enumerate(order):
        end = plan.start[task] + duration[plan.mode[task]]
        if charges.summed and charges.weight[task] > 0 and end > charges.due[task]:
            total += charges.weight[task]
            position = index if uniform(stream) * total < charges.weight[task] else position
        elif not charges.summed and end >= total:
            position = index if end > total or below(stream, 2) else position
            total = end
    seen = 0
    while position > 0:
        task = order[position]
        mode = plan.mode[task]
        waits = plan.start[task] > ready_in_mode(extras, instance.before, duration, plan.start, plan.mode, mode)
        cause = position - 1
        if waits:
            while cause >= 0 and not (
                plan.start[order[cause]] + duration[plan.mode[order[cause]]] <= plan.start[task]
                and _compete(instance.needs, mode, plan.mode[order[cause]])
            ):
                cause -= 1
        else:
            last = _last_predecessor(instance, plan, task)
            while cause >= 0 and order[cause] != last:
                cause -= 1
        if cause >= 0 and (waits or extras.modes.first[task + 1] - extras.modes.first[task] > 1):
            seen += 1
            if below(stream, seen) == 0:
                place = position
                other = cause
        position = cause
    return place, other


@leaf_kernel
def _last_predecessor(instance: Instance, plan: Plan, task: int) -> int:
    last = -1
    latest = -1.0
    for earlier in instance.before.to[instance.before.first[task] : instance.before.first[task + 1]]:
        if plan.start[earlier] + instance.duration[plan.mode[earlier]] > latest:
            latest = plan.start[earlier] + instance.duration[plan.mode[earlier]]
            last = earlier
    return last


@leaf_kernel
def _compete(needs: Links, one: int, other: int) -> bool:
    for need in range(needs.first[one], needs.first[one + 1]):
        for theirs in range(needs.first[other], needs.first[other + 1]):
            if needs.to[need] == needs.to[theirs]:
                return True
    return False


@leaf_kernel
def _carry(behind: Links, trial: _Trial, source: int, target: int, direction: int) -> None:
    """Move the task at one position past that at another, with all between that links tie to it."""
    order = trial.order
    carried = 0
    place = source
    for position in range(source, target + direction, direction):
        task = order[position]
        follows = position == source
        for other in behind.to[behind.first[task] : behind.first[task + 1]]:
            follows |= trial.marked[other]
        if follows:
            trial.marked[task] = True
            trial.spare[carried] = task
            carried += 1
        else:
            order[place] = task
            place += direction
    for task in trial.spare[:carried]:
        trial.marked[task] = False
        order[place] = task
        place += direction


@leaf_kernel
def _shift_job(job: np.ndarray, trial: _Trial, chosen: int, shift: int) -> None:
    """Move each of a job's tasks by so many positions."""
    order = trial.order
    count = len(order)
    _copy(order, trial.spare)
    own = 0
    rest = 0
    for place in range(count):
        while own < count and job[trial.spare[own]] != chosen:
            own += 1
        while rest < count and job[trial.spare[rest]] == chosen:
            rest += 1
        if rest == count or (own < count and own + shift <= rest):
            order[place] = trial.spare[own]
            own += 1
        else:
            order[place] = trial.spare[rest]
            rest += 1
