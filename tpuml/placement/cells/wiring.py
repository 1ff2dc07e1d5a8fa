"""The nets of the standard cells, as detailed placement measures them."""

from typing import NamedTuple

import numpy as np

from tpuml.core.runtime.kernels import kernel, leaf_kernel
from tpuml.placement.cells.sites import Cells, Sites
from tpuml.placement.types import Placement

_LARGEST_NET = 100
"""A move hardly ever changes a net with more pins, and they are slow to measure."""


class Wiring(NamedTuple):
    """Nodes are the cells, then one for each other pin. Positions count from the first row's first site."""

    first: np.ndarray
    node: np.ndarray
    offset: np.ndarray
    weight: np.ndarray
    length: np.ndarray
    first_net: np.ndarray
    nets: np.ndarray
    pose: np.ndarray
    """Each node's centre, and the signs of its pins' offsets."""
    mirrored: np.ndarray
    """Whether each cell is mirrored from the way that its row faces."""
    may_flip: np.ndarray

    def private(self) -> "Wiring":
        """A copy for one thread to move cells in."""
        return self._replace(pose=self.pose.copy(), length=self.length.copy())

    def follow(self, sites: Sites, cells: Cells) -> None:
        _follow(sites, cells, self)


def wiring(placement: Placement, sites: Sites, cells: Cells) -> Wiring:
    design, count = placement.design, len(cells.node)
    nets = design.nets
    nets = nets.select(~np.isnan(placement.position[nets.node, 0]) & (np.diff(nets.first) <= _LARGEST_NET)[nets.of_pin])
    own = design.standard_cells[nets.node]
    node = np.where(own, np.searchsorted(cells.node, nets.node), count + np.cumsum(~own) - 1)
    others = placement.pin_positions(nets)[~own] - (sites.x[0], sites.y[0])
    cell, net = np.divmod(np.unique((node * len(nets.weight) + nets.of_pin)[own]), len(nets.weight))
    has_offsets = np.bincount(node[own], nets.offset[own, 0] != 0, count) > 0
    result = Wiring(
        first=nets.first.astype(np.uint32),
        node=node.astype(np.uint32),
        offset=(nets.offset * own[:, None]).astype(np.float32),
        weight=nets.weight.astype(np.float32),
        length=np.zeros(len(nets.weight), np.float32),
        first_net=np.searchsorted(cell, np.arange(count + 1)),
        nets=net.astype(np.uint32),
        pose=np.pad(others, ((count, 0), (0, 2))).astype(np.float32),
        mirrored=((placement.orientation[cells.node] ^ sites.orientation[cells.row]) & 1).astype(np.int8),
        may_flip=has_offsets & design.may_mirror[cells.node, 0],
    )
    result.follow(sites, cells)
    return result


@kernel
def _follow(sites: Sites, cells: Cells, wires: Wiring) -> None:
    for cell in range(len(cells.node)):
        centre_on(sites, cells, wires, cell, cells.row[cell], cells.site[cell], wires.mirrored[cell])
    for net in range(len(wires.weight)):
        wires.length[net] = net_length(wires, net)


@leaf_kernel
def centre_on(sites: Sites, cells: Cells, wires: Wiring, cell: int, row: int, site: int, mirrored: int) -> None:
    node, facing = np.uint32(cell), sites.orientation[row] ^ mirrored
    wires.pose[node, 0] = sites.x[row] - sites.x[0] + (site + cells.width[node] / 2) * sites.width
    wires.pose[node, 1] = sites.y[row] - sites.y[0] + cells.height[node] / 2 * sites.height
    wires.pose[node, 2], wires.pose[node, 3] = 1 - 2 * (facing & 1), 1 - (facing & 2)


@leaf_kernel
def net_length(wires: Wiring, net: int) -> float:
    left = bottom = np.float32(np.inf)
    right = top = np.float32(-np.inf)
    for pin in range(wires.first[net], wires.first[net + 1]):
        node = wires.node[pin]
        x = wires.pose[node, 0] + wires.pose[node, 2] * wires.offset[pin, 0]
        y = wires.pose[node, 1] + wires.pose[node, 3] * wires.offset[pin, 1]
        left, right = x if x < left else left, x if x > right else right
        bottom, top = y if y < bottom else bottom, y if y > top else top
    return right - left + top - bottom
