from dataclasses import asdict, replace

import jax
import numpy as np
import pytest

from tpuml import ranking
from tpuml.core.runtime import padding, platforms
from tpuml.core.runtime.dropout import dropout
from tpuml.core.settings import override
from tpuml.core.store.model_file import Model
from tpuml.ranking.learn import preparing
from tpuml.ranking.model import features, layers, networks, pruning, winners
from tpuml.ranking.settings import TILE, presets


def padded(graph, network, spare_nodes=0, spare_configs=0):
    """Statistics, and the arguments of a network."""
    pruned, count = pruning.prune(graph), len(graph.runtime)
    fitted, shape = (
        preparing.statistics(graph, pruned, np.arange(count)),
        [n + spare_nodes for n in features.bucket(**pruned.sizes)],
    )
    configs = padding.pad_rows(
        features.configs(pruned, fitted, network, graph.configs.choice, shape[0]), count + spare_configs
    )
    return fitted, jax.device_put(
        (features.inputs(pruned, fitted, network, shape), configs, np.arange(len(configs)) < count)
    )


def random_weights(module, arguments):
    random, shapes = (
        np.random.default_rng(0),
        jax.eval_shape(module.init, jax.random.key(0), *arguments, None)["params"],
    )
    return jax.tree.map(
        lambda leaf: (random.normal(0, 0.1, leaf.shape) + 0.5 * (leaf.shape == ())).astype(np.float32), shapes
    )


def test_the_hinge_loss_by_hand():
    arguments = np.array([0.0, 0.5, 3, 9]), np.array([0, 1, 1, 0]), np.arange(4) < 3
    assert networks.pairwise_hinge(*jax.device_put(arguments)) == pytest.approx(0.5 / 9)


def test_gelu_is_the_exact_one_and_dropout_is_fair():
    x = np.linspace(-4, 4, 33, dtype=np.float32)
    ours, exact = (
        jax.vmap(jax.value_and_grad(f))(x) for f in (layers.gelu, lambda x: jax.nn.gelu(x, approximate=False))
    )
    np.testing.assert_allclose(ours, exact, atol=1e-6)
    first, second = (np.asarray(dropout(jax.numpy.ones((64, 64, 64)), 0.2, jax.random.key(seed))) for seed in range(2))
    assert set(first.ravel()) == {0, 1.25}
    assert first.mean() == pytest.approx(1, abs=0.01)
    for other in (second, *(np.roll(first, 1, axis) for axis in range(3))):
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.02


@pytest.mark.parametrize(
    ("collection", "parameters"), [("layout:xla:default", 215_013), ("layout:nlp:random", 460_577)]
)
def test_the_papers_networks_have_the_winners_parameters(graph, collection, parameters):
    network = presets(collection)["paper"].network
    weights = random_weights(networks.ranker(network, False), padded(graph, network)[1])
    assert sum(leaf.size for leaf in jax.tree.leaves(weights)) == parameters + 16  # theirs has no row for `tan`


@pytest.mark.parametrize(("collection", "preset"), [(None, "paper"), (TILE, "paper"), (None, "default")])
def test_neither_padding_nor_pieces_change_scores_or_gradients(graph, tile, collection, preset, monkeypatch):
    network, graph = (
        replace(presets(collection)[preset].network, width=16),
        (tile if collection else graph).with_rows(np.arange(6)),
    )
    module = networks.ranker(network, graph.is_tile)
    weights = random_weights(module, tight := padded(graph, network)[1])

    def outcome(arguments):
        def loss(weights):
            scores = module.apply({"params": weights}, *arguments, jax.random.key(1))[:6]
            return scores @ np.arange(6.0), scores

        return jax.jit(jax.grad(loss, has_aux=True))(weights)

    expected = outcome(tight)
    monkeypatch.setattr(winners, "WHOLE_VALUES", 0)
    monkeypatch.setattr(platforms, "on_one_cpu", lambda: True)
    assert np.ptp(expected[1]) > 1e-3
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4, rtol=1e-4),
        outcome(padded(graph, network, 16, 3)[1]),
        expected,
    )


def test_predict_merges_equal_nodes_exactly_and_spreads_chunks_over_devices(graph):
    copies = np.arange(len(graph.opcode), len(graph.opcode) + 3)
    grown = {"features": graph.features[[*range(12), 0, 0, 0]], "opcode": graph.opcode[[*range(12), 0, 0, 0]]}
    graph = replace(
        graph.with_rows(np.arange(40)),
        **grown,
        edges=np.concatenate([graph.edges, np.column_stack([[1, 1, 4], copies])]),
    )
    assert sorted(features.merged(pruning.prune(graph))[1])[-2:] == [1, 3]
    settings = override(presets("layout:xla:random")["paper"], {"network": {"width": 16}, "chunk": 8})
    (fitted, arguments), module = padded(graph, settings.network), networks.ranker(settings.network, False)
    weights = random_weights(module, arguments)
    predicted = ranking.predict(graph, Model("rank", asdict(settings), weights, fitted)).scores
    np.testing.assert_allclose(predicted, jax.jit(module.apply)({"params": weights}, *arguments, None), atol=1e-5)
