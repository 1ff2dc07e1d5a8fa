"""Tabu search for problems whose resources take one task at a time.

A move takes a task of a critical block past others in that block (the N7 neighbourhood of Zhang and others, 2007), and
is judged by Balas and Vazacopoulos's estimate. Everything is written for one direction of time, and run on both.
"""

from typing import NamedTuple

import numpy as np

from tpuml.core.runtime.kernels import below, kernel, leaf_kernel, uniform
from tpuml.scheduling.engine.instance import Instance, Links

WALK = 25_000
"""Iterations of one child's walk."""
BREADTH = 0.7
"""The population's size over the square root of all the walks that the budget allows."""
_LONGEST_JUMP = 48
_TABU_SLOTS = 2**17
_TENURE = 7


class _Side(NamedTuple):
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


class _Walk(NamedTuple):
    duration: np.ndarray
    order: np.ndarray
    """A topological order of precedence and machine links together."""
    position: np.ndarray
    path: np.ndarray
    marked: np.ndarray
    spare: np.ndarray
    forbidden_until: np.ndarray
    """By a hash of two tasks: the iteration from which the first may again precede the second."""
    move: np.ndarray
    """The best allowed move, then a random forbidden one: task, task to pass, direction, and how many tied."""
    estimate: np.ndarray


def applies(instance: Instance) -> bool:
    """Whether each task needs at most one resource, and more than half of it."""
    single = np.diff(instance.needs.first).max(initial=0) <= 1
    return bool(single and np.all(instance.amount > instance.capacity[instance.needs.to] / 2))


def nanoseconds(instance: Instance) -> float:
    """Roughly what an iteration takes. It only sizes the search."""
    return 600 + 2 * len(instance.duration) + len(instance.after.to)


def improve(
    instance: Instance, order: np.ndarray, stream: np.ndarray, iterations: int, goal: float, halt: np.ndarray
) -> np.ndarray:
    """The best start times met on a walk from the schedule that runs each machine in this topological order."""
    tenure = _TENURE + min(len(order) / instance.groups**2, 4)
    return _walk(instance, float(tenure), order, stream, iterations, goal, halt)


@kernel
def _walk(
    instance: Instance,
    tenure: float,
    order: np.ndarray,
    stream: np.ndarray,
    iterations: int,
    goal: float,
    halt: np.ndarray,
) -> np.ndarray:
    tasks = len(order)
    early, late = _side(instance.before), _side(instance.after)
    last = np.full(instance.groups, tasks, np.uint32)
    for task in order:
        if instance.group[task] < instance.groups:
            _link(early, late, last[instance.group[task]], task)
            last[instance.group[task]] = task
    walk = _Walk(
        instance.duration,
        order.astype(np.uint32),
        np.argsort(order).astype(np.uint32),
        np.empty(tasks, np.uint32),
        np.zeros(tasks + 1, np.bool_),
        np.empty(tasks, np.uint32),
        np.zeros(_TABU_SLOTS, np.int32),
        np.zeros((2, 4), np.int64),
        np.zeros(1),
    )
    ends = np.flatnonzero(late.job[:tasks] == tasks).astype(np.uint32)
    best, best_start, low, high = np.inf, np.zeros(tasks), 0, tasks - 1
    for iteration in range(1, iterations + 2):
        _lengthen(walk, early, low, tasks, 1)
        _lengthen(walk, late, high, -1, -1)
        length = _critical_path(walk, early, ends, stream)
        makespan = early.reach[walk.path[0]]
        if makespan < best:
            best = makespan
            for task in range(tasks):
                best_start[task] = max(_job_reach(early, task), early.reach[early.machine[task]])
        if best <= goal or halt[0] or not _choose(walk, early, late, length, iteration, best, stream):
            break
        task, passed, onward = walk.move[0, 0], walk.move[0, 1], walk.move[0, 2] > 0
        low, high = min(walk.position[task], walk.position[passed]), max(walk.position[task], walk.position[passed])
        until = iteration + int(tenure * (1 + uniform(stream)))
        if onward:
            _jump(walk, early, late, task, passed, 1, until)
        else:
            _jump(walk, late, early, task, passed, -1, until)
    return best_start


@kernel
def _side(links: Links) -> _Side:
    tasks = len(links.first) - 1
    job, branches = np.full(tasks + 1, tasks, np.uint32), False
    for task in range(tasks):
        if links.first[task + 1] > links.first[task]:
            job[task] = links.to[links.first[task]]
        branches |= links.first[task + 1] > links.first[task] + 1
    return _Side(np.zeros(tasks + 1), np.full(tasks + 1, tasks, np.uint32), job, links, branches)


@leaf_kernel
def _link(behind: _Side, ahead: _Side, first: int, second: int) -> None:
    none = len(behind.job) - 1
    ahead.machine[first], behind.machine[second] = second, first
    ahead.machine[none] = behind.machine[none] = none


@leaf_kernel
def _job_reach(side: _Side, task: int) -> float:
    reach = side.reach[side.job[task]]
    if side.branches:
        for link in range(side.links.first[task] + 1, side.links.first[task + 1]):
            reach = max(reach, side.reach[side.links.to[link]])
    return reach


@leaf_kernel
def _lengthen(walk: _Walk, side: _Side, first: int, stop: int, step: int) -> None:
    for position in range(first, stop, step):
        task = walk.order[np.uint32(position)]
        by_job, by_machine = _job_reach(side, task), side.reach[side.machine[task]]
        side.reach[task] = (by_job if by_job > by_machine else by_machine) + walk.duration[task]


