import json
from dataclasses import replace

import numpy as np
import pytest

from tests.contracts import check_step
from tests.placement import chips
from tpuml import placement
from tpuml.core.settings import override
from tpuml.core.store.shards import Shards
from tpuml.placement.learn import tuning
from tpuml.placement.learn.token_training import TokenObjective, TokenSettings, link_scores
from tpuml.placement.learn.training import objective_for
from tpuml.placement.macros.netlist import extract
from tpuml.placement.policy import trained

SMALL = {"grid": 24, "context": 12, "layers": 1, "heads": 2, "width": 8}


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    *train, valid = placement.generate("floorplan", 16, count=4)
    return Shards(placement.prepare(train, tmp_path_factory.mktemp("place") / "shards", valid=[valid], episodes=2))


def test_link_scores_by_hand():
    assert link_scores(np.array([3.0, 1]), np.array([2.0, 0])) == pytest.approx((0.75, (1 + 2 / 3) / 2))


@pytest.mark.parametrize("part", ["token", "planner", "gated", "paper", "tuning planner", "tuning gated"])
def test_each_step_is_the_same_on_four_devices_and_lowers_for_tpu(shards, macros_only, part):
    small = {**SMALL, "kind": part.split()[-1].replace("token", "auto")}
    settings = override(placement.PRESETS.get(part, placement.PRESETS["default"]), {"network": small, "episodes": 3})
    model, _ = trained.load()
    if part == "token":
        objective = TokenObjective(shards, TokenSettings.within(settings))
    elif part.startswith("tuning"):
        brief = override(placement.FINETUNING_PRESETS["default"], {"buffer": 8})
        objective = tuning.objective_for(extract(macros_only), brief, model, settings.network)
    else:
        objective = objective_for(shards, settings)
        objective.token_weights = model.weights["token"]
    check_step(objective)


def test_train_finetune_and_solve_with_a_transformer(tpuml, shards, chip, tmp_path):
    run, tuned, aux = tmp_path / "run", tmp_path / "tuned", tmp_path / "chip.aux"
    placement.write(chip, aux)
    flags = [
        "--steps",
        60,
        "--learning-rate",
        0.01,
        *(word for key, value in {**SMALL, "kind": "gated"}.items() for word in (f"--network.{key}", value)),
    ]
    assert "--part token" in tpuml("place", "train", shards.folder, "--out", run, "--part", "policy", *flags, status=2)
    for part in ("token", "policy"):
        tpuml("place", "train", shards.folder, "--out", run, "--part", part, *flags)
    for folder, last in ((run / "token", "test_auc"), (run, "spanning_tree")):
        lines = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
        assert np.mean([line["loss"] for line in lines[-6:]]) < np.mean([line["loss"] for line in lines[:6]])
        assert last in lines[-1]
    results = [
        tpuml("place", "finetune", aux, "--out", tuned, "--model", run, "--rollouts", n, "--json")[0] for n in (16, 40)
    ]
    assert [result["rollouts"] for result in results] == [16, 40]
    [best] = tpuml("place", "score", aux, tuned / "best.pl", "--macros-only", "--json")
    assert best["macro_hpwl"] == results[1]["macro_hpwl"] <= results[0]["macro_hpwl"]
    assert tpuml("place", "solve", aux, "--macros-only", "--model", tuned, "--no-refine", "--json")[0]["legal"]


def test_a_run_that_knew_only_blocks_continues_and_ends_legal(write, tmp_path):
    design = chips.read(write, chips.text(*chips.cells(4, "ram")), count_fixed=True)
    settings = replace(placement.FINETUNING_PRESETS["default"], rollouts=4, buffer=4)
    first = placement.finetune(replace(design, areas=()), tmp_path / "run", settings)
    assert not replace(first, design=replace(design, macros_only=True)).legal
    assert placement.finetune(design, tmp_path / "run", settings).legal
