"""PyJobShop's models and solutions as problems and schedules."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tpuml.core.errors import InputError, listed
from tpuml.core.values import several
from tpuml.scheduling.settings import ObjectiveName
from tpuml.scheduling.tasks import Link, LinkKind, Mode, Task
from tpuml.scheduling.types import Problem, Schedule

LINKS: dict[str, LinkKind] = {
    "end_before_start": "end-start",
    "start_before_start": "start-start",
    "end_before_end": "end-end",
    "start_before_end": "start-end",
}
OBJECTIVES: dict[str, ObjectiveName] = {
    "weight_makespan": "makespan",
    "weight_total_tardiness": "tardiness",
    "weight_total_flow_time": "completion",
}


def from_pyjobshop(model: Any, solution: Any = None, *, ignore: str | Collection[str] = ()) -> Any:
    """The problem in a PyJobShop model; or with a solution, its schedule.

    Tasks and modes keep their order. A job whose end costs, but is no single task's, gets a further task of length
    zero. Total flow time becomes the objective completion, which is larger by the weighted release dates.

    Args:
        model: A `Model` or its `ProblemData`.
        solution: A `Solution` of it, such as `result.best`.
        ignore: What tpuml does not model is refused by PyJobShop's name for it, unless that name is listed here. The
            schedule may then break the model, but can still start CP-SAT.
    """
    data = data_of(model)
    ignored = set(several(ignore))
    for feature, owner in _not_modelled(data):
        if feature not in ignored:
            raise InputError(
                f"{owner} has {feature}, which tpuml does not model; to leave it out, pass ignore=[{feature!r}]"
            )
    weighted = [name for name, weight in vars(data.objective).items() if weight and name not in ignored]
    if len(weighted) != 1:
        raise InputError(
            f"the objective weighs {listed(weighted) or 'nothing'}; tpuml takes one, so `ignore` any others"
        )
    objective = OBJECTIVES[weighted[0]]
    resources = _names(data.resources, "r")
    ids = _names(data.tasks, "t")
    setups: dict[str, dict[str, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
    for machine, first, second, time in data.constraints.setup_times:
        setups[resources[machine]][ids[first]][ids[second]] = time
    tasks = _tasks(data, ids, resources)
    problem = Problem.from_tasks(
        tasks if objective == "makespan" else _charged(data, tasks, objective),
        {name: getattr(own, "capacity", 1) for name, own in zip(resources, data.resources, strict=True)},
        objective=objective,
        setups=setups,
        breaks={name: own.breaks for name, own in zip(resources, data.resources, strict=True)},
    )
    return problem if solution is None else _schedule(data, problem, solution)


def data_of(model: Any) -> Any:
    return model.data() if hasattr(model, "data") else model


def _names(items: Sequence[Any], prefix: str) -> list[str]:
    """Their own, if all have one that differs."""
    names = [item.name for item in items]
    return names if all(names) and len(set(names)) == len(names) else [f"{prefix}{i}" for i in range(len(names))]


def _not_modelled(data: Any) -> Iterator[tuple[str, str]]:
    """Each feature's name, and what has it."""
    from pyjobshop import MAX_VALUE

    for name, constraints in vars(data.constraints).items():
        if constraints and name not in (*LINKS, "setup_times"):
            yield name, "the model"
    yield from (
        (name, "the objective") for name, weight in vars(data.objective).items() if weight and name not in OBJECTIVES
    )
    yield from (("consumable", f"resource {index}") for index in data.consumable_idcs)
    yield from (("no_idle", f"resource {index}") for index in data.machine_idcs if data.resources[index].no_idle)
    yield from (("deadline", f"job {index}") for index, job in enumerate(data.jobs) if job.deadline < MAX_VALUE)
    machines = set(data.machine_idcs)
    for index, task in enumerate(data.tasks):
        modes = [data.modes[mode] for mode in data.task2modes(index)]
        found = {
            "latest_start": task.earliest_start < task.latest_start < MAX_VALUE,
            "latest_end": task.latest_end < MAX_VALUE,
            "earliest_end": task.earliest_end > 0 and len({mode.duration for mode in modes}) > 1,
            "allow_idle": task.allow_idle,
            "allow_breaks": task.allow_breaks,
            "optional": task.optional,
            "zero_duration_on_machine": any(not mode.duration and machines & {*mode.resources} for mode in modes),
        }
        yield from ((name, f"task {index}") for name, is_set in found.items() if is_set)


def _tasks(data: Any, ids: list[str], resources: list[str]) -> list[Task]:
    after: list[list[Link]] = [[] for _ in ids]
    for name, kind in LINKS.items():
        for first, second, delay in getattr(data.constraints, name):
            after[second].append(Link(ids[first], kind, delay))
    machines = set(data.machine_idcs)
    consumables = set(data.consumable_idcs)
    jobs = _names(data.jobs, "j")

    def mode(own: Any) -> Mode:
        held = zip(own.resources, own.demands, strict=True)
        return Mode(own.duration, {resources[r]: 1 if r in machines else n for r, n in held if r not in consumables})

    tasks = []
    for index, task in enumerate(data.tasks):
        modes = [mode(data.modes[own]) for own in data.task2modes(index)]
        by_end = task.earliest_end - max(own.duration for own in modes)
        tasks.append(
            Task(
                ids[index],
                after=after[index],
                modes=modes,
                release=max(task.earliest_start, by_end, 0 if task.job is None else data.jobs[task.job].release_date),
                start=task.earliest_start if task.earliest_start == task.latest_start else None,
                family=ids[index] if data.constraints.setup_times else None,
                job=None if task.job is None else jobs[task.job],
            )
        )
    return tasks


def _charged(data: Any, tasks: list[Task], objective: ObjectiveName) -> list[Task]:
    """With each job's due date and weight on the task that ends it."""
    links = [(task, link) for task in tasks for link in task.after if isinstance(link, Link)]
    followed = {link.task for _, link in links}
    outlasted = {(task.job, link.task) for task, link in links if link.kind.startswith("end") and link.lag >= 0}
    charged = [replace(task, weight=0) for task in tasks]
    for job, name in zip(data.jobs, _names(data.jobs, "j"), strict=True):
        last = [index for index in job.tasks if (name, tasks[index].id) not in outlasted]
        if len(last) == 1 and (objective == "tardiness" or tasks[last[0]].id not in followed):
            charged[last[0]] = replace(tasks[last[0]], due=job.due_date, weight=job.weight)
        else:
            after = [tasks[index].id for index in last]
            charged.append(Task(f"end of {name}", 0, after=after, due=job.due_date, weight=job.weight, job=name))
    return charged


def _schedule(data: Any, problem: Problem, solution: Any) -> Schedule:
    count = data.num_tasks
    if len(solution.tasks) != count:
        raise InputError(f"the solution has {len(solution.tasks)} tasks, and the model {count}; pass one of this model")
    start = np.zeros(problem.size)
    mode = np.zeros(problem.size, int)
    start[:count] = [task.start for task in solution.tasks]
    mode[:count] = [data.task2modes(index).index(task.mode) for index, task in enumerate(solution.tasks)]
    earlier, later = problem.edges[problem.edges[:, 1] >= count].T
    np.maximum.at(start, later, [solution.tasks[task].end for task in earlier])
    return Schedule(problem, start, mode=mode)
