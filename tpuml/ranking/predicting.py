"""Scores for all of a graph's configs."""

from collections.abc import Sequence
from typing import Any

import jax
import jraph
import numpy as np

from tpuml.core import files, model_file, settings
from tpuml.core.clock import start_up
from tpuml.core.compilation import Compiled, reuse_freed_memory
from tpuml.core.errors import InputError
from tpuml.core.model_file import Model
from tpuml.ranking import features
from tpuml.ranking.model import LayoutRanker
from tpuml.ranking.settings import COLLECTIONS, TASK, Network, Settings
from tpuml.ranking.types import Graph, Ranking


def _apply(network: Network, weights: Any, graph: jraph.GraphsTuple, choice: jax.Array, real: jax.Array) -> Any:
    return LayoutRanker(network).apply({"params": weights}, graph, choice, real)


score_chunk = Compiled(_apply, static=1)


def predict(graph: Graph, *models: Model | files.PathLike, seed: int = 0) -> Ranking:
    """Order a graph's configs, fastest first. Several models are averaged."""
    if not models:
        raise InputError("no ranker is shipped; train one with `tpuml rank train`, and name it with --model")
    settings.check_naturals(seed=seed)
    reuse_freed_memory()
    with start_up():
        loaded = [model_file.load(model, TASK) for model in models]
    pruned = features.prune(graph)
    scores = np.mean([config_scores(model, pruned, graph.configs.choice, seed) for model in loaded], axis=0)
    if not np.isfinite(scores).all():
        raise InputError(
            f"{graph.name}: its features are too far from the training graphs' to be scored; retrain with it"
        )
    return Ranking(
        graph, np.argsort(scores, kind="stable"), scores, loaded[0].statistics["collection"] or COLLECTIONS[0]
    )


def config_scores(model: Model, pruned: features.Pruned, choice: np.ndarray, seed: int) -> np.ndarray:
    """Configs are dealt into chunks of nearly equal size, since with attention across configs a score depends on it."""
    chosen, shape = settings.parse(Settings, model.settings), features.bucket(**pruned.sizes)
    weights, graph = jax.device_put((model.weights, features.graph(pruned, model.statistics, shape)))
    random, scores = np.random.default_rng(seed), np.zeros(len(choice))
    shuffles = chosen.shuffles if chosen.network.cross_config and len(choice) > chosen.chunk else 1
    for _ in range(shuffles):
        chunks: Sequence[np.ndarray] = np.array_split(random.permutation(len(choice)), -(-len(choice) // chosen.chunk))
        for rows in chunks:
            padded = features.choices(pruned, choice[rows], chosen.chunk, shape[0])
            scores[rows] += np.asarray(score_chunk(chosen.network, weights, graph, *padded))[: len(rows)] / shuffles
    return scores
