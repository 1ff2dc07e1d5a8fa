"""Path relinking in a population that is kept diverse at first, and less so as the budget runs out."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tpuml.core.runtime import kernels
from tpuml.core.runtime.process import cores
from tpuml.core.runtime.supervisor import Budget, Supervisor
from tpuml.scheduling.engine import bounds, packing
from tpuml.scheduling.engine.instance import Instance, Plan
from tpuml.scheduling.search import coarse, flow, machines
from tpuml.scheduling.search.annealing import Annealing
from tpuml.scheduling.search.justification import Justification
from tpuml.scheduling.search.method import Method
from tpuml.scheduling.search.tabu import DetailedTabu, Tabu

LARGEST = 64
_SMALLEST = 2
_NEAR_ENOUGH = 1e-3
"""Fractional durations hardly ever meet the bound, so without a time limit the search ends this near to it.

It is a share of the bound less the longest task, which may only stand for an offset. Problems with extras go on."""
_SPREAD = 0.5
"""The least distance between members at first, over the mean distance in the first generation."""
_TINY = 40
"""Up to so many tasks, annealing always takes part, as it can reach every order."""
_FLOW_SHARE = 0.6
"""Of the budget, for orders of whole jobs in a flow shop."""
_LEAST_SHARE = 0.1
_MEMORY = 0.7
"""What a method's record still counts after a generation."""


class _Member(NamedTuple):
    cost: tuple[float, float]
    plan: Plan
    rank: np.ndarray
    """Each task's place when sorted by group and start."""


def methods_for(instance: Instance) -> list[Method]:
    """The likeliest to do well first."""
    if instance.summed:
        return [Annealing(instance)]
    view = machines.machines_of(instance)
    methods: list[Method] = []
    is_complete = not instance.extras
    if view.is_whole or view.weight > 0.5:
        tabu = (DetailedTabu if instance.extras or view.resource.shape[1] > 1 else Tabu)(instance, view)
        is_complete = tabu.is_exact if isinstance(tabu, DetailedTabu) else True
        methods.append(tabu)
    if not view.is_whole or view.resource.shape[1] > 1:
        methods.insert(int(view.weight == 1), Justification(instance))
    if view.is_whole and view.resource.shape[1] > 1 and (is_short := coarse.short_tasks(instance)) is not None:
        methods.append(coarse.CoarseToFine(instance, is_short, tabu))
    if not is_complete or len(instance.order) <= _TINY:
        methods.append(Annealing(instance))
    return methods


def refine(instance: Instance, starts: Sequence[Plan], bound: float, seed: int, supervisor: Supervisor) -> Plan:
    """The best schedule found from these, which come best first. It is never worse than the first."""
    watch = supervisor.watch
    goal = _goal(instance, bound, bool(watch.limit))
    if supervisor.stopped or _meets(instance.cost(starts[0]), goal):
        return starts[0]
    tasks = len(instance.order)
    work = min(max(4e4 * tasks**2, min(3e8, 1e6 * tasks**2)), 4e9 + 2e5 * tasks)
    if shop := flow.flow_of(instance):
        until = watch.used + _FLOW_SHARE * (1 - watch.used)
        runs = max(2, cores()) if watch.limit else 2
        found = flow.search(instance, shop, starts[0], runs, _FLOW_SHARE * work, until, seed, supervisor)
        starts = sorted([*found, *starts], key=instance.cost)[: runs + 1]
        work *= 1 - _FLOW_SHARE
    if watch.limit:
        work = 1e9 * (watch.limit - watch.seconds) * cores()
    return _evolve(instance, starts, work, goal, seed, supervisor)


def _goal(instance: Instance, bound: float, is_timed: bool) -> tuple[float, float]:
    """The cost and the makespan at which search ends. Among schedules that are equally late, it seeks the shortest."""
    cost = bounds.goal(instance, bound)
    if not is_timed and not instance.extras and np.any(instance.duration % 1):
        cost += _NEAR_ENOUGH * (bound - instance.duration.max())
    has_dues = instance.extras is not None and instance.summed and instance.extras.charges.due.any()
    return cost, bounds.makespan_bound(instance) if has_dues else np.inf


def _meets(cost: tuple[float, float], goal: tuple[float, float]) -> bool:
    return cost[0] <= goal[0] and cost[1] <= goal[1]


