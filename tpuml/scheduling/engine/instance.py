"""A problem as the flat arrays that the kernels read."""

from typing import NamedTuple

import numpy as np

from tpuml.core.runtime.kernels import kernel, leaf_kernel
from tpuml.scheduling import terms
from tpuml.scheduling.engine import balancing, tabulating
from tpuml.scheduling.engine.extras import Extras, LinkTerms, link_gap
from tpuml.scheduling.engine.graphs import Links, components, delayed_paths, links, longest_paths, topological_order
from tpuml.scheduling.types import LARGEST_WHOLE, Problem, tolerance

FIT_TOLERANCE = 1e-10
"""Share of a capacity by which sums of fractional needs may exceed it through rounding."""


class Plan(NamedTuple):
    """A schedule, by task."""

    start: np.ndarray
    mode: np.ndarray
    """Counted over all modes of the instance."""


class Instance(NamedTuple):
    """Links, `order`, `head` and `tail` are by task, and the rest by mode. Without extras, those are the same.

    A group is a set of resources tied together by modes that need several at once. Groups never compete.
    """

    duration: np.ndarray
    before: Links
    after: Links
    order: np.ndarray
    """A topological order."""
    head: np.ndarray
    """Longest path up to each task's start, in the usual modes."""
    tail: np.ndarray
    """Longest path on from each task's end."""
    needs: Links
    """From modes to resources. A mode of length zero needs nothing."""
    amount: np.ndarray
    capacity: np.ndarray
    group: np.ndarray
    """Modes that need nothing are in group `groups`, past the real ones."""
    groups: int
    resource_group: np.ndarray
    area: np.ndarray
    """How long each mode would take its whole group."""
    extras: Extras | None
    """Kernels take this as an argument of its own, so that Numba compiles them without it where it is None."""

    def reversed(self) -> "Instance":
        """The same links with time running backwards."""
        order = self.order[::-1].copy()
        return self._replace(before=self.after, after=self.before, order=order, head=self.tail, tail=self.head)

    def plain(self, mode: np.ndarray | None = None) -> "Instance":
        """Without extras, and each task in this mode or else its usual one. Heads and tails stay."""
        if self.extras is None:
            return self
        mode = self.usual if mode is None else mode
        kept = np.isin(self.need_mode, mode)
        return self._replace(
            duration=self.duration[mode],
            needs=links(self.extras.modes.task[self.need_mode[kept]], self.needs.to[kept], len(mode)),
            amount=self.amount[kept],
            group=self.group[mode],
            area=self.area[mode],
            extras=None,
        )

    def general(self) -> tuple["Instance", Extras]:
        """With extras, even if they change nothing, for searches that are compiled in that form alone."""
        if self.extras:
            return self, self.extras
        later = np.repeat(np.arange(len(self.order)), np.diff(self.before.first))
        edges = np.column_stack([self.before.to, later])
        bare = Problem("", (), self.duration, edges, (), self.capacity, np.zeros((0, 2), int), np.zeros(0))
        return _with_extras(bare, self).general()

    @property
    def bare(self) -> "Instance":
        """For a kernel, which gets the extras beside it. Each array in an argument adds to the time of compiling."""
        return self._replace(extras=None)

    @property
    def usual(self) -> np.ndarray:
        """A mode for each task."""
        return np.arange(len(self.order), dtype=np.uint32) if self.extras is None else self.extras.modes.usual

    @property
    def summed(self) -> bool:
        """Whether the objective is a sum over tasks, and not the makespan."""
        return self.extras is not None and self.extras.charges.summed

    @property
    def need_mode(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.duration)), np.diff(self.needs.first))

    @property
    def load(self) -> np.ndarray:
        """The total area of each group, then a zero for the modes without one."""
        share = 1 if self.extras is None else self.extras.modes.share
        return np.bincount(self.group, self.area * share, self.groups + 1)

    @property
    def unit(self) -> float:
        """The typical duration, in which the policy measures time."""
        duration = self.duration[self.usual]
        return float(duration.sum() / max(1, np.count_nonzero(duration))) or 1.0

    @property
    def urgency(self) -> np.ndarray:
        """The critical-path rule's priority, as a time: the path to the end or to a due time, or short jobs first."""
        duration = self.duration[self.usual]
        if self.extras is None or not self.summed:
            return duration + self.tail
        charges = self.extras.charges
        if not charges.due.any():
            return -(duration + self.tail) / np.maximum(charges.stake, 0.05)
        return duration - np.minimum(charges.deadline, charges.due.max() + self.unit)

    def cost(self, plan: Plan) -> tuple[float, float]:
        """With the makespan, which breaks ties."""
        end = plan.start + self.duration[plan.mode]
        makespan = float(end.max(initial=0))
        if self.extras is None or not self.summed or makespan == np.inf:
            return makespan, makespan
        return float(np.sum(self.extras.charges.weight * np.maximum(0, end - self.extras.charges.due))), makespan


