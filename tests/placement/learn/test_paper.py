"""ChiPFormer, at a tiny size: pretraining holds on other designs, and fine-tuning learns from its own rollouts."""

from dataclasses import replace

import pytest

from experiments import measuring
from experiments.placement import published
from tpuml import placement
from tpuml.placement.policy import network, trained

TINY = """
steps = 400
decay_steps = 0
learning_rate = 0.05
episodes = 1
token = {steps = 20}
network = {grid = 24, context = 16, layers = 1, heads = 2, width = 8}
"""
ROLLOUTS = 200


def paper(*words):
    """On one device, and optimised: the circuit's layers have two million weights, however small the rest."""
    return measuring.tpuml("place", *words, "--preset", "paper", "--json", environment={"XLA_FLAGS": ""}).result


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    placement.prepare(placement.generate("floorplan", 16, count=6), folder / "shards", expert="wire-mask", episodes=8)
    (folder / "tiny.toml").write_text(TINY)
    paper("train", folder / "shards", "--out", folder / "run", "--config", folder / "tiny.toml")
    return folder


def test_the_preset_beats_its_untrained_self_on_unseen_designs(folder):
    models = published.models(folder)
    assert models["trained"].settings["network"]["circuit_token"]
    assert models["trained"].settings["token"]["variational"]
    for design in placement.generate("floorplan", 16, count=3, seed=1):
        before, after = (published.lengths(design, models[name], 16).mean() for name in ("untrained", "trained"))
        assert after < 0.8 * before


def test_a_rebalanced_network_is_the_same_policy(folder):
    design, (model, _) = next(placement.generate("floorplan", 16, seed=1)), trained.load(folder / "run")
    same, sharper = (
        replace(model, weights={**model.weights, "policy": network.rebalanced(model.weights["policy"], factor)})
        for factor in (1.0, 10.0)
    )
    before, after, greedier = (published.lengths(design, own, 16) for own in (model, same, sharper))
    assert same.weights["policy"]["layers"]["merge"]["kernel"][0, 0] == 1
    assert before.tolist() == after.tolist() != greedier.tolist()


def test_finetuning_beats_as_many_rollouts_without_updates(folder, tmp_path):
    placement.write(next(placement.generate("floorplan", 16, seed=1)), tmp_path / "design.aux")
    design = placement.read(tmp_path / "design.aux", macros_only=True)
    flags = ["--from-scratch", "--learning-rate", 3e-3, "--episodes", 4, "--buffer", 16, "--rollouts", ROLLOUTS]
    best = paper("finetune", tmp_path / "design.aux", "--model", folder / "run", "--out", tmp_path / "run", *flags)
    without_updates = published.lengths(design, published.models(folder)["untrained"], ROLLOUTS)
    tuned = published.lengths(design, trained.load(tmp_path / "run")[0], 16)
    assert best["macro_hpwl"] < 0.97 * without_updates.min()
    assert tuned.mean() < 0.9 * without_updates.mean()
