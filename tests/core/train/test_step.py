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
