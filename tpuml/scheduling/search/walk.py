"""Where tabu search stands: each machine's sequence, and the longest paths through every task from either end of time.

Kernels take a `Detail` for all that a plain job shop lacks, and are compiled without it where it is None. Node
`slot * (tasks + 1) + task` is a task in one of its sequences, and node `tasks` stands for none.
"""

from typing import NamedTuple

import numpy as np

from tpuml.core.runtime.kernels import Record, leaf_kernel, record, record_type
from tpuml.scheduling.engine.extras import BreakLists, LinkTerms, SetupTables, after_breaks, setup_time
from tpuml.scheduling.engine.graphs import Links, ready_time

TABU_SLOTS = 2**17
_MOVE = record_type(
    task=np.int64, passed=np.int64, direction=np.int64, mode=np.int64, onward=np.int64, estimate=float, ties=np.int64
)
"""A `Move` that was drawn from `ties` equally good ones; with 0, there is none."""


class Move(NamedTuple):
    """A node jumps past another on its machine; or with direction 0, goes in a `mode` between `passed` and `onward`."""

    task: int
    passed: int
    direction: int
    mode: int
    onward: int


class Side(NamedTuple):
    """One direction of time."""

    reach: np.ndarray
    """The longest path from this side up to each node, itself included."""
    machine: np.ndarray
    """The neighbour on this side, on the node's machine."""
    job: np.ndarray
    """Each task's first precedence link on this side."""
    links: Links
    branches: bool
    """Whether any task has more than one link on this side."""
    is_early: bool
    """This and the rest count only with a `Detail`."""
    edge: np.ndarray
    twin: np.ndarray
    gap: np.ndarray
    """By link: its edge, its place on the other side, and its least time from end to start."""
    floor: np.ndarray
    """The least path up to each task."""
    breaks: BreakLists
    origin: np.ndarray
    """One number: the time, as `breaks` counts it, at which this side's paths begin."""


class Walk(NamedTuple):
    duration: np.ndarray
    """By node."""
    order: np.ndarray
    """Tasks in a topological order of precedence and machine links together."""
    position: np.ndarray
    path: np.ndarray
    marked: np.ndarray
    spare: np.ndarray
    forbidden_until: np.ndarray
    """By a hash of two nodes: the iteration from which the first may again precede the second."""
    move: Record
    """The best allowed move."""
    forbidden_move: Record
    """A random one, for when none is allowed."""


class Detail(NamedTuple):
    slots: int
    owner: np.ndarray
    resource: np.ndarray
    family: np.ndarray
    """These three are by node."""
    mode: np.ndarray
    first_mode: np.ndarray
    is_open: np.ndarray
    """By task: whether it may change its mode."""
    mode_duration: np.ndarray
    mode_resource: np.ndarray
    mode_family: np.ndarray
    """By mode and slot."""
    barred_until: np.ndarray
    """By mode: the iteration from which its task may take it again."""
    line: np.ndarray
    line_first: np.ndarray
    line_stop: np.ndarray
    """Each machine's sequence as a range of `line`, while modes are judged."""
    terms: LinkTerms
    setups: SetupTables
    thrift: float
    """What each unit of time that a change of mode adds to its task counts in the move's estimate."""
    has_choices: bool
    is_bare: bool
    """Whether each task has one slot, no release and plain links."""
    is_rising: bool
    """Whether no link lets a task start before its predecessor ends, so that paths only grow."""


def new_walk(order: np.ndarray, duration: np.ndarray) -> Walk:
    tasks = len(order)
    position = np.empty(tasks, np.uint32)
    position[order] = np.arange(tasks)
    return Walk(
        duration=duration,
        order=order.astype(np.uint32),
        position=position,
        path=np.empty(2 * tasks, np.uint32),
        marked=np.zeros(tasks + 1, np.bool_),
        spare=np.empty(tasks, np.uint32),
        forbidden_until=np.zeros(TABU_SLOTS, np.int32),
        move=record(_MOVE),
        forbidden_move=record(_MOVE),
    )


def new_side(links: Links, slots: int, is_early: bool) -> Side:
    """Without gaps, floors or breaks."""
    tasks = len(links.first) - 1
    count = np.diff(links.first)
    job = np.full(tasks + 1, tasks, np.uint32)
    job[:tasks][count > 0] = links.to[links.first[:-1][count > 0]]
    return Side(
        reach=np.zeros(slots * (tasks + 1)),
        machine=np.full(slots * (tasks + 1), tasks, np.uint32),
        job=job,
        links=links,
        branches=bool(count.max() > 1),
        is_early=is_early,
        edge=np.zeros(0, np.uint32),
        twin=np.zeros(0, np.uint32),
        gap=np.zeros(0),
        floor=np.zeros(0),
        breaks=BreakLists(first=np.zeros(0, int), begin=np.zeros(0), end=np.zeros(0)),
        origin=np.zeros(1),
    )


@leaf_kernel
def owner(detail: Detail | None, node: int) -> int:
    return np.uint32(node) if detail is None else detail.owner[node]


@leaf_kernel
def chain(behind: Side, ahead: Side, first: int, second: int) -> None:
    none = len(behind.job) - 1
    ahead.machine[first] = second
    behind.machine[second] = first
    ahead.machine[none] = none
    behind.machine[none] = none


