"""Flow shops, in which every job passes the same stages: annealing one order of whole jobs.

A stage is a machine or a pool of like ones, and a pool takes the jobs as they come. Packing the result puts right
whatever this view leaves out, such as breaks, lags or a crew.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from tpuml.core.runtime import kernels
from tpuml.core.runtime.kernels import below, kernel, leaf_kernel, uniform
from tpuml.core.runtime.supervisor import Budget, Flag, Supervisor
from tpuml.scheduling.engine import packing
from tpuml.scheduling.engine.extras import Extras
from tpuml.scheduling.engine.graphs import components, longest_paths
from tpuml.scheduling.engine.instance import Instance, Plan

_FEWEST_JOBS = 5
_MOST_JOBS = 2000
_MOST_SETUPS = 20_000_000
_MOST_UNITS = 32
_ROUND_NANOSECONDS = 1e7
_HOTTEST = 0.15
_COLDEST = 0.015
"""Temperatures, in typical changes of cost."""


class Flow(NamedTuple):
    task: np.ndarray
    """By job and stage; -1 where a job skips one."""
    duration: np.ndarray
    units: np.ndarray
    """By stage."""
    setup: np.ndarray
    """By `_pair` of jobs and stage; a job past the last stands for none. Without set-ups, one row of zeros."""
    release: np.ndarray
    due: np.ndarray
    weight: np.ndarray
    """These three are by job."""
    summed: bool

    def reversed(self) -> "Flow":
        return self._replace(
            task=self.task[:, ::-1].copy(), duration=self.duration[:, ::-1].copy(), units=self.units[::-1].copy()
        )


class _Run(NamedTuple):
    flow: Flow
    order: np.ndarray
    best: np.ndarray
    least: np.ndarray
    """One number: the cost of `best`."""
    stream: np.ndarray


def flow_of(instance: Instance) -> Flow | None:
    """If the tasks form chains that visit their busiest resources in one common order, and few have a choice."""
    tasks = len(instance.order)
    is_chains = max(np.diff(instance.before.first).max(), np.diff(instance.after.first).max()) <= 1
    if (
        not is_chains
        or len(instance.duration) > 1.1 * tasks
        or not _FEWEST_JOBS <= tasks - len(instance.after.to) <= _MOST_JOBS
    ):
        return None
    instance, extras = instance.general()
    need = np.flatnonzero(np.isin(instance.need_mode, instance.usual[~extras.is_fixed]))
    if not len(need):
        return None
    resource = instance.needs.to[need]
    load = np.bincount(
        resource, instance.duration[instance.need_mode[need]] * instance.amount[need] / instance.capacity[resource]
    )
    need = need[np.argsort(-load[resource], kind="stable")]
    task, first = np.unique(extras.modes.task[instance.need_mode[need]], return_index=True)
    need = need[first]
    job = components(instance.before.to, np.repeat(np.arange(tasks), np.diff(instance.before.first)), tasks)
    job = np.unique(job[task], return_inverse=True)[1]
    step = longest_paths(instance.order, instance.before, np.ones(tasks))[task]
    resources, stage = np.unique(instance.needs.to[need], return_inverse=True)
    by_step = np.argsort(np.bincount(stage, step) / np.bincount(stage))
    resources = resources[by_step]
    stage = np.argsort(by_step)[stage]
    along = np.lexsort((step, job))
    shape = job.max() + 1, len(resources)
    turns_back = (np.diff(job[along]) == 0) & (np.diff(stage[along]) <= 0)
    amount = np.bincount(stage, instance.amount[need]) / np.bincount(stage)
    units = (instance.capacity[resources] / amount).astype(np.int64)
    is_even = np.allclose(amount[stage], instance.amount[need]) and units.max() <= _MOST_UNITS
    if turns_back.any() or not is_even or shape[0] < _FEWEST_JOBS or shape[0] * shape[1] > 2 * len(task):
        return None

    def table(values: np.ndarray, missing: int) -> np.ndarray:
        cells = np.full(shape, missing, values.dtype)
        cells[job, stage] = values
        return cells

    if len(extras.setups.time) and shape[0] ** 2 * shape[1] > _MOST_SETUPS:
        return None
    cell = table(task.astype(int), -1)
    last = task[along][np.append(np.diff(job[along]) > 0, True)]
    return Flow(
        task=cell,
        duration=table(instance.duration[instance.usual[task]], 0),
        units=np.maximum(1, units),
        setup=_setups(extras, resources, table(extras.setups.family[need], 0)),
        release=table(instance.head[task] - instance.head[task].min(), 0)[np.arange(shape[0]), (cell >= 0).argmax(1)],
        due=np.minimum(extras.charges.deadline[last], 1e300) - instance.head[task].min(),
        weight=extras.charges.stake[last],
        summed=extras.charges.summed,
    )


def _setups(extras: Extras, resources: np.ndarray, family: np.ndarray) -> np.ndarray:
    setups = extras.setups
    if not len(setups.time):
        return np.zeros((1, len(resources)))
    family = np.pad(family, ((0, 1), (0, 0)))
    width = setups.width[resources]
    return setups.time[(setups.first[resources] + family[:, None] * width + family) * (width > 0)].reshape(
        -1, len(width)
    )


def search(
    instance: Instance,
    flow: Flow,
    plan: Plan,
    runs: int,
    nanoseconds: float,
    until: float,
    seed: int,
    supervisor: Supervisor,
) -> list[Plan]:
    """A schedule from each run, which all begin at the plan's order. `until` is a share of the time limit."""
    is_pooled = flow.units.max() > 1
    is_plain = not (flow.summed or flow.release.any())
    anneal = _anneal_pools if is_pooled else _reinsert if is_plain else _anneal_machines
    moves = max(1, int(_ROUND_NANOSECONDS / (100 + flow.duration.size * (10 if is_pooled else 4 if is_plain else 1))))
    unit = flow.duration.mean() + flow.setup.mean()
    heat = unit * (len(flow.task) ** 0.5 * 2 if flow.summed else 1 / flow.units.mean())
    begin = np.where(flow.task >= 0, plan.start[flow.task], np.nan)
    order = np.argsort(np.nanmean(begin, axis=1), kind="stable")
    mirrors = is_pooled and is_plain and len(flow.setup) == 1
    states = [
        _Run(flow.reversed(), order[::-1].copy(), order[::-1].copy(), np.full(1, np.inf), stream)
        if mirrors and index % 2
        else _Run(flow, order.copy(), order.copy(), np.full(1, np.inf), stream)
        for index, stream in enumerate(kernels.streams(runs, seed))
    ]
    budget = Budget(supervisor, max(1, int(nanoseconds / runs / _ROUND_NANOSECONDS)), until)
    while budget.remains:
        temperature = heat * _HOTTEST * (_COLDEST / _HOTTEST) ** budget.progress
        supervisor.run(partial(anneal, temperature, moves, supervisor.halt), states)
        budget.advance()
    return [_plan(instance, run, plan, run.flow is not flow) for run in states]


