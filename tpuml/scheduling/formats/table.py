"""A task table, as a spreadsheet saves it."""

import math
import re
import warnings
from collections.abc import Mapping

from tpuml.core.errors import InputError, listed, option
from tpuml.core.io import tables
from tpuml.scheduling.tasks import Task

_REQUIRED = ("id", "duration")
_NOT_MODELLED = re.compile(r"release|deadline|^due|set.?up|changeover|earliest|latest|not.?before|^lag|alternative")
_OTHER_NAMES = {
    "after": re.compile(r"pred|depend|before$|successor|prereq|parent"),
    "machine": re.compile(r"machines$"),
}


def recognises(text: str) -> bool:
    return bool(re.search(r"(?im)^(?=.*\bid\b)(?=.*\bduration\b)[^#\n]*[,;\t]", text[:2000]))


def parse(text: str, capacity: Mapping[str, float], source: str) -> tuple[list[Task], dict[str, float]]:
    header, rows = tables.from_csv(text, _REQUIRED)
    pools = {name.lower(): name for name in capacity}
    column = _columns(header, rows, pools, source)
    _refuse_mixed_marks(rows, [position for name, position in column.items() if name in ("duration", *pools)])
    tasks = []
    machines: dict[str, str] = {}
    for line, cells in rows:
        cell = {name: cells[position] for name, position in column.items()}
        if not cell["id"]:
            raise InputError(f"line {line} has no id; give the task one, or remove the row")
        needs = {
            name: tables.typed_number(cell[key], f"{name} on line {line}")
            for key, name in pools.items()
            if cell.get(key)
        }
        if machine := cell.get("machine"):
            if re.search(r"[,;|]| or ", machine):
                raise InputError(
                    f"line {line} gives a choice of machines, {machine!r}; write it as `modes` in task-graph JSON"
                )
            # Spellings that differ only in letter case are one machine.
            needs[machines.setdefault(machine.lower(), pools.get(machine.lower(), machine))] = 1
        after = [name.strip() for name in re.split(r"[,;]", cell.get("after", "")) if name.strip() not in ("", "-")]
        tasks.append(
            Task(cell["id"], tables.typed_number(cell["duration"], f"the duration on line {line}"), needs, after)
        )
    if _is_total(tasks):
        tasks.pop()
    return tasks, dict.fromkeys([*machines.values(), *(name for key, name in pools.items() if key in column)], 1.0)


def _is_total(tasks: list[Task]) -> bool:
    """Whether the last row only adds up the others."""
    if len(tasks) < 2 or tasks[-1].after or not re.fullmatch(r"(?i)(grand )?(total|sum)s?:?", tasks[-1].id):
        return False
    return math.isclose(tasks[-1].duration or 0, sum(task.duration or 0 for task in tasks[:-1]), rel_tol=1e-3)


def _refuse_mixed_marks(rows: list[tuple[int, list[str]]], numeric: list[int]) -> None:
    numbers = [(line, cells[position]) for line, cells in rows for position in numeric]
    if any("," in word for _, word in numbers):
        for line, word in numbers:
            if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", word):
                raise InputError(
                    f"line {line} has {word!r} among decimal commas; if the point marks thousands, drop it"
                )


def _columns(
    header: list[str], rows: list[tuple[int, list[str]]], pools: Mapping[str, str], source: str
) -> dict[str, int]:
    """Where each column that is read stands. Those that would change the problem if they were skipped are refused."""
    column: dict[str, int] = {}
    unused = []
    keys = [title.lower() for title in header]
    for position, (title, key) in enumerate(zip(header, keys, strict=True)):
        if key in (*_REQUIRED, "after", "machine", *pools):
            if column.setdefault(key, position) != position:
                raise InputError(f"has two columns named {title!r}; keep one")
        elif any(cells[position] for _, cells in rows):
            if _NOT_MODELLED.search(key):
                raise InputError(
                    f"the column {title!r} is a constraint that tables do not take; remove it, or write task-graph JSON"
                )
            for proper, pattern in _OTHER_NAMES.items():
                if proper not in keys and pattern.search(key):
                    raise InputError(f"the column {title!r} would be ignored; call it {proper!r}, or remove it")
            unused.append(title)
    if unused:
        warnings.warn(
            f"{source}: unused columns: {listed(unused, 20)} ({option('capacity')} makes one a resource)", stacklevel=4
        )
    return column
