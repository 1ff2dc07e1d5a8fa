"""The winners' networks at their real width, over three seeds: `layouts`, `programs` or `tiles`."""

import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from experiments import tables
from experiments.data import OUT, data
from experiments.ranking import baselines, corpus, real
from experiments.ranking.programs import CORPUS
from experiments.untrained import untrained
from tpuml import configure_process, ranking
from tpuml.core.settings import override
from tpuml.core.store.model_file import Model
from tpuml.core.store.shards import Shards
from tpuml.ranking import scoring
from tpuml.ranking.learn.objective import RankingObjective

WORK = OUT / "paper" / "rank"
SEEDS = range(3)
LAYOUT = "layout:xla:default"
CLASSICAL = ("ridge regression", "LightGBM")
HELD_OUT = {"alexnet": 1000, "unet3d": 136}
"""The training graphs, and how many of their distinct configs no model sees."""
UNSEEN = ("unet_3d, default", "unet_3d, random")
ABLATIONS: dict[str, dict[str, Any]] = {
    "without attention across configs": {"cross_config": False},
    "without channel attention": {"channel_attention": False},
}
PROGRAM_STEPS = 3000
"""As many as the shipped ranker takes on the corpus."""
TILE_STEPS = 1000
TILE_FOLDS = 3


def prepared(graphs: list[ranking.Graph], folder: Path, collection: str) -> Path:
    if not (folder / "shards").exists():
        for graph in graphs:
            ranking.write(graph, folder / "graphs" / f"{graph.name}.npz")
        ranking.prepare(folder / "graphs", folder / "shards", collection=collection)
    return folder / "shards"


def trained(shards: Path, name: str, changes: dict[str, Any]) -> list[Model]:
    """The paper's preset with these changes, once for each seed. A finished run is only opened."""
    settings = override(ranking.presets_for(shards)["paper"], changes)
    return [
        ranking.train(shards, shards.parent / name.replace(" ", "-") / str(seed), replace(settings, seed=seed))
        for seed in SEEDS
    ]


def before_training(shards: Path) -> list[Model]:
    paper = ranking.presets_for(shards)["paper"]
    return [untrained(RankingObjective(Shards(shards), replace(paper, seed=seed))) for seed in SEEDS]


def split_graphs() -> tuple[list[ranking.Graph], list[ranking.Graph]]:
    """The training graphs without their held-out configs, and with those alone."""
    train = []
    held = []
    for name, count in HELD_OUT.items():
        whole = ranking.read(real.path(name))
        rows = np.random.default_rng(0).permutation(whole.configs.distinct())
        train.append(whole.with_rows(rows[count:]))
        held.append(whole.with_rows(rows[:count]))
    return train, held


def ideas(
    shards: Path, changes: dict[str, Any], tests: list[ranking.Graph], columns: Callable[[list[float]], list[float]]
) -> None:
    """Rows for the method, and for it without each idea. `columns` makes a row of the test graphs' taus."""

    def scores(models: list[Model]) -> list[list[np.ndarray]]:
        """By model and graph."""
        return [[ranking.predict(graph, model).scores for graph in tests] for model in models]

    def taus(by_graph: list[np.ndarray]) -> list[float]:
        return columns([scoring.tau(own, scoring.runtimes(graph)) for own, graph in zip(by_graph, tests, strict=True)])

    def row(name: str, by_model: list[list[np.ndarray]]) -> None:
        tables.row(name, *tables.spreads([taus(by_graph) for by_graph in by_model], digits=3))

    paper = trained(shards, "paper", changes)
    published = scores(paper)
    row("the winners' method", published)
    tables.row(
        "an ensemble of the three", *taus([np.mean(own, axis=0) for own in zip(*published, strict=True)]), digits=3
    )
    row("without shuffled prediction", scores([replace(m, settings={**m.settings, "shuffles": 1}) for m in paper]))
    for name, network in ABLATIONS.items():
        row(name, scores(trained(shards, name, {**changes, "network": network})))
    row("untrained", scores(before_training(shards)))


def layouts() -> None:
    train, held = split_graphs()
    unseen = [ranking.read(real.path(name)) for name in UNSEEN]
    tables.header("Kendall's tau", *(f"{name}, held out" for name in HELD_OUT), *UNSEEN)
    ideas(prepared(train, WORK / "layouts", LAYOUT), {}, held + unseen, list)
    within = [
        baselines.taus([rest], [own], baselines.one_hot_of(ranking.read(real.path(name))))
        for name, rest, own in zip(HELD_OUT, train, held, strict=True)
    ]
    across = baselines.taus(train, unseen, baselines.summed_traits, 2000)
    for name, found in zip(CLASSICAL, np.hstack([*within, across]).tolist(), strict=True):
        tables.row(name, *found, digits=3)


def programs() -> None:
    """Every third program of each family in the corpus, from all the others."""
    held = [path for family in corpus.FAMILIES for path in sorted((CORPUS / family).glob("*.npz"))[::3]]
    others = [path for path in sorted(CORPUS.rglob("*.npz")) if path not in held]
    shards = ranking.prepare(others, WORK / "programs" / "shards", collection=LAYOUT)
    train = list(map(ranking.read, others))
    tests = list(map(ranking.read, held))

    def mean(taus: list[float]) -> list[float]:
        return [float(np.mean(taus))]

    tables.header("Kendall's tau", f"{len(tests)} unseen programs, from {len(Shards(shards).train)}")
    ideas(shards, {"steps": PROGRAM_STEPS}, tests, mean)
    for name, found in zip(CLASSICAL, baselines.taus(train, tests, baselines.summed_traits), strict=True):
        tables.row(name, *mean(found), digits=3)


def tiles() -> None:
    """Each third of the sample's kernels, from the other two. Only those with more than five configs count."""
    kernels = [graph for graph in ranking.convert(data("ranking/pb/op_tuning_data.pb")) if len(graph.runtime) > 5]
    found: dict[str, list[list[list[float]]]] = {}
    """By method: for each kernel, the figures of each seed."""
    for fold in range(TILE_FOLDS):
        train = [graph for index, graph in enumerate(kernels) if index % TILE_FOLDS != fold]
        shards = prepared(train, WORK / f"tiles-{fold}", "tile:xla")
        networks = {
            "the winners' method": trained(shards, "paper", {"steps": TILE_STEPS}),
            "untrained": before_training(shards),
        }
        for graph in kernels[fold::TILE_FOLDS]:
            scores = {name: [ranking.predict(graph, model).scores for model in own] for name, own in networks.items()}
            scores["ridge regression"] = [baselines.tile_ridge(train, graph)]
            scores["random order"] = list(np.random.default_rng(0).random((1000, len(graph.runtime))))
            for name, by_seed in scores.items():
                found.setdefault(name, []).append([tile_figures(own, scoring.runtimes(graph)) for own in by_seed])
    tables.header(f"{len(kernels)} kernels", "tile score", "first pick over the best", "Kendall's tau")
    for name, figures in found.items():
        tables.row(name, *tables.spreads(np.mean(figures, axis=0), digits=3))


def tile_figures(scores: np.ndarray, runtime: np.ndarray) -> list[float]:
    order = np.argsort(scores, kind="stable")
    return [scoring.tile_score(order, runtime), runtime[order[0]] / runtime.min(), scoring.tau(scores, runtime)]


if __name__ == "__main__":
    configure_process()
    {"layouts": layouts, "programs": programs, "tiles": tiles}[sys.argv[1]]()
