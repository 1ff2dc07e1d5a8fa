"""One model's scores for a graph's configs, in chunks over all local devices."""

from functools import cache
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from tpuml.core import settings
from tpuml.core.runtime import padding, platforms
from tpuml.core.runtime.jit import Compiled
from tpuml.core.runtime.mesh import AXIS, DataParallel
from tpuml.core.store.model_file import Model
from tpuml.ranking.model import copy_costs, features, networks, trained
from tpuml.ranking.model.pruning import Pruned
from tpuml.ranking.settings import Settings

_PROBES = 64
_COPIES_SHARE = 0.6
_SEPARATE_VALUES = 2**23
"""Where configs do not attend to each other, a chunk is kept below this many nodes times configs times channels."""


def score_chunks(
    module: nn.Module, mesh: Mesh, precision: settings.Precision, weights: Any, inputs: Any, configs: Any, real: Any
) -> jax.Array:
    """Each device scores a chunk of its own."""

    def of_chunk(weights: Any, inputs: Any, configs: jax.Array, real: jax.Array) -> Any:
        with platforms.computing_in(precision):
            return module.apply({"params": weights}, inputs, configs, real, None)

    whole = PartitionSpec()
    parts = PartitionSpec(AXIS)
    spread = jax.shard_map(of_chunk, mesh=mesh, in_specs=(whole, whole, parts, parts), out_specs=parts, check_vma=False)
    return spread(weights, inputs, configs, real)


_compiled = Compiled(score_chunks, static=3)
_copy_costs = Compiled(lambda weights, traits: copy_costs.CopyCosts().apply({"params": weights}, traits))
_parallel = cache(DataParallel)


def config_scores(trained_model: Model, pruned: Pruned, choice: np.ndarray, seed: int = 0) -> np.ndarray:
    """The network's, as far as it is trusted on this graph, and the regression's for the rest."""
    regression = trained.linear_part(trained_model)
    if not regression or (trust := regression.trust_on(pruned)) == 1:
        return network_scores(trained_model, pruned, choice, seed)
    scores = trust * network_scores(trained_model, pruned, choice, seed) if trust else np.zeros(len(choice))
    return scores + (1 - trust) * regression.scores(pruned, choice)


def network_scores(trained_model: Model, pruned: Pruned, choice: np.ndarray, seed: int = 0) -> np.ndarray:
    """For a user's program, the time of its copies has a share. Fixed, random configs put that on the same scale."""
    if copy_costs.KEY not in trained_model.weights or not pruned.copies:
        return _ranker_scores(trained_model, pruned, choice, seed)
    offered = np.diff(pruned.first)
    probes = np.random.default_rng(0).integers(offered, size=(_PROBES, len(offered)))
    choice = np.concatenate([probes.astype(np.uint16), choice])
    count = len(pruned.copies.traits)
    traits = padding.pad_rows(pruned.copies.traits, padding.bucket(count, 1024, 1))
    costs = np.asarray(_copy_costs(trained_model.weights[copy_costs.KEY], traits)).mean(axis=0)[:count]
    ranked = _ranker_scores(trained_model, pruned, choice, seed)
    copied = pruned.copies.totals(costs, choice)
    copied = (copied - copied[:_PROBES].mean()) * ranked[:_PROBES].std() / (copied[:_PROBES].std() or 1)
    return (_COPIES_SHARE * copied + (1 - _COPIES_SHARE) * ranked)[_PROBES:]


def _ranker_scores(trained_model: Model, pruned: Pruned, choice: np.ndarray, seed: int) -> np.ndarray:
    """Configs are dealt into chunks of nearly equal size, since with attention across configs a score depends on it."""
    chosen = settings.parse(Settings, trained_model.settings)
    tile = not len(pruned.configurable)
    network = chosen.network
    count = None
    parallel = _parallel()
    if network.kind == "winners" and not network.both_directions and not tile:
        pruned, count = features.merged(pruned)
    shape = features.bucket(**pruned.sizes, per_doubling=8 if network.kind == "winners" else 2)
    random = np.random.default_rng(seed)
    size = chosen.chunk
    shuffles = chosen.shuffles
    copies = np.arange(len(choice))
    if tile:  # there are thousands of small graphs, so few shapes matter more than padding
        nodes = padding.bucket(max(pruned.sizes.values()) + 1, 64, 1)
        shape = (nodes, nodes, nodes)
        size = min(size, 512)
        shuffles = 1
    elif network.kind == "summed" or not network.cross_config:
        _, first, copies = np.unique(choice, axis=0, return_index=True, return_inverse=True)
        choice = choice[first]
        shuffles = 1
        size = min(size, padding.bucket(_SEPARATE_VALUES // (shape[0] * network.width), 8, 1))
    inputs = features.inputs(pruned, trained_model.statistics, network, shape, count)
    shared = parallel.replicate((trained_model.weights, inputs))
    module = networks.ranker(network, tile)
    shuffles = shuffles if len(choice) > size else 1
    chunks = [
        rows
        for _ in range(shuffles)
        for rows in np.array_split(random.permutation(len(choice)), -(-len(choice) // size))
    ]
    devices = parallel.mesh.size
    scores = np.zeros(len(choice))
    for start in range(0, len(chunks), devices):
        dealt = np.full((devices, size), -1)
        for device, chunk in enumerate(chunks[start : start + devices]):
            dealt[device, : len(chunk)] = chunk
        rows = dealt.ravel()
        configs = features.configs(pruned, trained_model.statistics, network, choice[rows], shape[0])
        found = _compiled(module, parallel.mesh, chosen.precision, *shared, *parallel.split((configs, rows >= 0)))
        np.add.at(scores, rows[rows >= 0], np.asarray(found)[rows >= 0] / shuffles)
    return scores[copies.ravel()]
