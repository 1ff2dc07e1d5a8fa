"""A scheduling problem and its solution."""

import graphlib
import math
import numbers
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from tpuml.core.errors import InputError, listed
from tpuml.core.results import Result
from tpuml.core.values import several

MAX_TASKS = 1_000_000
MAX_NUMBER = 1e100
PROCESSOR = "processor"
LARGEST_WHOLE = 2**53
"""Past it, a float skips whole numbers."""
PRECISION = 1e-5
"""Of times that are not whole, as a share of the shortest task."""


@dataclass(frozen=True)
class Task:
    """One task, as a user describes it. `Problem.from_tasks` also takes integers as ids, and one id as `after`."""

    id: str
    duration: float
    needs: Mapping[str, float] = field(default_factory=dict)
    """The amount of each resource that it holds while it runs."""
    after: Sequence[str] = ()
    """The tasks that must end before it starts."""


@dataclass(frozen=True, eq=False)
class Problem:
    """Tasks in a DAG, and the resources that they share. `from_tasks` makes one and checks it."""

    name: str
    ids: Sequence[str]
    duration: Float[np.ndarray, " tasks"]
    edges: Int[np.ndarray, "edges 2"]
    """Rows of (earlier, later), each once."""
    resources: Sequence[str]
    capacity: Float[np.ndarray, " resources"]
    needs: Int[np.ndarray, "needs 2"]
    """Rows of (task, resource), sorted by task."""
    amount: Float[np.ndarray, " needs"]
    """How much each row of `needs` holds; always positive."""

    @classmethod
    def from_tasks(cls, tasks: Iterable[Task], resources: Mapping[str, float], name: str = "problem") -> "Problem":
        """A checked problem.

        Args:
            tasks: In any order.
            resources: Each resource's capacity, by name.
            name: For messages and pictures.
        """
        tasks = list(map(_with_text_ids, tasks))
        resources = by_resource_name(resources, "the resources")
        if len(tasks) > MAX_TASKS:
            raise InputError(f"has {len(tasks):,} tasks, past the limit of {MAX_TASKS:,}; split it")
        index = {task.id: position for position, task in enumerate(tasks)}
        if len(index) < len(tasks):
            repeated = [name for name, count in Counter(task.id for task in tasks).items() if count > 1]
            raise InputError(f"the id {listed(repeated)} is repeated; give each task its own")
        for resource, capacity in resources.items():
            _check_number(capacity, f"the capacity of {resource!r}")
        for task in tasks:
            _check_task(task, index, resources)
        _check_acyclic(tasks)
        column = {resource: position for position, resource in enumerate(resources)}
        held = [(i, column[r], amount) for i, task in enumerate(tasks) for r, amount in task.needs.items() if amount]
        table = np.array(held, float).reshape(-1, 3)
        edges = [(index[before], i) for i, task in enumerate(tasks) for before in dict.fromkeys(task.after)]
        return cls(
            name=name,
            ids=list(index),
            duration=np.array([task.duration for task in tasks], float),
            edges=np.array(edges, np.int32).reshape(-1, 2),
            resources=list(resources),
            capacity=np.array(list(resources.values()), float),
            needs=table[:, :2].astype(np.int32),
            amount=table[:, 2].copy(),
        )

    def __repr__(self) -> str:
        return f"<Problem {self.name!r}: {len(self.duration):,} tasks, {len(self.capacity):,} resources>"

    def rows_by_resource(self) -> list[np.ndarray]:
        """For each resource, its rows of `needs`."""
        resource = self.needs[:, 1]
        ends = np.cumsum(np.bincount(resource, minlength=len(self.capacity)))
        return np.split(np.argsort(resource, kind="stable"), ends)[:-1]

    def tasks(self) -> list[Task]:
        """As `from_tasks` takes them."""
        needs: list[dict[str, float]] = [{} for _ in self.ids]
        after: list[list[str]] = [[] for _ in self.ids]
        for (task, resource), amount in zip(self.needs.tolist(), self.amount.tolist(), strict=True):
            needs[task][self.resources[resource]] = amount
        for earlier, later in self.edges.tolist():
            after[later].append(self.ids[earlier])
        return [Task(*fields) for fields in zip(self.ids, self.duration.tolist(), needs, after, strict=True)]


