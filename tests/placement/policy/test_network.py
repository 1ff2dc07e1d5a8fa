import jax
import numpy as np
import pytest

from tpuml.placement.macros.netlist import extract
from tpuml.placement.policy import features, rollout, sampling, transformer
from tpuml.placement.policy.network import DecisionTransformer
from tpuml.placement.settings import Network

SMALL = {"grid": 24, "context": 12, "layers": 1, "heads": 2, "width": 8}


@pytest.mark.parametrize("kind", ["gated", "paper"])
def test_the_cache_gives_the_logits_of_the_whole_sequence_and_the_token_counts(macros_only, kind):
    network, random = Network(kind=kind, **SMALL), np.random.default_rng(0)
    episode = jax.device_put(features.with_steps(features.on_grid(extract(macros_only), network, grid=24).episode, 12))
    shapes = jax.eval_shape(lambda: sampling.init(network, episode, jax.random.key(0)))
    weights = {"params": jax.tree.map(lambda leaf: random.normal(0, 0.2, leaf.shape).astype(np.float32), shapes)}
    module = DecisionTransformer(network)

    @jax.jit
    def both_ways(token):
        cells, _, seen, _ = rollout.run(episode, rollout.greedy(jax.random.key(0), 0))

        def step(memory, inputs):
            logits, cache = module.apply(weights, *memory, *inputs[:3], method="step")
            return (cache, module.apply(weights, inputs[3], 24, method="action")), logits

        memory = transformer.empty_cache(network, 24), module.apply(weights, token, method="circuit")
        stepwise = jax.lax.scan(step, memory, (seen, episode.steps, np.arange(12), cells))[1]
        return module.apply(weights, token, seen, episode.steps, cells), stepwise

    whole, stepwise = both_ways(np.ones(32, np.float32))
    np.testing.assert_allclose(stepwise, whole, atol=1e-3, rtol=1e-4)
    assert abs(both_ways(-np.ones(32, np.float32))[0] - whole)[0].max() > 1e-5
