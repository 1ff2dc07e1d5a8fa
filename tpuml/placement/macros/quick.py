"""Cheap legal answers, for when there is no time for the policy or for global placement."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from tpuml.core.errors import InputError
from tpuml.core.runtime.supervisor import Overdue, Supervisor
from tpuml.placement.cells import sites as site_grid
from tpuml.placement.macros.legaliser import legalise
from tpuml.placement.macros.netlist import Layout, Macros, wirelength
from tpuml.placement.types import Placement

_ROUNDS, _FIRST_PULLS = 40, 60


def layout(macros: Macros, supervisor: Supervisor) -> Layout:
    """Each macro near those that it is wired to, if there is time to legalise that; or else on shelves."""
    cheapest = supervisor.insist(partial(shelved, macros))
    if not len(macros.weight) or supervisor.remaining <= 0:
        return cheapest
    wanted = _pulled_together(macros, supervisor) - macros.size / 2
    try:
        corner = supervisor.attempt(partial(legalise, macros.size, macros.canvas, macros.obstacles, wanted, None))
    except (Overdue, InputError):
        return cheapest
    return min(cheapest, Layout.upright(corner), key=lambda own: wirelength(macros, own))


def _pulled_together(macros: Macros, supervisor: Supervisor) -> np.ndarray:
    """Centres, in turn drawn to the middles of their nets and spread out again. The pull weakens round by round."""
    count, anchored = len(macros.size), np.isfinite(macros.box[:, :1])
    on_net = sparse.csr_array((np.ones(len(macros.macro)), (macros.net, macros.macro)), (len(macros.weight), count))
    pins = on_net.sum(axis=1)[:, None] + anchored
    anchor = np.where(anchored, macros.box, 0).reshape(-1, 2, 2).mean(axis=1)
    pull = (on_net * (macros.weight[:, None] / pins)).T.tocsr()
    total = pull.sum(axis=1)[:, None]
    centre = np.random.default_rng(0).random((count, 2)) * macros.canvas
    for done in range(_ROUNDS):
        for _ in range(round(_FIRST_PULLS ** (1 - done / _ROUNDS))):
            middle = (on_net @ centre + anchor) / pins
            np.divide(pull @ middle, total, out=centre, where=total > 0)
        centre = _spread(centre, macros, across=done % 2)
        if supervisor.remaining <= 0:
            break
    return centre


def _spread(centre: np.ndarray, macros: Macros, across: int) -> np.ndarray:
    """The centres in their order, cut into strips of equal area across one axis, and filling each strip evenly."""
    area, along = macros.size.prod(axis=1) + 1e-9 * macros.canvas.prod(), 1 - across
    share, strips = np.empty_like(centre), np.ceil(np.sqrt(len(area)) / 2)
    order = np.argsort(centre[:, across])
    share[order, across] = (np.cumsum(area[order]) - area[order] / 2) / area.sum()
    strip = (share[:, across] * strips).astype(int)
    order, strip_area = np.lexsort((centre[:, along], strip)), np.bincount(strip, area)
    before = np.cumsum(area[order]) - area[order] / 2 - (np.cumsum(strip_area) - strip_area)[strip[order]]
    share[order, along] = before / strip_area[strip[order]]
    return share * macros.canvas


def shelved(macros: Macros, overdue: np.ndarray) -> Layout:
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
    return Layout.upright(legalise(macros.size, macros.canvas, macros.obstacles, corner, overdue=overdue))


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
