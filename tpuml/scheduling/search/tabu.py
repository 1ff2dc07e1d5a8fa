"""Tabu search for the makespan, over the sequences of machines and the modes of tasks."""

import numpy as np

from tpuml.core.runtime.kernels import below, kernel, leaf_kernel, uniform
from tpuml.core.runtime.supervisor import Flag
from tpuml.scheduling.engine import packing
from tpuml.scheduling.engine.instance import Instance, Plan, gaps
from tpuml.scheduling.search import machines
from tpuml.scheduling.search.method import Method
from tpuml.scheduling.search.neighbourhood import jump, offer_jumps
from tpuml.scheduling.search.reassigning import offer_modes, reassign
from tpuml.scheduling.search.walk import (
    Detail,
    Side,
    Walk,
    chain,
    job_reach,
    lengthen,
    machine_reach,
    new_side,
    new_walk,
    owner,
    past_breaks,
)

_TENURE = 7
_MODE_TENURE = 0.7
"""In tenures."""
_THRIFT = 0.35
"""A typical change to a longer mode counts as this share of a typical task."""


class Tabu(Method):
    """For a plain problem in which each task needs one machine at most."""

    walk = 25_000
    breadth = 0.7

    def __init__(self, instance: Instance, view: machines.Machines) -> None:
        tasks = len(instance.order)
        self.instance = instance
        self.view = view
        self.nanoseconds = 600 + 2 * tasks + len(instance.after.to)
        self.tenure = float(_TENURE + min(tasks / max(1, len(instance.capacity)) ** 2, 4))

    def improve(
        self, order: np.ndarray, mode: np.ndarray, stream: np.ndarray, iterations: int, goal: float, halt: Flag
    ) -> Plan:
        instance = self.instance
        walk = new_walk(order, instance.duration)
        early = new_side(instance.before, 1, is_early=True)
        late = new_side(instance.after, 1, is_early=False)
        _chain_all(walk, early, late, np.append(self.view.resource, np.int32(machines.NONE)))
        plan = Plan(np.zeros(len(order)), mode)
        _search(None, walk, early, late, plan, self.tenure, stream, iterations, goal, halt)
        return plan if self.view.is_whole else self._packed(plan, halt)

    def _packed(self, plan: Plan, halt: Flag) -> Plan:
        """To its end even if the walk was halted, unless that would take long."""
        order = packing.by_priority(self.instance, plan.start)
        return packing.packed(self.instance, order, plan.mode, halt if len(order) > 10_000 else None)


