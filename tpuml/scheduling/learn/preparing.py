"""Problems to records, and back."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tpuml.core.errors import InputError
from tpuml.core.io import files
from tpuml.core.settings import Share
from tpuml.core.store import shard_writer, shards
from tpuml.scheduling import formats
from tpuml.scheduling.settings import TASK, Format, Roofline
from tpuml.scheduling.types import Problem

_ARRAYS = ("duration", "edges", "capacity", "needs", "amount")


def prepare(
    inputs: files.Paths,
    out: files.PathLike,
    *,
    valid: files.Paths = (),
    format: Format | None = None,
    processors: int | None = None,
    capacity: Mapping[str, float] | None = None,
    roofline: Roofline | None = None,
    share: Share | None = None,
    progress: bool = False,
) -> Path:
    """Write the problems in these files and folders as shards, which serve every preset."""
    options: dict[str, Any] = {"format": format, "processors": processors, "capacity": capacity, "roofline": roofline}

    def make(job: shard_writer.Job) -> shard_writer.Entry:
        problem = formats.read(job.source, **options)
        if not problem.duration.any():
            raise InputError(f"{job.source}: has no task that takes time, so nothing to learn from; leave it out")
        sizes = {"tasks": len(problem.ids), "edges": len(problem.edges)}
        record = {name: getattr(problem, name) for name in _ARRAYS}
        return shard_writer.Entry(problem.name, sizes, [record], {"resource_types": len(problem.resources)})

    recipe = shard_writer.Recipe(
        task=TASK,
        make=make,
        options=options,
        merge=lambda *both: max(both, key=lambda statistics: statistics["resource_types"]),
    )
    jobs = shard_writer.path_jobs(files.find_splits(inputs, valid, formats.SUFFIXES, formats.schedules.recognises))
    return shard_writer.write(out, recipe, jobs, share, progress)


def read_problem(data: shards.Shards, item: shards.Item) -> Problem:
    """A stored problem. Its tasks and resources have no names."""
    return Problem(name=item.name, ids=(), resources=(), **data.read(item))
