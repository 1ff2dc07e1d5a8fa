"""Which devices get bfloat16, and that every program obeys the setting."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import jax
import pytest

from experiments.training import lowering
from tests.core.train.toy import Toy
from tpuml import InputError, placement, ranking, scheduling
from tpuml.core.runtime import platforms
from tpuml.core.runtime.jit import Compiled
from tpuml.core.train.step import Stepper
from tpuml.placement.policy import trained as placer
from tpuml.ranking.model import trained as ranker
from tpuml.scheduling.policy import trained as scheduler


def with_gpus(monkeypatch, *capabilities):
    devices = [SimpleNamespace(compute_capability=own, device_kind=f"GPU {own}") for own in capabilities]
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(jax, "devices", lambda: devices)


@pytest.mark.parametrize(
    ("capabilities", "rounded"),
    [
        (["6.0"], False),
        (["7.5"], False),
        (["8.0"], True),
        (["10.0"], True),
        (["9.0", "7.0"], False),
        (["gfx906"], False),
    ],
)
@pytest.mark.parametrize("precision", ["auto", "bfloat16"])
def test_only_gpus_that_have_bfloat16_are_asked_for_it(monkeypatch, capabilities, rounded, precision):
    with_gpus(monkeypatch, *capabilities)
    with platforms.computing_in(precision):
        assert (jax.config.jax_default_matmul_precision == "BF16_BF16_F32") == rounded


def test_training_in_bfloat16_is_refused_where_there_is_none(monkeypatch):
    with_gpus(monkeypatch, "7.5")
    with pytest.raises(InputError, match=r"GPU 7\.5 has no bfloat16"):
        Stepper(Toy(precision="bfloat16"))


def test_a_program_without_a_setting_keeps_float32_whatever_the_users():
    product = Compiled(lambda x: x @ x)
    with jax.default_matmul_precision("BF16_BF16_F32"):
        [(_, lowered)] = lowering.lower_all(lambda: product(jax.numpy.ones((2, 2))), 1)
    assert not lowered.bfloat16


def solve_schedule(model):
    scheduling.solve(next(scheduling.generate("jobshop", 12)), model=model, refine=False)


def solve_placement(model):
    placement.solve(next(placement.generate("floorplan", 12)), model=model, samples=1, refine=False)


def predict(model):
    ranking.predict(replace(next(ranking.generate("layout", 12, configs=8)), device=None), model)


@pytest.mark.filterwarnings("ignore:.*trained on")
@pytest.mark.parametrize(
    ("load", "use", "programs"),
    [
        (lambda: scheduler.load()[0], solve_schedule, {"apply"}),
        (lambda: placer.load()[0], solve_placement, {"encode"}),
        (
            lambda: placer.load(Path(__file__).parents[2] / "stored/version-1/place/run")[0],
            solve_placement,
            {"begin", "go_on"},
        ),
        (ranker.load, predict, {"score_chunks"}),
    ],
)
def test_on_a_tpu_a_model_runs_in_the_precision_of_its_training(load, use, programs):
    for precision, expected in (("auto", programs), ("float32", set())):
        model = replace(load(), settings={**load().settings, "precision": precision})
        lowered = lowering.lower_all(lambda: use(model), 8)  # noqa: B023
        assert {name for name, own in lowered if own.bfloat16} == expected
