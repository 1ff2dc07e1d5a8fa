"""Times each command and its Python call, cold and warm, on a small and a large generated input.

Cold is a new process with empty JAX caches; warm is the same again. The Python call is timed the first and the second
time in one process. Numba's cache is the installation's, and is filled by the first command that needs each kernel.
"""

import json
import shutil
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import tpuml.placement
import tpuml.ranking
import tpuml.scheduling
from experiments import measuring, tables
from experiments.data import OUT

STEPS = 20
PACKAGES = {"schedule": tpuml.scheduling, "place": tpuml.placement, "rank": tpuml.ranking}
SIZES = {"schedule": (225, 2250), "place": (60, 600), "rank": (45, 450)}
SUFFIXES = {"schedule": (".json", ".json"), "place": (".aux", ".pl"), "rank": (".npz", ".csv")}


class Step(NamedTuple):
    flags: list[object]
    call: Callable[[], Any]


def steps(task: str, folder: Path) -> dict[str, Step]:
    package, (source, answer) = (
        PACKAGES[task],
        (folder / f"{name}{suffix}" for name, suffix in zip(("in", "out"), SUFFIXES[task], strict=True)),
    )
    shards, run, only = folder / "shards", folder / "run", {"macros_only": True} if task == "place" else {}
    problem = ["--macros-only"] * bool(only)
    found = {
        "prepare": Step([source, "--out", shards], lambda: package.prepare([source], shards)),
        "train": Step(
            [shards, "--out", run, "--steps", STEPS],
            lambda: package.train(shards, run, replace(package.PRESETS["default"], steps=STEPS)),
        ),
    }
    if task == "rank":
        return found | {
            "predict": Step(
                [source, "--model", run, "--out", answer],
                lambda: package.write(package.predict(package.read(source), run), answer),
            ),
            "score": Step(
                [source, "--ranking", answer],
                lambda: package.score(*package.read_rankings([package.read(source)], answer)),
            ),
        }
    reread = package.read_placement if only else package.read_schedule
    return found | {
        "solve": Step(
            [source, "--out", answer, *problem],
            lambda: package.write(package.solve(package.read(source, **only)), answer),
        ),
        "score": Step([source, answer, *problem], lambda: package.score(reread(package.read(source, **only), answer))),
    }


def forget(verb: str, folder: Path) -> None:
    if verb == "train":  # or the run would only be continued
        shutil.rmtree(folder / "run", ignore_errors=True)


def time_calls(task: str, folder: Path) -> dict[str, list[float]]:
    seconds: dict[str, list[float]] = {}
    for verb, step in steps(task, folder).items():
        for _ in range(2):
            forget(verb, folder)
            began = time.perf_counter()
            step.call()
            seconds.setdefault(verb, []).append(time.perf_counter() - began)
    return seconds


def main(tasks: list[str]) -> None:
    tables.header("seconds", "size", "command, cold", "warm", "GiB", "Python, first call", "second")
    for task in tasks or PACKAGES:
        for size in SIZES[task]:
            folder, package = OUT / "bench" / f"{task}-{size}", PACKAGES[task]
            shutil.rmtree(folder, ignore_errors=True)
            package.write(next(package.generate(size=size, seed=7)), folder / f"in{SUFFIXES[task][0]}")
            cache, runs = {"TPUML_CACHE": str(folder / "cache")}, {}
            for verb, step in steps(task, folder).items():
                for _ in range(2):
                    forget(verb, folder)
                    runs.setdefault(verb, []).append(measuring.tpuml(task, verb, *step.flags, environment=cache))
            calls = measuring.python("-m", "experiments.bench", "--calls", task, folder, environment=cache).result
            for verb, (cold, warm) in runs.items():
                tables.row(f"{task} {verb}", size, cold.seconds, warm.seconds, warm.gibibytes, *calls[verb])
    print(f"\ntpuml --help: {measuring.tpuml('--help').seconds:.2f} s")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--calls"]:
        print(json.dumps(time_calls(sys.argv[2], Path(sys.argv[3]))))
    else:
        main(sys.argv[1:])
