"""A scheduling problem and its solution."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, get_args

import numpy as np
from jaxtyping import Float, Int

from tpuml.core.errors import InputError, listed
from tpuml.core.results import Result
from tpuml.scheduling import terms
from tpuml.scheduling.calendars import Clock
from tpuml.scheduling.settings import ObjectiveName
from tpuml.scheduling.tasks import (
    Mode,
    Task,
    by_resource_name,
    check,
    check_acyclic,
    check_number,
    earlier,
    with_text_ids,
)

MAX_TASKS = 1_000_000
MAX_MODES = 10_000_000
PROCESSOR = "processor"
LARGEST_WHOLE = 2**53
"""Past it, a float skips whole numbers."""
PRECISION = 1e-5
"""Of times that are not whole, as a share of the shortest task."""
_LABELS = ("job", "name")


@dataclass(frozen=True, eq=False)
class Problem:
    """Tasks in a DAG, and the resources that they share. `from_tasks` makes one and checks it.

    Durations and needs belong to modes. Where `first_mode` is None, each task is its own one mode.
    """

    name: str
    ids: Sequence[str]
    duration: Float[np.ndarray, " modes"]
    edges: Int[np.ndarray, "edges 2"]
    """Rows of (earlier, later). A pair repeats only for links that differ."""
    resources: Sequence[str]
    capacity: Float[np.ndarray, " resources"]
    needs: Int[np.ndarray, "needs 2"]
    """Rows of (mode, resource), sorted by mode."""
    amount: Float[np.ndarray, " needs"]
    """How much each row of `needs` holds; always positive."""
    objective: ObjectiveName = "makespan"
    first_mode: Int[np.ndarray, " tasks+1"] | None = None
    """Task `i` has the modes from `first_mode[i]` up to `first_mode[i + 1]`."""
    dates: terms.Dates | None = None
    lags: terms.Lags | None = None
    family: Int[np.ndarray, " tasks"] | None = None
    """Each task's place in `families`, or -1."""
    families: Sequence[str] = ()
    setups: terms.Setups | None = None
    breaks: terms.Breaks | None = None
    bandwidth: terms.Bandwidth | None = None
    labels: Mapping[str, Sequence[str | None]] = field(default_factory=dict)
    """Each task's `job` and `name`, if any task has one."""
    clock: Clock | None = None
    """The unit of its times and their calendar, if its table has them."""

    @classmethod
    def from_tasks(
        cls,
        tasks: Iterable[Task],
        resources: Mapping[str, float],
        name: str = "problem",
        *,
        objective: ObjectiveName = "makespan",
        setups: terms.SetupTimes | None = None,
        breaks: terms.BreakTimes | None = None,
        bandwidth: terms.Rates | None = None,
    ) -> "Problem":
        """A checked problem.

        Args:
            tasks: In any order.
            resources: Each resource's capacity, by name.
            name: For messages and pictures.
            objective: The last end; the weighted time past due; or the weighted ends of tasks that nothing follows.
            setups: By resource, earlier family and later family: the idle time between one task and the next.
            breaks: By resource: the (begin, end) of each time in which no task may hold it.
            bandwidth: By processor and processor: the data that moves in a unit of time. One direction will do.
        """
        tasks = list(map(with_text_ids, tasks))
        resources = by_resource_name(resources, "the resources")
        _check(tasks, resources, objective)
        index = {task.id: position for position, task in enumerate(tasks)}
        column = {resource: position for position, resource in enumerate(resources)}
        capacity = np.array(list(resources.values()), float)
        ways = [way for task in tasks for way in task.ways]
        held = [(i, column[r], amount) for i, way in enumerate(ways) for r, amount in way.needs.items() if amount]
        table = np.array(held, float).reshape(-1, 3)
        links = [(link, i) for i, task in enumerate(tasks) for link in dict.fromkeys(task.after)]
        families: dict[str, int] = {}
        family = [-1 if t.family is None else families.setdefault(str(t.family), len(families)) for t in tasks]
        setup_terms = terms.setups(setups, column, capacity, families)
        labels = {key: [getattr(task, key) for task in tasks] for key in _LABELS}
        return cls(
            name=name,
            ids=list(index),
            duration=np.array([way.duration for way in ways], float),
            edges=np.array([(index[earlier(link)], i) for link, i in links], np.int32).reshape(-1, 2),
            resources=list(resources),
            capacity=capacity,
            needs=table[:, :2].astype(np.int32),
            amount=table[:, 2].copy(),
            objective=objective,
            first_mode=np.cumsum([0, *(len(t.ways) for t in tasks)]) if any(t.modes for t in tasks) else None,
            dates=terms.dates(tasks),
            lags=terms.lags([link for link, _ in links]),
            family=np.array(family, np.int32) if families else None,
            families=list(families),
            setups=setup_terms,
            breaks=terms.breaks(breaks, column),
            bandwidth=terms.bandwidth(bandwidth, column),
            labels={
                key: [None if label is None else str(label) for label in own]
                for key, own in labels.items()
                if own.count(None) < len(own)
            },
        )

    def __repr__(self) -> str:
        return f"<Problem {self.name!r}: {self.size:,} tasks, {len(self.capacity):,} resources>"

    @property
    def size(self) -> int:
        """How many tasks it has."""
        return len(self.duration) if self.first_mode is None else len(self.first_mode) - 1

    @property
    def mode_count(self) -> Int[np.ndarray, " tasks"]:
        return np.ones(self.size, int) if self.first_mode is None else np.diff(self.first_mode)

    @property
    def mode_offset(self) -> Int[np.ndarray, " tasks"]:
        """Each task's first mode."""
        return np.arange(self.size) if self.first_mode is None else self.first_mode[:-1]

    def in_modes(self, mode: Int[np.ndarray, " tasks"]) -> "Problem":
        """The problem in which each task has only this one of its modes, counted from 0; or for -1, all."""
        if self.first_mode is None:
            return self
        count = self.mode_count
        own = np.arange(len(self.duration)) - np.repeat(self.first_mode[:-1], count)
        kept = np.repeat(mode < 0, count) | (own == np.repeat(mode, count))
        place = np.cumsum(np.append(0, kept))
        rows = kept[self.needs[:, 0]]
        return replace(
            self,
            duration=self.duration[kept],
            needs=np.column_stack([place[self.needs[rows, 0]], self.needs[rows, 1]]).astype(np.int32),
            amount=self.amount[rows],
            first_mode=place[self.first_mode] if place[-1] > self.size else None,
        )

    def charges(self) -> tuple[Float[np.ndarray, " tasks"], Float[np.ndarray, " tasks"]]:
        """For tardiness and completion: from when on each task's end costs, and how much for each unit of time."""
        dates = self.dates or terms.no_dates(self.size)
        if self.objective == "tardiness":
            return np.nan_to_num(dates.due), dates.weight * ~np.isnan(dates.due)
        return np.zeros(self.size), dates.weight * (np.bincount(self.edges[:, 0], minlength=self.size) == 0)

    def rows_by_resource(self) -> list[np.ndarray]:
        """For each resource, its rows of `needs`."""
        resource = self.needs[:, 1]
        ends = np.cumsum(np.bincount(resource, minlength=len(self.capacity)))
        return np.split(np.argsort(resource, kind="stable"), ends)[:-1]

    def tasks(self) -> list[Task]:
        """As `from_tasks` takes them."""
        modes = [Mode(duration, {}) for duration in self.duration.tolist()]
        for (mode, resource), amount in zip(self.needs.tolist(), self.amount.tolist(), strict=True):
            modes[mode].needs[self.resources[resource]] = amount  # type: ignore[index]
        after: list[list[Any]] = [[] for _ in self.ids]
        links = terms.links([self.ids[task] for task in self.edges[:, 0].tolist()], self.lags)
        for link, later in zip(links, self.edges[:, 1].tolist(), strict=True):
            after[later].append(link)
        columns: dict[str, Sequence[Any]] = {"id": self.ids, "after": after, **self.labels}
        if self.dates:
            named = {"release": self.dates.release, "start": self.dates.fixed, "due": self.dates.due}
            columns |= {key: np.where(np.isnan(own), None, own).tolist() for key, own in named.items()}  # type: ignore[call-overload]
            columns["weight"] = self.dates.weight.tolist()
        if self.family is not None:
            columns["family"] = [self.families[family] if family >= 0 else None for family in self.family.tolist()]
        tasks = []
        stops = np.cumsum(self.mode_count).tolist()
        for stop, count, *values in zip(stops, self.mode_count.tolist(), *columns.values(), strict=True):
            ways: dict[str, Any] = {"modes": modes[stop - count : stop]} if count > 1 else vars(modes[stop - 1])
            tasks.append(Task(**ways, **dict(zip(columns, values, strict=True))))
        return tasks

    def keywords(self) -> dict[str, Any]:
        """Its objective, set-ups, breaks and bandwidth as `from_tasks` takes them, but for those at their defaults."""
        found = {
            "objective": self.objective != "makespan" and self.objective,
            "setups": self.setups and terms.setup_times(self.setups, self.resources, self.families),
            "breaks": self.breaks and terms.break_times(self.breaks, self.resources),
            "bandwidth": self.bandwidth and terms.rates(self.bandwidth, self.resources),
        }
        return {key: value for key, value in found.items() if value}


