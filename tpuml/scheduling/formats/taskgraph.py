"""tpuml's own task-graph JSON."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

import msgspec

from tpuml.core.errors import InputError
from tpuml.core.io import outputs
from tpuml.core.io.tables import plain
from tpuml.scheduling.calendars import Clock
from tpuml.scheduling.tasks import Link, Mode, Task
from tpuml.scheduling.types import Problem

T = TypeVar("T")
KIND = outputs.Kind("a task graph", (".json",), outputs.starting_with(r'(?s).*"(resources|duration)"\s*:'))
_NOT_MODELLED = {
    r"deadline|latest|max.?lag|not.?after": "hard deadlines; give a `due` time, with the objective tardiness",
    r"no.?wait": "no-wait links",
    r"blocking|buffer": "blocking",
    r"consum|non.?renew|stock|inventory": "consumable resources",
}


class Parsed(NamedTuple):
    """The arguments of `Problem.from_tasks`, and what their times mean."""

    tasks: list[Task]
    resources: dict[str, float]
    keywords: Mapping[str, Any] = {}
    clock: Clock | None = None


class _Mode(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    duration: float
    needs: dict[str, float] | None = None


class _Link(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    task: str | int
    kind: str | None = None
    lag: float | None = None
    data: float | None = None


class _Task(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    id: str | int
    duration: float | None = None
    needs: dict[str, float] | None = None
    after: list[str | int | _Link] | None = None
    modes: list[_Mode] | None = None
    release: float | None = None
    start: float | None = None
    due: float | None = None
    weight: float | None = None
    family: str | int | None = None
    job: str | int | None = None
    name: str | int | None = None


class _Graph(msgspec.Struct, forbid_unknown_fields=True):
    tasks: list[_Task]
    resources: dict[str, float] | None = None
    objective: str | None = None
    setups: dict[str, dict[str, dict[str, float]]] | None = None
    breaks: dict[str, list[tuple[float, float]]] | None = None
    bandwidth: dict[str, dict[str, float]] | None = None


def parse_json(text: str) -> dict[str, Any]:
    """A JSON object in which no key is given twice. Whole lines may be comments."""
    try:
        document = json.loads(re.sub(r"(?m)^[ \t]*(//|#).*", "", text), object_pairs_hook=_unique_keys)
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"is not JSON: {error}") from None
    if not isinstance(document, dict):
        raise InputError('should be a JSON object with a list of "tasks"')
    return document


def convert(document: Any, kind: type[T], remedy: str) -> T:
    """A JSON value as a typed record."""
    try:
        return msgspec.convert(document, kind, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{str(error).replace('$.', '')}; {remedy}") from None


def parse(document: dict[str, Any]) -> Parsed:
    remedy = f"a task graph has {', '.join(_Graph.__struct_fields__)}; and a task {', '.join(_Task.__struct_fields__)}"
    try:
        graph = convert(document, _Graph, remedy)
    except InputError as error:
        for pattern, what in _NOT_MODELLED.items():
            if re.search(rf"(?i)unknown field `[^`]*({pattern})", str(error)):
                raise InputError(f"{str(error).removesuffix(remedy)}tpuml does not model {what}") from None
        raise
    keywords = {
        "objective": (graph.objective or "makespan").lower(),
        "setups": graph.setups,
        "breaks": graph.breaks,
        "bandwidth": graph.bandwidth,
    }
    return Parsed(list(map(_task, graph.tasks)), graph.resources or {}, keywords)


def _task(task: _Task) -> Task:
    if task.duration is None and not task.modes:
        raise InputError(f"task {task.id!r} has no `duration` and no `modes`; give one of them")
    return Task(
        id=str(task.id),
        duration=task.duration,
        needs=task.needs or {},
        after=[_link(link) if isinstance(link, _Link) else str(link) for link in task.after or ()],
        modes=[Mode(mode.duration, mode.needs or {}) for mode in task.modes] if task.modes else (),
        release=task.release or 0,
        start=task.start,
        due=task.due,
        weight=1 if task.weight is None else task.weight,
        family=task.family,  # type: ignore[arg-type]
        job=task.job,  # type: ignore[arg-type]
        name=task.name,  # type: ignore[arg-type]
    )


def _link(link: _Link) -> Link:
    kind: Any = (link.kind or "end-start").lower()
    return Link(str(link.task), kind, link.lag or 0, link.data or 0)


def dump(problem: Problem) -> str:
    resources = dict(zip(problem.resources, problem.capacity.tolist(), strict=True))
    return one_entry_a_line(
        _written({"resources": resources, **problem.keywords()}), "tasks", _written(problem.tasks())
    )


def _written(value: Any) -> Any:
    """As JSON holds it: whole numbers as integers, and records without the fields that are at their defaults."""
    if isinstance(value, float):
        return plain(value)
    if isinstance(value, list):
        return list(map(_written, value))
    if isinstance(value, dict):
        return {key: _written(entry) for key, entry in value.items()}
    if isinstance(value, str | int):
        return value
    defaults = vars(type(value))
    own = vars(value).items()
    kept = {key: _written(entry) for key, entry in own if key not in defaults or entry != defaults[key]}
    if "modes" in kept:
        del kept["needs"]
    return kept


def one_entry_a_line(head: dict[str, Any], key: str, entries: list[Any]) -> str:
    """A JSON object whose last value, a long list, is easy to read and to compare."""
    lines = b",\n".join(b" " + msgspec.json.format(msgspec.json.encode(entry), indent=0) for entry in entries).decode()
    return f'{json.dumps(head)[:-1]}, "{key}": [\n{lines}\n]}}\n'


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values = dict(pairs)
    if len(values) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise InputError(f"the key {key!r} is given twice in one object; keep one")
    return values
