"""`tpuml rank convert`, `collect` and `tune`."""

import ast
import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Any

from tpuml import ranking
from tpuml.cli import flags, output
from tpuml.cli.flags import Positional
from tpuml.core.errors import InputError
from tpuml.core.hlo import sources
from tpuml.core.io import outputs
from tpuml.core.runtime import signals
from tpuml.core.runtime.clock import Stopwatch, start_up
from tpuml.ranking.settings import CONFIG, CONFIG_VERSION, MEASUREMENTS, TASK, PolicyName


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
    budget: int | None = None,
    time_limit: float | None = None,
    policy: PolicyName = "learned",
    prior: Sequence[Path] = (),
    choices: Sequence[str] = (),
    out: flags.OptionalOutput = None,
    model: flags.OptionalStored = None,
    changing: Sequence[int] = (),
    seed: int = 0,
    json: flags.Json = False,
) -> None:
    """Make a program faster on this device, or replay the search on a table of measurements.

    Args:
        program: FILE.py:NAME, where NAME() returns a function and its example arguments; or a table of parameters
            and runtime, or a cache of Kernel Tuner's.
        budget: The most configs to measure. By default 50 of a table; and 32 of a program, or fewer if 8
            CPU-seconds bring no gain, or as many as the time limit allows.
        time_limit: Seconds, compilation included.
        policy: Whether learned models propose the configs, or chance.
        prior: Tables or caches with measurements on other devices.
        choices: A static keyword of the function and the values to try, such as block=64,128,256.
        out: A JSON file for the config, which `tpuml.ranking.apply` takes.
        model: A run or a model file. By default, the shipped CPU ranker.
        changing: Positions, from 0, of the arguments that are new at every call. They keep their layout.
        seed: Seed of the search.
    """
    from tpuml.core.store import model_file

    if out:
        outputs.check(out, CONFIG, [program, *prior, *model_file.paths(model)])
    search: dict[str, Any] = {"time_limit": time_limit, "policy": policy, "prior": prior, "seed": seed}
    search["progress"] = output.show_progress()
    is_table = not sources.is_program(program)
    if is_table and (choices or changing or model):
        raise InputError(f"{program}: is a table of measurements; leave out --choices, --changing and --model")
    with start_up():
        tuner: Any = ranking.minimise if is_table else ranking.tune
    watch = Stopwatch()
    with signals.put_off():
        if is_table:
            figures = _replayed(program, out, json, budget=MEASUREMENTS if budget is None else budget, **search)
        else:
            tuned = tuner(program, choices=_parsed(choices), budget=budget, model=model, changing=changing, **search)
            if out:
                tuned.save(out)
            figures = {"speedup": tuned.speedup, "measurements": tuned.measurements, "policy": policy}
            figures |= {**(vars(tuned.config.without(())) if json else {}), "report": list(tuned.report)}
        with output.beside(out):
            output.report(program, figures, watch, json)


def _replayed(path: Path, out: str | None, as_json: bool, **search: Any) -> dict[str, Any]:
    """A table has no default, so the speed-up is over its median config."""
    from tpuml.core.store import headers
    from tpuml.ranking import minimising
    from tpuml.ranking.formats import measured

    table = measured.read(path)
    found = ranking.minimise(*minimising.replayed(table), **search)
    runtimes = [runtime for runtime in table.runtime.tolist() if math.isfinite(runtime)]
    figures = {
        "speedup": median(runtimes) / found.runtime,
        "measurements": found.measurements,
        "policy": search["policy"],
        "runtime": found.runtime,
        "slowdown": found.runtime / min(runtimes),
    }
    if out:
        content = {"task": TASK, "best": found.best, "runtime": found.runtime}
        outputs.write(out, CONFIG, headers.dump("config", CONFIG_VERSION, content, indent=1))
    return {**figures, "best": found.best if as_json else [f"{name}={value}" for name, value in found.best.items()]}


def _parsed(choices: Sequence[str]) -> dict[str, list[Any]]:
    """Values are Python's literals, or else words."""
    found: dict[str, list[Any]] = {}
    for choice in choices:
        name, _, text = (part.strip() for part in choice.partition("="))
        if not (name and text):
            raise InputError(f"--choices has {choice!r}; write NAME=VALUE,VALUE")
        try:
            values = ast.literal_eval(f"[{text}]")
        except (ValueError, SyntaxError):
            values = list(map(_literal, text.split(",")))
        found.setdefault(name, []).extend(values)
    return found


def _literal(word: str) -> Any:
    word = word.strip()
    with suppress(ValueError, SyntaxError):
        return ast.literal_eval(word.title() if word.lower() in ("true", "false") else word)
    return word