def _check(tasks: list[Task], resources: Mapping[str, float], objective: str) -> None:
    if len(tasks) > MAX_TASKS:
        raise InputError(f"has {len(tasks):,} tasks, past the limit of {MAX_TASKS:,}; split it")
    if (modes := sum(len(task.modes) for task in tasks)) > MAX_MODES:
        raise InputError(f"has {modes:,} modes, past the limit of {MAX_MODES:,}; split it")
    if objective not in get_args(ObjectiveName):
        raise InputError(f"there is no objective {objective!r}; choose from {', '.join(get_args(ObjectiveName))}")
    if objective == "tardiness" and tasks and all(task.due is None for task in tasks):
        raise InputError("the objective is tardiness, but no task is due; give some a `due`, or choose another")
    by_id = {task.id: task for task in tasks}
    if len(by_id) < len(tasks):
        repeated = [name for name, count in Counter(task.id for task in tasks).items() if count > 1]
        raise InputError(f"the id {listed(repeated)} is repeated; give each task its own")
    for resource, capacity in resources.items():
        check_number(capacity, f"the capacity of {resource!r}")
    for task in tasks:
        check(task, by_id, resources)
    check_acyclic({task.id: list(map(earlier, task.after)) for task in tasks})


@dataclass(frozen=True, eq=False, repr=False)
class Schedule(Result):
    """A start time and a mode for each task of a problem. A notebook shows it as a Gantt chart."""

    problem: Problem
    start: Float[np.ndarray, " tasks"]
    """NaN for a task that a schedule file leaves out."""
    lower_bound: float | None = None
    """No schedule of this problem costs less. Set by `solve`."""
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
    mode: Int[np.ndarray, " tasks"] | None = None
    """Which of its modes each task takes, from 0. None stands for each task's first."""

    @cached_property
    def chosen(self) -> Problem:
        """The problem with only the chosen modes, so that its durations and needs are by task."""
        return self.problem.in_modes(
            np.zeros(len(self.start), int) if self.mode is None else np.clip(self.mode, 0, self.problem.mode_count - 1)
        )

    @cached_property
    def end(self) -> Float[np.ndarray, " tasks"]:
        return self.start + self.chosen.duration

    @property
    def makespan(self) -> float:
        return float(np.nanmax(self.end, initial=0))

    @property
    def objective(self) -> ObjectiveName:
        return self.problem.objective

    @cached_property
    def cost(self) -> float:
        """The objective's value."""
        if self.objective == "makespan":
            return self.makespan
        due, weight = self.problem.charges()
        return float(np.nansum(weight * np.maximum(0, self.end - due)))

    @property
    def lateness(self) -> Float[np.ndarray, " tasks"]:
        """How long after its due time each task ends, or 0; NaN if it has none."""
        late = self.end - (self.problem.dates.due if self.problem.dates else np.nan)
        return np.where(late <= self.tolerance, 0, late)

    @cached_property
    def tolerance(self) -> float:
        return tolerance(self.chosen.duration, self.start, self.makespan)

    @property
    def optimal(self) -> bool:
        """Whether the cost is proven to be the least possible."""
        return self.lower_bound is not None and self.cost <= self.lower_bound

    @property
    def legal(self) -> bool:
        """Whether it keeps every rule. `score` lists the faults."""
        from tpuml.scheduling.checking import find_faults

        return not find_faults(self)

    def _headline(self) -> dict[str, Any]:
        figures = {"makespan": self.makespan, self.objective: self.cost, "lower_bound": self.lower_bound}
        return {"name": self.problem.name, **figures}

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
