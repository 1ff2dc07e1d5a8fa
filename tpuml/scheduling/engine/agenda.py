"""The list scheduler's part for problems with extras: which modes are open, and when each can start.

All modes of a task queue at their groups. The first group to draw the task has its mode chosen, for good, among all of
them; if that one cannot start yet, it waits in its own queue. Alarms stand in for the ends of predecessors, as a
release, a lag or a break may let a mode start at any time.
"""

from typing import NamedTuple

import numpy as np

from tpuml.core.runtime.kernels import leaf_kernel, record_type, records
from tpuml.scheduling.engine.extras import Extras, ready_in_mode, setup_time
from tpuml.scheduling.engine.instance import Instance, Plan
from tpuml.scheduling.engine.state import (
    State,
    is_visible,
    mark_changed,
    note_start,
    push_running,
    queue,
    return_needs,
    unqueue,
)
from tpuml.scheduling.engine.timeline import Timeline, book, clear, earliest, new_timeline

_ENTRY = record_type(share=float, seen=np.bool_, closed=np.bool_, alarmed=np.bool_)
"""Of a mode: its part of its task; whether it has been queued, has started or lost, and has an alarm pending."""
_USE = record_type(claimed=float, end=float, family=np.int32)
"""Of a resource: until when started and promised work takes it; and the end and family of its last task."""


class Agenda(NamedTuple):
    entry: np.ndarray
    use: np.ndarray
    decided: np.ndarray
    """By task: whether it has only one open mode."""
    timeline: Timeline
    is_booked: bool
    """Whether fixed tasks or breaks lie ahead, so that the timeline is kept."""
    foresight: float
    """How long before it is ready a mode is queued."""


def new_agenda(instance: Instance, foresight: float) -> Agenda | None:
    if instance.extras is None:
        return None
    return Agenda(
        entry=records(_ENTRY, len(instance.duration)),
        use=records(_USE, len(instance.capacity)),
        decided=np.empty(len(instance.order), np.bool_),
        timeline=new_timeline(instance),
        is_booked=len(instance.extras.fixed) + len(instance.extras.breaks.end) > 0,
        foresight=foresight,
    )


@leaf_kernel
def open_day(instance: Instance, extras: Extras, agenda: Agenda, state: State, plan: Plan) -> int:
    """Book the fixed tasks, and stack those that wait for no other. Returns their count."""
    for mode, entry in enumerate(agenda.entry):
        entry.share = extras.modes.share[mode]
        entry.seen = False
        entry.closed = False
        entry.alarmed = False
    for use in agenda.use:
        use.claimed = 0.0
        use.end = 0.0
        use.family = 0
    clear(instance, agenda.timeline)
    for task in extras.fixed:
        plan.start[task] = extras.release[task]
        plan.mode[task] = extras.modes.usual[task]
        book(instance, extras, agenda.timeline, plan.mode[task], plan.start[task])
        for mode in range(extras.modes.first[task], extras.modes.first[task + 1]):
            state.backlog[instance.group[mode]].left -= extras.modes.share[mode] * instance.area[mode]
        for later in instance.after.to[instance.after.first[task] : instance.after.first[task + 1]]:
            state.awaited[later] -= 1
    depth = 0
    for task in range(len(instance.order)):
        agenda.decided[task] = extras.modes.first[task + 1] - extras.modes.first[task] == 1
        if state.awaited[task] == 0 and not extras.is_fixed[task]:
            state.stack[depth] = task
            depth += 1
    return depth


@leaf_kernel
def reveal(
    instance: Instance, extras: Extras, agenda: Agenda, state: State, plan: Plan, depth: int, now: float
) -> None:
    """The stacked tasks' predecessors have all started. One that needs nothing starts in turn."""
    while depth:
        depth -= 1
        task = state.stack[depth]
        for mode in range(extras.modes.first[task], extras.modes.first[task + 1]):
            ready = ready_in_mode(extras, instance.before, instance.duration, plan.start, plan.mode, mode)
            state.ready[mode] = ready
            if instance.group[mode] == instance.groups:
                plan.start[task] = ready
                plan.mode[task] = mode
                depth = _stack_successors(instance, state, task, depth)
            elif ready - agenda.foresight <= now:
                _appear(instance, agenda, state, mode)
                _set_alarm(agenda, state, mode, max(now, ready))
            else:
                _set_alarm(agenda, state, mode, ready - agenda.foresight)


@leaf_kernel
def _stack_successors(instance: Instance, state: State, task: int, depth: int) -> int:
    for later in instance.after.to[instance.after.first[task] : instance.after.first[task + 1]]:
        state.awaited[later] -= 1
        if state.awaited[later] == 0:
            state.stack[depth] = later
            depth += 1
    return depth


