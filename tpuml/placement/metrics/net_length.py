"""The length of one net, for the kernels that move a few nodes at a time."""

from typing import NamedTuple

import numpy as np

from tpuml.core.runtime.kernels import leaf_kernel
from tpuml.placement.types import X, Y

Box = tuple[float, float, float, float]
NO_BOX = (np.float32(np.inf), np.float32(np.inf), np.float32(-np.inf), np.float32(-np.inf))
"""Around no pin. It widens to the precision of the pins."""


class Pins(NamedTuple):
    """Net `i` has the pins `first[i]` up to `first[i + 1]`. A search moves them by their nodes' centres and mirrors."""

    first: np.ndarray
    node: np.ndarray
    offset: np.ndarray
    centre: np.ndarray
    mirror: np.ndarray
    """Per node and axis, 1 or -1."""


@leaf_kernel
def net_length(pins: Pins, net: int, fixed: Box) -> float:
    """Half the perimeter around its pins and a box. Indices are unsigned, which spares the test for negative ones."""
    left, bottom, right, top = fixed
    for pin in range(np.uint64(pins.first[np.uint64(net)]), np.uint64(pins.first[np.uint64(net + 1)])):
        node = np.uint64(pins.node[pin])
        x = pins.centre[node, X] + pins.mirror[node, X] * pins.offset[pin, X]
        y = pins.centre[node, Y] + pins.mirror[node, Y] * pins.offset[pin, Y]
        left = x if x < left else left
        right = x if x > right else right
        bottom = y if y < bottom else bottom
        top = y if y > top else top
    return right - left + top - bottom
