"""What every objective promises the trainer."""

import jax
import numpy as np
from jax.sharding import AbstractMesh, AxisType, NamedSharding

from tpuml.core.trainer import Trainer


def check_step(objective):
    """The first step's loss and gradient do not depend on the devices, and the step lowers for TPU in 32 bits."""
    metrics = []
    for devices in (jax.devices()[:1], jax.devices()):
        trainer = Trainer(objective, devices)
        state = trainer.initial_state()
        batch, _, _ = objective.collect(state["weights"], state["own"], objective.load(objective.plan(1)), 1)
        arguments = state["weights"], state["moments"], trainer.parallel.distribute(batch)
        mesh = AbstractMesh((len(devices),), ("data",), axis_types=(AxisType.Auto,))
        abstract = jax.tree.map(
            lambda x, m=mesh: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=NamedSharding(m, x.sharding.spec)),
            arguments,
        )
        metrics.append(trainer.update(*arguments, trainer.moment(1))[2])
    assert len(devices) == 4
    assert metrics[0]["gradient_norm"] > 0
    for name in ("loss", "gradient_norm"):
        np.testing.assert_allclose(metrics[1][name], metrics[0][name], rtol=2e-4, atol=1e-6)
    exported = jax.export.export(jax.jit(trainer.update.jitted.__wrapped__), platforms=["tpu"])(
        *abstract, trainer.moment(1)
    )
    assert exported.nr_devices == 4
    assert "f64" not in exported.mlir_module()
