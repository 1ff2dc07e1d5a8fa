"""`tune` on the programs of a file, each in a process of its own, and its claims checked in fresh ones.

python -m experiments.ranking.tuning FILE.py [NAME...]
"""

import json
import runpy
import sys
import time
from statistics import median

import jax

from experiments import measuring, tables
from experiments.data import OUT
from tpuml import ranking
from tpuml.core.hlo import sources

SECONDS = 1.0
PROCESSES = 3


def seconds_a_call(source: str, config: str | None) -> float:
    """As a user would time it. A donated argument is replaced by the result."""
    function, arguments = sources.load(source)
    timed = function if hasattr(function, "lower") else jax.jit(function)
    if config:
        timed = ranking.apply(config, function, *arguments)
    times: list[float] = []
    while len(times) < 8 or sum(times[3:]) < SECONDS:
        began = time.perf_counter()
        result = jax.block_until_ready(timed(*arguments))
        times.append(time.perf_counter() - began)
        arguments = [result if isinstance(own, jax.Array) and own.is_deleted() else own for own in arguments]
        del result
    return median(times[3:])


def programs_in(path: str) -> list[str]:
    return [name for name, own in runpy.run_path(path).items() if name != "normal" and _is_written_in(own, path)]


def _is_written_in(value: object, path: str) -> bool:
    return getattr(getattr(value, "__code__", None), "co_filename", None) == path


def main(path: str, *names: str) -> None:
    columns = "measurements", "CPU-s of the command", "claimed", "plain, ms", "tuned, ms", "confirmed", "report"
    tables.header("program", *columns)
    for name in names or programs_in(path):
        config = OUT / "tuning" / f"{name}.json"
        run = measuring.tpuml("rank", "tune", source := f"{path}:{name}", "--out", config, "--json")
        again = [
            [measuring.python("-m", __spec__.name, "--time", source, *own).result for own in ([], [config])]
            for _ in range(PROCESSES)
        ]
        plain, tuned = (1000 * median(own) for own in zip(*again, strict=True))
        figures = run.cpu_seconds, run.result["speedup"], f"{plain:.3g}", f"{tuned:.3g}", plain / tuned
        tables.row(name, run.result["measurements"], *figures, "; ".join(run.result["report"]))


if __name__ == "__main__":
    if sys.argv[1] == "--time":
        print(json.dumps(seconds_a_call(sys.argv[2], *sys.argv[3:] or [None])))
    else:
        main(*sys.argv[1:])