def _plan(instance: Instance, run: _Run, plan: Plan, is_mirrored: bool) -> Plan:
    flow = run.flow
    end = np.empty(flow.task.shape)
    _pooled_cost(flow, run.best, run.best.copy(), np.empty(len(end)), np.empty(_MOST_UNITS), end)
    priority = np.full(len(plan.start), -np.inf)
    priority[flow.task[flow.task >= 0]] = (-end if is_mirrored else end - flow.duration)[flow.task >= 0]
    return packing.packed(instance, packing.by_priority(instance, priority), plan.mode)


@leaf_kernel
def _pair(flow: Flow, earlier: int, later: int) -> int:
    """The row of set-ups between two jobs."""
    return earlier * (len(flow.task) + 1) + later if len(flow.setup) > 1 else 0


@leaf_kernel
def _follow(previous: np.ndarray, setup: np.ndarray, duration: np.ndarray, time: float, row: np.ndarray) -> float:
    """A job's end at each stage, after a job with the `previous` ends. Returns the last."""
    for stage in range(len(duration)):
        free = previous[stage] + setup[stage]
        time = (free if free > time else time) + duration[stage]
        row[stage] = time
    return time


@leaf_kernel
def _move(order: np.ndarray, source: int, target: int) -> None:
    job = order[source]
    step = 1 if target > source else -1
    for place in range(source, target, step):
        order[place] = order[place + step]
    order[target] = job


@leaf_kernel
def _keep(run: _Run, cost: float) -> None:
    if cost < run.least[0]:
        run.least[0] = cost
        for place, job in enumerate(run.order):
            run.best[place] = job


@kernel
def _reinsert(temperature: float, moves: int, halt: Flag, run: _Run) -> None:
    """For the makespan on single machines: take a job out, and draw its place among all, judged in Taillard's way."""
    flow = run.flow
    order = run.order
    jobs, stages = flow.duration.shape
    head = np.zeros((jobs, stages))
    tail = np.zeros((jobs, stages))
    odds = np.empty(jobs)
    cost = np.empty(jobs)
    for _ in range(moves):
        if halt.raised:
            break
        _move(order, below(run.stream, jobs), jobs - 1)
        job = order[jobs - 1]
        for place in range(jobs - 1):
            setup = flow.setup[_pair(flow, order[place - 1] if place else jobs, order[place])]
            _follow(head[place], setup, flow.duration[order[place]], 0.0, head[place + 1])
            back = jobs - 2 - place
            setup = flow.setup[_pair(flow, order[back], order[back + 1] if place else jobs)]
            _follow(tail[back + 1][::-1], setup[::-1], flow.duration[order[back]][::-1], 0.0, tail[back][::-1])
        for place in range(jobs):
            before = flow.setup[_pair(flow, order[place - 1] if place else jobs, job)]
            after = flow.setup[_pair(flow, job, order[place] if place < jobs - 1 else jobs)]
            time = 0.0
            longest = 0.0
            for stage in range(stages):
                free = head[place, stage] + before[stage]
                time = (free if free > time else time) + flow.duration[job, stage]
                path = time + after[stage] + tail[place, stage]
                longest = path if path > longest else longest
            cost[place] = longest
        least = cost.min()
        total = 0.0
        for place in range(jobs):
            excess = (cost[place] - least) / temperature
            total += np.exp(-excess) if excess < 12 else 0.0
            odds[place] = total
        place = cost.argmin() if least < run.least[0] else np.searchsorted(odds, total * (1 - uniform(run.stream)))
        _move(order, jobs - 1, place)
        _keep(run, cost[place])


