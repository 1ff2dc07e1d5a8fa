"""tpuml's own task-graph JSON."""

import json
import re
from collections import Counter
from typing import Any, TypeVar

import msgspec

from tpuml.core.errors import InputError
from tpuml.core.io import outputs
from tpuml.core.io.tables import plain
from tpuml.scheduling.types import Problem, Task

T = TypeVar("T")
KIND = outputs.Kind("a task graph", (".json",), outputs.starting_with(r'(?s).*"(resources|duration)"\s*:'))


class _Task(msgspec.Struct, forbid_unknown_fields=True):
    id: str | int
    duration: float
    needs: dict[str, float] | None = None
    after: list[str | int] | None = None


class _Graph(msgspec.Struct, forbid_unknown_fields=True):
    tasks: list[_Task]
    resources: dict[str, float] | None = None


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


def parse(document: dict[str, Any]) -> tuple[list[Task], dict[str, float]]:
    remedy = "tpuml models only `resources`, and `tasks` with `id`, `duration`, `needs` and `after`"
    graph = convert(document, _Graph, remedy)
    tasks = [Task(str(t.id), t.duration, t.needs or {}, [str(before) for before in t.after or ()]) for t in graph.tasks]
    return tasks, graph.resources or {}


def dump(problem: Problem) -> str:
    resources = dict(zip(problem.resources, map(plain, problem.capacity), strict=True))
    tasks = [
        {
            "id": t.id,
            "duration": plain(t.duration),
            "needs": {r: plain(n) for r, n in t.needs.items()},
            "after": t.after,
        }
        for t in problem.tasks()
    ]
    return one_entry_a_line({"resources": resources}, "tasks", tasks)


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
