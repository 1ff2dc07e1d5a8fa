"""The sets of problems that results are reported on, with the best known cost where there is one."""

import csv
import json
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from experiments.data import data
from experiments.scheduling import tpch
from tpuml import scheduling
from tpuml.scheduling.formats import jobshop

PAPER_SIZES = ("25x10", "25x20", "25x30", "50x10", "50x20")
FLEXIBLE = {
    "Brandimarte 1-10": r"mk(0\d|10)",
    "Dauzère-Pérès": r"dpp\d+a",
    "Hurink rdata": r"la\d+_rdata",
    "Hurink edata": r"la\d+_edata",
    "Hurink vdata": r"la\d+_vdata",
}
VARIANTS = {name: rf"{name}-\d+" for name in ("hybrid-flow", "flow", "open", "setups", "completion", "tardiness")}
"""The patterns of their instances' names."""
PROJECTS = {
    "j301_1": 43,
    "j305_1": 53,
    "j309_1": 83,
    "j3013_1": 58,
    "j3021_1": 84,
    "j3025_1": 93,
    "j3029_1": 85,
    "j3037_1": 79,
    "j3045_1": 82,
    "j3048_1": 63,
    "j1201_1": 105,
    "j1206_1": 143,
    "j12011_1": 171,
    "j12016_1": 195,
    "j12021_1": 114,
    "j12026_1": 168,
    "j12031_1": 196,
    "j12041_1": 127,
    "j12051_1": 205,
    "j12060_1": 101,
}
"""PSPLIB's best known makespans, of October 2026."""


class Case(NamedTuple):
    problem: scheduling.Problem
    best: float | None = None


def _best_known(folder: str) -> dict[str, float]:
    path = data("scheduling", folder, "bounds.csv")
    rows = json.loads(path.read_text()) if path.suffix == ".json" else csv.DictReader(path.read_text().splitlines())
    return {row.get("name") or row["instance"].removesuffix("js"): float(row["upper_bound"]) for row in rows}


def job_shops(family: str) -> Iterator[Case]:
    for name, best in _best_known("jobshop").items():
        if re.fullmatch(rf"{family}\d*", name):
            yield Case(scheduling.read(data(f"scheduling/jobshop/instances/{name}.txt")), best)


def shops(family: str) -> Iterator[Case]:
    """One of `FLEXIBLE` or `VARIANTS`."""
    folder, suffix = ("flexible", "fjs") if family in FLEXIBLE else ("shop_variants", "json")
    for name, best in _best_known(folder).items():
        if re.fullmatch((FLEXIBLE | VARIANTS)[family], name):
            path = data("scheduling", folder, f"{name}.{suffix}")
            yield Case(scheduling.read(path, format="flexible" if family in FLEXIBLE else None), best)


def paper_shops(size: str, split: str = "test") -> Iterator[Case]:
    """The generator of zcaicaros/L2D: one stream gives 100 training and 50 test shops of each size in turn."""
    random = np.random.RandomState(0)
    for own in PAPER_SIZES:
        shape = tuple(map(int, own.split("x")))
        for index in range(150):
            durations = random.randint(1, 99, shape)
            routes = random.random_sample(shape).argsort(1)
            if own == size and (index >= 100) == (split == "test"):
                yield Case(jobshop.from_routes(list(routes), list(durations), shape[1], f"{size}-{index:03}"))


def random_shops(size: str, count: int, seed: int) -> Iterator[scheduling.Problem]:
    """Like the paper's, from a stream of their own."""
    random = np.random.default_rng(seed)
    shape = tuple(map(int, size.split("x")))
    for index in range(count):
        durations = random.integers(1, 99, shape)
        routes = random.random(shape).argsort(1)
        yield jobshop.from_routes(list(routes), list(durations), shape[1], f"shop-{index:04}")


def queries(name: str) -> Iterator[Case]:
    return map(Case, tpch.instances(name, "test"))


def projects(size: str) -> Iterator[Case]:
    for name, best in PROJECTS.items():
        if name.startswith(size):
            yield Case(scheduling.read(data("scheduling/psplib", size, f"{name}.sm")), best)


def on_four_processors(path: str) -> list[Case]:
    return [Case(scheduling.read(data("scheduling", path), processors=4))]
