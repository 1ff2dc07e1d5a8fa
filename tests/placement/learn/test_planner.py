"""The planner's training and tuning, and which kind of network a run gets."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from experiments import measuring
from experiments.untrained import untrained
from tpuml import InputError, placement
from tpuml.core.settings import override
from tpuml.core.store import model_file
from tpuml.core.store.shards import Shards
from tpuml.placement.learn import finetuning
from tpuml.placement.learn.training import objective_for
from tpuml.placement.policy import trained
from tpuml.placement.policy.planner import gates

RELEASED = Path(__file__).parents[2] / "stored/version-1/place"
DEFAULT = placement.PRESETS["default"]


def designs(count, seed):
    return [replace(own, macros_only=True) for own in placement.generate("memories", 30, count, seed)]


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    return Shards(placement.prepare(designs(6, 1), tmp_path_factory.mktemp("planner") / "shards", episodes=0))


def test_the_policy_gradient_mends_bad_gates_for_unseen_designs(shards, tmp_path):
    """The plan is far too small at first, and the passes keep to it."""
    objective = objective_for(shards, DEFAULT)
    objective.token_weights = trained.load()[0].weights["token"]
    start = untrained(objective)
    bad = {"last_scale": -1, "loyalty": 0.4}
    start.weights["policy"]["shared"][:] = [bad.get(name, 0) for part in gates.Gates() for name in part._fields]
    model_file.save(start, tmp_path / "start")
    flags = "--init-from", tmp_path / "start", "--part", "policy", "--steps", 30, "--learning-rate", 0.02
    measuring.tpuml("place", "train", shards.folder, "--out", tmp_path / "run", *flags, environment={"XLA_FLAGS": ""})
    after = trained.load(tmp_path / "run")[0]
    ratios = [
        np.divide(*(placement.solve(own, model=model, samples=1, refine=False).macro_hpwl for model in (after, start)))
        for own in designs(8, 2)
    ]
    assert np.mean(ratios) < 0.9


def test_tuning_keeps_the_best_rollouts_facing_and_moves_towards_the_kept_gates(tpuml, tmp_path):
    placement.write(designs(1, 2)[0], aux := tmp_path / "chip.aux")
    flags = "--rollouts", 16, "--buffer", 8, "--round", 8, "--updates", 10, "--sharpness", 0, "--learning-rate", 1e-3
    [tuned] = tpuml("place", "finetune", aux, "--out", tmp_path / "run", "--seed", 3, *flags, "--json")
    [written] = tpuml("place", "score", aux, tmp_path / "run/best.pl", "--macros-only", "--json")
    [drawn] = tpuml("place", "solve", aux, "--macros-only", "--no-refine", "--samples", 8, "--seed", 3, "--json")
    assert written["macro_hpwl"] == tuned["macro_hpwl"] <= drawn["macro_hpwl"]
    losses = [json.loads(line)["loss"] for line in (tmp_path / "run/metrics.jsonl").read_text().splitlines()]
    assert losses[9] < 0.9 * losses[0]
    assert "--horizon is for transformers" in tpuml(
        "place", "finetune", aux, "--out", tmp_path / "r", "--horizon", 4, status=2
    )


@pytest.mark.parametrize(
    ("network", "kind"),
    [({}, "planner"), ({"heads": 4}, "gated"), ({"dropout": 0.1}, "gated"), ({"kind": "paper"}, "paper")],
)
def test_the_kind_follows_from_the_settings(network, kind):
    settings = override(DEFAULT, {"network": network})
    assert objective_for(Shards(RELEASED / "shards"), settings).settings.network.kind == kind


def test_demonstrations_are_imitated(tmp_path):
    [design] = designs(1, 1)
    placement.write(placement.solve(design, policy="greedy", refine=False), shown := tmp_path / "shown.pl")
    shards = Shards(placement.prepare(design, tmp_path / "shards", episodes=0, demonstrations=shown))
    assert objective_for(shards, DEFAULT).settings.network.kind == "gated"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"network": {"kind": "gated"}}, "no episode for a gated network"),
        ({"network": {"kind": "planner", "heads": 4}}, "planner network has no `network.heads`"),
        ({"network": {"kind": "paper"}, "pairs": 2}, "paper network has no `pairs`"),
    ],
)
def test_what_a_kind_cannot_use_is_refused(shards, tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        placement.train(shards.folder, tmp_path / "run", override(DEFAULT, changes))
    assert not (tmp_path / "run").exists()


def test_a_released_run_continues_and_starts_others_without_naming_its_kind(tmp_path):
    run = shutil.copytree(RELEASED / "run", tmp_path / "run")
    stored = override(DEFAULT, model_file.load(run).settings)
    settings = override(stored, {"network": {"kind": "auto"}})
    for folder, start in ((run, None), (tmp_path / "new", run)):
        assert (
            placement.train(RELEASED / "shards", folder, settings, init_from=start).settings["network"]["kind"]
            == "gated"
        )


def test_tuning_that_began_with_the_first_shipped_weights_continues(tmp_path, monkeypatch):
    [design] = designs(1, 1)
    settings = replace(placement.FINETUNING_PRESETS["default"], rollouts=1, buffer=1, round=1)
    placement.finetune(design, tmp_path / "run", settings, model=RELEASED / "run")
    with pytest.raises(InputError, match="from another model"):
        placement.finetune(design, tmp_path / "run", settings)
    monkeypatch.setattr(finetuning, "_FIRST_SHIPPED", model_file.fingerprint(model_file.load(RELEASED / "run").weights))
    assert placement.finetune(design, tmp_path / "run", replace(settings, rollouts=2)).samples == 2
