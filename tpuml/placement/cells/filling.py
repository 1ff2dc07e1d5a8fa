"""The cheapest way to spread cells, for when there is no time for global placement."""

from dataclasses import replace

import numpy as np

from tpuml.placement.cells import sites as site_grid
from tpuml.placement.types import Placement


def evenly_spread(placement: Placement) -> Placement:
    """The cells row by row over the room that the macros leave, in the order of the file. They may still overlap."""
    design = placement.design
    position = placement.position.copy()
    cells = design.movable & ~design.macro
    if design.standard_cells.any():
        sites = site_grid.grid(placement)
        free = np.flatnonzero(sites.owner == site_grid.FREE)
        area = design.size[cells].prod(axis=1)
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
