from unittest import mock

import jax
import numpy as np
import pytest

from experiments.training import lowering
from tests.contracts import check_step
from tpuml import scheduling
from tpuml.core.settings import override
from tpuml.core.store.shards import Shards
from tpuml.core.train.trainer import Trainer
from tpuml.scheduling.engine import simulator
from tpuml.scheduling.learn.training import SchedulingObjective, sample_weights
from tpuml.scheduling.policy.topoformer import features

SMALL = {"network": {"layers": 1, "width": 8, "heads": 1, "head_size": 4}, "samples": 16, "graphs": 3}


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    folder = tmp_path_factory.mktemp("schedule")
    for index, problem in enumerate(scheduling.generate("staged", 25, count=8)):
        scheduling.write(problem, folder / "in" / ("valid" if index > 5 else "train") / f"{problem.name}.json")
    return scheduling.prepare([folder / "in"], folder / "shards")


@pytest.mark.parametrize("loss", ["reinforce", "self-labelling", "preference"])
def test_every_loss_favours_the_best_sample(loss):
    samples = simulator.Samples(None, None, np.array([12.0, 10, 14]), np.zeros(3), None)
    weights = sample_weights(loss, samples, 1, None)
    assert weights[1] < 0 <= weights[2]
    assert not sample_weights(loss, samples._replace(cost=np.full(3, 5.0)), 1, None).any()


@pytest.mark.parametrize("preset", ["default", "leanings", "paper"])
def test_the_step_is_the_same_on_four_devices_and_lowers_for_tpu(shards, preset):
    check_step(SchedulingObjective(Shards(shards), override(scheduling.PRESETS[preset], SMALL)))


def test_stored_encodings_change_nothing_and_save_computing_them(shards, tmp_path, monkeypatch):
    def batch(folder):
        objective = SchedulingObjective(Shards(folder), override(scheduling.PRESETS["paper"], SMALL))
        return objective.data, jax.tree.leaves(objective.load(objective.plan(1)).graphs)

    expected = batch(scheduling.prepare(shards.parent / "in", tmp_path / "bare", encodings=False))
    for name in ("laplacian_encodings", "bucket"):
        monkeypatch.delattr(features, name)
    np.testing.assert_equal(batch(shards), expected)


def test_slots_that_only_fill_the_batch_are_not_simulated(shards):
    objective = SchedulingObjective(Shards(shards), override(scheduling.PRESETS["default"], {**SMALL, "graphs": 2}))
    with mock.patch.object(simulator, "draw", wraps=simulator.draw) as draw:
        _, (batch, *_) = lowering.first_batch(Trainer(objective))
    assert (draw.call_count, batch.weight.tolist()) == (2, [1, 1, 0, 0])


@pytest.mark.parametrize(
    "flags", [(), ("--preset", "paper", "--loss", "greedy-baseline", "--network.standardise-logits")]
)
def test_training_shortens_unseen_schedules(tpuml, shards, tmp_path, write, flags):
    config = write(
        "c.toml",
        "samples = 32\nvalidate_every = 40\nsteps = 7\n[network]\nlayers = 1\nwidth = 16\nheads = 1\nhead_size = 4",
    )
    problems, means = list(scheduling.generate("staged", 25, count=24, seed=1)), []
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
