"""Reading problems, and writing problems and schedules, in the format that a file's name and content show."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from tpuml.core import files
from tpuml.core.errors import InputError, listed, located
from tpuml.core.hlo import sources
from tpuml.scheduling.formats import jobshop, psplib, schedules, stg, table, taskgraph, wfformat
from tpuml.scheduling.settings import Roofline
from tpuml.scheduling.types import PROCESSOR, Problem, Schedule, Task

SUFFIXES = (".txt", ".jsp", ".jss", ".json", ".stg", ".sm", ".csv", ".tsv", *sources.SUFFIXES)
"""The files that are taken from a folder."""


def read(
    path: files.PathLike,
    *,
    processors: int | None = None,
    capacity: Mapping[str, float] | None = None,
    roofline: Roofline | None = None,
) -> Problem:
    """Read a problem, or an XLA program with durations from the `roofline`.

    `processors` adds a pool of which every task takes one; `capacity` sets resources by name.
    """
    path, capacity = Path(path), dict(capacity or {})
    text, kind = "" if sources.is_program(path) else files.read_text(path), files.suffix(path)
    with located(path):
        if not text or sources.is_hlo_text(text):
            tasks, resources = _program(path, roofline)
        elif kind == ".json" or text.lstrip().startswith("{"):
            document = taskgraph.parse_json(text)
            tasks, resources = (wfformat if "workflow" in document else taskgraph).parse(document)
        elif kind in (".csv", ".tsv") or table.recognises(text):
            tasks, resources = table.parse(text, capacity, str(path))
        elif kind == ".stg":
            tasks, resources = stg.parse(text)
        elif kind in (".sm", ".mm"):
            tasks, resources = psplib.parse(text)
        else:
            tasks, resources = jobshop.parse(text)
        if processors is not None:
            tasks = [replace(task, needs={PROCESSOR: 1, **task.needs}) for task in tasks]
            capacity[PROCESSOR] = processors
        known = {*resources, *(name for task in tasks for name in task.needs)}
        if PROCESSOR in known - {*resources, *capacity}:
            raise InputError("does not say how many processors there are; add --processors N")
        if tasks and (unknown := sorted(set(capacity) - known)):
            raise InputError(f"has no resource {listed(unknown)} for --capacity to set; it has {listed(sorted(known))}")
        return Problem.from_tasks(tasks, {**resources, **capacity}, files.stem(path))


def _program(path: Path, roofline: Roofline | None) -> tuple[list[Task], dict[str, float]]:
    from tpuml.core.hlo import reading
    from tpuml.scheduling.formats import hlo

    programs = reading.read(path)
    if len(programs) > 1:
        raise InputError(f"holds {len(programs)} programs, and a problem is one; name a file with a single module")
    return hlo.parse(programs[0].module, roofline)


def write(content: Schedule | Problem, path: files.PathLike) -> None:
    """Write a problem as task-graph JSON, or a schedule as `.json`, `.csv` or `.trace.json`."""
    if isinstance(content, Problem):
        files.write_text(path, taskgraph.dump(content))
    else:
        files.write_text(path, schedules.writer(Path(path))(content))