class DetailedTabu(Tabu):
    """For all else: modes, several machines a task, releases, lags, transfers, set-ups and breaks."""

    def __init__(self, instance: Instance, view: machines.Machines) -> None:
        instance, extras = instance.general()
        super().__init__(instance, view)
        tasks = len(instance.order)
        slots = view.resource.shape[1]
        terms = extras.terms
        modes = len(instance.duration) / tasks
        room = np.bincount(instance.needs.to, minlength=len(instance.capacity))
        is_open = (np.diff(extras.modes.first) > 1) & ~extras.is_fixed
        detour = abs(instance.duration - instance.duration[instance.usual[extras.modes.task]])
        self.detail = Detail(
            slots=slots,
            owner=np.tile(np.arange(tasks + 1, dtype=np.uint32), slots),
            resource=np.zeros(0, np.int32),
            family=np.zeros(0, np.int32),
            mode=instance.usual,
            first_mode=extras.modes.first,
            is_open=is_open,
            mode_duration=instance.duration,
            mode_resource=np.where(extras.is_fixed[extras.modes.task, None], np.int32(machines.NONE), view.resource),
            mode_family=np.append(extras.setups.family, np.int32(0))[view.need],
            barred_until=np.zeros(0, np.int32),
            line=np.zeros(0, np.uint32),
            line_first=(np.cumsum(room) - room).astype(np.uint32),
            line_stop=np.zeros(0, np.uint32),
            terms=terms,
            setups=extras.setups,
            thrift=_THRIFT * instance.unit / float(detour[detour > 0].mean() if detour.any() else 1),
            has_choices=bool(is_open.any()),
            is_bare=slots == 1 and not (extras.release.any() or len(terms.lag)),
            is_rising=not (terms.from_start.any() or terms.to_end.any() or np.any(terms.lag < 0)),
        )
        self.tenure -= 3 * self.detail.has_choices  # modes give other ways out of a cycle
        self.release = extras.release
        self.breaks = machines.closed_times(instance, extras)
        self.is_exact = view.is_whole and slots == 1 and self.detail.is_rising and not len(self.breaks[0].end)
        self.nanoseconds *= (1 + 2.4 * (modes - 1) ** 0.6) * (1.7 if len(terms.lag) else 1 + 0.1 * (slots - 1))
        if self.detail.has_choices:  # each mode of each critical task is judged, along all of its links
            self.nanoseconds *= min(1 + tasks / 15_000, 3.5) * (2 if len(terms.lag) else 1)
        self.nanoseconds *= 1 + 2 * bool(len(extras.setups.time)) + 1.5 * bool(len(self.breaks[0].end))

    def improve(
        self, order: np.ndarray, mode: np.ndarray, stream: np.ndarray, iterations: int, goal: float, halt: Flag
    ) -> Plan:
        instance = self.instance
        shared = self.detail

        def by_node(table: np.ndarray, none: int) -> np.ndarray:
            return np.pad(table[mode].T, ((0, 0), (0, 1)), constant_values=none).ravel()

        detail = shared._replace(
            resource=by_node(shared.mode_resource, machines.NONE),
            family=by_node(shared.mode_family, 0),
            mode=mode.copy(),
            barred_until=np.zeros(len(instance.duration), np.int32),
            line=np.empty(len(instance.amount), np.uint32),
            line_stop=shared.line_first.copy(),
        )
        walk = new_walk(order, np.tile(np.append(instance.duration[mode], 0), detail.slots))
        early, late = self._sides(mode)
        _chain_all(walk, early, late, detail.resource)
        plan = Plan(np.zeros(len(order)), mode.copy())
        _search(detail, walk, early, late, plan, self.tenure, stream, iterations, goal, halt)
        return self._packed(plan, halt)

    def _sides(self, mode: np.ndarray) -> tuple[Side, Side]:
        instance = self.instance
        terms = self.detail.terms
        earlier, later = np.empty((2, len(terms.before)), np.uint32)
        earlier[terms.before] = mode[instance.before.to]
        later[terms.after] = mode[instance.after.to]
        gap = gaps(terms, instance.duration, earlier, later)

        def side(is_early: bool) -> Side:
            edge, opposite = (terms.before, terms.after) if is_early else (terms.after, terms.before)
            return new_side(instance.before if is_early else instance.after, self.detail.slots, is_early)._replace(
                edge=edge,
                twin=np.argsort(opposite).astype(np.uint32)[edge],
                gap=gap[edge],
                floor=self.release * is_early,
                breaks=self.breaks[not is_early],
            )

        return side(is_early=True), side(is_early=False)


@kernel
def _chain_all(walk: Walk, early: Side, late: Side, resource: np.ndarray) -> None:
    """Each machine runs its nodes in the walk's order."""
    tasks = len(walk.order)
    last = np.full(resource.max() + 1, tasks, np.uint32)
    for task in walk.order:
        for node in range(task, len(resource), tasks + 1):
            if resource[node] >= 0:
                chain(early, late, last[resource[node]], node)
                last[resource[node]] = node


