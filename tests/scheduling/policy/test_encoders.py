import jax
import numpy as np
import pytest

from tpuml import scheduling
from tpuml.core.runtime import padding
from tpuml.core.settings import override
from tpuml.scheduling.engine import instance
from tpuml.scheduling.policy import base, trained

SMALL = {"network": {"layers": 1, "width": 8, "heads": 1, "head_size": 4}, "samples": 16, "graphs": 3}


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_padding_and_neighbours_change_nothing(preset):
    chosen = trained.policy_for(override(scheduling.PRESETS[preset], SMALL), {"resource_types": 3})
    problems = [next(scheduling.generate("layered", size)) for size in (30, 50)]

    def padded(problem, nodes):
        return chosen.graph(
            problem, instance.build(problem), (nodes, 4 * nodes) if preset == "default" else (nodes,) * 8
        )

    shapes, random = (
        jax.eval_shape(chosen.module.init, jax.random.key(0), padded(problems[0], 64)),
        np.random.default_rng(0),
    )
    weights = jax.tree.map(lambda leaf: random.normal(0, 0.3, leaf.shape).astype(np.float32), shapes["params"])
    alone = chosen.encode(weights, padding.stack([padded(problems[0], 32)]))
    together = chosen.encode(weights, padding.stack([padded(problem, 96) for problem in problems]))
    np.testing.assert_allclose(together[0, :30], alone[0, :30], atol=2e-4, rtol=1e-4)
    norm = jax.jit(lambda graph: chosen.module.apply({"params": weights}, graph)[1])
    np.testing.assert_allclose(norm(padded(problems[0], 96)), norm(padded(problems[0], 32)), rtol=1e-4)


def test_a_bucket_compiles_once():
    scheduling.solve(next(scheduling.generate("jobshop", 20)), samples=1, refine=False)
    before = len(base.encoder.programs)
    scheduling.solve(next(scheduling.generate("staged", 45)), samples=1, refine=False)
    assert len(base.encoder.programs) == before
