"""What a problem may have beyond durations, needs and plain links, as kernels read it; and what each part means."""

from typing import NamedTuple

import numpy as np

from tpuml.core.runtime.kernels import leaf_kernel
from tpuml.scheduling.engine.graphs import Links


class Modes(NamedTuple):
    first: np.ndarray
    """Task `i` has the modes from `first[i]` up to `first[i + 1]`."""
    task: np.ndarray
    shortest: np.ndarray
    """Each task's least duration."""
    share: np.ndarray
    """Each mode's part of its task, in a split that evens out the resources' loads."""
    regret: np.ndarray
    """How much more of the busiest resources each mode takes than its task's cheapest, as a time."""
    usual: np.ndarray
    """A mode for each task, drawn by those shares. A fixed task's is one in which it is legal."""
    least_load: float
    """Whatever the modes, some resource has at least so much work."""


class LinkTerms(NamedTuple):
    """By edge, and empty if all links are plain."""

    from_start: np.ndarray
    to_end: np.ndarray
    lag: np.ndarray
    data: np.ndarray
    before: np.ndarray
    after: np.ndarray
    """The edge of each link of the instance's `before`, and of its `after`."""
    processor: np.ndarray
    """Each mode's row of `rate`. Row 0 stands for no processor."""
    rate: np.ndarray


class SetupTables(NamedTuple):
    """Resource `r` has a square table of `width[r]` families, from `time[first[r]]` on. Family 0 needs no set-up."""

    first: np.ndarray
    width: np.ndarray
    """0 for a resource without set-ups."""
    family: np.ndarray
    """For each need: its task's family in its resource's table."""
    time: np.ndarray


class BreakLists(NamedTuple):
    """Resource `r` has the breaks from `first[r]` up to `first[r + 1]`, in order and apart."""

    first: np.ndarray
    begin: np.ndarray
    end: np.ndarray


class Charges(NamedTuple):
    """By task. Tardiness and completion both sum `weight` times the time by which an end is past `due`."""

    summed: bool
    """False for the makespan."""
    due: np.ndarray
    weight: np.ndarray
    deadline: np.ndarray
    """The latest end that makes no later task late."""
    stake: np.ndarray
    """The largest weight among the task and all that follow it, over the mean of those."""


class Extras(NamedTuple):
    modes: Modes
    release: np.ndarray
    """For a fixed task, its start."""
    is_fixed: np.ndarray
    fixed: np.ndarray
    """The fixed tasks, by start."""
    terms: LinkTerms
    setups: SetupTables
    breaks: BreakLists
    charges: Charges
    slack: float
    """By how much a task may reach into a break, or two fixed ones into each other, through rounding."""


@leaf_kernel
def task_of(extras: Extras | None, mode: int) -> int:
    return np.uint32(mode) if extras is None else np.uint32(extras.modes.task[mode])


@leaf_kernel
def link_wait(terms: LinkTerms, edge: int, earlier: int, later: int) -> float:
    """An edge's lag and transfer, between these two modes."""
    return terms.lag[edge] + terms.data[edge] / terms.rate[terms.processor[earlier], terms.processor[later]]


@leaf_kernel
def link_gap(terms: LinkTerms, duration: np.ndarray, edge: int, earlier: int, later: int) -> float:
    """The same link as a least time from the earlier mode's end to the later one's start."""
    overlap = terms.from_start[edge] * duration[earlier] + terms.to_end[edge] * duration[later]
    return link_wait(terms, edge, earlier, later) - overlap


@leaf_kernel
def ready_in_mode(
    extras: Extras, before: Links, duration: np.ndarray, start: np.ndarray, chosen: np.ndarray, mode: int
) -> float:
    """The earliest start that a task's release and links allow in this mode, given how its predecessors run."""
    terms = extras.terms
    task = extras.modes.task[mode]
    ready = extras.release[task]
    for link in range(np.uint64(before.first[task]), np.uint64(before.first[task + 1])):
        earlier = before.to[link]
        time = start[earlier] + duration[chosen[earlier]]
        if len(terms.lag):
            edge = terms.before[link]
            time = (start[earlier] if terms.from_start[edge] else time) + link_wait(terms, edge, chosen[earlier], mode)
            time -= terms.to_end[edge] * duration[mode]
        ready = max(ready, time)
    return ready


@leaf_kernel
def setup_time(setups: SetupTables, resource: int, earlier: int, later: int) -> float:
    """Between two families of the resource's table."""
    return setups.time[np.uint64(setups.first[resource] + earlier * setups.width[resource] + later)]


@leaf_kernel
def first_above(values: np.ndarray, first: int, stop: int, limit: float) -> int:
    """The first place from `first` on where sorted values pass the limit, or `stop`."""
    low = np.int64(first)
    high = np.int64(stop)
    while low < high:
        middle = (low + high) >> 1
        if values[np.uint64(middle)] > limit:
            high = middle
        else:
            low = middle + 1
    return low


@leaf_kernel
def after_breaks(breaks: BreakLists, resource: int, begin: float, duration: float) -> float:
    """The earliest time from `begin` on at which so long a task meets none of the resource's breaks."""
    stop = breaks.first[resource + 1]
    for entry in range(first_above(breaks.end, breaks.first[resource], stop, begin), stop):
        if begin + duration <= breaks.begin[entry]:
            break
        begin = breaks.end[entry]
    return begin


@leaf_kernel
def cost_of(extras: Extras, duration: np.ndarray, start: np.ndarray, chosen: np.ndarray) -> tuple[float, float]:
    """A schedule's cost, and its makespan."""
    charges = extras.charges
    total = 0.0
    makespan = 0.0
    for task in range(len(start)):
        end = start[task] + duration[chosen[task]]
        makespan = max(makespan, end)
        total += charges.weight[task] * max(0.0, end - charges.due[task])
    return total if charges.summed else makespan, makespan
