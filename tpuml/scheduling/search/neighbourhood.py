"""The moves of tabu search: finding the best along a critical path, and making it.

A move takes a task of a critical block past others in that block (the N7 neighbourhood of Zhang and others, 2007), and
is judged by Balas and Vazacopoulos's estimate. Everything is written for one direction of time, and run on both.
"""

from typing import NamedTuple

import numpy as np

from tpuml.core.runtime.kernels import Record, below, kernel, leaf_kernel, record, record_type
from tpuml.scheduling.engine.instance import Instance, Links, ready_time

_LONGEST_JUMP = 48
_TABU_SLOTS = 2**17
_MOVE = record_type(task=np.int64, passed=np.int64, direction=np.int64, estimate=float, ties=np.int64)
"""A task jumps past another on its machine. It was drawn from `ties` equally good moves; with 0, there is no move."""


class Side(NamedTuple):
    """One direction of time. Entry `tasks` of each array stands for no task."""

    reach: np.ndarray
    """The longest path from this side up to each task, itself included."""
    machine: np.ndarray
    """The neighbour on this side, on the task's machine."""
    job: np.ndarray
    """The first precedence link on this side."""
    links: Links
    branches: bool
    """Whether any task has more than one link on this side."""


class Walk(NamedTuple):
    duration: np.ndarray
    order: np.ndarray
    """A topological order of precedence and machine links together."""
    position: np.ndarray
    path: np.ndarray
    marked: np.ndarray
    spare: np.ndarray
    forbidden_until: np.ndarray
    """By a hash of two tasks: the iteration from which the first may again precede the second."""
    move: Record
    """The best allowed move."""
    forbidden_move: Record
    """A random one, for when none is allowed."""


def new_walk(instance: Instance, order: np.ndarray) -> Walk:
    tasks = len(order)
    position = np.empty(tasks, np.uint32)
    position[order] = np.arange(tasks)
    return Walk(
        duration=instance.duration,
        order=order.astype(np.uint32),
        position=position,
        path=np.empty(tasks, np.uint32),
        marked=np.zeros(tasks + 1, np.bool_),
        spare=np.empty(tasks, np.uint32),
        forbidden_until=np.zeros(_TABU_SLOTS, np.int32),
        move=record(_MOVE),
        forbidden_move=record(_MOVE),
    )


@kernel
def side_of(links: Links) -> Side:
    tasks = len(links.first) - 1
    job = np.full(tasks + 1, tasks, np.uint32)
    branches = False
    for task in range(tasks):
        if links.first[task + 1] > links.first[task]:
            job[task] = links.to[links.first[task]]
        branches |= links.first[task + 1] > links.first[task] + 1
    machine = np.full(tasks + 1, tasks, np.uint32)
    return Side(reach=np.zeros(tasks + 1), machine=machine, job=job, links=links, branches=branches)


@leaf_kernel
def chain(behind: Side, ahead: Side, first: int, second: int) -> None:
    none = len(behind.job) - 1
    ahead.machine[first] = second
    behind.machine[second] = first
    ahead.machine[none] = none
    behind.machine[none] = none


@leaf_kernel
def job_reach(side: Side, task: int) -> float:
    """The task's ready time, seen from this side. In a job shop that is one load."""
    return ready_time(side.links, side.reach, task) if side.branches else side.reach[side.job[task]]


@leaf_kernel
def choose(walk: Walk, early: Side, late: Side, length: int, iteration: int, best: float, stream: np.ndarray) -> bool:
    """Put the move to make in `walk.move`. False if there is none."""
    walk.move.estimate = np.inf
    walk.move.ties = 0
    walk.forbidden_move.ties = 0
    back = 0
    while back < length:
        front = back
        while front + 1 < length and early.machine[walk.path[front]] == walk.path[front + 1]:
            front += 1
        # Changing only the front of the path's first block, or only the back of its last, cannot shorten it.
        new_front = front < length - 1
        new_back = back > 0
        if front > back and (new_front or new_back):
            _offer_block(walk, early, late, front, back, 1, new_front, new_back, iteration, best, stream)
            if front > back + 1:
                _offer_block(walk, late, early, back, front, -1, new_back, new_front, iteration, best, stream)
        back = front + 1
    if walk.move.ties == 0:
        _set(walk.move, walk.forbidden_move.task, walk.forbidden_move.passed, walk.forbidden_move.direction)
        return walk.forbidden_move.ties > 0
    return True


