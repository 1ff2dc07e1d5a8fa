"""The cheapest legal answers, for when there is no time for a good one. They ignore the wires."""

from dataclasses import replace

import numpy as np

from tpuml.placement.macros import Layout, Macros
from tpuml.placement.search import sites as site_grid
from tpuml.placement.search.legaliser import legalise
from tpuml.placement.types import Placement


def shelved(macros: Macros) -> Layout:
    """The macros side by side on shelves, the tallest first."""
    corner = np.zeros_like(macros.size)
    x = y = top = 0.0
    for macro in np.argsort(-macros.size[:, 1], kind="stable").tolist():
        width, height = macros.size[macro].tolist()
        if x + width > macros.canvas[0]:
            x, y = 0.0, top
        corner[macro] = x, y
        x += width
        top = max(top, y + height)
    return Layout.upright(legalise(macros.size, macros.canvas, macros.obstacles, corner))


def evenly_spread(placement: Placement) -> Placement:
    """The cells row by row over the room that the macros leave, in the order of the file. They may still overlap."""
    design, position = placement.design, placement.position.copy()
    cells = design.movable & ~design.macro
    if design.standard_cells.any():
        sites = site_grid.grid(placement)
        free, area = np.flatnonzero(sites.owner == site_grid.FREE), design.size[cells].prod(axis=1)
        site_grid.check_room(
            design, sites, site_grid.cells(replace(placement, position=np.zeros_like(position)), sites)
        )
        before = (np.cumsum(area) - area) / (area.sum() or 1)
        row, site = np.divmod(free[(before * (len(free) - 1)).astype(int)], sites.owner.shape[1])
        position[cells] = np.column_stack([sites.x[row] + site * sites.width, sites.y[row]])
    else:
        side = int(np.ceil(np.sqrt(cells.sum())))
        share = (np.column_stack(np.divmod(np.arange(cells.sum()), side)) + 0.5) / side
        position[cells] = design.core[:2] + share * (design.core[2:] - design.core[:2]) - design.size[cells] / 2
    return replace(placement, position=position)
