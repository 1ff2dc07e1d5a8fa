"""Jobs and their steps. Rows with the same job and step are one task's modes."""

import re
from collections import defaultdict
from itertools import pairwise

from tpuml.core.errors import InputError
from tpuml.scheduling.formats.table.columns import folded
from tpuml.scheduling.formats.table.rows import Entry
from tpuml.scheduling.tasks import Link

_SHARED = ("family", "release", "due", "start", "weight")


def chained(entries: list[Entry], due_title: str) -> list[Entry]:
    """Each step follows the next lower one of its job."""
    jobs: dict[str, dict[float, Entry]] = defaultdict(dict)
    kept = []
    merged = {}
    for entry in entries:
        if entry.step is None:
            if entry.job is not None and entry.modes[0].duration:
                raise InputError(f"line {entry.line} has a job but no step; give it one")
            kept.append(entry)
        elif entry.job is None:
            raise InputError(f"line {entry.line} has a step but no job; name the job on each of its rows")
        elif (first := jobs[entry.job].setdefault(entry.step, entry)) is entry:
            kept.append(entry)
        else:
            _merge(first, entry)
            merged[entry.id] = first.id
    for entry in kept if merged else ():
        entry.after = [Link(merged.get(own.task, own.task), own.kind, own.lag) for own in entry.after]
    for steps in jobs.values():
        route = [steps[step] for step in sorted(steps)]
        for earlier, later in pairwise(route):
            if all(link.task != earlier.id for link in later.after):  # a link of its own may let the two overlap
                later.after.append(Link(earlier.id))
        _charge_last(route, due_title)
    return kept


def _merge(first: Entry, other: Entry) -> None:
    if any(mode.needs == own.needs for mode in other.modes for own in first.modes):
        raise InputError(
            f"lines {first.line} and {other.line} have the same job, step and machine; remove or renumber one"
        )
    for key in _SHARED:
        if len(values := {getattr(first, key), getattr(other, key)} - {None}) > 1:
            raise InputError(f"lines {first.line} and {other.line} are one step, but differ in {key}; make them agree")
        setattr(first, key, next(iter(values), None))
    first.modes += other.modes
    first.after += other.after


def _charge_last(route: list[Entry], due_title: str) -> None:
    """A due date that all of a job's rows repeat is the job's, and counts once."""
    dues = [entry.due for entry in route if entry.due is not None]
    last = route[-1]
    is_orders = re.search(r"order|job|delivery", folded(due_title))
    if len(route) > 1 and len(dues) == 1 and route[0].due is not None and not is_orders:
        raise InputError(
            f"the due date on line {route[0].line} could be that step's or its job's; repeat it on all of the job's "
            "rows, or give the other steps their own"
        )
    if len(set(dues)) == 1 and (len(dues) == len(route) or is_orders):
        for entry in route:
            entry.due = dues[0] if entry is last else None
    if last.weight is None and len(weights := {entry.weight for entry in route} - {None}) == 1:
        [last.weight] = weights
