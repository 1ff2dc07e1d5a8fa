"""Times each command and its Python call, cold and warm, on a generated input and one ten times as large.

Cold is a new process with empty JAX caches; warm is the same again. The Python call is timed the first and the second
time in one process that has called `configure_process`.
Numba's cache is the installation's, and is filled by the first command that needs each kernel.
"""

import json
import shutil
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from experiments import measuring, tables
from experiments.data import OUT
from tpuml import configure_process, placement, ranking, scheduling
from tpuml.cli.info import describe

STEPS = 20
PACKAGES = {"schedule": scheduling, "place": placement, "rank": ranking}
SIZES = {"schedule": (225, 2250), "place": (60, 600), "rank": (45, 450)}
FILES = {
    "schedule": ("jobshop-00000.json", "out.json"),
    "place": ("mixed-00000.aux", "out.pl"),
    "rank": ("layout-00000.npz", "out.csv"),
}
PROGRAM = """
import jax.numpy as jnp

def make():
    def function(x, weights):
        for w in weights:
            x = jnp.tanh(x @ w)
        return x

    return function, (jnp.ones((64, 128)), [jnp.eye(128)] * {layers})
"""


class Step(NamedTuple):
    flags: list[object]
    call: Callable[[], Any]


def steps(task: str, size: int, folder: Path) -> dict[str, Step]:
    """All commands but `rank download`, whose time is the network's."""
    package = PACKAGES[task]
    source, answer = (folder / name for name in FILES[task])
    shards = folder / "shards"
    run = folder / "run"
    plain = {"encodings": False} if task == "schedule" else {}
    found = {
        "generate": Step(
            ["--size", size, "--seed", 7, "--out", folder],
            lambda: package.write(next(package.generate(size=size, seed=7)), source),
        ),
        "prepare": Step(
            [source, "--out", shards, *["--no-encodings"] * len(plain)],
            lambda: package.prepare([source], shards, **plain),
        ),
        "train": Step(
            [shards, "--out", run, "--steps", STEPS],
            lambda: package.train(shards, run, replace(package.PRESETS["default"], steps=STEPS)),
        ),
        "info": Step([run], lambda: describe(run)),
    }
    if task == "rank":
        program = f"{folder}/program.py:make"
        return found | {
            "predict": Step(
                [source, "--model", run, "--out", answer],
                lambda: ranking.write(ranking.predict(ranking.read(source), run), answer),
            ),
            "score": Step(
                [source, "--ranking", answer],
                lambda: ranking.score(*ranking.read_rankings([ranking.read(source)], answer)),
            ),
            "convert": Step(
                [program, "--out", folder], lambda: ranking.write(*ranking.convert(program), folder / "make.npz")
            ),
            "collect": Step(
                [program, "--configs", 8, "--out", folder / "timed.npz"], lambda: ranking.collect(program, configs=8)
            ),
            "tune": Step([program, "--budget", 8], lambda: ranking.tune(program, budget=8)),
        }
    reread = placement.read_placement if task == "place" else scheduling.read_schedule
    found["solve"] = Step(
        [source, "--out", answer, "--json"], lambda: package.write(package.solve(package.read(source)), answer)
    )
    found["score"] = Step([source, answer], lambda: package.score(reread(package.read(source), answer)))
    if task == "place":
        tuning = replace(placement.FINETUNING_PRESETS["default"], rollouts=16)
        found["finetune"] = Step(
            [source, "--out", run, "--rollouts", 16], lambda: placement.finetune(placement.read(source), run, tuning)
        )
    return found


def peer(task: str, folder: Path, ours: measuring.Measured) -> str:
    """What the peer makes of the input that `solve` had."""
    source = folder / FILES[task][0]
    if task == "schedule":
        from experiments.scheduling import cp_sat

        found = cp_sat.makespan(scheduling.read(source), ours.seconds)
        return f"makespan {ours.result['makespan']}; CP-SAT {found:g} in the warm command's time"
    run = measuring.python(
        "-m", "experiments.placement.coloquinte_peer", source, folder / "peer.pl", 3, folder / "out.pl"
    )
    verdict = placement.score(placement.read_placement(placement.read(source), folder / "peer.pl"))
    return (
        f"HPWL {ours.result['full_hpwl']:,.0f}; Coloquinte, given these macros, {verdict.full_hpwl:,.0f} "
        f"in {run.seconds:.1f} s" + ", illegal" * (not verdict.legal)
    )


def forget(verb: str, folder: Path) -> None:
    if verb in ("train", "finetune"):  # or the run would only be continued
        shutil.rmtree(folder / "run", ignore_errors=True)


def time_calls(task: str, size: int, folder: Path) -> dict[str, list[float]]:
    seconds: dict[str, list[float]] = {}
    for verb, step in steps(task, size, folder).items():
        for _ in range(2):
            forget(verb, folder)
            began = time.perf_counter()
            step.call()
            seconds.setdefault(verb, []).append(time.perf_counter() - began)
    return seconds


def main(tasks: list[str]) -> None:
    tables.header("seconds", "size", "command, cold", "warm", "GiB", "Python, first call", "second", "peer")
    for task in tasks or PACKAGES:
        for size in SIZES[task]:
            shutil.rmtree(folder := OUT / "bench" / f"{task}-{size}", ignore_errors=True)
            folder.mkdir(parents=True)
            (folder / "program.py").write_text(PROGRAM.format(layers=size // 15))
            cache = {"TPUML_CACHE": str(folder / "cache")}
            runs = {}
            for verb, step in steps(task, size, folder).items():
                for _ in range(2):
                    forget(verb, folder)
                    command = [verb] if verb == "info" else [task, verb]
                    runs.setdefault(verb, []).append(measuring.tpuml(*command, *step.flags, environment=cache))
            calls = measuring.python("-m", "experiments.bench", "--calls", task, size, folder, environment=cache).result
            for verb, (cold, warm) in runs.items():
                beside = peer(task, folder, warm) if verb == "solve" else ""
                tables.row(
                    f"{task} {verb}",
                    size,
                    cold.seconds,
                    warm.seconds,
                    f"{warm.gibibytes:.2f}",
                    *calls[verb],
                    beside,
                    digits=1,
                )
    example = "examples/pipeline.json"
    answer = OUT / "bench/pipeline.json"
    for command in (
        ("--help",),
        ("schedule", "solve", example, "--no-refine", "--out", answer),
        ("schedule", "score", example, answer),
    ):
        print(
            f"\ntpuml {' '.join(map(str, command))}: {min(measuring.tpuml(*command).seconds for _ in range(3)):.2f} s"
        )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--calls"]:
        configure_process()
        print(json.dumps(time_calls(sys.argv[2], int(sys.argv[3]), Path(sys.argv[4]))))
    else:
        main(sys.argv[1:])
