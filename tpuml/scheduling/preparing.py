"""Problems to records, and back."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from tpuml.core import files, shards
from tpuml.core.errors import InputError
from tpuml.core.progress import tracked
from tpuml.scheduling import formats
from tpuml.scheduling.settings import TASK
from tpuml.scheduling.types import Problem

_ARRAYS = ("duration", "edges", "capacity", "needs", "amount")


def prepare(
    inputs: Iterable[files.PathLike],
    out: files.PathLike,
    *,
    valid: Iterable[files.PathLike] = (),
    processors: int | None = None,
    capacity: Mapping[str, float] | None = None,
    progress: bool = False,
) -> Path:
    """Write the problems in these files and folders as shards, which serve every preset."""
    splits = files.find_splits(inputs, valid, formats.SUFFIXES)
    with shards.create(out, TASK) as writer:
        resource_types = 0
        for split, path in tracked([(s, path) for s in splits for path in splits[s]], "preparing", progress):
            problem = formats.read(path, processors=processors, capacity=capacity)
            if not problem.duration.any():
                raise InputError(f"{path}: has no task that takes time, so nothing to learn from; leave it out")
            sizes = {"tasks": len(problem.ids), "edges": len(problem.edges)}
            writer.add(problem.name, split, sizes, [{name: getattr(problem, name) for name in _ARRAYS}])
            resource_types = max(resource_types, len(problem.resources))
        writer.statistics = {"resource_types": resource_types}
    return Path(out)


def read_problem(data: shards.Shards, item: shards.Item) -> Problem:
    """A stored problem. Its tasks and resources have no names."""
    return Problem(name=item.name, ids=(), resources=(), **data.read(item))
