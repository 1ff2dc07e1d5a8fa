"""Problems and schedules as PyJobShop's models and solutions."""

from itertools import product
from typing import Any

import numpy as np

from tpuml.core.errors import InputError
from tpuml.scheduling import terms
from tpuml.scheduling.engine import tabulating
from tpuml.scheduling.formats.pyjobshop_in import LINKS, OBJECTIVES, data_of
from tpuml.scheduling.tasks import KINDS
from tpuml.scheduling.types import Problem, Schedule


def to_pyjobshop(content: Problem | Schedule, model: Any = None, *, scale: float = 1) -> Any:
    """A problem as a PyJobShop `Model`, or a schedule as a `Solution`, which `initial_solution` takes.

    Args:
        content: PyJobShop has no transfers, so a problem with any is refused.
        model: For a schedule: the `Model` or `ProblemData` that its problem came from, or went to.
        scale: Times are multiplied by this, and must then be whole.
    """
    import pyjobshop

    if isinstance(content, Problem):
        return pyjobshop.Model.from_data(_data(content, scale))
    data = _data(content.problem, scale) if model is None else data_of(model)
    counts = [len(data.task2modes(task)) for task in range(data.num_tasks)]
    if counts != content.problem.mode_count[: len(counts)].tolist():
        raise InputError("the model has other tasks or modes than the schedule's problem; pass the one that it matches")
    chosen = np.zeros(len(counts), int) if content.mode is None else content.mode
    tasks = []
    for task, start in enumerate(_whole(content.start[: len(counts)], scale, "a start")):
        index = data.task2modes(task)[chosen[task]]
        mode = data.modes[index]
        tasks.append(pyjobshop.ScheduledTask(index, mode.resources, start, start + mode.duration))
    return pyjobshop.Solution(data, tasks)


def _whole(values: Any, scale: float, what: str) -> list[Any]:
    scaled = np.asarray(values, float) * scale
    if len(wrong := scaled[~(abs(scaled - scaled.round()) < 1e-6)]):
        raise InputError(
            f"{what} is {wrong[0]:.15g}, and PyJobShop takes whole numbers; round it, or for times pass `scale`"
        )
    return scaled.round().astype(np.int64).tolist()


def _data(problem: Problem, scale: float) -> Any:
    import pyjobshop

    if problem.bandwidth and problem.lags and problem.lags.data.any() and len(problem.bandwidth.processor) > 1:
        raise InputError(f"{problem.name}: moves data between processors, which PyJobShop does not model")
    jobs = _jobs(problem, scale)
    job_of = {job.tasks[0]: index for index, job in enumerate(jobs)}
    dates = problem.dates or terms.no_dates(problem.size)
    is_fixed = ~np.isnan(dates.fixed)
    tasks = [
        pyjobshop.Task(job_of.get(task), time, time if is_fixed[task] else pyjobshop.MAX_VALUE, name=problem.ids[task])
        for task, time in enumerate(_whole(np.where(is_fixed, dates.fixed, dates.release), scale, "a release or start"))
    ]
    is_machine = np.bincount(problem.needs[:, 1], problem.amount != 1, len(problem.capacity)) + problem.capacity == 1
    if problem.setups:
        is_machine[problem.setups.resource] = True
    modes = _modes(problem, is_machine, scale)
    weight = next(name for name, objective in OBJECTIVES.items() if objective == problem.objective)
    return pyjobshop.ProblemData(
        jobs=jobs,
        resources=_resources(problem, is_machine, scale),
        tasks=tasks,
        modes=modes,
        constraints=pyjobshop.Constraints(**_links(problem, scale), setup_times=_setups(problem, modes, scale)),
        objective=pyjobshop.Objective(**{weight: 1}),
    )


def _jobs(problem: Problem, scale: float) -> list[Any]:
    """One for each task whose end costs."""
    import pyjobshop

    if problem.objective == "makespan":
        return []
    due, weight = problem.charges()
    tasks = np.flatnonzero(weight)
    rows = zip(
        tasks.tolist(), _whole(weight[tasks], 1, "a weight"), _whole(due[tasks], scale, "a due time"), strict=True
    )
    return [pyjobshop.Job(weight=own, due_date=time, tasks=[task], name=problem.ids[task]) for task, own, time in rows]


def _resources(problem: Problem, is_machine: np.ndarray, scale: float) -> list[Any]:
    import pyjobshop

    lists = tabulating.break_lists(problem.breaks, len(problem.capacity))
    if np.any(lists.begin == lists.end):
        raise InputError(f"{problem.name}: has a break of length zero, which PyJobShop does not model; remove it")
    spans = list(zip(_whole(lists.begin, scale, "a break"), _whole(lists.end, scale, "a break"), strict=True))
    resources = []
    for index, capacity in enumerate(_whole(problem.capacity, 1, "a capacity")):
        own = {"breaks": spans[lists.first[index] : lists.first[index + 1]], "name": problem.resources[index]}
        resources.append(pyjobshop.Machine(**own) if is_machine[index] else pyjobshop.Renewable(capacity, **own))
    return resources


def _modes(problem: Problem, is_machine: np.ndarray, scale: float) -> list[Any]:
    """One of length zero holds nothing."""
    import pyjobshop

    owner = np.repeat(np.arange(problem.size), problem.mode_count).tolist()
    durations = _whole(problem.duration, scale, "a duration")
    held: list[dict[int, int]] = [{} for _ in owner]
    demands = _whole(problem.amount * ~is_machine[problem.needs[:, 1]], 1, "a need")
    for (mode, resource), demand in zip(problem.needs.tolist(), demands, strict=True):
        if durations[mode]:
            held[mode][resource] = demand
    return [
        pyjobshop.Mode(task, list(needs), duration, list(needs.values()))
        for task, needs, duration in zip(owner, held, durations, strict=True)
    ]


def _links(problem: Problem, scale: float) -> dict[str, list[Any]]:
    import pyjobshop

    lags = problem.lags or terms.no_lags(len(problem.edges))
    rows = np.column_stack([problem.edges, np.array(_whole(lags.lag, scale, "a lag"), int)])
    kinds = lags.from_start + 2 * lags.to_end
    return {
        name: [
            getattr(pyjobshop, name.title().replace("_", ""))(*row) for row in rows[kinds == KINDS.index(kind)].tolist()
        ]
        for name, kind in LINKS.items()
    }


def _setups(problem: Problem, modes: list[Any], scale: float) -> list[Any]:
    """PyJobShop lists them for each pair of tasks."""
    import pyjobshop

    if not problem.setups or problem.family is None:
        return []
    users: dict[tuple[int, int], set[int]] = {}
    for mode in modes:
        for resource in mode.resources:
            users.setdefault((resource, int(problem.family[mode.task])), set()).add(mode.task)
    rows = zip(
        *(column.tolist() for column in problem.setups[:3]), _whole(problem.setups.time, scale, "a set-up"), strict=True
    )
    return [
        pyjobshop.SetupTime(resource, one, other, time)
        for resource, first, second, time in rows
        for one, other in product(users.get((resource, first), ()), users.get((resource, second), ()))
        if time and one != other
    ]
