"""The moves of tabu search along a machine: finding the best on a critical path, and making it.

A move takes a task of a critical block past others in that block (the N7 neighbourhood of Zhang and others, 2007), and
is judged by Balas and Vazacopoulos's estimate. Everything is written for one direction of time, and run on both.
"""

import numpy as np

from tpuml.core.runtime.kernels import Record, below, leaf_kernel
from tpuml.scheduling.search.walk import (
    TABU_SLOTS,
    Detail,
    Move,
    Side,
    Walk,
    chain,
    change_over,
    finish,
    job_reach,
    leads_to,
    mend_order,
    owner,
)

_LONGEST_JUMP = 48
_LONGEST_INNER_JUMP = 12
"""With set-ups, a move inside a block can shorten it too."""


@leaf_kernel
def offer_jumps(
    detail: Detail | None,
    walk: Walk,
    early: Side,
    late: Side,
    length: int,
    iteration: int,
    best: float,
    stream: np.ndarray,
) -> None:
    back = 0
    while back < length:
        front = back
        while front + 1 < length and early.machine[walk.path[front]] == walk.path[front + 1]:
            front += 1
        # Changing only the front of the path's first block, or only the back of its last, cannot shorten it.
        new_front = front < length - 1
        new_back = back > 0
        if detail is not None and not (detail.is_bare and len(detail.setups.time) + len(early.breaks.end) == 0):
            new_front = True
            new_back = True
        if front > back and (new_front or new_back):
            _offer_block(detail, walk, early, late, front, back, 1, new_front, new_back, iteration, best, stream)
            if front > back + 1:
                _offer_block(detail, walk, late, early, back, front, -1, new_back, new_front, iteration, best, stream)
        back = front + 1


@leaf_kernel
def _offer_block(
    detail: Detail | None,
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
    inner = 0
    if detail is not None and len(detail.setups.time):
        inner = _LONGEST_INNER_JUMP
    for offset in range(size - 1):
        is_outer = offset == 0 or (new_last and size - offset <= _LONGEST_JUMP)
        if not (is_outer or inner):
            continue
        node = walk.path[first - direction * offset]
        own_before = job_reach(detail, behind, node)
        own_after = job_reach(detail, ahead, node)
        previous = behind.machine[node]
        reach = behind.reach[previous]
        longest = 0.0
        forbidden = False
        for step in range(offset + 1, min(size, offset + (_LONGEST_JUMP if is_outer else inner))):
            passed = walk.path[first - direction * step]
            if leads_to(detail, walk, behind, ahead, node, passed):
                break
            if inner:
                reach += change_over(detail, behind, previous, passed)
                previous = passed
            reach = finish(detail, walk, behind, passed, max(reach, job_reach(detail, behind, passed)))
            longest = max(longest, reach + job_reach(detail, ahead, passed))
            forbidden |= walk.forbidden_until[_slot(passed, node, direction)] > iteration
            swap_offered_already = direction < 0 and step == offset + 1
            if not swap_offered_already and (inner or step == size - 1 or (offset == 0 and new_first)):
                begin = reach
                onward = ahead.reach[ahead.machine[passed]]
                if inner:
                    begin += change_over(detail, behind, passed, node)
                    onward += change_over(detail, behind, node, ahead.machine[passed])
                end = finish(detail, walk, behind, node, max(begin, own_before))
                estimate = max(longest, end + max(own_after, onward))
                move = Move(task=node, passed=passed, direction=direction, mode=0, onward=0)
                offer(walk, move, estimate, forbidden and estimate >= best, stream)


@leaf_kernel
def offer(walk: Walk, move: Move, estimate: float, forbidden: bool, stream: np.ndarray) -> None:
    if forbidden:
        if walk.move.ties == 0:
            _tie(walk.forbidden_move, move, stream)
    elif estimate <= walk.move.estimate:
        if estimate < walk.move.estimate:
            walk.move.estimate = estimate
            walk.move.ties = 0
        _tie(walk.move, move, stream)


@leaf_kernel
def _tie(kept: Record, move: Move, stream: np.ndarray) -> None:
    """Each of the moves that tie is kept with the same chance."""
    kept.ties += 1
    if kept.ties == 1 or below(stream, kept.ties) == 0:
        kept.task = move.task
        kept.passed = move.passed
        kept.direction = move.direction
        kept.mode = move.mode
        kept.onward = move.onward


@leaf_kernel
def _slot(first: int, second: int, direction: int) -> int:
    earlier = np.int64(first if direction > 0 else second)
    later = np.int64(second if direction > 0 else first)
    return (earlier * 1021 + later) & (TABU_SLOTS - 1)


@leaf_kernel
def jump(
    detail: Detail | None, walk: Walk, behind: Side, ahead: Side, node: int, passed: int, direction: int, until: int
) -> None:
    """Move a node past another, and forbid the way back."""
    other = node
    while other != passed:
        other = ahead.machine[other]
        walk.forbidden_until[_slot(node, other, direction)] = until
    chain(behind, ahead, behind.machine[node], ahead.machine[node])
    chain(behind, ahead, node, ahead.machine[passed])
    chain(behind, ahead, passed, node)
    mend_order(detail, walk, behind, owner(detail, node), owner(detail, passed), direction)
