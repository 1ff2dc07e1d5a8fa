"""Defaults that leave a router room, taken from the design. Bookshelf designs keep their contests' rules."""

import numpy as np

from tpuml.placement import shapes
from tpuml.placement.types import Design, Placement

_LEAST_CHANNEL = 2
"""In rows."""
_TRACKS_PER_PIN = 2
"""A channel serves the pins of the macros on both of its sides."""
_LEAST_DENSITY = 0.85
_SPARE_USED = 0.2
"""Of the room that the cells leave, this share may be gathered elsewhere."""


def channel(design: Design) -> tuple[float, float]:
    """The gap around macros in which the wires from the busiest side of one can run along it."""
    if design.routing:  # Circuit Training holds centres in float32, and must find no overlap after rounding
        gap = 4 * float(np.spacing(np.float32(abs(design.core).max())))
        return gap, gap
    if design.tracks is None:
        return 0, 0
    gap_x, gap_y = np.full(2, _LEAST_CHANNEL * design.rows.height.min() if design.rows else 0)
    if design.supply is None:
        return gap_x, gap_y
    nets = design.nets.select((design.macro | design.fixed_macros)[design.nets.node], least=1)
    axis = (design.size[nets.node] / 2 - abs(nets.offset)).argmin(axis=1)
    is_far_side = np.take_along_axis(nets.offset, axis[:, None], axis=1)[:, 0] > 0
    busiest = [np.bincount((2 * nets.node + is_far_side)[axis == own], minlength=1).max() for own in range(2)]
    needed_x, needed_y = _TRACKS_PER_PIN * np.array(busiest) / design.supply.tracks[::-1]
    return max(gap_x, needed_x), max(gap_y, needed_y)


def density(design: Design) -> float:
    if design.tracks is None or design.rows is None:
        return 1.0
    solid = design.size[design.macro].prod(axis=1).sum()
    solid += shapes.shared_area(Placement.given(design).boxes[design.blocks], design.core[None]).sum()
    wired = design.standard_cells & design.wired
    room = shapes.area(design.core) - solid
    fill = design.size[wired].prod(axis=1).sum() / room if room > 0 else 1
    return float(np.clip(fill + _SPARE_USED * (1 - fill), _LEAST_DENSITY, 1))
