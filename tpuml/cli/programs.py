"""`tpuml rank convert`, `collect` and `tune`."""

from collections.abc import Sequence
from pathlib import Path
from statistics import median

from tpuml import ranking
from tpuml.cli import flags, output
from tpuml.cli.flags import Positional
from tpuml.core.io import outputs
from tpuml.core.runtime import signals
from tpuml.core.runtime.clock import Stopwatch, start_up
from tpuml.ranking.settings import BUDGET, PolicyName


def convert(
    program: Positional[Path], out: Path, configs: int | None = None, seed: int = 0, json: flags.Json = False
) -> None:
    """Write a program, or each module of a tuning file, as a TpuGraphs file.

    Args:
        program: A .pb file, HLO text, or FILE.py:NAME, where NAME() returns a function and its example arguments.
        out: The folder to write to.
        configs: Draw so many layout configs. By default, a tuning file's own, or else 1,000.
        seed: Seed of the draw.
    """
    from tpuml.ranking.formats import tpugraphs

    outputs.check_folder(out)
    converter = ranking.convert
    watch = Stopwatch()
    graphs = {out / f"{graph.name}.npz": graph for graph in converter(program, configs=configs, seed=seed)}
    for path, graph in graphs.items():
        outputs.check(path, tpugraphs.conversion_of(graph), [program])
    for path, graph in graphs.items():
        ranking.write(graph, path)
        figures = {
            "nodes": len(graph.opcode),
            "configurable": len(graph.configurable),
            "configs": len(graph.configs.choice),
        }
        output.report(program, {**figures, "out": str(path)}, watch, json)


def collect(
    program: Positional[Path], configs: int, out: flags.Output, seed: int = 0, json: flags.Json = False
) -> None:
    """Time a program's layout configs on this device, and write a labelled graph; or continue doing so.

    Args:
        program: FILE.py:NAME, where NAME() returns a function and its example arguments.
        configs: How many to time. The first is the default.
        out: The .npz file to write.
        seed: Seed of the draw.
    """
    collector = ranking.collect
    watch = Stopwatch()
    found = collector(program, configs=configs, out=out, seed=seed, progress=output.show_progress())
    runtime = found.graph.runtime.tolist()  # type: ignore[union-attr]
    figures = {"configs": len(runtime), "device": found.graph.device, "default_ms": runtime[0] / 1e6}
    figures |= {
        "fastest": found.fastest,
        "slowest": found.slowest,
        "noise": median(found.noise.tolist()),
    }
    with output.beside(out):
        output.report(program, figures, watch, json)


def tune(
    program: Positional[Path],
    budget: int = BUDGET,
    policy: PolicyName = "learned",
    out: flags.OptionalOutput = None,
    model: flags.OptionalStored = None,
    changing: Sequence[int] = (),
    seed: int = 0,
    json: flags.Json = False,
) -> None:
    """Find faster layouts for a program on this device.

    Args:
        program: FILE.py:NAME, where NAME() returns a function and its example arguments.
        budget: The most configs to measure, before the winner is checked.
        policy: Whether the ranker proposes them, or chance.
        out: A JSON file for the config, which `tpuml.ranking.apply` takes.
        model: A run or a model file. By default, the shipped CPU ranker.
        changing: Positions, from 0, of the arguments that are new at every call. They keep their layout.
        seed: Seed of the search.
    """
    with start_up():
        from tpuml.core.store import model_file
        from tpuml.ranking.programs.tuned import KIND

        tuner = ranking.tune
    if out:
        outputs.check(out, KIND, [program, *model_file.paths(model)])
    watch = Stopwatch()
    shown = output.show_progress()
    with signals.put_off():
        tuned = tuner(program, budget=budget, policy=policy, model=model, changing=changing, seed=seed, progress=shown)
        if out:
            tuned.save(out)
        layouts = tuned.config.layouts
        shapes = tuned.config.shapes
        lines = [f"{site} {shapes[site]}: {slot} {axes}" for site in layouts for slot, axes in layouts[site].items()]
        figures: dict[str, object] = {"speedup": tuned.speedup, "measurements": tuned.measurements, "policy": policy}
        figures["layouts"] = layouts if json else lines or ["nothing was really faster, so the default is kept"]
        with output.beside(out):
            output.report(program, figures, watch, json)
