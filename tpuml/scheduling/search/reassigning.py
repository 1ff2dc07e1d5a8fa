"""The moves of tabu search between machines: a critical task goes to its best place in another mode.

The places and their estimate are Mastrolilli and Gambardella's (2000). Modes of several machines are not offered.
"""

import numpy as np

from tpuml.core.runtime.kernels import Record, leaf_kernel
from tpuml.scheduling.engine.extras import link_gap, setup_time
from tpuml.scheduling.search.neighbourhood import offer
from tpuml.scheduling.search.walk import (
    Detail,
    Move,
    Side,
    Walk,
    chain,
    change_over,
    job_reach,
    leads_to,
    mend_order,
    past_breaks,
)

_MOST_PLACES = 64


@leaf_kernel
def offer_modes(
    detail: Detail, walk: Walk, early: Side, late: Side, length: int, iteration: int, best: float, stream: np.ndarray
) -> None:
    _line_up(detail, walk)
    for node in walk.path[:length]:
        task = detail.owner[node]
        if not detail.is_open[task] or _needs_several(detail, detail.mode[task]):
            continue
        behind = early.machine[task]
        ahead = late.machine[task]
        bypass = early.reach[behind] + change_over(detail, early, behind, ahead) + late.reach[ahead]
        ready = job_reach(detail, early, task)
        rest = job_reach(detail, late, task)
        for mode in range(detail.first_mode[task], detail.first_mode[task + 1]):
            if mode == detail.mode[task] or _needs_several(detail, mode):
                continue
            if len(detail.terms.lag):
                ready = _reach_in_mode(detail, early, task, mode)
                rest = _reach_in_mode(detail, late, task, mode)
            if ready + detail.mode_duration[mode] + rest + _detour(detail, task, mode) > walk.move.estimate:
                continue
            estimate, passed, onward = _best_place(detail, walk, early, late, task, mode, ready, rest)
            if estimate < np.inf:
                if detail.mode_resource[mode, 0] != detail.resource[task]:
                    estimate = max(estimate, bypass)
                forbidden = detail.barred_until[mode] > iteration and estimate >= best
                move = Move(task=task, passed=passed, direction=0, mode=mode, onward=onward)
                offer(walk, move, estimate + _detour(detail, task, mode), forbidden, stream)


@leaf_kernel
def _detour(detail: Detail, task: int, mode: int) -> float:
    """A longer mode takes time from other paths too."""
    return detail.thrift * (detail.mode_duration[mode] - detail.mode_duration[detail.mode[task]])


@leaf_kernel
def _needs_several(detail: Detail, mode: int) -> bool:
    return detail.slots > 1 and detail.mode_resource[mode, 1] >= 0


@leaf_kernel
def _line_up(detail: Detail, walk: Walk) -> None:
    for resource, first in enumerate(detail.line_first):
        detail.line_stop[resource] = first
    for task in walk.order:
        for slot in range(detail.slots):
            node = np.uint32(task + slot * (len(walk.order) + 1))
            resource = detail.resource[node]
            if resource >= 0:
                detail.line[detail.line_stop[np.uint32(resource)]] = node
                detail.line_stop[np.uint32(resource)] += 1


@leaf_kernel
def _gap(detail: Detail, side: Side, link: int, mode: int) -> float:
    """Of one of a task's links on this side, if it took this mode."""
    other = np.int64(detail.mode[side.links.to[link]])
    earlier, later = (other, np.int64(mode)) if side.is_early else (np.int64(mode), other)
    return link_gap(detail.terms, detail.mode_duration, side.edge[link], earlier, later)


@leaf_kernel
def _reach_in_mode(detail: Detail, side: Side, task: int, mode: int) -> float:
    reach = side.floor[task]
    for link in range(side.links.first[task], side.links.first[task + 1]):
        reach = max(reach, side.reach[side.links.to[link]] + _gap(detail, side, link, mode))
    return reach


