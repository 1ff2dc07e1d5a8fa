"""The serial scheme: each task in turn goes to the earliest time that its links and the resources allow."""

import numpy as np

from tpuml.core.runtime.kernels import kernel, leaf_kernel
from tpuml.core.runtime.supervisor import Flag, new_flag
from tpuml.scheduling.engine.extras import Extras, link_gap, ready_in_mode
from tpuml.scheduling.engine.graphs import ready_time
from tpuml.scheduling.engine.instance import Instance, Plan
from tpuml.scheduling.engine.timeline import LOOK_BACK, Timeline, book, clear, earliest, new_timeline

ANY_MODE = np.iinfo(np.uint32).max
"""In place of a mode: take the one that ends first."""
_SHORT_PROFILE = 1000
_FIXED_TRIES = 20_000_000
"""So many fixed tasks are booked in all, in search of legal modes for them."""


def nanoseconds(instance: Instance) -> float:
    """Roughly what a pass takes. It only sizes searches."""
    tasks = len(instance.order)
    needs = len(instance.amount) / len(instance.duration)
    steps: float = min(tasks, LOOK_BACK)
    # Far back in a long profile, a task with several needs meets many gaps that suit one of them, but not the others.
    steps += max(0, steps - _SHORT_PROFILE) * max(0, 2 * needs**2 - 2)
    return tasks * (50 * (1 + needs) + 0.1 * steps)


def packed(instance: Instance, order: np.ndarray, mode: np.ndarray, halt: Flag | None = None) -> Plan:
    """The schedule of a topological order. If it is halted, or fixed tasks clash, some start at infinity."""
    plan = Plan(np.empty(len(order)), mode.astype(np.uint32))
    pack(instance.bare, instance.extras, new_timeline(instance), order.astype(np.int32), plan, halt or new_flag())
    return plan


@kernel
def pack(
    instance: Instance, extras: Extras | None, timeline: Timeline, order: np.ndarray, plan: Plan, halt: Flag
) -> None:
    """Fill in the starts. Without extras, the plan's modes are not read."""
    start = plan.start
    end = np.empty(len(order))
    start[:] = np.inf
    clear(instance, timeline)
    if extras is not None and _book_fixed(instance, extras, timeline, plan) < len(extras.fixed):
        return
    for task in order:
        if halt.raised:
            break
        mode = np.uint32(task)
        if extras is None:
            ready = ready_time(instance.before, end, task)
            start[task] = earliest(instance, extras, timeline, mode, ready, instance.duration[mode])
            end[task] = start[task] + instance.duration[mode]
        elif extras.is_fixed[task]:
            continue
        else:
            mode = _place(instance, extras, timeline, plan, task)
        book(instance, extras, timeline, mode, start[task])


@leaf_kernel
def _place(instance: Instance, extras: Extras, timeline: Timeline, plan: Plan, task: int) -> int:
    first, stop = _open_modes(extras, plan, task)
    soonest = np.inf
    for mode in range(first, stop):
        duration = instance.duration[mode]
        begin = ready_in_mode(extras, instance.before, instance.duration, plan.start, plan.mode, mode)
        if begin + duration < soonest:
            begin = earliest(instance, extras, timeline, mode, begin, duration)
        if begin + duration < soonest:
            soonest = begin + duration
            plan.start[task] = begin
            plan.mode[task] = mode
    return plan.mode[task]


@leaf_kernel
def _open_modes(extras: Extras, plan: Plan, task: int) -> tuple[int, int]:
    if plan.mode[task] == ANY_MODE:
        return np.int64(extras.modes.first[task]), np.int64(extras.modes.first[task + 1])
    return np.int64(plan.mode[task]), np.int64(plan.mode[task]) + 1


@kernel
def _book_fixed(instance: Instance, extras: Extras, timeline: Timeline, plan: Plan) -> int:
    """Each takes its first open mode that is legal. Returns how many were booked before one had none."""
    for count, task in enumerate(extras.fixed):
        first, stop = _open_modes(extras, plan, task)
        while first < stop and not _is_legal(instance, extras, timeline, plan, task, first):
            first += 1
        if first == stop:
            return count
        plan.mode[task] = first
        plan.start[task] = extras.release[task]
        book(instance, extras, timeline, first, plan.start[task])
    return len(extras.fixed)


@leaf_kernel
def _is_legal(instance: Instance, extras: Extras, timeline: Timeline, plan: Plan, task: int, mode: int) -> bool:
    """Beside the fixed tasks that are booked, whichever way a link runs."""
    duration = instance.duration
    terms = extras.terms
    begin = extras.release[task] + extras.slack
    for link in range(instance.before.first[task], instance.before.first[task + 1]):
        other = instance.before.to[link]
        if plan.start[other] < np.inf:
            gap = link_gap(terms, duration, terms.before[link], plan.mode[other], mode) if len(terms.lag) else 0.0
            if plan.start[other] + duration[plan.mode[other]] + gap > begin:
                return False
    for link in range(instance.after.first[task], instance.after.first[task + 1]):
        other = instance.after.to[link]
        if plan.start[other] < np.inf:
            gap = link_gap(terms, duration, terms.after[link], mode, plan.mode[other]) if len(terms.lag) else 0.0
            if extras.release[task] + duration[mode] + gap > plan.start[other] + extras.slack:
                return False
    return earliest(instance, extras, timeline, mode, begin, max(0.0, duration[mode] - 2 * extras.slack)) == begin


def settled(instance: Instance) -> Instance:
    """With legal usual modes for the fixed tasks, found by backtracking. If there are none, the first try's stay."""
    extras = instance.extras
    if extras is None or np.all(np.diff(extras.modes.first)[extras.fixed] == 1):
        return instance
    fixed = extras.fixed
    last = extras.modes.first[fixed + 1] - 1
    timeline = new_timeline(instance)
    plan = Plan(np.empty(len(instance.order)), instance.usual.copy())
    plan.mode[fixed] = ANY_MODE
    best = None
    for _ in range(_FIXED_TRIES // (1000 + len(fixed))):
        pack(instance.bare, extras, timeline, instance.order[:0], plan, new_flag())
        booked = np.isfinite(plan.start[fixed]).sum()
        if best is None or booked == len(fixed):
            best = np.where(plan.mode == ANY_MODE, instance.usual, plan.mode)
        further = np.flatnonzero(plan.mode[fixed[: booked + 1]] < last[: booked + 1])
        if booked == len(fixed) or not len(further):
            break
        plan.mode[fixed[further[-1]]] += 1
        plan.mode[fixed[further[-1] + 1 :]] = ANY_MODE
    return instance._replace(extras=extras._replace(modes=extras.modes._replace(usual=best)))


def by_priority(instance: Instance, priority: np.ndarray) -> np.ndarray:
    """A topological order, lowest priority first where precedence allows."""
    return sorted_tasks(instance.bare, priority)


@kernel
def sorted_tasks(instance: Instance, priority: np.ndarray) -> np.ndarray:
    key = priority.copy()
    rank = np.empty(len(priority))
    for position, task in enumerate(instance.order):
        for earlier in instance.before.to[instance.before.first[task] : instance.before.first[task + 1]]:
            key[task] = max(key[task], key[earlier])
        rank[position] = key[task]
    return instance.order[np.argsort(rank, kind="mergesort")]
