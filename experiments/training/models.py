"""Every model at its published or default size, on generated data, and a way to watch the programs that it runs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

from experiments.training import mixes
from tpuml import placement, ranking, scheduling
from tpuml.core.runtime.jit import Compiled
from tpuml.core.settings import override
from tpuml.core.store.model_file import Model
from tpuml.core.store.shards import Shards
from tpuml.core.train.objective import Objective, Plan
from tpuml.placement.learn import tuning
from tpuml.placement.learn.token_training import TokenObjective, TokenSettings
from tpuml.placement.learn.training import objective_for
from tpuml.placement.macros.netlist import extract
from tpuml.placement.policy import sampling
from tpuml.placement.policy import trained as placer
from tpuml.ranking.learn.objective import RankingObjective
from tpuml.scheduling.engine.instance import build
from tpuml.scheduling.learn.training import SchedulingObjective
from tpuml.scheduling.policy import trained as scheduler


class Case(NamedTuple):
    name: str
    objective: Objective
    per_device: int
    """Slots of a usual batch."""
    work: Callable[[Plan], tuple[float, float]]
    """A step's real nodes, and its padded ones, over all slots."""
    answer: Callable[[Model], Any]
    """Runs a model as its users do, and gives numbers."""
    is_search: bool = False
    """The answer is the length of a layout, which one other choice can change."""


def cases(folder: Path, mixed: bool = False, **changes: Any) -> Iterator[Case]:
    """With graphs of one size each, or of many. The changes apply to all settings."""
    yield from _rankers(folder, mixed, changes)
    yield from _placers(folder, (200, 230, 256, 256) if mixed else (256,) * 4, changes)
    yield from _schedulers(folder, (200, 375, 500, 750, 1000) if mixed else (1000,), changes)


def _rankers(folder: Path, mixed: bool, changes: dict[str, Any]) -> Iterator[Case]:
    for name, family, preset, each in (
        ("layout ranker", "layout", "paper", 8),
        ("summed ranker", "layout", "default", 32),
        ("tile ranker", "tile", "paper", 64),
    ):
        size = 300 if family == "layout" else 40
        if mixed:
            shards = (mixes.layouts if family == "layout" else mixes.tiles)(folder / family)
        else:
            shards = mixes.prepared(folder / family, family, np.full(2, size), np.full(2, 1000))
        objective = RankingObjective(Shards(shards), override(ranking.presets_for(shards)[preset], changes))
        graph = next(ranking.generate(family, size, seed=9, configs=128))
        answer = partial(lambda graph, model: ranking.predict(graph, model).scores, graph)
        yield Case(name, objective, each, partial(mixes.ranking_work, objective), answer)


def _placers(folder: Path, sizes: Sequence[int], changes: dict[str, Any]) -> Iterator[Case]:
    designs = [next(placement.generate("floorplan", size, seed=seed)) for seed, size in enumerate(sizes)]
    if not (folder / "circuits").exists():
        placement.prepare(designs, folder / "circuits", episodes=2, expert="wire-mask")
    circuits = Shards(folder / "circuits")
    design = replace(designs[-1], macros_only=True)
    netlist = extract(design)
    token = placer.load()[0].weights["token"]
    paper = override(placement.PRESETS["paper"], {"episodes": 2, **changes})

    def steps(plan: Plan) -> tuple[float, float]:
        return sum(sizes[np.ravel(record)[0]] for record in plan.records), len(plan.records) * plan.bucket[0]

    def embedding(model: Model) -> np.ndarray:
        return sampling.circuit_token(model.weights["token"], paper.network, netlist, np.arange(sizes[-1]))

    def length(model: Model) -> float:
        return placement.solve(design, model=model, samples=sampling.BATCH, refine=False).macro_hpwl

    yield Case("circuit autoencoder", TokenObjective(circuits, TokenSettings.within(paper)), 1, steps, embedding)
    for name, settings in (("ChiPFormer", paper), ("default placer", override(placement.PRESETS["default"], changes))):
        objective = objective_for(circuits, settings)
        objective.token_weights = token
        yield Case(name, objective, 4, steps, length, is_search=True)
    brief = {"buffer": 8, "updates": 4, "episodes": 2, **changes}
    start = Model("place", {"network": vars(paper.network)}, {"token": token})
    tuned = tuning.objective_for(netlist, override(placement.FINETUNING_PRESETS["paper"], brief), start, paper.network)
    yield Case("ChiPFormer's fine-tuning", tuned, 4, lambda plan: (sizes[-1], plan.bucket[0]), length, is_search=True)


def _schedulers(folder: Path, sizes: Sequence[int], changes: dict[str, Any]) -> Iterator[Case]:
    problems = [next(scheduling.generate("jobshop", size)) for size in sizes]
    if not (folder / "shop-shards").exists():
        for size, problem in zip(sizes, problems, strict=True):
            scheduling.write(problem, folder / "shops" / f"{size}.json")
        scheduling.prepare([folder / "shops"], folder / "shop-shards")

    def outputs(model: Model) -> np.ndarray:
        return scheduler.load(model)[1].outputs(model.weights, problems[-1], build(problems[-1]))

    for name, preset in (("Topoformer", "paper"), ("default scheduler", "default")):
        objective = SchedulingObjective(Shards(folder / "shop-shards"), override(scheduling.PRESETS[preset], changes))
        yield Case(name, objective, 1, lambda plan: (plan.records[0].sizes["tasks"], plan.bucket[0]), outputs)


@contextmanager
def watching(around: Callable[[Compiled, tuple[Any, ...], Callable[[], Any]], Any]) -> Iterator[None]:
    """Inside, each compiled program's call goes through `around`, which gets it, its arguments and the real call."""
    call = Compiled.__call__
    with mock.patch.object(Compiled, "__call__", lambda own, *given: around(own, given, partial(call, own, *given))):
        yield
