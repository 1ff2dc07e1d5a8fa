"""Reading problems, and writing problems and schedules, in the format that a file's name and content show."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any, get_args

from tpuml.core.errors import InputError, listed, located, option
from tpuml.core.hlo import sources
from tpuml.core.io import files, outputs, workbooks
from tpuml.scheduling.formats import dagbench, jobshop, patterson, psplib, schedules, stg, taskgraph, wfformat
from tpuml.scheduling.formats.table import reading as table
from tpuml.scheduling.formats.table import sheets
from tpuml.scheduling.formats.taskgraph import Parsed
from tpuml.scheduling.settings import DateOrder, Format, ObjectiveName, Roofline, Table, Unit
from tpuml.scheduling.tasks import Task, by_resource_name
from tpuml.scheduling.types import PROCESSOR, Problem, Schedule

SUFFIXES = (".txt", ".jsp", ".jss", ".fjs", ".rcp", ".json", ".stg", ".sm", ".csv", ".tsv", ".xlsx", *sources.SUFFIXES)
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
    column: Mapping[str, str | Sequence[str]] | None = None,
    ignore: str | Sequence[str] = (),
    unit: Unit | None = None,
    begin: str | date | None = None,
    work: str | None = None,
    holidays: files.PathLike | None = None,
    date_order: DateOrder | None = None,
    setups: files.PathLike | None = None,
) -> Problem:
    """Read a problem.

    Args:
        path: A shop, task-graph JSON, task table or workbook, STG, DAGBench, WfFormat, PSPLIB or Patterson file; or
            an XLA program as `.pb`, HLO text or `FILE.py:NAME`.
        format: Needed only where a file fits two, or has a misleading name.
        processors: Identical processors, of which every task takes one.
        capacity: Capacities by resource, which override the file's. In a task table, each also names a column.
        roofline: The speeds from which an XLA program's durations are estimated.
        bandwidth: For WfFormat: the bytes a second between two machines. By default, files take no time.
        objective: In place of the file's.
        column: For a table: by role, the header of its column, where that is not a usual one.
        ignore: For a table: columns and sheets to leave out.
        unit: For a table: that of times without one.
        begin: For a table: the date at which the plan begins. Dates are then read, and written.
        work: For a table: the working hours, as in "Mon-Fri 08:00-12:00, 13:00-17:00; Sat 08:00-12:00".
        holidays: For a table: a file of days without work, one a line.
        date_order: For a table: how to read 1/4/27, where no other date shows it.
        setups: For a table: a second one, of set-up times between families.
    """
    path = Path(path)
    capacity = by_resource_name(capacity or {}, "the capacities")
    if format not in (None, *get_args(Format)):
        raise InputError(f"there is no format {format!r}; choose from {', '.join(get_args(Format))}")
    reading = Table(
        column=column or {},
        ignore=ignore,
        unit=unit,
        begin=begin,
        work=work,
        holidays=holidays,
        date_order=date_order,
        setups=setups,
    )
    is_program = sources.is_program(path) and format in (None, "hlo")
    is_workbook = files.suffix(path) == workbooks.SUFFIX and format in (None, "table")
    text = "" if is_program or is_workbook else files.read_text(path)
    format = format or ("table" if is_workbook else _shown_format(path, text))
    with located(path):
        if format != "table" and (given := [keyword for keyword, value in vars(reading).items() if value]):
            raise InputError(f"is not a task table, for which {option(given[0])} is; leave it out")
        match format:
            case "hlo":
                parsed = Parsed(*_program(path, roofline))
            case "json":
                parsed = _document(taskgraph.parse_json(text), processors, bandwidth)
            case "table":
                parsed = table.parse(path, text, capacity, reading)
            case "stg":
                parsed = Parsed(*stg.parse(text))
            case "psplib":
                parsed = Parsed(*psplib.parse(text))
            case "patterson":
                parsed = Parsed(*patterson.parse(text))
            case layout:
                parsed = Parsed(*jobshop.parse(text, layout))
        tasks, resources, keywords, clock = parsed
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
        return replace(Problem.from_tasks(tasks, {**resources, **capacity}, files.stem(path), **keywords), clock=clock)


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
    if suffix in (".csv", ".tsv") or sheets.recognises(text):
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
        path: For a schedule, its suffix decides the format: `.json`, `.csv`, `.tsv`, `.xlsx` or `.trace.json`.
    """
    if isinstance(content, Problem):
        outputs.write(path, taskgraph.KIND, taskgraph.dump(content))
    else:
        outputs.write(path, schedules.KIND, schedules.dump(content, Path(path)))