@leaf_kernel
def change_over(detail: Detail | None, side: Side, behind: int, ahead: int) -> float:
    """The set-up between two nodes of one machine, of which the first is nearer to this side."""
    if detail is None or not len(detail.setups.time):
        return 0.0
    resource = max(detail.resource[behind], detail.resource[ahead])
    if resource < 0 or not detail.setups.width[resource]:
        return 0.0
    earlier, later = (behind, ahead) if side.is_early else (ahead, behind)
    return setup_time(detail.setups, resource, detail.family[earlier], detail.family[later])


@leaf_kernel
def machine_reach(detail: Detail | None, side: Side, node: int) -> float:
    """When the node's machine is free for it, seen from this side."""
    reach = side.reach[side.machine[node]]
    return reach if detail is None else reach + change_over(detail, side, side.machine[node], node)


@leaf_kernel
def job_reach(detail: Detail | None, side: Side, node: int) -> float:
    """When all else lets it start. In a job shop that is one load."""
    if detail is None or detail.is_bare:
        return ready_time(side.links, side.reach, node) if side.branches else side.reach[side.job[node]]
    task = detail.owner[node]
    reach = side.floor[task]
    for link in range(np.uint64(side.links.first[task]), np.uint64(side.links.first[task + 1])):
        reach = max(reach, side.reach[side.links.to[link]] + side.gap[link])
    for slot in range(detail.slots):
        other = np.uint32(task + slot * len(side.job))
        if other != node:
            reach = max(reach, machine_reach(detail, side, other))
    return reach


@leaf_kernel
def past_breaks(detail: Detail | None, side: Side, mode: int, begin: float) -> float:
    """From `begin` on, seen from this side: when a mode meets no break."""
    if detail is not None and len(side.breaks.end):
        for resource in detail.mode_resource[mode]:
            if resource >= 0:
                clock = side.origin[0] + begin
                begin += after_breaks(side.breaks, resource, clock, detail.mode_duration[mode]) - clock
    return begin


@leaf_kernel
def finish(detail: Detail | None, walk: Walk, side: Side, node: int, begin: float) -> float:
    """The node's reach, if nothing but breaks keeps it from starting then."""
    if detail is not None and len(side.breaks.end) and detail.resource[node] >= 0:
        begin = past_breaks(detail, side, detail.mode[detail.owner[node]], begin)
    return begin + walk.duration[node]


@leaf_kernel
def lengthen(detail: Detail | None, walk: Walk, side: Side, first: int, stop: int, step: int) -> None:
    """Work out the reach of the tasks at these positions."""
    for position in range(first, stop, step):
        task = walk.order[np.uint32(position)]
        by_job = job_reach(detail, side, task)
        by_machine = machine_reach(detail, side, task)
        side.reach[task] = finish(detail, walk, side, task, by_job if by_job > by_machine else by_machine)
        if detail is not None and not detail.is_bare:
            for slot in range(1, detail.slots):
                side.reach[np.uint32(task + slot * len(side.job))] = side.reach[task]


@leaf_kernel
def leads_to(detail: Detail | None, walk: Walk, behind: Side, ahead: Side, node: int, passed: int) -> bool:
    """Whether a path may run from `node` to `passed` other than along its machine, so that a move closes a cycle."""
    task = owner(detail, node)
    for link in range(ahead.links.first[task], ahead.links.first[task + 1]):
        if _may_reach(detail, walk, behind, ahead, ahead.links.to[link], owner(detail, passed)):
            return True
    if detail is not None and not detail.is_bare:
        for slot in range(detail.slots):
            other = task + slot * len(ahead.job)
            onward = detail.owner[ahead.machine[other]]
            if (
                other != node
                and onward < len(walk.order)
                and _may_reach(detail, walk, behind, ahead, onward, detail.owner[passed])
            ):
                return True
    return False


@leaf_kernel
def _may_reach(detail: Detail | None, walk: Walk, behind: Side, ahead: Side, source: int, target: int) -> bool:
    if source == target:
        return True
    if detail is not None:
        if (walk.position[source] < walk.position[target]) != behind.is_early:
            return False
        if not detail.is_rising:
            return True
    return (
        ahead.reach[source] >= ahead.reach[target] + walk.duration[source]
        and behind.reach[target] >= behind.reach[source] + walk.duration[target]
    )


@leaf_kernel
def mend_order(detail: Detail | None, walk: Walk, behind: Side, task: int, passed: int, direction: int) -> None:
    """A task now comes after one that stands further on in the order: take it there, with all that follow it."""
    first = np.int64(walk.position[task])
    stop = np.int64(walk.position[passed]) + direction
    delayed = 0
    target = first
    for position in range(first, stop, direction):
        other = walk.order[position]
        follows = other == task or walk.marked[owner(detail, behind.machine[other])] or walk.marked[behind.job[other]]
        if behind.branches:
            for link in range(behind.links.first[other] + 1, behind.links.first[other + 1]):
                follows |= walk.marked[behind.links.to[link]]
        if detail is not None:
            for slot in range(1, detail.slots):
                follows |= walk.marked[detail.owner[behind.machine[other + slot * len(behind.job)]]]
        if follows:
            walk.marked[other] = True
            walk.spare[delayed] = other
            delayed += 1
        else:
            walk.order[target] = other
            walk.position[other] = target
            target += direction
    for other in walk.spare[:delayed]:
        walk.order[target] = other
        walk.position[other] = target
        walk.marked[other] = False
        target += direction
