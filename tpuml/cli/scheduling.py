"""`tpuml schedule`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Any

import tyro

from tpuml import scheduling
from tpuml.cli import flags, output
from tpuml.cli.flags import Display, Inline, Positional, Repeated
from tpuml.core import settings
from tpuml.core.errors import InputError, listed
from tpuml.core.io import files, outputs, tables
from tpuml.core.runtime import signals
from tpuml.core.runtime.clock import Stopwatch, start_up
from tpuml.scheduling.settings import TASK, DateOrder, Format, ObjectiveName, Roofline, Solving, Unit


@dataclass(frozen=True)
class Resources:
    format: Format | None = None
    """The inputs' format. By default it follows from their names and content."""
    processors: int | None = None
    """Identical processors, of which every task takes one."""
    capacity: Annotated[Repeated[list[str]], tyro.conf.arg(metavar="NAME=N")] = field(default_factory=list)
    """A resource's capacity. In a task table, this also makes the column NAME a resource."""
    bandwidth: float | None = None
    """For WfFormat: the bytes a second between two machines. By default, files take no time."""
    objective: ObjectiveName | None = None
    """In place of the file's."""
    column: Annotated[Repeated[list[str]], tyro.conf.arg(metavar="ROLE=HEADER")] = field(default_factory=list)
    """For a table: the role of a column whose header is not a usual one."""
    ignore: Annotated[Repeated[list[str]], tyro.conf.arg(metavar="HEADER")] = field(default_factory=list)
    """For a table: a column or a sheet to leave out."""
    unit: Unit | None = None
    """For a table: that of times without one."""
    begin: Annotated[str | None, tyro.conf.arg(metavar="DATE")] = None
    """For a table: the date at which the plan begins. Dates are then read, and written."""
    work: str | None = None
    """For a table: the working hours, as in "Mon-Fri 08:00-12:00, 13:00-17:00; Sat 08:00-12:00"."""
    holidays: Path | None = None
    """For a table: a file of days without work, one a line."""
    date_order: DateOrder | None = None
    """For a table: how to read 1/4/27, where no other date shows it."""
    setups: Path | None = None
    """For a table: a second one, of set-up times between families."""
    roofline: Roofline = field(default_factory=Roofline)

    def options(self) -> dict[str, Any]:
        pairs = [entry.rpartition("=") for entry in self.capacity]
        if not all(name for name, _, _ in pairs):
            raise InputError("--capacity takes NAME=N, as in --capacity cpu=4")
        capacity: dict[str, float] = {}
        for name, _, word in pairs:
            amount = tables.number(word, f"--capacity {name}")
            if capacity.setdefault(name.strip(), amount) != amount:
                raise InputError(f"--capacity gives {name!r} two values; keep one")
        column: dict[str, list[str]] = {}
        for role, _, header in (entry.partition("=") for entry in self.column):
            if not header:
                raise InputError("--column takes ROLE=HEADER, as in --column due=Deadline")
            column.setdefault(role, []).append(header)
        return {**vars(self), "capacity": capacity, "column": column}

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.holidays, self.setups) if path]


def generate(
    out: Path, family: str = "jobshop", size: int | None = None, count: int = 1, seed: int = 0, json: flags.Json = False
) -> None:
    """Write synthetic problems as task-graph JSON.

    Args:
        out: The folder to write to.
        family: jobshop, staged, flow, bottleneck, reentrant, layered, erdos-renyi, block-model, queries, workflow,
            pipeline, project, flexible, hybrid, open, unlike, plant; mixed for all of these; or taillard for his
            ta01 to ta10.
        size: About how many tasks. By default it varies.
        count: How many problems.
        seed: Seed of the generator.
    """
    flags.write_generated(scheduling, ".json", out, family, json, size=size, count=count, seed=seed)


def prepare(
    inputs: Positional[list[Path]],
    out: flags.Stored,
    resources: Inline[Resources],
    share: Inline[settings.Share],
    valid: Sequence[Path] = (),
    encodings: bool = True,
    json: flags.Json = False,
) -> None:
    """Turn problems into shards for training.

    Args:
        inputs: Files or folders. A folder's `valid/` is for validation.
        out: The folder of shards.
        valid: Files or folders for validation.
        encodings: Store the eigenvectors that a Topoformer would otherwise compute at every step. Other networks do
            not use them.
    """
    flags.write_shards(
        scheduling, inputs, out, json, valid=valid, encodings=encodings, share=share, **resources.options()
    )


