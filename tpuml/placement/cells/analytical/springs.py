"""The nets' pull: the gradient of ePlace's weighted-average wirelength (Lu and others, 2015)."""

from typing import NamedTuple

import numpy as np

from tpuml.core.runtime.kernels import Number, kernel, leaf_kernel
from tpuml.placement.types import Nets

_NETS = 64
"""In a bundle. The processor works on them all at once."""
_LANES = 2 * _NETS
_ONE = np.float32(1)
_HALF = np.float32(0.5)
_ZERO = np.float32(0)
_SHRINK = np.float32(1 / 32)
_LEAST_BASE = np.float32(0.3)
"""Below this, powers are too small to matter, and slow to compute."""


class Springs(NamedTuple):
    """Nets in bundles of like degree. Bundle `i` has the rows `first[i]` up to `first[i + 1]`, with a pin of each net.

    A net with fewer pins than its bundle has rows repeats some. A lane is a net's x or its y.
    """

    first: np.ndarray
    node: np.ndarray
    """(rows, nets)."""
    offset: np.ndarray
    """(rows, lanes)."""
    weight: np.ndarray
    """(bundles, lanes)."""


def bundled(nets: Nets) -> Springs:
    degree = np.diff(nets.first)
    order = np.lexsort((nets.node[nets.first[:-1]], degree))
    spare = -len(order) % _NETS
    net = np.concatenate([order, order[-1:].repeat(spare)]).reshape(-1, _NETS)
    weight = np.pad(nets.weight[order], (0, spare)).reshape(-1, _NETS)
    rows = degree[net[:, -1]]
    first = np.concatenate([[0], np.cumsum(rows)])
    bundle = np.repeat(np.arange(len(rows)), rows)
    pin = nets.first[net[bundle]] + (np.arange(len(bundle)) - first[bundle])[:, None] % degree[net[bundle]]
    return Springs(
        first=first,
        node=nets.node[pin].astype(np.uint32),
        offset=nets.offset[pin].astype(np.float32).reshape(-1, _LANES),
        weight=weight.repeat(2, axis=1).astype(np.float32),
    )


@kernel
def pull(springs: Springs, position: np.ndarray, smoothing: float, gradient: np.ndarray) -> float:
    """Fill in the gradient, and return the half-perimeter wirelength.

    Each loop over lanes is kept to few arrays and an unknown length, as it is not vectorised otherwise.
    """
    lanes = springs.offset.shape[1]
    most = 1 if len(springs.weight) == 0 else springs.first[-1] - springs.first[-2]
    pins = np.empty((most, lanes), np.float32)
    force = np.empty_like(pins)
    inside = np.empty_like(pins)
    odds = np.empty_like(pins)
    sums = np.empty((3, lanes), np.float32)
    length = np.zeros(lanes)
    sharpness = np.float32(1 / smoothing)
    pin_pairs = pins.view(np.float64)  # an x and its y move as one
    position_pairs = position.reshape(-1).view(np.float64)
    force_pairs = force.view(np.complex64)
    gradient_pairs = gradient.reshape(-1).view(np.complex64)
    gradient_pairs[:] = 0
    for bundle in range(len(springs.weight)):
        node = springs.node[springs.first[bundle] : springs.first[bundle + 1]]
        offset = springs.offset[springs.first[bundle] : springs.first[bundle + 1]]
        for row in range(len(node)):
            for net in range(lanes // 2):
                pin_pairs[row, net] = position_pairs[node[row, net]]
            for lane in range(lanes):
                pins[row, lane] += offset[row, lane]
            for lane in range(lanes):
                force[row, lane] = 0
        for side in (_ONE, -_ONE):
            _pull_side(pins, len(node), side, sharpness, springs.weight[bundle], inside, odds, sums, force, length)
        for row in range(len(node)):
            for net in range(lanes // 2):
                gradient_pairs[node[row, net]] += force_pairs[row, net]
    return length.sum()


@leaf_kernel
def _pull_side(
    pins: np.ndarray,
    rows: int,
    side: Number,
    sharpness: Number,
    weight: np.ndarray,
    inside: np.ndarray,
    odds: np.ndarray,
    sums: np.ndarray,
    force: np.ndarray,
    length: np.ndarray,
) -> None:
    """Add what the upper edges of a bundle's nets contribute, or with a side of -1, the lower ones."""
    lanes = len(weight)
    edge = sums[0]
    total = sums[1]
    moment = sums[2]
    for lane in range(lanes):
        edge[lane] = side * pins[0, lane]
    for row in range(1, rows):
        for lane in range(lanes):
            beyond = side * pins[row, lane] - edge[lane]
            edge[lane] += _HALF * (beyond + abs(beyond))  # `max` is not vectorised
    for lane in range(lanes):
        length[lane] += weight[lane] * edge[lane]
    for lane in range(lanes):
        total[lane] = moment[lane] = 0
    for row in range(rows):
        for lane in range(lanes):
            inside[row, lane] = (side * pins[row, lane] - edge[lane]) * sharpness
        for lane in range(lanes):
            odds[row, lane] = _exp(inside[row, lane])
        for lane in range(lanes):
            total[lane] += odds[row, lane]
        for lane in range(lanes):
            moment[lane] += odds[row, lane] * inside[row, lane]
    for lane in range(lanes):
        moment[lane] = _ONE - moment[lane] / total[lane]
    for lane in range(lanes):
        total[lane] = side * weight[lane] / total[lane]
    for row in range(rows):
        for lane in range(lanes):
            force[row, lane] += odds[row, lane] * total[lane] * (moment[lane] + inside[row, lane])


@leaf_kernel
def _exp(value: Number) -> Number:
    """Nearly, for values up to 0. Unlike the library's, it is computed for many lanes at once."""
    base = _ONE + value * _SHRINK
    power = base if base > _LEAST_BASE else _ZERO
    power *= power
    power *= power
    power *= power
    power *= power
    return power * power