def build(problem: Problem) -> Instance:
    """Fixed tasks with several modes get legal ones from `packing.settled`."""
    duration = np.array(problem.duration, float)
    count = len(duration)
    earlier, later = problem.edges.T
    before = links(later, earlier, problem.size)
    after = links(earlier, later, problem.size)
    order = topological_order(before, after)
    mode, resource, amount, capacity = _needs(problem)
    same_mode = mode[1:] == mode[:-1]
    resource_group = components(resource[1:][same_mode], resource[:-1][same_mode], len(capacity))
    groups = int(resource_group.max(initial=-1)) + 1
    group = np.full(count, groups, np.int32)
    group[mode] = resource_group[resource]
    share = amount / capacity[resource] / np.bincount(resource_group)[group[mode]]
    instance = Instance(
        duration=duration,
        before=before,
        after=after,
        order=order,
        head=longest_paths(order, before, duration),
        tail=longest_paths(order[::-1].copy(), after, duration),
        needs=links(mode, resource, count),
        amount=amount,
        capacity=_usable(capacity, resource, amount),
        group=group,
        groups=groups,
        resource_group=resource_group,
        area=duration * np.bincount(mode, share, count),
        extras=None,
    )
    return _with_extras(problem, instance) if _has_extras(problem) else instance


def _has_extras(problem: Problem) -> bool:
    dates = problem.dates
    has_dates = dates is not None and (dates.release.any() or not np.isnan(dates.fixed).all())
    has_choices = len(problem.duration) > problem.size or problem.objective != "makespan"
    return problem.size > 0 and bool(has_dates or has_choices or problem.lags or problem.setups or problem.breaks)


def _needs(problem: Problem) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The mode, resource and amount of each need; and the capacities.

    Modes that need nothing but have rivals share one more resource, with room for all, at which they can be chosen.
    """
    held = problem.duration[problem.needs[:, 0]] > 0
    mode, resource = problem.needs[held].T
    amount = problem.amount[held]
    if problem.setups:
        amount = np.where(np.isin(resource, problem.setups.resource), 1.0, amount)
    has_rivals = np.repeat(problem.mode_count > 1, problem.mode_count)
    has_rivals[mode] = False
    free = np.flatnonzero(has_rivals)
    if not len(free):
        return mode, resource, amount, problem.capacity
    place = np.searchsorted(mode, free)
    return (
        np.insert(mode, place, free),
        np.insert(resource, place, len(problem.capacity)),
        np.insert(amount, place, 1),
        np.append(problem.capacity, len(free)),
    )


def _with_extras(problem: Problem, instance: Instance) -> Instance:
    resources = len(instance.capacity)
    resource = instance.needs.to
    first = np.cumsum(np.append(0, problem.mode_count))
    load = instance.duration[instance.need_mode] * instance.amount / instance.capacity[resource]
    modes = balancing.modes_of(first, instance.duration, instance.needs, load, resources)
    dates = problem.dates or terms.no_dates(problem.size)
    is_fixed = ~np.isnan(dates.fixed)
    release = np.where(is_fixed, dates.fixed, dates.release)
    link_terms = tabulating.link_terms(problem)
    duration = instance.duration[modes.usual]
    gap = gaps(link_terms, instance.duration, modes.usual[problem.edges[:, 0]], modes.usual[problem.edges[:, 1]])
    backward = instance.order[::-1].copy()
    extras = Extras(
        modes=modes,
        release=release,
        is_fixed=is_fixed,
        fixed=np.flatnonzero(is_fixed)[np.argsort(release[is_fixed], kind="stable")],
        terms=link_terms,
        setups=tabulating.setup_tables(problem, modes.task[instance.need_mode], resource, resources),
        breaks=tabulating.break_lists(problem.breaks, resources),
        charges=tabulating.charges(problem, backward, instance.after, duration, gap[link_terms.after]),
        slack=0.4 * tolerance(instance.duration, release[is_fixed], float(release.max())),
    )
    return instance._replace(
        head=delayed_paths(instance.order, instance.before, duration, gap[link_terms.before], release),
        tail=delayed_paths(backward, instance.after, duration, gap[link_terms.after], np.zeros(problem.size)),
        extras=extras,
    )


def gaps(link_terms: LinkTerms, duration: np.ndarray, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
    """`link_gap` of every edge, given the modes at its two ends."""
    if not len(link_terms.lag):
        return np.zeros(len(earlier))
    return _gaps(link_terms, duration, earlier, later)


@kernel
def _gaps(link_terms: LinkTerms, duration: np.ndarray, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
    return np.array([link_gap(link_terms, duration, edge, earlier[edge], later[edge]) for edge in range(len(later))])


def _usable(capacity: np.ndarray, resource: np.ndarray, amount: np.ndarray) -> np.ndarray:
    """With room for rounding, but never for one more of whole needs, which add up exactly."""
    usable = capacity * (1 + FIT_TOLERANCE)
    whole = (np.bincount(resource, amount % 1, len(capacity)) == 0) & (capacity < LARGEST_WHOLE)
    return np.where(whole & (np.floor(usable) > capacity), capacity, usable)


@leaf_kernel
def fits(instance: Instance, free: np.ndarray, mode: int) -> bool:
    for need in range(np.uint64(instance.needs.first[mode]), np.uint64(instance.needs.first[mode + 1])):
        if instance.amount[need] > free[instance.needs.to[need]]:
            return False
    return True