def solve(
    inputs: Positional[list[Path]],
    resources: Inline[Resources],
    solving: Inline[Solving],
    display: Inline[Display],
    out: flags.OptionalOutput = None,
    model: flags.OptionalStored = None,
    start_from: Path | None = None,
    now: Annotated[str | None, tyro.conf.arg(metavar="TIME")] = None,
) -> None:
    """Find a good schedule.

    Args:
        inputs: Files or folders: shops, task-graph JSON, task tables, STG, DAGBench, WfFormat, PSPLIB, Patterson,
            or an XLA program as .pb, HLO text or FILE.py:NAME.
        out: A .json, .csv, .tsv, .xlsx or .trace.json file, or - for standard output. With several inputs or a
            folder, a folder that gets STEM.json for each.
        model: A run or a model file. By default, the shipped weights.
        start_from: An earlier schedule. If it is legal, the result is never worse.
        now: Tasks that start before this time or date in the earlier schedule stay, and no other starts earlier.
    """
    from tpuml.core.store import model_file
    from tpuml.scheduling.formats import SUFFIXES, schedules

    paths = files.find(inputs, SUFFIXES, schedules.recognises)
    sources = [*paths, *resources.paths, *model_file.paths(model)]
    if start_from and len(paths) > 1:
        raise InputError("--start-from is the schedule of one problem; name just that one")
    targets = _targets(out, inputs, paths)
    display.check([*sources, *filter(None, [start_from])], len(paths))
    outputs.refuse_inputs(filter(None, targets), sources)
    for named in filter(None, targets):
        outputs.check(named, schedules.KIND)
    for path, target in zip(paths, targets, strict=True):
        watch = Stopwatch()
        problem = scheduling.read(path, **resources.options())
        with signals.put_off():
            with start_up():
                solver = scheduling.solve
            schedule = solver(problem, model=model, start_from=start_from, now=now, watch=watch, **asdict(solving))
            if target:
                scheduling.write(schedule, target)
            figures = {**_figures(schedule, schedule), "policy": schedule.policy, "samples": schedule.samples}
            with output.beside(target):
                output.report(path, figures | _pressures(schedule, display.json), watch, display.json)
            if display.plot:
                scheduling.plot(schedule, display.plot)


def _targets(out: str | None, inputs: list[Path], paths: list[Path]) -> list[str | None]:
    """Where each problem's schedule goes."""
    from tpuml.scheduling.formats import schedules

    if not out or not (len(paths) > 1 or outputs.names_folder(out) or any(path.is_dir() for path in inputs)):
        return [out] * len(paths)
    outputs.check_folder(out)
    if not outputs.names_folder(out) and files.suffix(Path(out)) in schedules.KIND.suffixes:
        raise InputError(f"{out}: names one file, but each input gets its own; name a folder")
    targets = [str(Path(out, f"{files.stem(path)}.json")) for path in paths]
    if shared := [target for target, count in Counter(targets).items() if count > 1]:
        raise InputError(f"several inputs would be written to {listed(shared)}; rename them or solve them apart")
    return [*targets]


def score(
    input: Positional[Path], schedule: Positional[Path], resources: Inline[Resources], display: Inline[Display]
) -> int:
    """Check anyone's schedule. Exits with 1 if it is illegal.

    Args:
        input: The problem.
        schedule: Its schedule, as JSON, CSV or a workbook.
    """
    display.check([input, schedule])
    check = scheduling.score
    read = scheduling.read
    watch = Stopwatch()
    result = scheduling.read_schedule(read(input, **resources.options()), schedule)
    verdict = check(result)
    figures = {**_figures(verdict, result), "legal": verdict.legal, "faults": verdict.faults}
    output.report(input, figures | _pressures(result, display.json), watch, display.json)
    if display.plot:
        scheduling.plot(result, display.plot)
    return 0 if verdict.legal else output.ILLEGAL


def _figures(result: Any, schedule: Any) -> dict[str, Any]:
    from tpuml.scheduling.formats import dispatch

    figures = {
        "makespan": tables.plain(result.makespan),
        "objective": result.objective,
        "cost": tables.plain(result.cost),
        "lower_bound": tables.plain(result.lower_bound),
        "optimal": result.optimal,
    }
    if clock := schedule.problem.clock:
        figures["unit"] = clock.unit
    if (moments := dispatch.moments(schedule)) and moments[1]:
        figures["finish"] = dispatch.as_text(max(moments[1]))
    return figures


def _pressures(schedule: Any, as_json: bool) -> dict[str, Any]:
    from tpuml.scheduling import pressures

    busiest = pressures.busiest(schedule)
    latest = pressures.latest(schedule)
    if as_json:
        return {"busiest": busiest, "latest": latest}
    lines = {
        "busiest": [f"{name} {share:.0%}" for name, share in busiest.items()],
        "latest": [f"{name} by {lateness:.6g}" for name, lateness in latest.items()],
    }
    return {"pressures": [f"{title}: {', '.join(own)}" for title, own in lines.items() if own]}


def main(arguments: Sequence[str]) -> int | None:
    train = flags.train_command(scheduling)
    commands = {"generate": generate, "prepare": prepare, "train": train, "solve": solve, "score": score}
    return flags.dispatch(TASK, commands, arguments)
