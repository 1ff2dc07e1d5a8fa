"""Reading problems, and writing problems and schedules, in the format that a file's name and content show."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

from tpuml.core.errors import InputError, listed, located, option
from tpuml.core.hlo import sources
from tpuml.core.io import files, outputs
from tpuml.scheduling.formats import dagbench, jobshop, patterson, psplib, schedules, stg, table, taskgraph, wfformat
from tpuml.scheduling.formats.taskgraph import Parsed
from tpuml.scheduling.settings import Format, ObjectiveName, Roofline
from tpuml.scheduling.tasks import Task, by_resource_name
from tpuml.scheduling.types import PROCESSOR, Problem, Schedule

SUFFIXES = (".txt", ".jsp", ".jss", ".fjs", ".rcp", ".json", ".stg", ".sm", ".csv", ".tsv", *sources.SUFFIXES)
"""The files that are taken from a folder."""
_BY_SUFFIX: dict[str, Format] = {
    ".stg": "stg",
    ".sm": "psplib",
    ".mm": "psplib",
    ".fjs": "flexible",
    ".rcp": "patterson",
}


def read(
    path: files.PathLike,
    *,
    format: Format | None = None,
    processors: int | None = None,
    capacity: Mapping[str, float] | None = None,
    roofline: Roofline | None = None,
    bandwidth: float | None = None,
    objective: ObjectiveName | None = None,
) -> Problem:
    """Read a problem.

    Args:
        path: A shop, task-graph JSON, task table, STG, DAGBench, WfFormat, PSPLIB or Patterson file; or an XLA
            program as `.pb`, HLO text or `FILE.py:NAME`.
        format: Needed only where a file fits two, or has a misleading name.
        processors: Identical processors, of which every task takes one.
        capacity: Capacities by resource, which override the file's. In a task table, each also names a column.
        roofline: The speeds from which an XLA program's durations are estimated.
        bandwidth: For WfFormat: the bytes a second between two machines. By default, files take no time.
        objective: In place of the file's.
    """
    path = Path(path)
    capacity = by_resource_name(capacity or {}, "the capacities")
    if format not in (None, *get_args(Format)):
        raise InputError(f"there is no format {format!r}; choose from {', '.join(get_args(Format))}")
    text = "" if sources.is_program(path) and format in (None, "hlo") else files.read_text(path)
    with located(path):
        match format or _shown_format(path, text):
            case "hlo":
                parsed = Parsed(*_program(path, roofline))
            case "json":
                parsed = _document(taskgraph.parse_json(text), processors, bandwidth)
            case "table":
                parsed = Parsed(*table.parse(text, capacity, str(path)))
            case "stg":
                parsed = Parsed(*stg.parse(text))
            case "psplib":
                parsed = Parsed(*psplib.parse(text))
            case "patterson":
                parsed = Parsed(*patterson.parse(text))
            case layout:
                parsed = Parsed(*jobshop.parse(text, layout))
        tasks, resources, keywords = parsed
        if bandwidth is not None and '"workflow"' not in text:
            raise InputError(f"is not in WfFormat, for which {option('bandwidth')} is; leave it out")
        if objective:
            keywords = {**keywords, "objective": objective}
        if processors is not None:
            tasks = [task.also_needing({PROCESSOR: 1}) for task in tasks]
            capacity[PROCESSOR] = processors
        known = {*resources, *(name for task in tasks for way in task.ways for name in way.needs)}
        if PROCESSOR in known - {*resources, *capacity}:
            raise InputError(f"does not say how many processors there are; give their number as {option('processors')}")
        if tasks and (unknown := sorted(set(capacity) - known)):
            raise InputError(
                f"has no resource {listed(unknown)} for {option('capacity')} to set; it has {listed(sorted(known))}"
            )
        return Problem.from_tasks(tasks, {**resources, **capacity}, files.stem(path), **keywords)


def _document(document: dict[str, Any], processors: int | None, bandwidth: float | None) -> Parsed:
    if "workflow" in document:
        return wfformat.parse(document, on_machines=processors is None, bandwidth=bandwidth)
    return dagbench.parse(document) if "task_graph" in document else taskgraph.parse(document)


def _shown_format(path: Path, text: str) -> Format | None:
    """None for a shop's text, whose layouts only their numbers tell apart."""
    suffix = files.suffix(path)
    if not text or sources.is_hlo_text(text):
        return "hlo"
    if suffix == ".json" or text.lstrip().startswith("{"):
        return "json"
    if suffix in (".csv", ".tsv") or table.recognises(text):
        return "table"
    return _BY_SUFFIX.get(suffix)


def _program(path: Path, roofline: Roofline | None) -> tuple[list[Task], dict[str, float]]:
    from tpuml.core.hlo import reading
    from tpuml.scheduling.formats import hlo

    programs = reading.read(path)
    if len(programs) > 1:
        raise InputError(f"holds {len(programs)} programs, and a problem is one; name a file with a single module")
    return hlo.parse(programs[0].module, roofline)


def write(content: Schedule | Problem, path: files.PathLike) -> None:
    """Write a schedule or a problem. The file appears whole or not at all.

    Args:
        content: A problem is written as task-graph JSON.
        path: For a schedule, its suffix decides the format: `.json`, `.csv`, `.tsv` or `.trace.json`.
    """
    if isinstance(content, Problem):
        outputs.write(path, taskgraph.KIND, taskgraph.dump(content))
    else:
        outputs.write(path, schedules.KIND, schedules.dump(content, Path(path)))