@kernel
def _search(
    detail: Detail | None,
    walk: Walk,
    early: Side,
    late: Side,
    plan: Plan,
    tenure: float,
    stream: np.ndarray,
    iterations: int,
    goal: float,
    halt: Flag,
) -> None:
    """Leave the best schedule in `plan`."""
    tasks = len(walk.order)
    may_be_last = late.job[:tasks] == tasks
    if detail is not None and not detail.is_rising:
        may_be_last[:] = True
    ends = np.flatnonzero(may_be_last).astype(np.uint32)
    best = np.inf
    low = 0
    high = tasks - 1
    for iteration in range(1, iterations + 2):
        lengthen(detail, walk, early, low, tasks, 1)
        length = _critical_path(detail, walk, early, ends, stream)
        makespan = early.reach[walk.path[0]]
        if detail is not None and len(late.breaks.end) and late.origin[0] != -makespan:
            late.origin[0] = -makespan
            high = tasks - 1
        lengthen(detail, walk, late, high, -1, -1)
        if makespan < best:
            best = makespan
            _keep(detail, early, plan)
        if best <= goal or halt.raised:
            break
        walk.move.estimate = np.inf
        walk.move.ties = 0
        walk.forbidden_move.ties = 0
        offer_jumps(detail, walk, early, late, length, iteration, best, stream)
        if detail is not None and detail.has_choices:
            offer_modes(detail, walk, early, late, length, iteration, best, stream)
        move = walk.move if walk.move.ties else walk.forbidden_move
        if not move.ties:
            break
        wait = tenure * (1 + uniform(stream))
        if detail is not None and move.direction == 0:
            low, high = reassign(detail, walk, early, late, move, iteration + int(_MODE_TENURE * wait))
            continue
        low = min(walk.position[owner(detail, move.task)], walk.position[owner(detail, move.passed)])
        high = max(walk.position[owner(detail, move.task)], walk.position[owner(detail, move.passed)])
        if move.direction > 0:
            jump(detail, walk, early, late, move.task, move.passed, 1, iteration + int(wait))
        else:
            jump(detail, walk, late, early, move.task, move.passed, -1, iteration + int(wait))


@leaf_kernel
def _keep(detail: Detail | None, early: Side, plan: Plan) -> None:
    for task in range(len(plan.start)):
        plan.start[task] = max(job_reach(detail, early, task), machine_reach(detail, early, task))
        if detail is not None:
            plan.mode[task] = detail.mode[task]
            plan.start[task] = past_breaks(detail, early, detail.mode[task], plan.start[task])


@leaf_kernel
def _critical_path(detail: Detail | None, walk: Walk, early: Side, ends: np.ndarray, stream: np.ndarray) -> int:
    """Fill `path` with the nodes of a random longest path, from its end backwards, and return its length."""
    none = len(walk.order)
    node = walk.order[0]
    ties = 0
    for candidate in ends:
        if early.reach[candidate] > early.reach[node]:
            node = candidate
            ties = 1
        elif early.reach[candidate] == early.reach[node]:
            ties += 1
            node = candidate if below(stream, ties) == 0 else node
    length = 0
    while node != none:
        walk.path[length] = node
        length += 1
        by_job = job_reach(detail, early, node)
        by_machine = machine_reach(detail, early, node)
        if by_machine > by_job or (by_machine == by_job and uniform(stream) < 0.5):
            node = early.machine[node]
        elif detail is None or detail.is_bare:
            link = early.links.first[node]
            node = early.job[node]
            while early.reach[node] != by_job:
                link += 1
                node = early.links.to[link]
        else:
            node, length = _step_aside(detail, walk, early, node, by_job, length)
    return length


@leaf_kernel
def _step_aside(
    detail: Detail | None, walk: Walk, early: Side, node: int, reach: float, length: int
) -> tuple[int, int]:
    """The node that ends at this reach, by a link or on another of the task's machines; and the path's new length."""
    if detail is not None:
        task = detail.owner[node]
        for other in range(task, len(early.reach), len(early.job)):
            if (
                other != node
                and early.machine[other] != len(walk.order)
                and machine_reach(detail, early, other) == reach
            ):
                walk.path[length] = other
                return early.machine[other], length + 1
        for link in range(early.links.first[task], early.links.first[task + 1]):
            if early.reach[early.links.to[link]] + early.gap[link] == reach:
                return early.links.to[link], length
    return np.uint32(len(walk.order)), length
