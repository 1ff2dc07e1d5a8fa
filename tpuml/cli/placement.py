"""`tpuml place`."""

import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from tpuml import placement
from tpuml.cli import flags, output
from tpuml.cli.flags import Display, Inline, Positional
from tpuml.core.errors import InputError
from tpuml.core.io import files
from tpuml.core.runtime import signals
from tpuml.core.runtime.clock import Stopwatch, start_up
from tpuml.core.settings import Share
from tpuml.placement.settings import EPISODES, TASK, Expert, Reading, Solving


def generate(
    out: Path, family: str = "mixed", size: int | None = None, count: int = 1, seed: int = 0, json: flags.Json = False
) -> None:
    """Write synthetic circuits as Bookshelf files.

    Args:
        out: The folder to write to.
        family: mixed (macros, cells and pads), floorplan (no cells), cells (few macros) or memories (no cells; many
            small macros of a few shapes around some large ones, with pins on their edges).
        size: How many macros; in the family cells, how many cells. By default it varies.
        count: How many circuits.
        seed: Seed of the generator.
    """
    flags.write_generated(placement, ".aux", out, family, json, size=size, count=count, seed=seed)


def prepare(
    inputs: Positional[list[Path]],
    out: flags.Stored,
    reading: Inline[Reading],
    share: Inline[Share],
    valid: Sequence[Path] = (),
    episodes: int = EPISODES,
    expert: Expert = "anneal",
    demonstrations: Sequence[Path] = (),
    seed: int = 0,
    json: flags.Json = False,
) -> None:
    """Turn designs into shards of expert episodes for training.

    Args:
        inputs: Designs or folders. A folder's `valid/` is for validation.
        out: The folder of shards.
        valid: Designs or folders for validation.
        episodes: Episodes of the expert per design.
        expert: The annealer; or the cell that adds least wire, in the default policy's order (`greedy`) or in
            ChiPFormer's (`wire-mask`).
        demonstrations: Finished placements or .npz files of grid actions, each named DESIGN.anything.pl or .npz.
        seed: Seed of the expert.
    """
    options = {"episodes": episodes, "expert": expert, "demonstrations": demonstrations, "seed": seed}
    flags.write_shards(placement, inputs, out, json, valid=valid, share=share, **options, **asdict(reading))


def solve(
    design: Positional[Path],
    reading: Inline[Reading],
    solving: Inline[Solving],
    display: Inline[Display],
    out: flags.OptionalOutput = None,
    model: flags.OptionalStored = None,
    start_from: Path | None = None,
) -> int:
    """Place a design legally, with short wires. Exits with 1 if --max-congestion is not met.

    Args:
        design: An .aux, .nodes, .blocks, .hardblocks, .def or .pb.txt file.
        out: The placement file to write, in the design's format; or a .tcl file of the macros, for OpenROAD;
            or - for standard output.
        model: A run or a model file. By default, the shipped weights.
        start_from: Like --keep-start, from this placement.
    """
    from tpuml.core.store import model_file
    from tpuml.placement import formats

    watch, read = _read(design, reading)
    sources = [*read.sources, *model_file.paths(model)]
    display.check([*sources, start_from])
    if out:
        formats.check_output(read, out, sources)
    start = placement.read_placement(read, files.existing(start_from)) if start_from else None
    unmet = None
    with signals.put_off():
        with start_up():
            solver = placement.solve
        try:
            result = solver(read, model=model, start_from=start, watch=watch, **asdict(solving))
        except placement.TooCongested as error:
            result = error.placement
            unmet = error
        if out:
            placement.write(result, out)
        with output.beside(out):
            _report(design, result, watch, display.json, policy=result.policy, samples=result.samples)
        if unmet:
            warnings.warn(str(unmet), stacklevel=1)
        if display.plot:
            given = start or placement.Placement.given(read)
            before = given if solving.keep_start or start or given.legal else None
            placement.plot(result, display.plot, before=before)
    return output.ILLEGAL if unmet else 0


def score(
    design: Positional[Path],
    reading: Inline[Reading],
    display: Inline[Display],
    placement_file: Positional[Path | None] = None,
    masks: int | None = None,
) -> int:
    """Check anyone's placement. Exits with 1 if it is illegal.

    Args:
        design: An .aux, .nodes, .blocks, .hardblocks, .def or .pb.txt file.
        placement_file: The placement. By default, the one in the design's files.
        masks: With --plot, draw the three masks that the policy would see at this step.
    """
    from tpuml.placement.formats.circuit_training import default_plc

    if masks is not None and not display.plot:
        raise InputError("--masks chooses what --plot draws; add --plot FILE")
    if files.suffix(design) == ".pb.txt" and not reading.plc:  # a .plc carries its canvas
        reading = replace(reading, plc=default_plc(files.existing(design), placement_file))
    watch, read = _read(design, reading)
    display.check([*read.sources, placement_file])
    result = placement.read_placement(read, placement_file) if placement_file else placement.Placement.given(read)
    legal = _report(design, result, watch, display.json)
    if masks is not None:
        placement.plot_masks(result, masks, display.plot)
    elif display.plot:
        placement.plot(result, display.plot)
    return 0 if legal else output.ILLEGAL


@dataclass(frozen=True, kw_only=True)
class _Finetune(flags.Configured):
    design: Positional[Path]
    """An .aux, .nodes, .blocks, .hardblocks, .def or .pb.txt file."""
    reading: Inline[Reading]
    model: flags.OptionalStored = None
    """A run or a model file to start from. By default, the shipped weights."""
    from_scratch: bool = False
    """Start from fresh weights."""


def finetune(chosen: _Finetune, tuning: Any) -> None:
    """Tune the policy to one design's macros, and write its best rollout to RUN/best.pl."""
    watch, read = _read(chosen.design, chosen.reading)
    with start_up():
        tune = placement.finetune
    options = {"model": chosen.model, "from_scratch": chosen.from_scratch, "progress": output.show_progress()}
    best = tune(read, chosen.out, tuning, **options)  # type: ignore[arg-type]
    _report(chosen.design, best, watch, chosen.json, rollouts=best.samples)


def _read(path: Path, reading: Reading) -> tuple[Stopwatch, "placement.Design"]:
    with start_up():
        read = placement.read
    watch = Stopwatch()
    return watch, read(path, **asdict(reading))


def _report(path: Path, result: "placement.Placement", watch: Stopwatch, as_json: bool, **more: Any) -> bool:
    verdict = placement.score(result)
    # Where cells were left as they lay, the full wirelength says nothing to a reader.
    full = verdict.full_hpwl if as_json or not result.design.macros_only else None
    figures = {"macro_hpwl": verdict.macro_hpwl, "full_hpwl": full, "legal": verdict.legal, "faults": verdict.faults}
    output.report(path, {**figures, "congestion": verdict.congestion, **verdict.proxy_costs, **more}, watch, as_json)
    return verdict.legal


def main(arguments: Sequence[str]) -> int | None:
    commands = {
        "generate": generate,
        "prepare": prepare,
        "train": flags.train_command(placement),
        "solve": solve,
        "score": score,
        "finetune": flags.WithSettings(finetune, _Finetune, placement.FINETUNING_PRESETS),
    }
    return flags.dispatch(TASK, commands, arguments)
