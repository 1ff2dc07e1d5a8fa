"""RUDY (Spindler and Johannes, 2007): each net's wire spread evenly over its box."""

import numpy as np

from tpuml.placement.metrics.raster import coverage
from tpuml.placement.metrics.wirelength import boxes
from tpuml.placement.types import Placement

BINS = 64
_PEAK_SHARE = 0.01
_AIM = 0.75
_FULLEST = 0.92


def rudy(placement: Placement) -> np.ndarray:
    """Length of wire per unit of area, in each of 64 x 64 bins. With `macros_only`, only macro pins count."""
    design = placement.design
    counted = ~np.isnan(placement.position[:, 0]) & (design.macro | design.anchors if design.macros_only else True)
    nets = design.nets.select(counted[design.nets.node])
    pitch = (design.core[2:] - design.core[:2]) / BINS
    if not len(nets.weight):
        return np.zeros((BINS, BINS))
    pins = (placement.pin_positions(nets) - design.core[:2]) / pitch
    low, high = boxes(pins, nets.first[:-1])
    half = np.maximum(high - low, 1) / 2  # a box is at least one bin each way
    wire = nets.weight * ((high - low) @ pitch) / (4 * half.prod(axis=1) * pitch.prod())
    return coverage((low + high) / 2 - half, (low + high) / 2 + half, (BINS, BINS), wire).clip(0)


def peak(estimate: np.ndarray) -> float:
    """The mean of the most congested 1% of bins."""
    return float(np.sort(estimate, axis=None)[-round(_PEAK_SHARE * estimate.size) :].mean())


def of(placement: Placement) -> float:
    return peak(rudy(placement))


def inflated(placement: Placement, inflation: np.ndarray | None, limit: float) -> np.ndarray:
    """Factors on the nodes' areas, raised where the congestion is near or above the limit, as far as there is room."""
    design = placement.design
    core = placement.design.core
    centre = np.nan_to_num((placement.position + placement.size / 2 - core[:2]) / (core[2:] - core[:2]))
    column, row = (centre * BINS).clip(0, BINS - 1).astype(int).T
    cells = design.movable & ~design.macro
    growing = cells if cells.any() else design.macro
    excess = np.maximum(rudy(placement)[column, row] / (_AIM * limit), 1) ** 2
    growth = ((1 if inflation is None else inflation) * excess - 1) * growing
    area = design.size.prod(axis=1)
    spare = max(0, _FULLEST * (core[2:] - core[:2]).prod() - area @ (design.movable | design.blocks))
    return 1 + growth * min(1, spare / max(area @ growth, 1e-300))
