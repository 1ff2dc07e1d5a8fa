"""Summary rows, which only group the rows below them. What they wait for, each of their tasks does."""

from dataclasses import replace

from tpuml.core.errors import InputError
from tpuml.core.io import tables
from tpuml.scheduling.formats.table.columns import Columns, folded, is_blank
from tpuml.scheduling.formats.table.rows import Entry
from tpuml.scheduling.tasks import Link, Mode, check_acyclic

_DEEPEST = 50


def parents(columns: Columns, entries: list[Entry], rows: dict[str, int]) -> list[int | None]:
    """Each row's summary: by its column of parents, of outline levels or of outline numbers."""
    if columns.roles["parent"]:
        found = [
            None if is_blank(cell) else rows.get(cell, rows.get(folded(cell), -1)) for cell in columns.cells("parent")
        ]
        if -1 in found:
            raise InputError(f"the parent on line {entries[found.index(-1)].line} is not one row's id; correct it")
        check_acyclic(
            {entry.id: [] if own is None else [entries[own].id] for entry, own in zip(entries, found, strict=True)}
        )
        return found
    if not columns.roles["level"]:
        numbered = {number: row for row, number in enumerate(columns.cells("outline")) if number}
        return [numbered.get(number.rpartition(".")[0]) for number in columns.cells("outline")]
    found = []
    above: list[tuple[float, int]] = []
    for row, cell in enumerate(columns.cells("level")):
        level = tables.typed_number(cell, f"the outline level on line {entries[row].line}")
        while above and above[-1][0] >= level:
            above.pop()
        found.append(above[-1][1] if above else None)
        above.append((level, row))
    return found


def without_summaries(entries: list[Entry], parent: list[int | None]) -> list[Entry]:
    """One that is due, or that a task waits for, stays as a milestone after its tasks."""
    members: dict[int, list[Entry]] = {row: [] for row in parent if row is not None}
    for row, entry in enumerate(entries):
        above = None if row in members else parent[row]
        for depth in range(_DEEPEST + 1):
            if above is None:
                break
            if depth == _DEEPEST:
                raise InputError(f"line {entry.line} is under more than {_DEEPEST} summaries; flatten the outline")
            summary = entries[above]
            members[above].append(entry)
            entry.after += summary.after
            entry.job = entry.job or summary.job or summary.name or summary.id
            if summary.release:
                entry.release = max(entry.release or 0, summary.release)
            above = parent[above]
    awaited = {link.task for entry in entries for link in entry.after}
    started = {link.task for entry in entries for link in entry.after if link.kind.startswith("start")}
    kept = []
    for row, entry in enumerate(entries):
        if row not in members:
            kept.append(entry)
            continue
        _check(entry, entry.id in started)
        if entry.id in awaited or entry.due is not None:
            after = [Link(member.id) for member in members[row]]
            kept.append(replace(entry, modes=[Mode(0)], after=after, job=entry.job or entry.name or entry.id))
    return kept


def _check(summary: Entry, is_start_awaited: bool) -> None:
    faults = {
        "has resources": any(mode.needs for mode in summary.modes),
        "has a fixed start": summary.start is not None,
        "has a link to its finish": any(link.kind.endswith("end") for link in summary.after),
        "has a link from its start": is_start_awaited,
    }
    for fault, found in faults.items():
        if found:
            raise InputError(f"line {summary.line} is a summary, and {fault}; give that to its tasks instead")
