"""What every objective promises the trainer."""

import re

import jax
import numpy as np

from experiments.training import lowering
from tpuml.core.train.trainer import Trainer


def check_step(objective):
    """The first step's loss and gradient do not depend on the devices. It lowers for TPU, in bfloat16."""
    metrics = []
    for devices in (jax.devices()[:1], jax.devices()):
        trainer = Trainer(objective, devices)
        state, arguments = lowering.first_batch(trainer)
        whole = trainer.stepper.parallel.replicate(jax.tree.map(np.array, (state["weights"], state["moments"])))
        metrics.append(trainer.stepper.compiled(*whole, *arguments)[2])
    assert len(devices) == 4
    [(program, _)] = trainer.stepper.compiled.programs.values()
    gathered = re.findall(r"\[([\d,]+)\]\S* all-gather", program.as_text())
    assert all(np.prod(list(map(int, shape.split(",")))) < 4096 for shape in gathered), "activations leave their device"
    assert metrics[0]["gradient_norm"] > 0
    for name in ("loss", "gradient_norm"):
        np.testing.assert_allclose(metrics[1][name], metrics[0][name], rtol=2e-4, atol=1e-6)
    assert lowering.lower(trainer.stepper.update, 256, *lowering.abstract_step(state, arguments, 256, 512)).bfloat16
