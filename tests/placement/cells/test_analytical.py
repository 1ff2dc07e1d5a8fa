import jax
import numpy as np

from tpuml import placement
from tpuml.core.runtime.supervisor import Supervisor
from tpuml.placement.cells import flow
from tpuml.placement.cells.analytical import descent, forces, system


def test_forces_match_autodiff_and_the_step_lowers_for_tpu(chip):
    charges = jax.device_put(system.build(chip)[0])
    position = (np.random.default_rng(0).random(charges.half.shape) * 8 + 4).astype(np.float32)

    def smooth_length(position):
        pins = jax.numpy.concatenate([position, -position], axis=1)[charges.pin_node] + charges.pin_offset
        odds = jax.numpy.exp(pins / 4)
        sums = (jax.ops.segment_sum(x, charges.pin_net, len(charges.net_weight)) for x in (odds * pins, odds))
        return (next(sums) / next(sums)).sum()

    np.testing.assert_allclose(
        jax.jit(forces.wirelength)(charges, position, 4.0)[1], jax.jit(jax.grad(smooth_length))(position), atol=1e-3
    )
    overflow, push = jax.jit(forces.density)(charges, position)
    assert overflow > 0.5
    assert np.all(push[:-1].sum(axis=0) < 0)  # a heap in the lower left is pushed up and right
    arguments = charges, np.ones((len(position), 1), np.float32), np.float32(1), descent.initial_state(position, 1)
    assert "f64" not in jax.export.export(descent.burst.jitted, platforms=["tpu"])(*arguments).mlir_module()


def test_momentum_is_dropped_when_a_step_goes_uphill(chip):
    charges = jax.device_put(system.build(chip)[0])
    position = np.random.default_rng(0).random(charges.half.shape) * 8 + 12
    free, step = np.ones((len(position), 1), np.float32), jax.jit(descent.step)
    moving = descent.initial_state(position, 1e-4)._replace(momentum=np.float32(1000))
    downhill = step(charges, free, np.float32(1), moving).solution - moving.reference
    coasting, overshot = (
        step(charges, free, np.float32(1), moving._replace(solution=moving.reference + ahead * downhill))
        for ahead in (-1, 5)
    )
    assert abs(coasting.reference - coasting.solution).max() > abs(downhill).max()
    np.testing.assert_array_equal(overshot.reference, overshot.solution)


def test_the_shortest_of_several_starts_is_kept(chip):
    def length(starts):
        placer = descent.GlobalPlacer(chip, 0, Supervisor())
        placer.spread_from_nothing(flow.FROM_NOTHING, starts)
        return placement.Placement(chip, placer.corners, chip.orientation).full_hpwl

    assert length(6) < length(1)