@leaf_kernel
def _shuffle(order: np.ndarray, stream: np.ndarray) -> tuple[int, int, bool]:
    """Move one job or swap two, mostly near each other. Returns what `_apply` takes to undo it."""
    source = below(stream, len(order))
    distance = int(len(order) ** np.sqrt(uniform(stream)))
    target = (source + (distance if below(stream, 2) else len(order) - distance)) % len(order)
    is_swap = below(stream, 2) == 0
    _apply(order, source, target, is_swap)
    return target, source, is_swap


@leaf_kernel
def _apply(order: np.ndarray, source: int, target: int, is_swap: bool) -> None:
    if is_swap:
        order[source], order[target] = order[target], order[source]
    else:
        _move(order, source, target)


@kernel
def _anneal_machines(temperature: float, moves: int, halt: Flag, run: _Run) -> None:
    """For any objective on single machines."""
    jobs, stages = run.flow.duration.shape
    _try_orders(run, np.zeros((jobs + 1, stages + 1)), np.zeros((jobs + 1, stages + 1)), temperature, moves, halt)


@leaf_kernel
def _try_orders(run: _Run, kept: np.ndarray, rows: np.ndarray, temperature: float, moves: int, halt: Flag) -> None:
    """For each count of jobs, `kept` has the last one's ends, then their cost. A trial's differences go to `rows`."""
    flow = run.flow
    order = run.order
    jobs, stages = flow.duration.shape
    kept[jobs, stages] = np.inf
    for move in range(moves):
        if halt.raised:
            break
        source, target, is_swap = _shuffle(order, run.stream)
        first = min(source, target) if move else 0
        limit = kept[jobs, stages] - temperature * np.log(1 - uniform(run.stream))
        previous = kept[first]
        for place in range(first, jobs):
            job = order[place]
            row = rows[place + 1]
            setup = flow.setup[_pair(flow, order[place - 1] if place else jobs, job)]
            end = _follow(previous, setup, flow.duration[job], flow.release[job], row)
            row[stages] = previous[stages] + flow.weight[job] * max(0.0, end - flow.due[job]) if flow.summed else end
            previous = row
            if row[stages] > limit:
                break
        if previous[stages] > limit:
            _apply(order, source, target, is_swap)
            continue
        for place in range(first + 1, jobs + 1):
            for column in range(stages + 1):
                kept[place, column] = rows[place, column]
        _keep(run, previous[stages])


@kernel
def _anneal_pools(temperature: float, moves: int, halt: Flag, run: _Run) -> None:
    order = run.order
    queue = order.copy()
    ready = np.empty(len(order))
    free = np.empty(_MOST_UNITS)
    end = np.empty(run.flow.task.shape)
    current = _pooled_cost(run.flow, order, queue, ready, free, end)
    for _ in range(moves):
        if halt.raised:
            break
        source, target, is_swap = _shuffle(order, run.stream)
        cost = _pooled_cost(run.flow, order, queue, ready, free, end)
        if cost <= current - temperature * np.log(1 - uniform(run.stream)):
            current = cost
            _keep(run, cost)
        else:
            _apply(order, source, target, is_swap)


@kernel
def _pooled_cost(
    flow: Flow, order: np.ndarray, queue: np.ndarray, ready: np.ndarray, free: np.ndarray, end: np.ndarray
) -> float:
    """Fill in each job's end at each stage. `queue` and `ready` hold the jobs by when they leave a stage."""
    jobs, stages = flow.duration.shape
    for place, job in enumerate(order):
        queue[place] = job
        ready[place] = flow.release[job]
    for stage in range(stages):
        units = flow.units[stage]
        for unit in range(units):
            free[unit] = 0.0
        previous = jobs
        for place in range(jobs):
            job = queue[place]
            setup = flow.setup[_pair(flow, previous, job), stage] if len(flow.setup) > 1 else 0.0
            time = max(free[0] + setup, ready[place]) + flow.duration[job, stage]
            end[job, stage] = time
            previous = job
            carried = time
            for unit in range(units - 1, 0, -1):  # keeps `free` sorted, without a branch
                carried, free[unit] = min(carried, free[unit]), max(carried, free[unit])
            free[0] = carried
            slot = place
            while slot > 0 and ready[slot - 1] > time:
                ready[slot] = ready[slot - 1]
                queue[slot] = queue[slot - 1]
                slot -= 1
            ready[slot] = time
            queue[slot] = job
    if not flow.summed:
        return ready[jobs - 1]
    total = 0.0
    for place, job in enumerate(queue):
        total += flow.weight[job] * max(0.0, ready[place] - flow.due[job])
    return total
