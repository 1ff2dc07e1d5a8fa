"""Set-up times as a second table: a matrix from the family at the left to that on top, or `from`, `to` and `time`.

With a column of machines each has its own. Without one, they hold for the first machine of every task with a family.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tpuml.core.errors import InputError, listed
from tpuml.core.io.tables import Sheet
from tpuml.scheduling.formats.table import times as timing
from tpuml.scheduling.formats.table.columns import ROLES, folded, is_blank, split_title
from tpuml.scheduling.formats.table.rows import Entry
from tpuml.scheduling.formats.table.times import Times

SHEET = re.compile(r"(?i)(set.?up|change.?over)s?( times?| matrix)?")


class Change(NamedTuple):
    line: int
    machine: str
    earlier: str
    later: str
    time: str
    unit: str
    """Of a bare time, if the header gives one."""


def is_header(cells: list[str]) -> bool:
    return bool(any(cells[1:])) and (
        not cells[0] or bool(re.match(rf"from|family|set.?up|{ROLES['machine']}", folded(cells[0])))
    )


def changes(sheet: Sheet) -> Iterator[Change]:
    titles = [split_title(title) for title in sheet.header]
    named = {words.removesuffix(" family"): position for position, (words, _) in enumerate(titles)}
    machine = next((at for at, (words, _) in enumerate(titles[:3]) if re.fullmatch(ROLES["machine"], words)), None)
    others = [position for position in range(len(titles)) if position != machine]
    is_list = {"from", "to"} <= named.keys()
    used = [at for at in others if any(row.cells[at] for row in sheet.rows)]
    values = [at for at in used if at not in (named["from"], named["to"])] if is_list else others[1:]
    if is_list and len(values) != 1:
        raise InputError("the set-ups should have the columns from, to and time, and may have machine")
    for line, cells in sheet.rows:
        for at in values:
            earlier, later = (
                (cells[named["from"]], cells[named["to"]]) if is_list else (cells[others[0]], sheet.header[at])
            )
            if not (earlier and later) and not is_blank(cells[at]):
                raise InputError(f"line {line} of the set-ups has a time without its two families; name them")
            if earlier and later:
                unit = timing.unit_named(titles[at if is_list else others[0]][1])
                time = "0" if is_blank(cells[at]) else cells[at]
                yield Change(line, "" if machine is None else cells[machine], earlier, later, time, unit)


def by_machine(found: list[Change], entries: list[Entry], times: Times) -> dict[str, dict[str, dict[str, float]]]:
    """Every family that meets a machine with set-ups must be among them."""
    families = {folded(entry.family): entry.family for entry in entries if entry.family}
    if not families:
        raise InputError("has set-ups, but no task has a family; add that column")
    meeting: dict[str, set[str]] = defaultdict(set)
    leading: dict[str, None] = {}
    for entry in entries:
        for needs in (mode.needs for mode in entry.modes if entry.family and mode.needs):
            leading[next(iter(needs))] = None
            for name in needs:
                meeting[name].add(str(entry.family))
    machines = {folded(name): name for entry in entries for mode in entry.modes for name in mode.needs}
    tables: dict[str, dict[str, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
    for change in found:
        where = f"line {change.line} of the set-ups"
        if change.machine and folded(change.machine) not in machines:
            raise InputError(f"{where} names {change.machine!r}, which no task needs; correct or remove it")
        earlier, later = (families.get(folded(name), name) for name in (change.earlier, change.later))
        time = times.length(change.time, f"the time on {where}", change.unit)
        if tables[machines.get(folded(change.machine), "")][earlier].setdefault(later, time) != time:
            raise InputError(f"{where} gives a second time from {earlier!r} to {later!r}; keep one")
    common = tables.pop("", None)
    setups = {**(dict.fromkeys(leading, common) if common else {}), **tables}
    for name, table in setups.items():
        if missing := sorted(meeting[name] - {*table, *(family for row in table.values() for family in row)}):
            raise InputError(
                f"the set-ups of {name!r} lack the family {listed(missing)}; add it, with 0 if it needs none"
            )
    return setups
