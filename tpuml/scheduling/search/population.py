"""Path relinking in a population that is kept diverse at first, and less so as the budget runs out."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tpuml.core.runtime import kernels
from tpuml.core.runtime.process import cores
from tpuml.core.runtime.supervisor import Budget, Supervisor
from tpuml.scheduling.engine import bounds
from tpuml.scheduling.engine.instance import Instance
from tpuml.scheduling.search import justification, tabu

LARGEST = 64
_SMALLEST = 2
_NEAR_ENOUGH = 1e-3
"""Fractional durations hardly ever meet the bound, so without a time limit the search ends this near to it.

It is a share of the bound less the longest task, which may only stand for an offset."""
_SPREAD = 0.5
"""The least distance between members at first, over the mean distance in the first generation."""


class _Member(NamedTuple):
    makespan: float
    start: np.ndarray
    rank: np.ndarray
    """Each task's place when sorted by group and start."""


def refine(
    instance: Instance, starts: Sequence[np.ndarray], bound: float, seed: int, supervisor: Supervisor
) -> np.ndarray:
    """The best schedule found from these, which come best first. It is never worse than the first."""
    if supervisor.stopped:
        return starts[0]
    method = tabu if tabu.applies(instance) else justification
    watch = supervisor.watch
    tasks = len(instance.duration)
    goal = bounds.goal(instance, bound)
    if not watch.limit and np.any(instance.duration % 1):
        goal += _NEAR_ENOUGH * (bound - instance.duration.max())
    nanoseconds = (
        1e9 * (watch.limit - watch.seconds) * cores() if watch.limit else min(4e4 * tasks**2, 4e9 + 2e5 * tasks)
    )
    affordable = max(1.0, nanoseconds / method.nanoseconds(instance))
    iterations = max(1, min(method.WALK, 60 * tasks, int(affordable / 8)))
    size = 2 * round(float(np.clip(method.BREADTH * math.sqrt(affordable / iterations), _SMALLEST, LARGEST)) / 2)
    if watch.limit:
        size = -(-size // cores()) * cores()
    generations = max(1, round(affordable / iterations / size))

    def walk(job: tuple[np.ndarray, np.ndarray]) -> _Member | None:
        priority, stream = job
        if supervisor.stopped:
            return None
        order = instance.order[np.argsort(priority[instance.order], kind="stable")]
        child = _member(instance, method.improve(instance, order, stream, iterations, goal, supervisor.halt))
        if watch.limit and child.makespan <= goal:  # without a limit, the answer must not depend on who finishes first
            supervisor.stop()
        return child

    random = np.random.default_rng(seed)
    best = _member(instance, starts[0])
    priorities = [starts[index % len(starts)] for index in range(size)]
    members: list[_Member] = []
    budget = Budget(supervisor, generations)
    spread = 0.0
    while best.makespan > goal and budget.remains:
        jobs = zip(priorities, kernels.streams(size, seed, budget.stage), strict=True)
        members = [*filter(None, supervisor.run(walk, jobs)), *members]
        best = min([best, *members], key=lambda member: member.makespan)
        if supervisor.stopped:
            break
        spread = spread or _SPREAD * float(np.mean([_distances(members, one).mean() for one in members[:4]]))
        budget.advance()
        members = _survivors(members, size, spread * max(0, 1 - budget.progress))
        priorities = [_between(members, random) for _ in range(size)]
    return best.start


def _member(instance: Instance, start: np.ndarray) -> _Member:
    rank = np.empty(len(start), np.int32)
    rank[np.lexsort((start, instance.group))] = np.arange(len(start))
    return _Member(float((start + instance.duration).max(initial=0)), start, rank)


def _distances(members: list[_Member], other: _Member) -> np.ndarray:
    return abs(np.array([member.rank for member in members]) - other.rank).mean(axis=1)


def _survivors(members: list[_Member], size: int, spread: float) -> list[_Member]:
    """Again and again, the best member that keeps its distance from those chosen; failing that, the farthest."""
    members = sorted(members, key=lambda member: member.makespan)
    chosen = []
    nearest = np.full(len(members), np.inf)
    for _ in range(size):
        distant = nearest > spread
        chosen.append(members[int(np.argmax(distant if distant.any() else nearest))])
        nearest = np.minimum(nearest, _distances(members, chosen[-1]))
    return chosen


def _between(members: list[_Member], random: np.random.Generator) -> np.ndarray:
    """Start times part of the way from one member to another. Whatever order both parents share, the child keeps."""
    first, second = (members[index].start for index in random.choice(len(members), 2, replace=False))
    share = random.uniform(0.3, 0.7)
    return share * first + (1 - share) * second
