"""What is settled before solving: tasks with a fixed start, and an earlier schedule up to the present time."""

import warnings
from dataclasses import replace
from datetime import date
from typing import NamedTuple

import numpy as np

from tpuml.core.errors import InputError, listed, option
from tpuml.core.io import files, tables
from tpuml.scheduling import terms
from tpuml.scheduling.checking import broken_rules, find_faults
from tpuml.scheduling.engine import packing
from tpuml.scheduling.engine.graphs import delayed_paths
from tpuml.scheduling.engine.instance import Instance, Plan, build
from tpuml.scheduling.formats import dates as calendar
from tpuml.scheduling.formats import schedules
from tpuml.scheduling.tasks import check_number
from tpuml.scheduling.types import PRECISION, Problem, Schedule, shortest


class Remainder(NamedTuple):
    """A problem as far as it is still open."""

    problem: Problem
    """What has started is fixed, in its one mode, and the rest is released at the present time."""
    loose: Problem
    """The same, but for a predecessor that a negative lag lets start later: it is fixed above, and free here."""
    earlier: Schedule | None
    """Of `problem`."""
    dropped: np.ndarray
    """How many modes each task has lost before its first."""


def checked_instance(problem: Problem) -> Instance:
    """Fixed tasks that break a rule are refused."""
    instance = packing.settled(build(problem))
    if problem.dates and instance.extras and len(instance.extras.fixed):
        fixed = Schedule(problem, problem.dates.fixed, mode=instance.usual - problem.mode_offset)
        if faults := broken_rules(fixed):
            raise InputError(f"{problem.name}: a fixed task breaks a rule ({'; '.join(faults)}); move it or free it")
    return instance


def remainder(problem: Problem, source: Schedule | files.PathLike | None, now: float | str | date | None) -> Remainder:
    nothing = np.zeros(problem.size, int)
    if source is None:
        if now is not None:
            raise InputError(
                f"{option('now')} needs a schedule that says what has started; give {option('start_from')}"
            )
        return Remainder(problem, problem, None, nothing)
    start, mode = _times_and_modes(problem, source)
    if now is None:
        return Remainder(problem, problem, Schedule(problem, start, mode=mode), nothing)
    if isinstance(now, str | date):
        word = str(now)
        is_date = calendar.is_date(word)
        now = (
            max(0, calendar.time_of(word, option("now"), problem.clock))
            if is_date
            else tables.number(word, option("now"))
        )
    check_number(now, option("now"))
    started = start < now - (PRECISION * shortest(problem.duration) if problem.clock else 0)
    stays = _with_predecessors(problem, started)
    dates = problem.dates or terms.no_dates(problem.size)
    refusals = {
        "has started, but not at its fixed start": started & (abs(start - dates.fixed) > 0),
        "has started in a mode that it lacks": stays & (mode < 0),
        "has no start, but a task after it has started": stays & np.isnan(start) & np.isnan(dates.fixed),
    }
    for fault, found in refusals.items():
        if found.any():
            names = listed([problem.ids[task] for task in np.flatnonzero(found).tolist()])
            raise InputError(f"{problem.name}: in the earlier schedule, {names} {fault}; correct one of them")

    def fixing(tasks: np.ndarray) -> Problem:
        fixed = np.where(tasks & np.isnan(dates.fixed), start, dates.fixed)
        release = np.where(np.isnan(fixed), np.maximum(dates.release, now), dates.release)
        return replace(problem.in_modes(np.where(tasks, mode, -1)), dates=dates._replace(fixed=fixed, release=release))

    tight = fixing(stays)
    loose = tight if np.array_equal(stays, started) else fixing(started)
    return Remainder(tight, loose, Schedule(tight, start, mode=mode * ~stays), mode * stays)


def _times_and_modes(problem: Problem, source: Schedule | files.PathLike) -> tuple[np.ndarray, np.ndarray]:
    """By the problem's tasks: NaN for one that the schedule leaves out, and -1 for a mode that it lacks."""
    if isinstance(source, Schedule):
        modes = np.zeros(len(source.start), int) if source.mode is None else source.mode
        entries = list(zip(source.problem.ids, source.start.tolist(), modes.tolist(), strict=True))
    else:
        entries = [(str(entry.id), entry.start, entry.mode or 0) for entry in schedules.stated(problem, source).tasks]
    index = {name: task for task, name in enumerate(problem.ids)}
    start = np.full(problem.size, np.nan)
    mode = np.zeros(problem.size, int)
    count = problem.mode_count
    for name, time, own in entries:
        if (task := index.get(name)) is not None:
            if not np.isnan(start[task]):
                raise InputError(f"{source}: lists {name!r} twice; keep one")
            start[task] = time if np.isfinite(time) else np.nan
            mode[task] = own if 0 <= own < count[task] else -1
    if gone := [name for name, _, _ in entries if name not in index]:
        if len(gone) == len(entries):
            raise InputError(f"{source}: has no task of {problem.name}; name a schedule of that problem")
        warnings.warn(f"{problem.name}: no longer has {listed(gone)} of the earlier schedule", stacklevel=4)
    return start, mode


def _with_predecessors(problem: Problem, tasks: np.ndarray) -> np.ndarray:
    earlier, later = problem.edges.T
    if np.all(tasks[earlier] >= tasks[later]):
        return tasks
    instance = build(problem)
    no_time = np.zeros(problem.size)
    return delayed_paths(instance.order[::-1].copy(), instance.after, no_time, np.zeros(len(later)), 1.0 * tasks) > 0


def plans(earlier: Schedule, instance: Instance, by_rule: Plan) -> list[Plan]:
    """The earlier schedule packed in its order, with new tasks where the rule has them; and itself, if it is legal."""
    is_new = np.isnan(earlier.start)
    own = np.zeros(len(is_new), int) if earlier.mode is None else earlier.mode
    mode = (earlier.problem.mode_offset + own).astype(np.uint32)
    is_fixed = instance.extras.is_fixed if instance.extras else False
    usable = np.where(is_fixed, instance.usual, np.where(is_new | (own < 0), by_rule.mode, mode))
    order = packing.by_priority(instance, np.where(is_new, by_rule.start, earlier.start))
    return [*([] if find_faults(earlier) else [Plan(earlier.start, mode)]), packing.packed(instance, order, usable)]
