"""From a table's cells to tasks."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, get_args

from tpuml.core.errors import InputError, option
from tpuml.core.io.tables import plain
from tpuml.core.values import several
from tpuml.scheduling.calendars import USUAL_WEEK, Clock, Week
from tpuml.scheduling.formats import dates
from tpuml.scheduling.formats.table import columns as roles
from tpuml.scheduling.formats.table import links, outline, routing, rows, setups, sheets
from tpuml.scheduling.formats.table import times as timing
from tpuml.scheduling.formats.table.columns import Columns, folded, is_blank
from tpuml.scheduling.formats.table.machines import Machines
from tpuml.scheduling.formats.table.rows import Entry
from tpuml.scheduling.formats.table.times import Times
from tpuml.scheduling.formats.taskgraph import Parsed
from tpuml.scheduling.settings import DateOrder, Table, Unit
from tpuml.scheduling.tasks import Link, Task

_LENGTHS = ("duration", "setup")
_POINTS = ("release", "due", "fixed start", "constraint date")


def parse(path: Path, text: str, capacity: Mapping[str, float], table: Table) -> Parsed:
    """`text` is empty for a workbook."""
    named = _named_columns(table)
    ignored = {folded(str(title)) for title in several(table.ignore)}
    sheet, changing = sheets.tasks_and_setups(path, text, lambda cells: roles.is_header(cells, named), ignored)
    if table.setups:
        if changing:
            raise InputError(f"has a sheet of set-ups, and {option('setups')} gives others; keep one")
        changing = sheets.setups_in(table.setups)
    changes = list(setups.changes(changing)) if changing else []
    columns = Columns(sheet, named, ignored, capacity)
    rows.refuse_unclear(columns)
    rows.drop_total(columns)
    timing.refuse_unclear_points(_numbers(columns), sheet.separator)
    if changing:
        timing.refuse_unclear_points([(own.line, own.time) for own in changes], changing.separator)
    times = _times(columns, changes, table)
    machines = Machines(capacity)
    entries = _entries(columns, times, machines)
    keywords: dict[str, Any] = {"setups": setups.by_machine(changes, entries, times)} if changing else {}
    if any(entry.due is not None for entry in entries):
        keywords["objective"] = "tardiness"
    resources = dict.fromkeys([*machines.names.values(), *columns.pools], 1.0)
    return Parsed(list(map(_task, entries)), resources, keywords, times.clock)


def _named_columns(table: Table) -> dict[str, list[str]]:
    named: dict[str, list[str]] = {}
    for role, titles in table.column.items():
        if (known := re.sub(r"[_-]", " ", folded(role))) not in roles.ROLES:
            raise InputError(f"there is no role {role!r} for {option('column')}; choose from {', '.join(roles.ROLES)}")
        named[known] = list(map(str, several(titles)))
    return named


def _cells(columns: Columns, wanted: Iterable[str]) -> list[str]:
    return [cell for role in wanted if columns.roles[role] for cell in columns.cells(role) if not is_blank(cell)]


def _numbers(columns: Columns) -> list[tuple[int, str]]:
    """The cells that may hold numbers, with their lines."""
    positions = [at for role in (*_LENGTHS, *_POINTS, "weight") for at in columns.roles[role]]
    cells = ((line, cells[at]) for line, cells in columns.sheet.rows for at in (*positions, *columns.pools.values()))
    return [(line, cell) for line, cell in cells if not cell.isdecimal() and not dates.is_date(cell)]


def _times(columns: Columns, changes: list[setups.Change], table: Table) -> Times:
    """In hours; or in days, where no length is given in less."""
    for keyword, kind in (("unit", Unit), ("date_order", DateOrder)):
        if (value := getattr(table, keyword)) not in (None, *get_args(kind)):
            raise InputError(f"{option(keyword)} is {value!r}; choose from {', '.join(get_args(kind))}")
    typed = timing.units_in(_cells(columns, ["duration"]))
    sole = next(iter(typed)) if len(typed) == 1 else ""
    bare = table.unit or rows.header_unit(columns, "duration") or sole
    units = {unit or change.unit or bare for change in changes for unit in timing.units_in([change.time])}
    for role in _LENGTHS:
        units |= {unit or rows.header_unit(columns, role) or bare for unit in timing.units_in(_cells(columns, [role]))}
    if table.begin is None and table.holidays:
        raise InputError(f"{option('holidays')} needs a date to count from; give {option('begin')}")
    if table.begin is not None and table.work is None:
        raise InputError(f"{option('begin')} needs the working hours; give them as {option('work', USUAL_WEEK)}")
    week = Week.parse(USUAL_WEEK if table.work is None else table.work)
    if not bare and typed <= {""}:
        if table.begin is not None or table.work is not None:
            raise InputError(f"its durations have no unit, which a calendar needs; give it with {option('unit')}")
        return Times(None, "")
    day_first = table.date_order == "day-first" if table.date_order else None
    if day_first is None and table.begin is not None:
        day_first = dates.shown_order(_cells(columns, [*_POINTS, "start", "finish"]))
    clock = Clock(
        unit="days" if (units or {bare}) <= {"days", "weeks"} else "hours",
        week=week,
        begin=None if table.begin is None else dates.moment_of(table.begin, option("begin"), day_first),
        holidays=dates.holidays(table.holidays, day_first) if table.holidays else (),
        day_first=day_first,
    )
    return Times(clock, bare)


def _entries(columns: Columns, times: Times, machines: Machines) -> list[Entry]:
    reader = rows.Reader(columns, times, machines)
    entries = list(map(reader.entry, columns.sheet.rows))
    _identify(columns, entries)
    by_name = _rows_by_name(columns, entries)
    for row, (line, cells) in enumerate(columns.sheet.rows):
        for role in ("after", "before"):
            for found in (own for at in columns.roles[role] for own in links.references(cells[at], line, by_name)):
                earlier, later = (found.row, row) if role == "after" else (row, found.row)
                lag = found.sign * times.length(found.lag, f"a lag on line {line}") if found.lag else 0
                entries[later].after.append(Link(entries[earlier].id, found.kind, lag))
    entries = outline.without_summaries(entries, outline.parents(columns, entries, by_name))
    for entry in entries:
        if not entry.modes:
            raise InputError(f"line {entry.line} has no duration; give it one, which may be 0, or remove the row")
    return routing.chained(entries, columns.title("due")) if columns.roles["step"] else entries


def _identify(columns: Columns, entries: list[Entry]) -> None:
    """Without a column of ids, a row goes by its job and step, its name, its job, or else its place."""
    is_linked = any(columns.roles[role] for role in ("after", "before", "step"))
    jobs = Counter(entry.job for entry in entries)
    if columns.roles["job"] and not (is_linked or columns.roles["id"]) and len(jobs) < len(entries):
        raise InputError("does not say in which order a job's rows run; add a column `step` or `after`, or one of ids")
    if columns.roles["id"]:
        for entry in entries:
            if not entry.id:
                raise InputError(f"line {entry.line} has no id; give the task one, or remove the row")
        return
    names = Counter(entry.name for entry in entries)
    for place, entry in enumerate(entries, 1):
        if entry.job is not None and entry.step is not None:
            entry.id = f"{entry.job}-{plain(entry.step)}"
        elif entry.name is not None and names[entry.name] == 1:
            entry.id = entry.name
        else:
            entry.id = entry.job if entry.job is not None and jobs[entry.job] == 1 else f"row {place}"


def _rows_by_name(columns: Columns, entries: list[Entry]) -> dict[str, int]:
    """An id counts before an outline number or a name, and its exact spelling before others."""
    found: dict[str, int] = {}
    if not any(columns.roles[role] for role in ("after", "before", "parent")):
        return found
    ids = [entry.id for entry in entries]
    names = [entry.name or "" for entry in entries]
    for words in (
        map(folded, names),
        names,
        columns.cells("other id"),
        columns.cells("outline"),
        map(folded, ids),
        ids,
    ):
        own: dict[str, int] = {}
        for row, word in enumerate(words):
            if word and ((first := own.setdefault(word, row)) == links.SEVERAL or ids[first] != ids[row]):
                own[word] = links.SEVERAL
        found |= own
    return found


def _task(entry: Entry) -> Task:
    ways: dict[str, Any] = {"modes": entry.modes} if len(entry.modes) > 1 else vars(entry.modes[0])
    return Task(
        entry.id,
        **ways,
        after=[link if link.lag or link.kind != "end-start" else link.task for link in entry.after],
        release=entry.release or 0,
        start=entry.start,
        due=entry.due,
        weight=1 if entry.weight is None else entry.weight,
        family=entry.family,
        job=entry.job,
        name=entry.name,
    )
