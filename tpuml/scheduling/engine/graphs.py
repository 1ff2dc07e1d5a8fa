"""Links as flat arrays, and the orders, components and longest paths that they give."""

from typing import NamedTuple

import numpy as np

from tpuml.core.runtime.kernels import kernel, leaf_kernel


class Links(NamedTuple):
    """Task `i` is linked to `to[first[i]:first[i + 1]]`."""

    first: np.ndarray
    to: np.ndarray
    """Unsigned, like other indices in kernels, which spares the test for negative ones."""


def links(source: np.ndarray, target: np.ndarray, count: int) -> Links:
    first = np.zeros(count + 1, np.int32)
    np.cumsum(np.bincount(source, minlength=count), out=first[1:])
    return Links(first, target[np.argsort(source, kind="stable")].astype(np.uint32))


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
def topological_order(before: Links, after: Links) -> np.ndarray:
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


@kernel
def delayed_paths(
    order: np.ndarray, sources: Links, weight: np.ndarray, gap: np.ndarray, least: np.ndarray
) -> np.ndarray:
    """`longest_paths` where each link adds a gap, and each task has a least length of its own."""
    length = least.copy()
    for task in order:
        for link in range(sources.first[task], sources.first[task + 1]):
            source = sources.to[link]
            length[task] = max(length[task], length[source] + weight[source] + gap[link])
    return length
