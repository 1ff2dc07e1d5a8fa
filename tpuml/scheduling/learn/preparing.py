"""Problems to shards."""

from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any

from tpuml.core.errors import InputError
from tpuml.core.io import buckets, files
from tpuml.core.runtime.clock import start_up
from tpuml.core.settings import Share
from tpuml.core.store import shard_parts, shard_writer
from tpuml.scheduling import formats, replanning
from tpuml.scheduling.learn import records
from tpuml.scheduling.settings import TASK, DateOrder, Format, ObjectiveName, Roofline, Unit


def prepare(
    inputs: files.Paths,
    out: files.PathLike,
    *,
    valid: files.Paths = (),
    format: Format | None = None,
    processors: int | None = None,
    capacity: Mapping[str, float] | None = None,
    roofline: Roofline | None = None,
    bandwidth: float | None = None,
    objective: ObjectiveName | None = None,
    column: Mapping[str, str | Sequence[str]] | None = None,
    ignore: str | Sequence[str] = (),
    unit: Unit | None = None,
    begin: str | date | None = None,
    work: str | None = None,
    holidays: files.PathLike | None = None,
    date_order: DateOrder | None = None,
    setups: files.PathLike | None = None,
    encodings: bool = True,
    processes: int = 1,
    process_id: int = 0,
    progress: bool = False,
) -> buckets.Location:
    """Write problems as shards, which serve every preset, and return their folder.

    Args:
        inputs: Files or folders. A folder's `valid/` is for validation.
        out: The folder of shards.
        valid: Files or folders for validation.
        format: Needed only where a file fits two, or has a misleading name.
        processors: Identical processors, of which every task takes one.
        capacity: Capacities by resource, which override the file's. In a task table, each also names a column.
        roofline: The speeds from which an XLA program's durations are estimated.
        bandwidth: For WfFormat: the bytes a second between two machines. By default, files take no time.
        objective: In place of the files'.
        column: For a table: by role, the header of its column, where that is not a usual one.
        ignore: For a table: columns and sheets to leave out.
        unit: For a table: that of times without one.
        begin: For a table: the date at which the plan begins. Dates are then read, and written.
        work: For a table: the working hours, as in "Mon-Fri 08:00-12:00, 13:00-17:00; Sat 08:00-12:00".
        holidays: For a table: a file of days without work, one a line.
        date_order: For a table: how to read 1/4/27, where no other date shows it.
        setups: For a table: a second one, of set-up times between families.
        encodings: Store the eigenvectors that a Topoformer would otherwise compute at every step. Other networks do
            not use them.
        processes: How many machines share the work. Each makes the same call, with a shared `out`.
        process_id: This one's number, from 0.
        progress: Show a progress bar.
    """
    options: dict[str, Any] = {"format": format, "processors": processors, "capacity": capacity, "roofline": roofline}
    further: dict[str, Any] = {
        "bandwidth": bandwidth,
        "objective": objective,
        "column": column,
        "ignore": ignore,
        "unit": unit,
    }
    further |= {"begin": begin, "work": work, "holidays": holidays, "date_order": date_order, "setups": setups}
    options |= {name: value for name, value in further.items() if value not in (None, (), [], {})}
    if encodings:
        with start_up():
            from tpuml.scheduling.learn import derived  # which imports JAX

    def make(job: shard_parts.Job) -> shard_parts.Entry:
        problem = formats.read(job.source, **options)
        if not problem.duration.any():
            raise InputError(f"{job.source}: has no task that takes time, so nothing to learn from; leave it out")
        if problem.dates:
            replanning.checked_instance(problem)
        sizes = {"tasks": len(problem.ids), "edges": len(problem.edges)}
        widths, encoded = derived.of_problem(problem) if encodings else ({}, [])
        statistics = {"resource_types": len(problem.resources)}
        also_read = [Path(path) for path in (holidays, setups) if path]
        stored = [records.of_problem(problem)]
        return shard_parts.Entry(problem.name, sizes | widths, stored, statistics, also_read=also_read, derived=encoded)

    recipe = shard_parts.Recipe(
        task=TASK,
        make=make,
        options={**options, "encodings": encodings},
        merge=lambda *both: max(both, key=lambda statistics: statistics["resource_types"]),
    )
    jobs = shard_writer.path_jobs(files.find_splits(inputs, valid, formats.SUFFIXES, formats.schedules.recognises))
    return shard_writer.write(out, recipe, jobs, Share(processes=processes, process_id=process_id), progress)
