import json
from pathlib import Path

import numpy as np
import pytest

from tests.ranking.programs.functions import layer, normal
from tpuml import InputError, ranking
from tpuml.ranking.programs import timing

ROOT = Path(__file__).parents[3]


@pytest.fixture
def costed(monkeypatch):
    """Replaces the clock: a config's ratio is the product of a factor for each site that it sets."""

    def install(factors, noise=0.0):
        def measure(timer, configs, rounds=timing.ROUNDS):
            exact = [np.prod([factors.get(site, 1.1) for site in layouts]) for layouts in configs]
            return [
                timing.Timing(ratio * random.lognormal(random.normal(0, noise), 0.01, rounds), 0) for ratio in exact
            ]

        random = np.random.default_rng(0)
        monkeypatch.setattr(timing.Timer, "measure", measure)

    return install


def test_tune_finds_the_inputs_that_gain_and_leaves_those_that_change(costed):
    costed({f"input {index}": 0.7 for index in (1, 2, 5, 6)})
    tuned = ranking.tune(lambda *tables: [x.sum(0) for x in tables], *[normal(8, 9)] * 8, budget=24, changing=[6])
    assert (sorted(tuned.config.layouts), tuned.measurements) == (["input 1", "input 2", "input 5"], 24)
    assert tuned.speedup == pytest.approx(0.7**-3, rel=0.03)


def test_a_lucky_measurement_is_not_a_gain(tpuml, costed, tmp_path):
    costed(dict.fromkeys((f"{kind} {index}" for kind in ("input", "product") for index in range(4)), 1.0), noise=0.022)
    runs = [ranking.tune(layer, normal(8, 9), normal(9, 10), policy="random", seed=seed) for seed in range(12)]
    assert min(ratio for tuned in runs for _, ratio in tuned.trials) < 0.95
    assert all((tuned.speedup, tuned.config.layouts) == (1, {}) for tuned in runs)


def test_a_saved_config_is_refused_by_another_program(tpuml, costed, tmp_path):
    costed({"input 0": 0.5})
    [found] = tpuml(
        "rank",
        "tune",
        f"{ROOT}/examples/programs.py:column_gather",
        "--policy",
        "random",
        "--out",
        tmp_path / "c.json",
        "--json",
    )
    assert (
        found["layouts"] == json.loads((tmp_path / "c.json").read_text())["layouts"] == {"input 0": {"output": [0, 1]}}
    )
    with pytest.raises(InputError, match="another function"):
        ranking.apply(tmp_path / "c.json", layer, normal(8, 9), normal(9, 10))


def test_a_function_without_a_choice_of_layout_comes_back_as_it_is():
    tuned = ranking.tune(lambda x: x + 1, np.ones(3))
    assert (tuned.speedup, tuned.measurements, tuned(np.ones(3)).tolist()) == (1, 0, [2, 2, 2])
