"""RUDY (Spindler and Johannes, 2007): each net's wire spread evenly over its box."""

import numpy as np

from tpuml.placement.metrics.raster import coverage
from tpuml.placement.metrics.wirelength import boxes
from tpuml.placement.rules import Supply
from tpuml.placement.types import Placement

BINS = 64
_PEAK_SHARE = 0.01
AIM = 0.75
"""To get below a limit, relief aims at this share of it."""
_FULLEST = 0.92
_LEAST_SUPPLY = 0.1
"""A bin is taken to have at least this share of the tracks, as wires can go around what obstructs it."""


def rudy(placement: Placement) -> np.ndarray:
    """In each of 64 x 64 bins: the share of the tracks that wires take, in the fuller direction; or where the design
    tells of no tracks, the length of wire per unit of area. With `macros_only`, only macro pins count."""
    design = placement.design
    counted = ~np.isnan(placement.position[:, 0]) & (design.macro | design.anchors if design.macros_only else True)
    nets = design.nets.select(counted[design.nets.node])
    pitch = (design.core[2:] - design.core[:2]) / BINS
    if not len(nets.weight):
        return np.zeros((BINS, BINS))
    pins = (placement.pin_positions(nets) - design.core[:2]) / pitch
    low, high = boxes(pins, nets.first[:-1])
    half = np.maximum(high - low, 1) / 2  # a box is at least one bin each way
    wire = (high - low) * pitch / (4 * half.prod(axis=1, keepdims=True) * pitch.prod())

    def spread(lengths: np.ndarray) -> np.ndarray:
        return coverage((low + high) / 2 - half, (low + high) / 2 + half, (BINS, BINS), lengths).clip(0)

    if design.supply is None:
        return spread(nets.weight * wire.sum(axis=1))
    return np.maximum(*(spread(wire[:, axis]) / _tracks(placement, design.supply, axis) for axis in range(2)))


def _tracks(placement: Placement, supply: Supply, axis: int) -> np.ndarray:
    """Per unit of length in each bin, for wires along one axis."""
    core = placement.design.core
    obstructing = (supply.taken_by_node[:, axis] > 0) & ~np.isnan(placement.position[:, 0])
    obstructions = np.concatenate([placement.boxes[obstructing], supply.obstructions])
    low, high = np.hsplit((obstructions - np.tile(core[:2], 2)) / np.tile(core[2:] - core[:2], 2) * BINS, 2)
    taken = coverage(low, high, (BINS, BINS), np.append(supply.taken_by_node[obstructing, axis], supply.taken[:, axis]))
    return np.maximum(supply.tracks[axis] - taken, _LEAST_SUPPLY * supply.tracks[axis])


def peak(estimate: np.ndarray) -> float:
    """The mean of the most congested 1% of bins."""
    return float(np.sort(estimate, axis=None)[-round(_PEAK_SHARE * estimate.size) :].mean())


def of(placement: Placement) -> float:
    return peak(rudy(placement))


def inflated(placement: Placement, inflation: np.ndarray | float, aim: float) -> np.ndarray:
    """Factors on the nodes' areas, raised where the congestion is above the aim, as far as there is room."""
    design = placement.design
    core = placement.design.core
    centre = np.nan_to_num((placement.position + placement.size / 2 - core[:2]) / (core[2:] - core[:2]))
    column, row = (centre * BINS).clip(0, BINS - 1).astype(int).T
    cells = design.movable & ~design.macro
    growing = cells if cells.any() else design.macro
    excess = np.maximum(rudy(placement)[column, row] / aim, 1) ** 2
    growth = (inflation * excess - 1) * growing
    area = design.size.prod(axis=1)
    spare = max(0, _FULLEST * (core[2:] - core[:2]).prod() - area @ (design.movable | design.blocks))
    return 1 + growth * min(1, spare / max(area @ growth, 1e-300))
