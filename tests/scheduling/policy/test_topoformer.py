import itertools
from collections import Counter

import flax.linen as nn
import jax
import networkx
import numpy as np
import pytest

from tpuml import scheduling
from tpuml.scheduling.engine import instance
from tpuml.scheduling.policy.topoformer import features, masks
from tpuml.scheduling.policy.topoformer.masks import Relation
from tpuml.scheduling.policy.topoformer.network import Topoformer, order_log_probability
from tpuml.scheduling.policy.topoformer.sampling import gumbel_orders
from tpuml.scheduling.settings import Network


def test_the_seven_masks_match_networkx():
    problem = next(scheduling.generate("block-model", 40))
    graph = networkx.DiGraph(problem.edges.tolist())
    edges, reduced, closed = (
        set(g.edges) for g in (graph, networkx.transitive_reduction(graph), networkx.transitive_closure(graph))
    )
    onward = [reduced, edges - reduced, closed - edges]
    expected = [*onward, *({(b, a) for a, b in pairs} for pairs in onward)]
    expected.append(set(itertools.permutations(range(40), 2)).difference(*expected))
    related = masks.relations(instance.build(problem))
    for relation, pairs in zip([*Relation][1:], expected, strict=True):
        assert pairs
        assert set(map(tuple, np.argwhere(related == relation).tolist())) == pairs


def with_dense_attention(weights, graph):
    """A Topoformer of one layer, with Flax's attention under all seven masks."""

    def dense(own, x):
        return jax.numpy.tensordot(x, own["kernel"], 1) + own["bias"]

    def norm(own, x):
        return nn.LayerNorm().apply({"params": own}, x)

    layer = weights["Layer_0"]
    visible = graph.nodes.relations == np.arange(1, 8)[:, None, None]
    x = dense(weights["Dense_0"], graph.nodes.features)
    projected = dense(layer["DenseGeneral_0"], norm(layer["LayerNorm_0"], x)).transpose(1, 2, 0, 3, 4)
    attended = nn.dot_product_attention(*projected, mask=visible[:, None]) * visible.any(axis=2)[..., None, None]
    x += dense(layer["Dense_0"], attended.transpose(1, 0, 2, 3).reshape(len(x), -1))
    x += dense(layer["Dense_1"], nn.gelu(dense(layer["Dense_2"], norm(layer["LayerNorm_1"], x)), approximate=False))
    return dense(weights["Dense_1"], nn.relu(dense(weights["Dense_2"], x)))


@pytest.mark.parametrize(("family", "kinds"), [("jobshop", {0, 1, "tiles", "dense"}), ("layered", {"tiles", "dense"})])
def test_sparse_masks_give_the_logits_and_gradients_of_dense_attention(family, kinds):
    problem = next(scheduling.generate(family, 300))
    built = instance.build(problem)
    graph = jax.device_put(features.graph(problem, built, len(problem.capacity), features.bucket(built)))
    assert {
        "dense" if keys is None else "tiles" if keys.shape[1] > 1 else keys.shape[1] for keys in graph.globals
    } == kinds
    module = Topoformer(Network(kind="topoformer", layers=1, width=8, heads=2, head_size=4))
    random = np.random.default_rng(0)
    shapes = jax.eval_shape(module.init, jax.random.key(0), graph)["params"]
    weights = jax.tree.map(lambda leaf: random.normal(0, 0.4, leaf.shape).astype(np.float32), shapes)
    direction = random.normal(size=(len(graph.nodes.task), 1)).astype(np.float32)

    def both(network):
        logits, backward = jax.vjp(network, weights)
        return logits, backward(direction)

    found = jax.jit(lambda: both(lambda own: module.apply({"params": own}, graph)[0]))()
    expected = jax.jit(lambda: both(lambda own: with_dense_attention(own, graph)))()
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-3), found, expected)


def test_order_probabilities_match_enumeration_and_sampling():
    logits, orders = np.array([0.3, -1, 1.2, 0, 9], np.float32), list(itertools.permutations(range(4)))
    odds = np.exp(logits)
    expected = [np.prod([odds[task] / odds[list(order[i:])].sum() for i, task in enumerate(order)]) for order in orders]
    arguments = logits, np.array([(*order, 4) for order in orders]), np.arange(5) < 4
    np.testing.assert_allclose(np.exp(order_log_probability(*jax.device_put(arguments))), expected, rtol=1e-5)
    drawn = Counter(map(tuple, gumbel_orders(logits[:4], np.ones(40_000), (0,)).tolist()))
    np.testing.assert_allclose([drawn[order] / 40_000 for order in orders], expected, atol=0.008)


def test_threads_draw_the_orders_of_one_stream_of_gumbel_noise():
    logits, noisy = np.random.default_rng(0).integers(3, size=700).astype(np.float32), np.arange(300) % 100 > 0
    noise = np.random.default_rng((4, 2)).gumbel(size=(300, 700)) * noisy[:, None]
    np.testing.assert_array_equal(gumbel_orders(logits, noisy, (4, 2)), np.argsort(-logits - noise, kind="stable"))