@leaf_kernel
def _critical_path(walk: _Walk, early: _Side, ends: np.ndarray, stream: np.ndarray) -> int:
    """Fill `path` with a random longest path, from its end backwards, and return its length."""
    none, task, ties = len(walk.order), walk.order[0], 0
    for candidate in ends:
        if early.reach[candidate] > early.reach[task]:
            task, ties = candidate, 1
        elif early.reach[candidate] == early.reach[task]:
            ties += 1
            task = candidate if below(stream, ties) == 0 else task
    length = 0
    while task != none:
        walk.path[length] = task
        length += 1
        by_job, by_machine = _job_reach(early, task), early.reach[early.machine[task]]
        if by_machine > by_job or (by_machine == by_job and uniform(stream) < 0.5):
            task = early.machine[task]
        else:
            link, task = early.links.first[task], early.job[task]
            while early.reach[task] != by_job:
                link += 1
                task = np.uint32(early.links.to[link])
    return length


@leaf_kernel
def _choose(
    walk: _Walk, early: _Side, late: _Side, length: int, iteration: int, best: float, stream: np.ndarray
) -> bool:
    """Put the move to make in `move[0]`. False if there is none."""
    walk.estimate[0], walk.move[0, 3], walk.move[1, 3] = np.inf, 0, 0
    back = 0
    while back < length:
        front = back
        while front + 1 < length and early.machine[walk.path[front]] == walk.path[front + 1]:
            front += 1
        # Changing only the front of the path's first block, or only the back of its last, cannot shorten it.
        new_front, new_back = front < length - 1, back > 0
        if front > back and (new_front or new_back):
            _offer_block(walk, early, late, front, back, 1, new_front, new_back, iteration, best, stream)
            if front > back + 1:
                _offer_block(walk, late, early, back, front, -1, new_back, new_front, iteration, best, stream)
        back = front + 1
    if walk.move[0, 3] == 0:
        for field in range(4):
            walk.move[0, field] = walk.move[1, field]
    return walk.move[0, 3] > 0


@leaf_kernel
def _offer_block(
    walk: _Walk,
    behind: _Side,
    ahead: _Side,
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
        own_before, own_after = _job_reach(behind, task), _job_reach(ahead, task)
        reach, longest, forbidden = behind.reach[behind.machine[task]], 0.0, False
        for step in range(offset + 1, min(size, offset + _LONGEST_JUMP)):
            passed = walk.path[first - direction * step]
            if _leads_to(walk, behind, ahead, task, passed):
                break
            reach = max(reach, _job_reach(behind, passed)) + walk.duration[passed]
            longest = max(longest, reach + _job_reach(ahead, passed))
            forbidden |= walk.forbidden_until[_slot(passed, task, direction)] > iteration
            swap_offered_already = direction < 0 and step == offset + 1
            if not swap_offered_already and (step == size - 1 or (offset == 0 and new_first)):
                onward = max(own_after, ahead.reach[ahead.machine[passed]])
                estimate = max(longest, max(reach, own_before) + walk.duration[task] + onward)
                _offer(walk, task, passed, direction, estimate, forbidden and estimate >= best, stream)


@leaf_kernel
def _leads_to(walk: _Walk, behind: _Side, ahead: _Side, task: int, passed: int) -> bool:
    """Whether a precedence link of `task` may start a path to `passed`, so that the jump could close a cycle."""
    for link in range(ahead.links.first[task], ahead.links.first[task + 1]):
        other = np.uint32(ahead.links.to[link])
        if other == passed or (
            ahead.reach[other] >= ahead.reach[passed] + walk.duration[other]
            and behind.reach[passed] >= behind.reach[other] + walk.duration[passed]
        ):
            return True
    return False


@leaf_kernel
def _offer(
    walk: _Walk, task: int, passed: int, direction: int, estimate: float, forbidden: bool, stream: np.ndarray
) -> None:
    kind = int(forbidden)
    if not forbidden:
        if estimate > walk.estimate[0]:
            return
        if estimate < walk.estimate[0]:
            walk.estimate[0], walk.move[0, 3] = estimate, 0
    elif walk.move[0, 3] > 0:
        return
    walk.move[kind, 3] += 1
    if walk.move[kind, 3] == 1 or below(stream, walk.move[kind, 3]) == 0:
        walk.move[kind, 0], walk.move[kind, 1], walk.move[kind, 2] = task, passed, direction


@leaf_kernel
def _slot(first: int, second: int, direction: int) -> int:
    earlier, later = (np.int64(first), np.int64(second)) if direction > 0 else (np.int64(second), np.int64(first))
    return (earlier * 1021 + later) & (_TABU_SLOTS - 1)


@leaf_kernel
def _jump(walk: _Walk, behind: _Side, ahead: _Side, task: int, passed: int, direction: int, until: int) -> None:
    """Move a task past another, forbid the way back, and mend the topological order between the two."""
    other = task
    while other != passed:
        other = ahead.machine[other]
        walk.forbidden_until[_slot(task, other, direction)] = until
    _link(behind, ahead, behind.machine[task], ahead.machine[task])
    _link(behind, ahead, task, ahead.machine[passed])
    _link(behind, ahead, passed, task)
    first, stop = np.int64(walk.position[task]), np.int64(walk.position[passed]) + direction
    delayed, target = 0, first
    for position in range(first, stop, direction):
        other = walk.order[position]
        follows = other == task or walk.marked[behind.machine[other]] or walk.marked[behind.job[other]]
        if behind.branches:
            for link in range(behind.links.first[other] + 1, behind.links.first[other + 1]):
                follows |= walk.marked[behind.links.to[link]]
        if follows:
            walk.marked[other], walk.spare[delayed] = True, other
            delayed += 1
        else:
            walk.order[target], walk.position[other] = other, target
            target += direction
    for other in walk.spare[:delayed]:
        walk.order[target], walk.position[other], walk.marked[other] = other, target, False
        target += direction