@leaf_kernel
def _offer_block(
    walk: Walk,
    behind: Side,
    ahead: Side,
    first: int,
    last: int,
    direction: int,
    new_first: bool,
    new_last: bool,
    iteration: int,
    best: float,
    stream: np.ndarray,
) -> None:
    """Judge moving a block's first task past each other one, and each other one past its last."""
    size = abs(last - first) + 1
    for offset in range(size - 1):
        if offset > 0 and not (new_last and size - offset <= _LONGEST_JUMP):
            continue
        task = walk.path[first - direction * offset]
        own_before = job_reach(behind, task)
        own_after = job_reach(ahead, task)
        reach = behind.reach[behind.machine[task]]
        longest = 0.0
        forbidden = False
        for step in range(offset + 1, min(size, offset + _LONGEST_JUMP)):
            passed = walk.path[first - direction * step]
            if _leads_to(walk, behind, ahead, task, passed):
                break
            reach = max(reach, job_reach(behind, passed)) + walk.duration[passed]
            longest = max(longest, reach + job_reach(ahead, passed))
            forbidden |= walk.forbidden_until[_slot(passed, task, direction)] > iteration
            swap_offered_already = direction < 0 and step == offset + 1
            if not swap_offered_already and (step == size - 1 or (offset == 0 and new_first)):
                onward = max(own_after, ahead.reach[ahead.machine[passed]])
                estimate = max(longest, max(reach, own_before) + walk.duration[task] + onward)
                _offer(walk, task, passed, direction, estimate, forbidden and estimate >= best, stream)


@leaf_kernel
def _leads_to(walk: Walk, behind: Side, ahead: Side, task: int, passed: int) -> bool:
    """Whether a precedence link of `task` may start a path to `passed`, so that the jump could close a cycle."""
    for link in range(ahead.links.first[task], ahead.links.first[task + 1]):
        other = ahead.links.to[link]
        if other == passed or (
            ahead.reach[other] >= ahead.reach[passed] + walk.duration[other]
            and behind.reach[passed] >= behind.reach[other] + walk.duration[passed]
        ):
            return True
    return False


@leaf_kernel
def _offer(
    walk: Walk, task: int, passed: int, direction: int, estimate: float, forbidden: bool, stream: np.ndarray
) -> None:
    if forbidden:
        if walk.move.ties == 0:
            _tie(walk.forbidden_move, task, passed, direction, stream)
    elif estimate <= walk.move.estimate:
        if estimate < walk.move.estimate:
            walk.move.estimate = estimate
            walk.move.ties = 0
        _tie(walk.move, task, passed, direction, stream)


@leaf_kernel
def _tie(move: Record, task: int, passed: int, direction: int, stream: np.ndarray) -> None:
    """Each of the moves that tie is kept with the same chance."""
    move.ties += 1
    if move.ties == 1 or below(stream, move.ties) == 0:
        _set(move, task, passed, direction)


@leaf_kernel
def _set(move: Record, task: int, passed: int, direction: int) -> None:
    move.task = task
    move.passed = passed
    move.direction = direction


@leaf_kernel
def _slot(first: int, second: int, direction: int) -> int:
    earlier = np.int64(first if direction > 0 else second)
    later = np.int64(second if direction > 0 else first)
    return (earlier * 1021 + later) & (_TABU_SLOTS - 1)


@leaf_kernel
def jump(walk: Walk, behind: Side, ahead: Side, task: int, passed: int, direction: int, until: int) -> None:
    """Move a task past another, forbid the way back, and mend the topological order between the two."""
    other = task
    while other != passed:
        other = ahead.machine[other]
        walk.forbidden_until[_slot(task, other, direction)] = until
    chain(behind, ahead, behind.machine[task], ahead.machine[task])
    chain(behind, ahead, task, ahead.machine[passed])
    chain(behind, ahead, passed, task)
    first = np.int64(walk.position[task])
    stop = np.int64(walk.position[passed]) + direction
    delayed = 0
    target = first
    for position in range(first, stop, direction):
        other = walk.order[position]
        follows = other == task or walk.marked[behind.machine[other]] or walk.marked[behind.job[other]]
        if behind.branches:
            for link in range(behind.links.first[other] + 1, behind.links.first[other + 1]):
                follows |= walk.marked[behind.links.to[link]]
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
