"""Cheap legal layouts, for when there is no time for the policy."""

from functools import partial

import numpy as np
from scipy import sparse

from tpuml.core.errors import InputError
from tpuml.core.runtime.supervisor import Flag, Overdue, Supervisor
from tpuml.placement import shapes
from tpuml.placement.macros.legaliser import legalise
from tpuml.placement.macros.netlist import Layout, Macros, wirelength

_ROUNDS = 40
_FIRST_PULLS = 60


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
    count = len(macros.size)
    anchored = np.isfinite(macros.box[:, :1])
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
    area = macros.size.prod(axis=1) + 1e-9 * macros.canvas.prod()
    along = 1 - across
    share = np.empty_like(centre)
    strips = np.ceil(np.sqrt(len(area)) / 2)
    order = np.argsort(centre[:, across])
    share[order, across] = (np.cumsum(area[order]) - area[order] / 2) / area.sum()
    strip = (share[:, across] * strips).astype(int)
    order = np.lexsort((centre[:, along], strip))
    strip_area = np.bincount(strip, area)
    before = np.cumsum(area[order]) - area[order] / 2 - (np.cumsum(strip_area) - strip_area)[strip[order]]
    share[order, along] = before / strip_area[strip[order]]
    return share * macros.canvas


def shelved(macros: Macros, overdue: Flag) -> Layout:
    corner = shapes.on_shelves(macros.size, macros.canvas[0])
    return Layout.upright(legalise(macros.size, macros.canvas, macros.obstacles, corner, overdue=overdue))
