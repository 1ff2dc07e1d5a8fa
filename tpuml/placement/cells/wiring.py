"""The nets of the standard cells, as detailed placement measures them."""

from typing import NamedTuple

import numpy as np

from tpuml.core.runtime.kernels import kernel, leaf_kernel
from tpuml.placement.cells.sites import Cells, Sites, stance_on
from tpuml.placement.metrics.net_length import NO_BOX, Pins, net_length
from tpuml.placement.orientations import MIRROR_X, MIRROR_Y
from tpuml.placement.types import Placement, X, Y

_LARGEST_NET = 100
"""A move hardly ever changes a net with more pins, and they are slow to measure."""


class Wiring(NamedTuple):
    """Nodes are the cells, then one for each other pin. Positions count from the first row's first site."""

    pins: Pins
    weight: np.ndarray
    length: np.ndarray
    first_net: np.ndarray
    nets: np.ndarray
    mirrored: np.ndarray
    """Whether each cell is mirrored from the way that its row faces."""
    may_flip: np.ndarray

    def private(self) -> "Wiring":
        """A copy for one thread to move cells in."""
        pins = self.pins._replace(centre=self.pins.centre.copy(), mirror=self.pins.mirror.copy())
        return self._replace(pins=pins, length=self.length.copy())

    def follow(self, sites: Sites, cells: Cells) -> None:
        _follow(sites, cells, self)


def wiring(placement: Placement, sites: Sites, cells: Cells) -> Wiring:
    design = placement.design
    count = len(cells.node)
    nets = design.nets
    nets = nets.select(~np.isnan(placement.position[nets.node, 0]) & (np.diff(nets.first) <= _LARGEST_NET)[nets.of_pin])
    own = np.isin(nets.node, cells.node)
    node = np.where(own, np.searchsorted(cells.node, nets.node), count + np.cumsum(~own) - 1)
    others = placement.pin_positions(nets)[~own] - (sites.x[0], sites.y[0])
    cell, net = np.divmod(np.unique((node * len(nets.weight) + nets.of_pin)[own]), len(nets.weight))
    has_offsets = np.bincount(node[own], nets.offset[own, X] != 0, count) > 0
    pins = Pins(
        first=nets.first.astype(np.uint32),
        node=node.astype(np.uint32),
        offset=(nets.offset * own[:, None]).astype(np.float32),
        centre=np.pad(others, ((count, 0), (0, 0))).astype(np.float32),
        mirror=np.ones((count + len(others), 2), np.float32),
    )
    result = Wiring(
        pins=pins,
        weight=nets.weight.astype(np.float32),
        length=np.zeros(len(nets.weight), np.float32),
        first_net=np.searchsorted(cell, np.arange(count + 1)),
        nets=net.astype(np.uint32),
        mirrored=((placement.orientation[cells.node] ^ sites.orientation[cells.row]) & MIRROR_X).astype(np.int8),
        may_flip=has_offsets & design.may_mirror[cells.node, X],
    )
    result.follow(sites, cells)
    return result


@kernel
def _follow(sites: Sites, cells: Cells, wires: Wiring) -> None:
    for cell in range(len(cells.node)):
        centre_on(sites, cells, wires, cell, cells.row[cell], cells.site[cell], wires.mirrored[cell])
    for net in range(len(wires.weight)):
        wires.length[net] = length_of(wires, net)


@leaf_kernel
def centre_on(sites: Sites, cells: Cells, wires: Wiring, cell: int, row: int, site: int, mirrored: int) -> None:
    node = np.uint32(cell)
    facing = (sites.orientation[row] & MIRROR_X) ^ mirrored | stance_on(sites, cells, node, row)
    wires.pins.centre[node, X] = sites.x[row] - sites.x[0] + (site + cells.width[node] / 2) * sites.width
    wires.pins.centre[node, Y] = sites.y[row] - sites.y[0] + cells.height[node] / 2 * sites.height
    wires.pins.mirror[node, X] = -1 if facing & MIRROR_X else 1
    wires.pins.mirror[node, Y] = -1 if facing & MIRROR_Y else 1


@leaf_kernel
def length_of(wires: Wiring, net: int) -> float:
    return net_length(wires.pins, net, NO_BOX)
