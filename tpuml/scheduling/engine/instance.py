"""A problem as the flat arrays that the kernels read."""

from typing import NamedTuple

import numpy as np

from tpuml.core.runtime.kernels import kernel, leaf_kernel
from tpuml.scheduling.types import LARGEST_WHOLE, Problem

FIT_TOLERANCE = 1e-10
"""Share of a capacity by which sums of fractional needs may exceed it through rounding."""


class Links(NamedTuple):
    """Task `i` is linked to `to[first[i]:first[i + 1]]`."""

    first: np.ndarray
    to: np.ndarray
    """Unsigned, like other indices in kernels, which spares the test for negative ones."""


class Instance(NamedTuple):
    """A group is a set of resources tied together by tasks that need several at once. Groups never compete."""

    duration: np.ndarray
    before: Links
    after: Links
    order: np.ndarray
    """A topological order."""
    head: np.ndarray
    """Longest path up to each task's start."""
    tail: np.ndarray
    """Longest path on from each task's end."""
    needs: Links
    """From tasks to resources. A task of length zero needs nothing."""
    amount: np.ndarray
    capacity: np.ndarray
    group: np.ndarray
    """Each task's group. Tasks that need nothing are in group `groups`, past the real ones."""
    groups: int
    resource_group: np.ndarray
    area: np.ndarray
    """How long each task would take its whole group."""

    def reversed(self) -> "Instance":
        """The same problem with time running backwards."""
        order = self.order[::-1].copy()
        return self._replace(before=self.after, after=self.before, order=order, head=self.tail, tail=self.head)

    @property
    def need_task(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.duration)), np.diff(self.needs.first))

    @property
    def load(self) -> np.ndarray:
        """The total area of each group, then a zero for the tasks without one."""
        return np.bincount(self.group, self.area, self.groups + 1)

    @property
    def unit(self) -> float:
        """The typical duration, in which the policy measures time."""
        return float(self.duration.sum() / max(1, np.count_nonzero(self.duration))) or 1.0


def links(source: np.ndarray, target: np.ndarray, count: int) -> Links:
    first = np.zeros(count + 1, np.int32)
    np.cumsum(np.bincount(source, minlength=count), out=first[1:])
    return Links(first, target[np.argsort(source, kind="stable")].astype(np.uint32))


def build(problem: Problem) -> Instance:
    duration = np.array(problem.duration, float)
    count = len(problem.duration)
    earlier, later = problem.edges.T
    before = links(later, earlier, count)
    after = links(earlier, later, count)
    order = _topological_order(before, after)
    held = duration[problem.needs[:, 0]] > 0
    task, resource = problem.needs[held].T
    amount = problem.amount[held]
    same_task = task[1:] == task[:-1]
    resource_group = components(resource[1:][same_task], resource[:-1][same_task], len(problem.capacity))
    groups = int(resource_group.max(initial=-1)) + 1
    group = np.full(count, groups, np.int32)
    group[task] = resource_group[resource]
    share = amount / problem.capacity[resource] / np.bincount(resource_group)[group[task]]
    return Instance(
        duration=duration,
        before=before,
        after=after,
        order=order,
        head=longest_paths(order, before, duration),
        tail=longest_paths(order[::-1].copy(), after, duration),
        needs=links(task, resource, count),
        amount=amount,
        capacity=_usable(problem.capacity, resource, amount),
        group=group,
        groups=groups,
        resource_group=resource_group,
        area=duration * np.bincount(task, share, count),
    )


def _usable(capacity: np.ndarray, resource: np.ndarray, amount: np.ndarray) -> np.ndarray:
    """With room for rounding, but never for one more of whole needs, which add up exactly."""
    usable = capacity * (1 + FIT_TOLERANCE)
    whole = (np.bincount(resource, amount % 1, len(capacity)) == 0) & (capacity < LARGEST_WHOLE)
    return np.where(whole & (np.floor(usable) > capacity), capacity, usable)


@leaf_kernel
def fits(instance: Instance, free: np.ndarray, task: int) -> bool:
    for need in range(np.uint64(instance.needs.first[task]), np.uint64(instance.needs.first[task + 1])):
        if instance.amount[need] > free[instance.needs.to[need]]:
            return False
    return True


def components(left: np.ndarray, right: np.ndarray, count: int) -> np.ndarray:
    """Connected components, numbered from 0."""
    roots = _roots(left.astype(np.int32), right.astype(np.int32), count)
    return np.unique(roots, return_inverse=True)[1].astype(np.int32)


@kernel
def _roots(left: np.ndarray, right: np.ndarray, count: int) -> np.ndarray:
    parent = np.arange(count)
    for edge in range(len(left)):
        one = _root(parent, left[edge])
        other = _root(parent, right[edge])
        parent[max(one, other)] = min(one, other)
    for node in range(count):
        parent[node] = parent[parent[node]]
    return parent


@leaf_kernel
def _root(parent: np.ndarray, start: int) -> int:
    node = np.int64(start)
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@kernel
def _topological_order(before: Links, after: Links) -> np.ndarray:
    count = len(before.first) - 1
    waiting = np.empty(count, np.int32)
    order = np.empty(count, np.int32)
    found = 0
    for task in range(count):
        waiting[task] = before.first[task + 1] - before.first[task]
        if waiting[task] == 0:
            order[found] = task
            found += 1
    for position in range(count):
        task = order[position]
        for later in after.to[after.first[task] : after.first[task + 1]]:
            waiting[later] -= 1
            if waiting[later] == 0:
                order[found] = later
                found += 1
    return order


@leaf_kernel
def ready_time(before: Links, end: np.ndarray, task: int) -> float:
    """The earliest start that a task's links allow, given when each of its predecessors ends."""
    ready = 0.0
    for link in range(np.uint64(before.first[task]), np.uint64(before.first[task + 1])):
        ready = max(ready, end[before.to[link]])
    return ready


@kernel
def longest_paths(order: np.ndarray, sources: Links, weight: np.ndarray) -> np.ndarray:
    """The heaviest path that leads to each task, itself left out. `order` has sources first."""
    length = np.zeros(len(order))
    through = np.zeros(len(order))
    for task in order:
        length[task] = ready_time(sources, through, task)
        through[task] = length[task] + weight[task]
    return length


@kernel
def strongest_links(neighbours: Links, strength: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each task's neighbour of greatest strength, and the one after that; or -1."""
    best = np.full(len(strength), -1, np.int32)
    second = np.full(len(strength), -1, np.int32)
    for task in range(len(strength)):
        for other in neighbours.to[neighbours.first[task] : neighbours.first[task + 1]]:
            if best[task] < 0 or strength[other] > strength[best[task]]:
                second[task] = best[task]
                best[task] = other
            elif second[task] < 0 or strength[other] > strength[second[task]]:
                second[task] = other
    return best, second
