"""Tasks as a user describes them, and the checks that each can be put to alone."""

import graphlib
import math
import numbers
from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal, get_args

import numpy as np

from tpuml.core.errors import InputError, listed
from tpuml.core.values import several

MAX_NUMBER = 1e100
LinkKind = Literal["end-start", "start-start", "end-end", "start-end"]
KINDS = get_args(LinkKind)


@dataclass(frozen=True)
class Mode:
    """One way to run a task."""

    duration: float
    needs: Mapping[str, float] = field(default_factory=dict)
    """The amount of each resource that the task holds while it runs."""


@dataclass(frozen=True)
class Link:
    """What a task waits for."""

    task: str
    """The earlier task."""
    kind: LinkKind = "end-start"
    """Which of the earlier task's ends it joins to which of the later one's."""
    lag: float = 0
    """The least time between the two. It may be negative."""
    data: float = 0
    """Between different processors, the link also waits for this over their bandwidth."""


@dataclass(frozen=True)
class Task:
    """One task, as a user describes it. `Problem.from_tasks` also takes integers as ids, and one id as `after`."""

    id: str
    duration: float | None = None
    needs: Mapping[str, float] = field(default_factory=dict)
    """The amount of each resource that it holds while it runs."""
    after: Sequence[str | Link] = ()
    """The tasks that must end before it starts, and other links."""
    _: KW_ONLY
    modes: Sequence[Mode] = ()
    """The ways to run it, in place of `duration` and `needs`."""
    release: float = 0
    """Its earliest start."""
    start: float | None = None
    """A start that may not move."""
    due: float | None = None
    weight: float = 1
    """The cost of each unit of time past `due`; or for the objective completion, of each until its end."""
    family: str | None = None
    """What set-up times depend on."""
    job: str | None = None
    name: str | None = None
    """Like `job`, a label for pictures and output."""

    @property
    def ways(self) -> Sequence["Mode | Task"]:
        """Its modes; without any, the task is its own."""
        return self.modes or (self,)

    def also_needing(self, needs: Mapping[str, float]) -> "Task":
        """In every mode, unless that names the resource itself."""
        if self.modes:
            return replace(self, modes=[Mode(mode.duration, {**needs, **mode.needs}) for mode in self.modes])
        return replace(self, needs={**needs, **self.needs})


def earlier(link: str | Link) -> str:
    return link if isinstance(link, str) else link.task


def with_text_ids(task: Task) -> Task:
    is_plain = isinstance(task.after, list | tuple) and type(task.needs) is dict and task.modes == ()
    if is_plain and all(type(name) is str for name in (task.id, *task.after, *task.needs)):
        return task
    after = [] if task.after is None else several(task.after)
    modes = [] if task.modes is None else several(task.modes)
    if not all(isinstance(mode, Mode) for mode in modes):
        raise InputError(f"the modes of task {task.id!r} are {task.modes!r}; give a list of `Mode`")
    return replace(
        task,
        id=str(task.id),
        needs=needs_of(task.id, task.needs),
        after=list(map(_text_link, after)),
        modes=[Mode(mode.duration, needs_of(task.id, mode.needs)) for mode in modes],
    )


def _text_link(link: Any) -> str | Link:
    """One that is no more than its task is that task's id."""
    if not isinstance(link, Link):
        return str(link)
    is_plain = (link.kind, link.lag, link.data) == ("end-start", 0, 0)
    return str(link.task) if is_plain else Link(str(link.task), link.kind, link.lag, link.data)


def needs_of(task: object, needs: Any) -> Mapping[str, float]:
    return by_resource_name({} if needs is None else needs, f"the needs of task {task!r}")


def by_resource_name(amounts: Any, what: str) -> dict[str, Any]:
    if not hasattr(amounts, "items"):
        raise InputError(f"{what} are {amounts!r}; map each name to its value, as in {{'cpu': 1}}")
    named = {str(name): amount for name, amount in amounts.items()}
    if len(named) < len(amounts):
        raise InputError(f"{what} have one name both as text and as a number; keep one")
    return named


def check_number(value: Any, what: str, least: float = 0) -> None:
    if not isinstance(value, float | int | numbers.Number | np.ndarray):
        raise InputError(f"{what} is {value!r}; give a number")
    if not (math.isfinite(value) and least <= float(value) <= MAX_NUMBER):  # type: ignore[arg-type]
        raise InputError(f"{what} is {value}; write a number from {least:g} to {MAX_NUMBER:g}")


def check(task: Task, by_id: Mapping[str, Task], resources: Mapping[str, float]) -> None:
    if task.modes and (task.duration is not None or task.needs):
        raise InputError(f"task {task.id!r} has modes, and also a duration or needs; put those in each mode")
    for way in task.ways:
        _check_way(task.id, way, resources)
    for link in task.after:
        if earlier(link) not in by_id:
            raise InputError(
                f"task {task.id!r} comes after {earlier(link)!r}, which is not a task; add it or fix the id"
            )
        if isinstance(link, Link):
            _check_link(link, f"the link from {link.task!r} to {task.id!r}")
    if task.release != 0:
        check_number(task.release, f"the release of task {task.id!r}")
    if task.weight != 1:
        check_number(task.weight, f"the weight of task {task.id!r}")
    if task.due is not None:
        check_number(task.due, f"the due time of task {task.id!r}", -MAX_NUMBER)
    if task.start is not None:
        check_number(task.start, f"the fixed start of task {task.id!r}")
        if free := [earlier(link) for link in task.after if by_id[earlier(link)].start is None]:
            raise InputError(
                f"task {task.id!r} has a fixed start, but comes after {listed(free)} without one, which would be a "
                "hard deadline; fix those starts too, or give this task a release and a due time instead"
            )


def _check_way(task: str, way: Mode | Task, resources: Mapping[str, float]) -> None:
    check_number(way.duration, f"the duration of task {task!r}")
    for resource, amount in way.needs.items():
        if resource not in resources:
            raise InputError(f"task {task!r} needs {resource!r}, which has no capacity; list it as a resource")
        check_number(amount, f"the need of task {task!r} for {resource!r}")
        if amount > resources[resource]:
            raise InputError(
                f"task {task!r} needs {amount:g} of {resource!r}, whose capacity is {resources[resource]:g}; "
                "lower the need or raise the capacity"
            )


def _check_link(link: Link, what: str) -> None:
    if link.kind not in KINDS:
        raise InputError(f"{what} is of the kind {link.kind!r}; choose from {', '.join(KINDS)}")
    check_number(link.lag, f"the lag of {what}", -MAX_NUMBER)
    check_number(link.data, f"the data of {what}")


def check_acyclic(before: Mapping[str, Collection[str]]) -> None:
    try:
        graphlib.TopologicalSorter(before).prepare()
    except graphlib.CycleError as error:
        raise InputError(
            f"the tasks {listed(error.args[1][:-1], most=20)} wait for each other in a cycle; remove one of its links"
        ) from None
