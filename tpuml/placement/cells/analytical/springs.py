"""The nets' pull: the gradient of ePlace's weighted-average wirelength (Lu and others, 2015)."""

from typing import NamedTuple

import numpy as np

from tpuml.core.runtime.kernels import kernel, leaf_kernel
from tpuml.placement.types import Nets, X, Y

_NETS = 16
"""In a bundle. The processor works on them all at once."""
_LANES = 2 * _NETS
_ONE = np.float32(1)
_ZERO = np.float32(0)
_SQUARINGS = 5
_SHRINK = np.float32(2.0**-_SQUARINGS)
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
    """Fill in the gradient, and return the half-perimeter wirelength."""
    most = 1 if len(springs.weight) == 0 else springs.first[-1] - springs.first[-2]
    pins = np.empty((most, _LANES), np.float32)
    upper = np.empty((most, _LANES), np.float32)
    lower = np.empty((most, _LANES), np.float32)
    high, low, upper_sum, lower_sum, upper_moment, lower_moment = np.empty((6, _LANES), np.float32)
    length = np.zeros(_LANES)
    sharpness = np.float32(1 / smoothing)
    gradient[:] = 0
    for bundle in range(len(springs.weight)):
        first = np.uint64(springs.first[bundle])
        rows = np.uint64(springs.first[bundle + 1]) - first
        for lane in range(_LANES):
            high[lane] = -np.inf
            low[lane] = np.inf
            upper_sum[lane] = lower_sum[lane] = upper_moment[lane] = lower_moment[lane] = 0
        for row in range(rows):
            for net in range(_NETS):
                pins[row, 2 * net + X] = position[springs.node[first + row, net], X]
                pins[row, 2 * net + Y] = position[springs.node[first + row, net], Y]
            for lane in range(_LANES):
                at = pins[row, lane] + springs.offset[first + row, lane]
                pins[row, lane] = at
                high[lane] = at if at > high[lane] else high[lane]
                low[lane] = at if at < low[lane] else low[lane]
        for row in range(rows):
            for lane in range(_LANES):
                inside = (pins[row, lane] - high[lane]) * sharpness
                upper[row, lane] = odds = _exp(inside)
                upper_sum[lane] += odds
                upper_moment[lane] += odds * inside
            for lane in range(_LANES):
                inside = (low[lane] - pins[row, lane]) * sharpness
                lower[row, lane] = odds = _exp(inside)
                lower_sum[lane] += odds
                lower_moment[lane] += odds * inside
        for lane in range(_LANES):
            length[lane] += springs.weight[bundle, lane] * (high[lane] - low[lane])
        for lane in range(_LANES):  # each sum becomes a factor, and each moment a term
            upper_moment[lane] = _ONE - upper_moment[lane] / upper_sum[lane]
            lower_moment[lane] = _ONE - lower_moment[lane] / lower_sum[lane]
            upper_sum[lane] = springs.weight[bundle, lane] / upper_sum[lane]
            lower_sum[lane] = springs.weight[bundle, lane] / lower_sum[lane]
        for row in range(rows):
            for lane in range(_LANES):
                at = pins[row, lane]
                outwards = upper[row, lane] * upper_sum[lane] * (upper_moment[lane] + (at - high[lane]) * sharpness)
                inwards = lower[row, lane] * lower_sum[lane] * (lower_moment[lane] + (low[lane] - at) * sharpness)
                pins[row, lane] = outwards - inwards
            for net in range(_NETS):
                gradient[springs.node[first + row, net], X] += pins[row, 2 * net + X]
                gradient[springs.node[first + row, net], Y] += pins[row, 2 * net + Y]
    return length.sum()


@leaf_kernel
def _exp(value: float) -> float:
    """Nearly, for values up to 0. Unlike the library's, it is computed for many lanes at once."""
    base = _ONE + value * _SHRINK
    power = base if base > _LEAST_BASE else _ZERO
    for _ in range(_SQUARINGS):
        power *= power
    return power