def _evolve(
    instance: Instance,
    starts: Sequence[Plan],
    work: float,
    goal: tuple[float, float],
    seed: int,
    supervisor: Supervisor,
) -> Plan:
    """`work` is in nanoseconds. Methods get children by how well their last ones did."""
    if supervisor.stopped:
        return starts[0]
    is_timed = bool(supervisor.watch.limit)
    methods = methods_for(instance)
    lead = methods[0]
    affordable = max(1.0, work / lead.nanoseconds)
    iterations = max(1, min(lead.walk, 60 * len(instance.order), int(affordable / 8)))
    size = 2 * round(float(np.clip(lead.breadth * math.sqrt(affordable / iterations), _SMALLEST, LARGEST)) / 2)
    if is_timed:
        size = -(-size // cores()) * cores()

    def walk(job: tuple[Method, Plan, np.ndarray]) -> _Member | None:
        method, plan, stream = job
        if supervisor.stopped:
            return None
        steps = max(1, round(iterations * lead.nanoseconds / method.nanoseconds))
        order = packing.by_priority(instance, plan.start)
        enough = goal[0] if goal[1] == np.inf else -np.inf
        child = _member(instance, method.improve(order, plan.mode, stream, steps, enough, supervisor.halt))
        if is_timed and _meets(child.cost, goal):  # without a limit, the answer must not depend on who finishes first
            supervisor.stop()
        return child if child.cost[1] < np.inf else None

    random = np.random.default_rng(seed)
    best = _member(instance, starts[0])
    plans = [starts[index % len(starts)] for index in range(size)]
    members: list[_Member] = []
    budget = Budget(supervisor, max(1, round(affordable / iterations / size)))
    spread = 0.0
    tries = np.ones(len(methods))
    wins = np.full(len(methods), 0.5)
    while not _meets(best.cost, goal) and budget.remains:
        turns = _turns(wins / tries, size, random)
        jobs = zip([methods[turn] for turn in turns], plans, kernels.streams(size, seed, budget.stage), strict=True)
        children = supervisor.run(walk, jobs)
        members = [*filter(None, children), *members] or [best]
        best = min([best, *members], key=lambda member: member.cost)
        if supervisor.stopped:
            break
        good = sorted(member.cost for member in members)[len(members) // 4]
        tries = _MEMORY * tries + np.bincount(turns, minlength=len(methods))
        wins = _MEMORY * wins + np.bincount(turns, [bool(c and c.cost <= good) for c in children], len(methods))
        spread = spread or _SPREAD * float(np.mean([_distances(members, one).mean() for one in members[:4]]))
        budget.advance()
        members = _survivors(members, size, spread * max(0, 1 - budget.progress))
        plans = [_between(instance, members, random) for _ in range(size)]
    return best.plan


def _turns(record: np.ndarray, size: int, random: np.random.Generator) -> np.ndarray:
    """Which method each child gets."""
    if len(record) == 1:
        return np.zeros(size, int)
    share = np.cumsum(_LEAST_SHARE + record**2 / (record**2).sum())
    return np.searchsorted(share / share[-1], (np.arange(size) + random.random()) / size)


def _member(instance: Instance, plan: Plan) -> _Member:
    rank = np.empty(len(plan.start), np.int32)
    rank[np.lexsort((plan.start, instance.group[plan.mode]))] = np.arange(len(rank))
    return _Member(instance.cost(plan), plan, rank)


def _distances(members: list[_Member], other: _Member) -> np.ndarray:
    return abs(np.array([member.rank for member in members]) - other.rank).mean(axis=1)


def _survivors(members: list[_Member], size: int, spread: float) -> list[_Member]:
    """Again and again, the best member that keeps its distance from those chosen; failing that, the farthest."""
    members = sorted(members, key=lambda member: member.cost)
    chosen = []
    nearest = np.full(len(members), np.inf)
    for _ in range(size):
        distant = nearest > spread
        chosen.append(members[int(np.argmax(distant if distant.any() else nearest))])
        nearest = np.minimum(nearest, _distances(members, chosen[-1]))
    return chosen


def _between(instance: Instance, members: list[_Member], random: np.random.Generator) -> Plan:
    """Start times part of the way from one member to another. Whatever order both parents share, the child keeps.

    Modes come from one parent up to a time, and then from the other; or from either at random.
    """
    first, second = (members[index].plan for index in random.choice(len(members), 2, replace=False))
    share = random.uniform(0.3, 0.7)
    start = share * first.start + (1 - share) * second.start
    if instance.extras is None:
        return Plan(start, first.mode)
    from_first = start <= np.quantile(start, share) if random.random() < 0.5 else random.random(len(start)) < share
    return Plan(start, np.where(from_first | instance.extras.is_fixed, first.mode, second.mode))
