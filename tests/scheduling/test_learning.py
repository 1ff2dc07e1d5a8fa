import itertools
from collections import Counter

import jax
import networkx
import numpy as np
import pytest

from tests.contracts import check_step
from tpuml import scheduling
from tpuml.core.runtime import kernels, padding
from tpuml.core.settings import override
from tpuml.core.store.shards import Shards
from tpuml.scheduling.engine import instance, simulator
from tpuml.scheduling.engine.choices import SIGNALS
from tpuml.scheduling.learn.training import SchedulingObjective, sample_weights
from tpuml.scheduling.policy import base, trained
from tpuml.scheduling.policy.topoformer import features as paper_features
from tpuml.scheduling.policy.topoformer.features import Relation
from tpuml.scheduling.policy.topoformer.network import order_log_probability
from tpuml.scheduling.policy.topoformer.sampling import gumbel_orders

SMALL = {"network": {"layers": 1, "width": 8, "heads": 1, "head_size": 4}, "samples": 16, "graphs": 3}


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    folder = tmp_path_factory.mktemp("schedule")
    for index, problem in enumerate(scheduling.generate("staged", 25, count=8)):
        scheduling.write(problem, folder / "in" / ("valid" if index > 5 else "train") / f"{problem.name}.json")
    return scheduling.prepare([folder / "in"], folder / "shards")


def test_the_seven_masks_match_networkx():
    problem = next(scheduling.generate("block-model", 40))
    graph = networkx.DiGraph(problem.edges.tolist())
    edges, reduced, closed = (
        set(g.edges) for g in (graph, networkx.transitive_reduction(graph), networkx.transitive_closure(graph))
    )
    onward = [reduced, edges - reduced, closed - edges]
    expected = [*onward, *({(b, a) for a, b in pairs} for pairs in onward)]
    expected.append(set(itertools.permutations(range(40), 2)).difference(*expected))
    related = paper_features.relations(instance.build(problem))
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


def test_the_simulators_gradient_is_that_of_the_expected_makespan():
    shop, random = instance.build(next(scheduling.generate("jobshop", 12))), np.random.default_rng(0)
    coefficients, count = random.normal(0, 0.3, (1, len(shop.duration), SIGNALS)), 100_000

    def draw(values):
        return simulator.draw(shop, values, kernels.streams(count, 0), np.ones(count), gradient=True)

    samples = draw(coefficients)
    gradient = np.tensordot(samples.makespan - samples.makespan.mean(), samples.gradient, 1) / count
    step = 0.2 * gradient / np.linalg.norm(gradient)
    rise = draw(coefficients + step).makespan.mean() - draw(coefficients - step).makespan.mean()
    assert rise == pytest.approx(2 * np.sum(gradient * step), rel=0.1)


@pytest.mark.parametrize("loss", ["reinforce", "self-labelling", "preference"])
def test_every_loss_favours_the_best_sample(loss):
    samples = simulator.Samples(None, np.array([12.0, 10, 14]), np.zeros(3), None)
    weights = sample_weights(loss, samples, 1, None)
    assert weights[1] < 0 <= weights[2]
    assert not sample_weights(loss, samples._replace(makespan=np.full(3, 5.0)), 1, None).any()


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_padding_and_neighbours_change_nothing(preset):
    chosen = trained.policy_for(override(scheduling.PRESETS[preset], SMALL), {"resource_types": 3})
    problems = [next(scheduling.generate("layered", size)) for size in (30, 50)]

    def padded(problem, nodes):
        return chosen.graph(problem, instance.build(problem), (nodes, 4 * nodes))

    shapes, random = (
        jax.eval_shape(chosen.module.init, jax.random.key(0), padded(problems[0], 64)),
        np.random.default_rng(0),
    )
    weights = jax.tree.map(lambda leaf: random.normal(0, 0.3, leaf.shape).astype(np.float32), shapes["params"])
    alone = base.encode(chosen.module, weights, padding.stack([padded(problems[0], 32)]))
    together = base.encode(chosen.module, weights, padding.stack([padded(problem, 96) for problem in problems]))
    np.testing.assert_allclose(together[0][0, :30], alone[0][0, :30], atol=2e-4, rtol=1e-4)
    np.testing.assert_allclose(together[1][0], alone[1][0], rtol=1e-4)


def test_a_bucket_compiles_once():
    scheduling.solve(next(scheduling.generate("jobshop", 20)), samples=1, refine=False)
    before = len(base.encode.programs)
    scheduling.solve(next(scheduling.generate("staged", 45)), samples=1, refine=False)
    assert len(base.encode.programs) == before


@pytest.mark.parametrize("preset", ["default", "leanings", "paper"])
def test_the_step_is_the_same_on_four_devices_and_lowers_for_tpu(shards, preset):
    check_step(SchedulingObjective(Shards(shards), override(scheduling.PRESETS[preset], SMALL)))


@pytest.mark.parametrize(
    "flags", [(), ("--preset", "paper", "--loss", "greedy-baseline", "--network.standardise-logits")]
)
def test_training_shortens_schedules(tpuml, shards, tmp_path, write, flags):
    config = write(
        "c.toml",
        "samples = 32\nvalidate_every = 40\nsteps = 7\n[network]\nlayers = 1\nwidth = 16\nheads = 1\nhead_size = 4",
    )
    problems, means = list(scheduling.generate("staged", 25, count=6)), []
    for run, steps in ((tmp_path / "brief", 1), (tmp_path / "longer", 150)):
        tpuml(
            "schedule",
            "train",
            shards,
            "--out",
            run,
            "--config",
            config,
            "--steps",
            steps,
            "--learning-rate",
            3e-3,
            *flags,
        )
        assert tpuml("info", run, "--json")[0]["step"] == steps
        means.append(
            np.mean([scheduling.solve(problem, model=run, samples=1, refine=False).makespan for problem in problems])
        )
    assert means[1] < means[0]
