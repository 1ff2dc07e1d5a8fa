import jax
import numpy as np
import pytest

from tpuml import placement
from tpuml.placement.cells.analytical import charges, descent, positions, springs, system
from tpuml.placement.types import Nets


def heap(charged):
    position = np.random.default_rng(0).random(charged.low.shape) * 8 + 4
    position[-1] = 0
    return position.astype(np.float32)


def test_the_pull_is_the_gradient_of_the_weighted_average():
    random = np.random.default_rng(0)
    first = np.cumsum([0, *random.permutation([2, 3, 7] * 64)])
    nets = Nets(first, random.integers(30, size=first[-1]), random.random((first[-1], 2)), random.random(192) / 2)
    position = (8 * random.random((30, 2))).astype(np.float32)

    def smooth_length(position):
        pins = position[nets.node] + nets.offset
        pins = jax.numpy.concatenate([pins, -pins], axis=1)
        total, count = (jax.ops.segment_sum(x * jax.numpy.exp(pins / 4), nets.of_pin, 192) for x in (pins, 1))
        return nets.weight @ (total / count).sum(axis=1)

    gradient = np.empty_like(position)
    springs.pull(springs.bundled(nets), position, 4.0, gradient)
    np.testing.assert_allclose(gradient, jax.jit(jax.grad(smooth_length))(position), atol=0.05)


def test_wires_are_measured_as_they_lie_and_a_heap_is_pushed_apart(chip):
    charged = system.build(chip)
    position = heap(charged).clip(charged.low, charged.high)
    gradient = np.empty_like(position)
    orientation = (np.random.default_rng(0).integers(4, size=len(chip.names)) * chip.movable).astype(np.int8)
    length = springs.pull(system.facing(charged, orientation).springs, position, 1.0, gradient)
    laid = placement.Placement(chip, positions.corners(chip, charged, position), orientation)
    assert length * charged.frame.pitch.mean() == pytest.approx(laid.full_hpwl, rel=0.003)
    overflow = charges.push(charged.points, charged.boxes, charged.fields, position, gradient)
    assert overflow > 0.5 * charged.cell_area
    assert np.all(gradient.sum(axis=0) < 0)  # from the lower left, up and to the right


def test_momentum_is_dropped_when_a_step_goes_uphill(chip):
    charged = system.build(chip)

    def coasting(behind):
        state = descent.initial_state(charged, heap(charged) + 8)
        state.pace.momentum, state.pace.stride = 1000, 0.01
        state.solution[:] += behind
        descent.advance(state, np.ones_like(state.solution), np.zeros_like(state.solution), 1.0, 1.0)
        return abs(state.reference - state.solution).max()

    assert coasting(1) > 0.9
    assert coasting(-1) == 0
