import itertools
from collections import Counter

import jax
import networkx
import numpy as np

from tpuml import scheduling
from tpuml.scheduling.engine import instance
from tpuml.scheduling.policy.topoformer import features
from tpuml.scheduling.policy.topoformer.features import Relation
from tpuml.scheduling.policy.topoformer.network import order_log_probability
from tpuml.scheduling.policy.topoformer.sampling import gumbel_orders


def test_the_seven_masks_match_networkx():
    problem = next(scheduling.generate("block-model", 40))
    graph = networkx.DiGraph(problem.edges.tolist())
    edges, reduced, closed = (
        set(g.edges) for g in (graph, networkx.transitive_reduction(graph), networkx.transitive_closure(graph))
    )
    onward = [reduced, edges - reduced, closed - edges]
    expected = [*onward, *({(b, a) for a, b in pairs} for pairs in onward)]
    expected.append(set(itertools.permutations(range(40), 2)).difference(*expected))
    related = features.relations(instance.build(problem))
    for relation, pairs in zip([*Relation][1:], expected, strict=True):
        assert pairs
        assert set(map(tuple, np.argwhere(related == relation).tolist())) == pairs


def test_order_probabilities_match_enumeration_and_sampling():
    logits, orders = np.array([0.3, -1, 1.2, 0, 9], np.float32), list(itertools.permutations(range(4)))
    odds = np.exp(logits)
    expected = [np.prod([odds[task] / odds[list(order[i:])].sum() for i, task in enumerate(order)]) for order in orders]
    arguments = logits, np.array([(*order, 4) for order in orders]), np.arange(5) < 4
    np.testing.assert_allclose(np.exp(order_log_probability(*jax.device_put(arguments))), expected, rtol=1e-5)
    drawn = Counter(map(tuple, gumbel_orders(logits[:4], np.ones(40_000), (0,)).tolist()))
    np.testing.assert_allclose([drawn[order] / 40_000 for order in orders], expected, atol=0.008)
