"""DAGBench's graphs on unlike processors, beside SAGA's heuristics. tpuml's checker judges their schedules too."""

import json
import logging
import signal
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import saga
from saga import schedulers

from experiments import tables
from experiments.data import OUT, data
from tpuml import configure_process, scheduling

GRAPHS = (
    "branching_4x3",
    "cholesky_6",
    "crop_disease",
    "fft_32",
    "gauss_elim_10",
    "gpt2_tensor_sh12_decode",
    "random_large_balanced",
    "random_medium_comm",
)
LEFT_OUT = ("BruteForceScheduler", "SMTScheduler", "HybridScheduler")
"""Two take exponential time, and the last only combines others."""
PATIENCE_SECONDS = 60
"""For one heuristic on one graph, as some do not end."""


def _give_up(*_: object) -> None:
    raise TimeoutError


def by_saga(path: Path, problem: scheduling.Problem) -> Iterator[tuple[str, float]]:
    """The makespan of each heuristic whose schedule is whole and legal."""
    document = json.loads(path.read_text())
    network = saga.Network.create(
        [(node["name"], node["speed"]) for node in document["network"]["nodes"]],
        [(edge["source"], edge["target"], edge["speed"]) for edge in document["network"]["edges"]],
    )
    graph = saga.TaskGraph.create(
        [(task["name"], task["cost"]) for task in document["task_graph"]["tasks"]],
        [(link["source"], link["target"], link["size"]) for link in document["task_graph"]["dependencies"]],
    )
    for name in sorted(set(schedulers.__all__) - set(LEFT_OUT)):
        signal.signal(signal.SIGALRM, _give_up)
        signal.alarm(PATIENCE_SECONDS)
        try:
            mapping = getattr(schedulers, name)().schedule(network, graph).mapping
        except Exception as error:
            logging.error("%s failed on %s: %r", name, problem.name, error)
            continue
        finally:
            signal.alarm(0)
        placed = {task.name: task for tasks in mapping.values() for task in tasks}
        if not placed.keys() >= set(problem.ids):
            continue
        start = np.array([placed[task].start for task in problem.ids])
        mode = np.array([problem.resources.index(placed[task].node) for task in problem.ids])
        if (schedule := scheduling.Schedule(problem, start, mode=mode)).legal:
            yield name.removesuffix("Scheduler"), schedule.makespan


if __name__ == "__main__":
    configure_process()
    logging.disable(logging.WARNING)
    columns = "tasks", "HEFT", "SAGA's best", "its seconds for all", "model alone", "tpuml", "seconds", "gain, %"
    tables.header("makespan", *columns)
    for name in GRAPHS:
        problem = scheduling.read(path := data("scheduling/unlike/dagbench", f"{name}.json"))
        began = time.perf_counter()
        theirs = dict(by_saga(path, problem))
        seconds = time.perf_counter() - began
        best = min(theirs.values())
        alone = scheduling.solve(problem, refine=False)
        ours = scheduling.solve(problem)
        scheduling.write(ours, OUT / "unlike" / f"{name}.json")
        gain = 100 * (1 - ours.makespan / best)
        tables.row(name, problem.size, theirs["Heft"], best, seconds, alone.makespan, ours.makespan, ours.seconds, gain)
