"""Independent-set matching: nearby cells of one width that share no net trade places optimally."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from tpuml.core.runtime.kernels import kernel
from tpuml.core.runtime.supervisor import Supervisor
from tpuml.placement.cells.sites import Cells, Sites
from tpuml.placement.cells.wiring import Wiring, centre_on, length_of

_WINDOW_ROWS = 16
_LARGEST_SET = 48


def rematch(sites: Sites, cells: Cells, wires: Wiring, movable: np.ndarray, supervisor: Supervisor) -> None:
    """One pass over windows of the rows. `sites.owner` is not kept up."""
    column = (cells.site[movable] * sites.width // (_WINDOW_ROWS * sites.height)).astype(np.int64)
    keys = np.stack([cells.width[movable], column, cells.row[movable] // _WINDOW_ROWS])
    order = np.lexsort(keys)
    taken = np.zeros(len(wires.weight), bool)
    for group in np.split(movable[order], np.flatnonzero(np.diff(keys[:, order]).any(axis=0)) + 1):
        if supervisor.stopped:
            break
        if len(group) > 2:
            members, costs = _costs(sites, cells, wires, group, taken)
            _trade(sites, cells, wires, members, linear_sum_assignment(costs)[1])


@kernel
def _costs(
    sites: Sites, cells: Cells, wires: Wiring, group: np.ndarray, taken: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Cells of the group that share no net, and the length of each one's nets at each one's place."""
    members = np.empty(_LARGEST_SET, np.int64)
    count = 0
    for cell in group:
        nets = wires.nets[wires.first_net[cell] : wires.first_net[cell + 1]]
        if count < _LARGEST_SET and not taken[nets].any():
            taken[nets] = True
            members[count] = cell
            count += 1
    costs = np.zeros((count, count))
    for mover, cell in enumerate(members[:count]):
        nets = wires.nets[wires.first_net[cell] : wires.first_net[cell + 1]]
        for place, host in enumerate(members[:count]):
            centre_on(sites, cells, wires, cell, cells.row[host], cells.site[host], wires.mirrored[cell])
            for net in nets:
                costs[mover, place] += wires.weight[net] * length_of(wires, net)
        centre_on(sites, cells, wires, cell, cells.row[cell], cells.site[cell], wires.mirrored[cell])
        taken[nets] = False
    return members[:count], costs


@kernel
def _trade(sites: Sites, cells: Cells, wires: Wiring, members: np.ndarray, places: np.ndarray) -> None:
    rows = cells.row[members[places]]
    columns = cells.site[members[places]]
    for mover, cell in enumerate(members):
        cells.row[cell] = rows[mover]
        cells.site[cell] = columns[mover]
        centre_on(sites, cells, wires, cell, rows[mover], columns[mover], wires.mirrored[cell])