@leaf_kernel
def _appear(instance: Instance, agenda: Agenda, state: State, mode: int) -> None:
    agenda.entry[mode].seen = True
    queue(instance, state, mode, agenda.entry[mode].share)


@leaf_kernel
def _set_alarm(agenda: Agenda, state: State, mode: int, time: float) -> None:
    """Among the events, alarms are numbered after the modes' ends."""
    if not agenda.entry[mode].alarmed:
        agenda.entry[mode].alarmed = True
        push_running(state, len(agenda.entry) + mode, time)


@leaf_kernel
def handle(instance: Instance, agenda: Agenda, state: State, event: int, now: float) -> None:
    """A mode's end, or its alarm."""
    mode = np.int64(event) - len(agenda.entry)
    if mode < 0:
        return_needs(instance, state, event)
        mark_changed(state, instance.group[event])
        return
    entry = agenda.entry[mode]
    entry.alarmed = False
    if not (entry.seen or entry.closed):
        _appear(instance, agenda, state, mode)
    if state.ready[mode] <= now:  # also if it has lost, as its group may have waited for it
        mark_changed(state, instance.group[mode])
    elif not entry.closed:
        _set_alarm(agenda, state, mode, state.ready[mode])


@leaf_kernel
def set_up_by(instance: Instance, extras: Extras, agenda: Agenda, mode: int, time: float) -> float:
    """The time, or later if a resource is still to be set up for this mode."""
    if len(extras.setups.time):
        for need in range(instance.needs.first[mode], instance.needs.first[mode + 1]):
            resource = instance.needs.to[need]
            if extras.setups.width[resource]:
                use = agenda.use[resource]
                time = max(time, use.end + setup_time(extras.setups, resource, use.family, extras.setups.family[need]))
    return time


@leaf_kernel
def is_put_off(instance: Instance, extras: Extras, agenda: Agenda, state: State, mode: int, now: float) -> bool:
    """For a mode that is ready and fits: whether a break or a fixed task is in its way. Then it is ready later."""
    if not agenda.is_booked:
        return False
    begin = set_up_by(instance, extras, agenda, mode, now)
    found = earliest(instance, extras, agenda.timeline, mode, begin, instance.duration[mode])
    if found > begin:
        state.ready[mode] = found
        _set_alarm(agenda, state, mode, found)
    return found > begin


@leaf_kernel
def decide(instance: Instance, extras: Extras, agenda: Agenda, state: State, chosen: int) -> None:
    """Close the task's other modes."""
    task = extras.modes.task[chosen]
    agenda.decided[task] = True
    for mode in range(extras.modes.first[task], extras.modes.first[task + 1]):
        entry = agenda.entry[mode]
        share = 1.0 if mode == chosen else 0.0
        backlog = state.backlog[instance.group[mode]]
        backlog.left += (share - entry.share) * instance.area[mode]
        if is_visible(state, state.rank[mode]):
            unqueue(instance, state, mode, entry.share)
            if mode == chosen:
                queue(instance, state, mode, share)
        entry.share = share
        entry.closed = mode != chosen


@leaf_kernel
def claim(instance: Instance, agenda: Agenda, mode: int, begin: float, is_new: bool) -> None:
    """Count a mode's work on its resources from this time on. Work that was promised is not new when it starts."""
    for need in range(instance.needs.first[mode], instance.needs.first[mode + 1]):
        resource = instance.needs.to[need]
        use = agenda.use[resource]
        work = instance.duration[mode] * instance.amount[need] / instance.capacity[resource]
        use.claimed = max(use.claimed + is_new * work, begin + work)


@leaf_kernel
def start(instance: Instance, extras: Extras, agenda: Agenda, state: State, plan: Plan, mode: int, now: float) -> int:
    """It holds its needs from now on, also while it is set up. Stacks the tasks that it reveals, and counts them."""
    task = extras.modes.task[mode]
    begin = set_up_by(instance, extras, agenda, mode, now)
    end = begin + instance.duration[mode]
    plan.start[task] = begin
    plan.mode[task] = mode
    agenda.entry[mode].closed = True
    note_start(instance, state, mode, task, begin)
    claim(instance, agenda, mode, begin, extras.modes.first[task + 1] - extras.modes.first[task] == 1)
    for need in range(instance.needs.first[mode], instance.needs.first[mode + 1]):
        agenda.use[instance.needs.to[need]].end = end
        agenda.use[instance.needs.to[need]].family = extras.setups.family[need]
    if agenda.is_booked:
        book(instance, extras, agenda.timeline, mode, begin)
    push_running(state, mode, end)
    return _stack_successors(instance, state, task, 0)
