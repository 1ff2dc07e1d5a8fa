"""A graph's configs in their predicted order."""

import warnings
from collections.abc import Sequence

import numpy as np

from tpuml.core import settings
from tpuml.core.errors import InputError, option
from tpuml.core.runtime.clock import Stopwatch, start_up
from tpuml.core.store.model_file import ModelLike
from tpuml.core.values import several
from tpuml.ranking.model import pruning, trained
from tpuml.ranking.model.inference import config_scores
from tpuml.ranking.settings import COLLECTIONS, TILE
from tpuml.ranking.types import Graph, Ranking


def predict(
    graph: Graph, model: ModelLike | Sequence[ModelLike] | None = None, *others: ModelLike, seed: int = 0
) -> Ranking:
    """Order a graph's configs, fastest first.

    Args:
        graph: From `read`, `convert` or `collect`.
        model: A run, a model file or a trained model, or a list of them. By default, the shipped CPU ranker.
        others: Further models. The scores of those that were trained on the graph's collection are averaged; if none
            was, those of all models of its kind.
        seed: Seed of how configs are dealt into chunks.
    """
    settings.check_naturals(seed=seed)
    watch = Stopwatch()
    models = [source for source in (*several(model), *others) if source is not None]
    with start_up():
        loaded = [trained.load(source) for source in models or [None]]
    fitting = [found for found in loaded if (found.statistics["collection"] == TILE) == graph.is_tile]
    if not fitting:
        kind = "tile" if graph.is_tile else "layout"
        raise InputError(
            f"{graph.name}: is a {kind} graph; train a ranker on such graphs, and name it with {option('model')}"
        )
    fitting = [found for found in fitting if found.statistics["collection"] == graph.collection] or fitting
    for message in {trained.device_mismatch(found, graph.device) for found in fitting} - {None}:
        warnings.warn(str(message), stacklevel=2)
    pruned = pruning.prune(graph)
    scores = np.mean([config_scores(found, pruned, graph.configs.choice, seed) for found in fitting], axis=0)
    if not np.isfinite(scores).all():
        raise InputError(
            f"{graph.name}: its features are too far from the training graphs' to be scored; retrain with it"
        )
    collection = fitting[0].statistics["collection"] or COLLECTIONS[0]
    return Ranking(graph, np.argsort(scores, kind="stable"), scores, collection).timed(watch)
