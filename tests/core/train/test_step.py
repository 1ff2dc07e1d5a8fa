import pytest

from experiments.training import lowering
from tests.contracts import check_step
from tests.core.train.toy import Toy
from tpuml.core.train.step import learning_rate
from tpuml.core.train.trainer import Trainer


def test_spare_slots_weigh_nothing():
    check_step(Toy())


def test_float32_can_be_kept_on_a_tpu():
    trainer = Trainer(Toy(precision="float32"))
    assert not lowering.lower(
        trainer.stepper.update, 8, *lowering.abstract_step(*lowering.first_batch(trainer), 8, 8)
    ).bfloat16


def test_the_rate_warms_up_and_decays():
    settings = Toy(steps=110, warmup=1 / 11 + 1e-9, final_rate=0.1).settings
    assert [learning_rate(settings, step) for step in (5, 10, 11, 61)] == pytest.approx([0.05, 0.1, 0.1, 0.055])


def test_after_its_decay_the_rate_rises_and_falls_whatever_the_length_of_the_run():
    for steps in (400, 4000):
        settings = Toy(steps=steps, decay_steps=110, warmup=1 / 11 + 1e-9, final_rate=0.1).settings
        rates = [learning_rate(settings, step) for step in (5, 61, 111, 161, 211, 311)]
        assert rates == pytest.approx([0.05, 0.055, 0.01, 0.055, 0.1, 0.01])