@dataclass(frozen=True, eq=False, repr=False)
class Schedule(Result):
    """A start time for each task of a problem. A notebook shows it as a Gantt chart."""

    problem: Problem
    start: Float[np.ndarray, " tasks"]
    """NaN for a task that a schedule file leaves out."""
    lower_bound: float | None = None
    """No schedule of this problem ends earlier. Set by `solve`."""
    policy: str | None = None
    """The one that was really used."""
    samples: int = 0
    """How many schedules it drew."""
    interrupted: bool = False
    """Whether a signal ended the search."""
    faults: Sequence[str] = ()
    """Where a schedule file contradicts itself or the problem's list of tasks."""
    units: Mapping[str, Mapping[int, float]] = field(default_factory=dict)
    """What a schedule file says: by resource and then by task's position, the unit that the task holds."""

    @cached_property
    def end(self) -> Float[np.ndarray, " tasks"]:
        return self.start + self.problem.duration

    @property
    def makespan(self) -> float:
        return float(np.nanmax(self.end, initial=0))

    @cached_property
    def tolerance(self) -> float:
        return tolerance(self.problem.duration, self.start, self.makespan)

    @property
    def optimal(self) -> bool:
        """Whether the makespan is proven to be the least possible."""
        return self.lower_bound is not None and self.makespan <= self.lower_bound

    @property
    def legal(self) -> bool:
        """Whether it keeps every rule. `score` lists the faults."""
        from tpuml.scheduling.checking import find_faults

        return not find_faults(self)

    def _headline(self) -> dict[str, Any]:
        return {"name": self.problem.name, "makespan": self.makespan, "lower_bound": self.lower_bound}

    def _picture(self) -> Any:
        from tpuml.scheduling.plotting import plot

        return plot(self)


def tolerance(duration: np.ndarray, start: np.ndarray, makespan: float) -> float:
    """How far two times may differ and count as one. Whole times are exact, and no offset adds more than rounding."""
    if makespan <= LARGEST_WHOLE and not np.any(duration % 1) and not np.any(np.nan_to_num(start) % 1):
        return 0.0
    return PRECISION * shortest(duration) + 8 * math.ulp(makespan)


def shortest(duration: np.ndarray) -> float:
    """Of the tasks that take time; 0 if there is none."""
    return float(duration[duration > 0].min()) if duration.any() else 0.0


def needs_of(task: object, needs: Any) -> Mapping[str, float]:
    return by_resource_name({} if needs is None else needs, f"the needs of task {task!r}")


def _with_text_ids(task: Task) -> Task:
    is_list = isinstance(task.after, list | tuple)
    if is_list and type(task.needs) is dict and all(type(name) is str for name in (task.id, *task.after, *task.needs)):
        return task
    after = [] if task.after is None else list(map(str, several(task.after)))
    return Task(str(task.id), task.duration, needs_of(task.id, task.needs), after)


def by_resource_name(amounts: Any, what: str) -> dict[str, float]:
    if not hasattr(amounts, "items"):
        raise InputError(f"{what} are {amounts!r}; map each resource to an amount, as in {{'cpu': 1}}")
    named = {str(name): amount for name, amount in amounts.items()}
    if len(named) < len(amounts):
        raise InputError(f"{what} have one name both as text and as a number; keep one")
    return named


def _check_number(value: float, what: str) -> None:
    if not isinstance(value, float | int | numbers.Number | np.ndarray):
        raise InputError(f"{what} is {value!r}; give a number")
    if not (math.isfinite(value) and 0 <= float(value) <= MAX_NUMBER):
        raise InputError(f"{what} is {value}; write a number from 0 to {MAX_NUMBER:g}")


def _check_task(task: Task, index: Mapping[str, int], resources: Mapping[str, float]) -> None:
    _check_number(task.duration, f"the duration of task {task.id!r}")
    for before in task.after:
        if before not in index:
            raise InputError(f"task {task.id!r} comes after {before!r}, which is not a task; add it or fix the id")
    for resource, amount in task.needs.items():
        if resource not in resources:
            raise InputError(f"task {task.id!r} needs {resource!r}, which has no capacity; list it as a resource")
        _check_number(amount, f"the need of task {task.id!r} for {resource!r}")
        if amount > resources[resource]:
            raise InputError(
                f"task {task.id!r} needs {amount:g} of {resource!r}, whose capacity is {resources[resource]:g}; "
                "lower the need or raise the capacity"
            )


def _check_acyclic(tasks: Sequence[Task]) -> None:
    try:
        graphlib.TopologicalSorter({task.id: task.after for task in tasks}).prepare()
    except graphlib.CycleError as error:
        raise InputError(
            f"the tasks {listed(error.args[1][:-1], most=20)} wait for each other in a cycle; remove one of its links"
        ) from None
