"""Scores for all of a graph's configs."""

import warnings
from functools import cache
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from tpuml.core import settings
from tpuml.core.errors import InputError
from tpuml.core.io import files
from tpuml.core.runtime import padding, platforms
from tpuml.core.runtime.clock import start_up
from tpuml.core.runtime.jit import Compiled
from tpuml.core.runtime.mesh import AXIS, DataParallel
from tpuml.core.store.model_file import Model
from tpuml.ranking.model import features, networks, pruning, trained
from tpuml.ranking.model.pruning import Pruned
from tpuml.ranking.settings import COLLECTIONS, TILE, Settings
from tpuml.ranking.types import Graph, Ranking

_SEPARATE_VALUES = 2**23
"""Where configs do not attend to each other, a chunk is kept below this many nodes times configs times channels."""


def score_chunks(
    module: nn.Module, mesh: Mesh, precision: settings.Precision, weights: Any, inputs: Any, configs: Any, real: Any
) -> jax.Array:
    """Each device scores a chunk of its own."""

    def of_chunk(weights: Any, inputs: Any, configs: jax.Array, real: jax.Array) -> Any:
        with platforms.computing_in(precision):
            return module.apply({"params": weights}, inputs, configs, real, None)

    whole, parts = PartitionSpec(), PartitionSpec(AXIS)
    spread = jax.shard_map(of_chunk, mesh=mesh, in_specs=(whole, whole, parts, parts), out_specs=parts, check_vma=False)
    return spread(weights, inputs, configs, real)


_compiled = Compiled(score_chunks, static=3)
_parallel = cache(DataParallel)


def predict(graph: Graph, *models: Model | files.PathLike, seed: int = 0) -> Ranking:
    """Order a graph's configs, fastest first.

    The scores of the models that were trained on the graph's collection are averaged; if none was, those of all models
    of its kind. With no model, the shipped one is used.
    """
    settings.check_naturals(seed=seed)
    with start_up():
        loaded = [trained.load(source) for source in models or [None]]
    fitting = [found for found in loaded if (found.statistics["collection"] == TILE) == graph.is_tile]
    if not fitting:
        kind = "tile" if graph.is_tile else "layout"
        raise InputError(f"{graph.name}: is a {kind} graph; train a ranker on such graphs, and name it with --model")
    fitting = [found for found in fitting if found.statistics["collection"] == graph.collection] or fitting
    for message in {trained.device_mismatch(found, graph.device) for found in fitting} - {None}:
        warnings.warn(str(message), stacklevel=2)
    pruned = pruning.prune(graph)
    scores = np.mean([config_scores(found, pruned, graph.configs.choice, seed) for found in fitting], axis=0)
    if not np.isfinite(scores).all():
        raise InputError(
            f"{graph.name}: its features are too far from the training graphs' to be scored; retrain with it"
        )
    return Ranking(
        graph, np.argsort(scores, kind="stable"), scores, fitting[0].statistics["collection"] or COLLECTIONS[0]
    )


def config_scores(trained_model: Model, pruned: Pruned, choice: np.ndarray, seed: int = 0) -> np.ndarray:
    """Configs are dealt into chunks of nearly equal size, since with attention across configs a score depends on it."""
    chosen, tile = settings.parse(Settings, trained_model.settings), not len(pruned.configurable)
    network, count, parallel = chosen.network, None, _parallel()
    if network.kind == "winners" and not network.both_directions and not tile:
        pruned, count = features.merged(pruned)
    shape = features.bucket(**pruned.sizes, per_doubling=8 if network.kind == "winners" else 2)
    random, size, shuffles, copies = np.random.default_rng(seed), chosen.chunk, chosen.shuffles, np.arange(len(choice))
    if tile:  # there are thousands of small graphs, so few shapes matter more than padding
        nodes = padding.bucket(max(pruned.sizes.values()) + 1, 64, 1)
        shape, size, shuffles = (nodes, nodes, nodes), min(size, 512), 1
    elif network.kind == "summed" or not network.cross_config:
        _, first, copies = np.unique(choice, axis=0, return_index=True, return_inverse=True)
        choice, shuffles = choice[first], 1
        size = min(size, padding.bucket(_SEPARATE_VALUES // (shape[0] * network.width), 8, 1))
    inputs = features.inputs(pruned, trained_model.statistics, network, shape, count)
    shared, module = parallel.replicate((trained_model.weights, inputs)), networks.ranker(network, tile)
    shuffles = shuffles if len(choice) > size else 1
    chunks = [
        rows
        for _ in range(shuffles)
        for rows in np.array_split(random.permutation(len(choice)), -(-len(choice) // size))
    ]
    devices, scores = parallel.mesh.size, np.zeros(len(choice))
    for start in range(0, len(chunks), devices):
        dealt = np.full((devices, size), -1)
        for device, chunk in enumerate(chunks[start : start + devices]):
            dealt[device, : len(chunk)] = chunk
        rows = dealt.ravel()
        configs = features.configs(pruned, trained_model.statistics, network, choice[rows], shape[0])
        found = _compiled(module, parallel.mesh, chosen.precision, *shared, *parallel.split((configs, rows >= 0)))
        np.add.at(scores, rows[rows >= 0], np.asarray(found)[rows >= 0] / shuffles)
    return scores[copies.ravel()]