@leaf_kernel
def _best_place(
    detail: Detail, walk: Walk, early: Side, late: Side, task: int, mode: int, ready: float, rest: float
) -> tuple[float, int, int]:
    """The longest path through the task in this mode, and its neighbours there. Infinite if every place is unsafe."""
    none = np.uint32(len(walk.order))
    resource = detail.mode_resource[mode, 0]
    if resource < 0:
        return ready + detail.mode_duration[mode] + rest, none, none
    if resource == detail.resource[task]:
        behind = early.machine[task]
        ahead = late.machine[task]
        return _through(detail, early, late, mode, behind, ahead, ready, rest), behind, ahead
    first = np.int64(detail.line_first[resource])
    stop = np.int64(detail.line_stop[resource])
    place = first
    size = stop - first
    while size > 0:  # before the first that ends after the task is ready, it would only delay more
        half = size >> 1
        is_over = early.reach[detail.line[np.uint64(place + half)]] <= ready
        place += (size - half) * is_over
        size = half
    best = np.inf, none, none
    for entry in range(place, min(stop, place + _MOST_PLACES) + 1):
        behind = detail.line[np.uint64(entry - 1)] if entry > first else none
        ahead = detail.line[np.uint64(entry)] if entry < stop else none
        estimate = _through(detail, early, late, mode, behind, ahead, ready, rest)
        if estimate < best[0]:
            if behind != none and leads_to(detail, walk, early, late, task, behind):
                break
            if ahead != none and leads_to(detail, walk, late, early, task, ahead):
                continue
            best = estimate, behind, ahead
        if late.reach[ahead] <= rest:
            break
    return best


@leaf_kernel
def _through(
    detail: Detail, early: Side, late: Side, mode: int, behind: int, ahead: int, ready: float, rest: float
) -> float:
    resource = detail.mode_resource[mode, 0]
    before = early.reach[behind]
    after = late.reach[ahead]
    if len(detail.setups.time) and detail.setups.width[resource]:
        before += setup_time(detail.setups, resource, detail.family[behind], detail.mode_family[mode, 0])
        after += setup_time(detail.setups, resource, detail.mode_family[mode, 0], detail.family[ahead])
    return past_breaks(detail, early, mode, max(ready, before)) + detail.mode_duration[mode] + max(rest, after)


@leaf_kernel
def reassign(detail: Detail, walk: Walk, early: Side, late: Side, move: Record, until: int) -> tuple[int, int]:
    """Make the move, and bar the way back. Returns the first and the last position whose paths may have changed."""
    task = move.task
    none = len(walk.order)
    detail.barred_until[detail.mode[task]] = until
    detail.mode[task] = move.mode
    detail.resource[task] = detail.mode_resource[move.mode, 0]
    detail.family[task] = detail.mode_family[move.mode, 0]
    for slot in range(detail.slots):
        walk.duration[task + slot * (none + 1)] = detail.mode_duration[move.mode]
    chain(early, late, early.machine[task], late.machine[task])
    chain(early, late, move.passed, task)
    chain(early, late, task, move.onward)
    if len(detail.terms.lag):
        _update_gaps(detail, early, late, task)
        _update_gaps(detail, late, early, task)
    low = np.int64(walk.position[task])
    high = low
    passed = detail.owner[move.passed]
    onward = detail.owner[move.onward]
    if passed != none and walk.position[passed] > low:
        high = np.int64(walk.position[passed])
        mend_order(detail, walk, early, task, passed, 1)
    elif onward != none and walk.position[onward] < low:
        low = np.int64(walk.position[onward])
        mend_order(detail, walk, late, task, onward, -1)
    return low, high


@leaf_kernel
def _update_gaps(detail: Detail, side: Side, opposite: Side, task: int) -> None:
    """Of a task's links on one side, and of the same links as the opposite side holds them."""
    for link in range(side.links.first[task], side.links.first[task + 1]):
        side.gap[link] = _gap(detail, side, link, detail.mode[task])
        opposite.gap[side.twin[link]] = side.gap[link]
