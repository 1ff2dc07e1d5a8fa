"""Wirelength of whole placements, as the searches measure it. The checker has a measure of its own."""

import numpy as np

from tpuml.placement.types import Placement


def boxes(pins: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lower-left and upper-right corners of nets whose pins begin at these rows."""
    return np.minimum.reduceat(pins, starts), np.maximum.reduceat(pins, starts)


def spans(pins: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The widths and heights of those boxes."""
    low, high = boxes(pins, starts)
    return high - low


def hpwl(placement: Placement, counted: np.ndarray | bool = True) -> float:
    """Weighted half-perimeter wirelength, over the pins of these nodes."""
    nets = placement.design.nets
    nets = nets.select((~np.isnan(placement.position[:, 0]) & counted)[nets.node])
    return float(spans(placement.pin_positions(nets), nets.first[:-1]).sum(axis=1) @ nets.weight)


def spanning_tree_length(placement: Placement) -> float:
    """The macro wirelength, with each net measured by its rectilinear minimum spanning tree."""
    nets = placement.design.nets
    nets = nets.select(placement.design.macro_pins[nets.node])
    pins = placement.pin_positions(nets)
    degrees = np.diff(nets.first)
    total = 0.0
    for degree in np.unique(degrees):  # Prim's algorithm, on all nets of one degree at once
        same = np.flatnonzero(degrees == degree)
        points = pins[nets.first[same, None] + np.arange(degree)]
        each = np.arange(len(same))
        distance = np.full(points.shape[:2], np.inf)
        joined = np.zeros(points.shape[:2], bool)
        newest = np.zeros(len(same), int)
        for _ in range(degree - 1):
            joined[each, newest] = True
            distance = np.where(
                joined, np.inf, np.minimum(distance, abs(points - points[each, newest, None]).sum(axis=2))
            )
            newest = distance.argmin(axis=1)
            total += distance[each, newest] @ nets.weight[same]
    return float(total)
