"""Shops and task graphs with modes, dates, set-ups, breaks, lags and transfers."""

from dataclasses import replace
from typing import Any

import numpy as np

from tpuml.scheduling.families import dags, shops
from tpuml.scheduling.formats import jobshop
from tpuml.scheduling.tasks import KINDS, Link, Mode, Task, earlier
from tpuml.scheduling.types import Problem


def flexible(size: int, random: np.random.Generator) -> Problem:
    """A job shop in which operations have a choice of machines, at equal, like or unrelated durations."""
    jobs, machines = shops.shape(size, random)
    machines = max(2, machines)
    kind = random.choice(["equal", "like", "unrelated"], p=[0.45, 0.15, 0.4])
    choices = 1 + min(machines - 1, 7) * random.choice([0.03, 0.1, 0.2, 0.4, 0.8]) * random.uniform(0.7, 1.3)
    popularity = random.dirichlet(np.full(machines, 100 if kind == "equal" else random.choice([2, 6, 100])))
    longest = random.choice([7, 10, 20, 30, 100]) if kind == "unrelated" else 100
    least = random.choice([1, 1, longest // 4 + 1])
    tasks = []
    for job in range(jobs):
        steps = machines if kind == "equal" else max(1, round(size / jobs * random.uniform(0.8, 1.2)))
        route = random.permutation(machines) if kind == "equal" else random.choice(machines, steps, p=popularity)
        for step, usual in enumerate(route):
            others = random.choice(machines, min(machines, random.poisson(choices - 1)), replace=False, p=popularity)
            own = np.union1d(others, [usual])
            duration = random.integers(least, longest, len(own))
            if kind != "unrelated":
                duration = np.ceil(duration[0] * (1 + (kind == "like") * random.uniform(-0.2, 0.2, len(own))))
            tasks.append(jobshop.operation(job, step, own.tolist(), duration.tolist()))
    return Problem.from_tasks(tasks, jobshop.machines(machines))


def hybrid(size: int, random: np.random.Generator) -> Problem:
    """A flow shop with one to four like machines at each stage."""
    stages = min(size, int(random.integers(3, 11)))
    durations = random.integers(1, 100, (max(1, size // stages), stages))
    problem = jobshop.from_routes([range(stages)] * len(durations), list(durations), stages)
    return replace(problem, capacity=np.full(stages, random.choice([1.0, 1, 2, 3, 4])))


def open_shop(size: int, random: np.random.Generator) -> Problem:
    """Each job visits every machine, in any order."""
    side = max(1, round(size**0.5))
    return Problem.from_tasks(*jobshop.open_shop(random.integers(1, 100, (side, side)).tolist()))


def unlike(size: int, random: np.random.Generator) -> Problem:
    """A task graph on processors of different speeds, between which data takes time."""
    graph = (dags.workflow, dags.pipeline, dags.queries)[random.choice(3, p=[0.6, 0.2, 0.2])](size, random)
    names = [f"p{index}" for index in range(random.integers(2, 9))]
    speed = random.lognormal(0, random.uniform(0, 0.9), len(names))
    duration = graph.duration[:, None] / speed * random.lognormal(0, random.choice([0, 0.4]), (size, len(names)))
    data = graph.duration.mean() * np.exp(random.uniform(-3, 1.2))
    tasks = [
        Task(
            task.id,
            after=[Link(earlier(link), data=round(data * random.uniform(0.2, 1.8), 2)) for link in task.after],
            modes=[Mode(round(time, 2) + 0.01, {name: 1}) for name, time in zip(names, times, strict=True)],
        )
        for task, times in zip(graph.tasks(), duration.tolist(), strict=True)
    ]
    rates = {name: {other: round(random.uniform(0.4, 1.6), 2) for other in names[:i]} for i, name in enumerate(names)}
    return Problem.from_tasks(tasks, dict.fromkeys(names, 1), bandwidth=rates)


def plant(size: int, random: np.random.Generator) -> Problem:
    """A shop or a project with any mix of objectives, releases, set-ups, breaks, lags and a shared crew."""
    makers = (shops.uniform, shops.flow, shops.reentrant, hybrid, flexible, dags.project)
    base = makers[random.choice(len(makers), p=[0.15, 0.1, 0.1, 0.25, 0.33, 0.07])](size, random)
    tasks = base.tasks()
    resources = dict(zip(base.resources, base.capacity.tolist(), strict=True))
    unit = float(base.duration.mean())
    horizon = unit * max(len(tasks) / base.capacity.sum(), len(tasks) ** 0.5)
    keywords: dict[str, Any] = {
        "objective": random.choice(["makespan", "tardiness", "completion"], p=[0.3, 0.45, 0.25]).item()
    }
    tasks = _dated(tasks, horizon, random)
    if random.random() < 0.4:
        families = int(random.choice([3, 6, 20]))
        family = random.integers(families, size=len(tasks))
        job = np.cumsum([not task.after for task in tasks]) - 1
        tasks = [replace(task, family=f"f{family[own]}") for task, own in zip(tasks, job, strict=True)]
        longest = 2 + unit * random.choice([0.2, 1, 2])
        keywords["setups"] = {name: _setups(families, longest, random) for name in resources if resources[name] == 1}
    if random.random() < 0.2:
        keywords["breaks"] = {name: _breaks(unit, horizon, random) for name in resources if random.random() < 0.7}
    if random.random() < 0.2:
        tasks = [replace(task, after=[_lagged(link, unit, random) for link in task.after]) for task in tasks]
    if random.random() < 0.1:
        resources["crew"] = max(1, round(len(resources) * random.uniform(0.2, 0.5)))
        tasks = [task.also_needing({"crew": 1}) if random.random() < 0.4 else task for task in tasks]
    return Problem.from_tasks(tasks, resources, **keywords)


def _dated(tasks: list[Task], horizon: float, random: np.random.Generator) -> list[Task]:
    """Releases for the first tasks, and due times and weights for the last."""
    followed = {earlier(link) for task in tasks for link in task.after}
    arrivals = horizon * random.choice([0, 0, 0.5])
    due = horizon * random.uniform(0.5, 1.3)
    spread = random.uniform(0.1, 0.8)
    heaviest = random.choice([1, 4])
    dated = []
    for task in tasks:
        if not task.after:
            task = replace(task, release=round(arrivals * random.random()))
        if task.id not in followed:
            time = round(due * (1 + spread * random.uniform(-1, 1)))
            task = replace(task, due=time, weight=int(random.integers(heaviest)) + 1)
        dated.append(task)
    return dated


def _setups(families: int, longest: float, random: np.random.Generator) -> dict[str, dict[str, int]]:
    times = random.integers(1, int(longest), (families, families)).tolist()
    return {f"f{i}": {f"f{j}": time for j, time in enumerate(row) if j != i} for i, row in enumerate(times)}


def _breaks(unit: float, horizon: float, random: np.random.Generator) -> list[list[int]]:
    period = unit * random.uniform(5, 15)
    length = round(period * random.uniform(0.05, 0.3))
    return [[round(begin), round(begin) + length] for begin in np.arange(period * random.random(), 2 * horizon, period)]


def _lagged(link: str | Link, unit: float, random: np.random.Generator) -> Link:
    kind = KINDS[random.choice(len(KINDS), p=[0.7, 0.15, 0.1, 0.05])]
    return Link(earlier(link), kind, lag=round(unit * random.uniform(-0.3, 1)) if random.random() < 0.5 else 0)
