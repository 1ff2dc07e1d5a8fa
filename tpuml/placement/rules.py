"""What a design's files say about where its nodes may stand, and about the wires that will join them."""

from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from tpuml.placement import shapes

NOWHERE = -1
"""In place of the index of a region, or of a kind of row."""


class Rows(NamedTuple):
    """Runs of sites for standard cells. A split row is several runs at one height."""

    x: Float[np.ndarray, " rows"]
    y: Float[np.ndarray, " rows"]
    height: Float[np.ndarray, " rows"]
    site: Float[np.ndarray, " rows"]
    sites: Int[np.ndarray, " rows"]
    orientation: Int[np.ndarray, " rows"]

    @property
    def boxes(self) -> Float[np.ndarray, "rows 4"]:
        return np.column_stack([self.x, self.y, self.x + self.site * self.sites, self.y + self.height])

    @property
    def box(self) -> Float[np.ndarray, " 4"]:
        return shapes.around(self.boxes)

    def select(self, runs: np.ndarray) -> "Rows":
        return Rows(*(field[runs] for field in self))

    @classmethod
    def filling(cls, box: np.ndarray, height: float, site: float) -> "Rows":
        sites, count = np.floor((box[2:] - box[:2]) / (site, height) + 1e-9).astype(int)
        each = np.ones(count, int)
        return cls(
            box[0] * each, box[1] + height * np.arange(count), height * each, float(site) * each, sites * each, 0 * each
        )


class SiteNames(NamedTuple):
    """LEF's sites, by number. A cell whose site has rows must stand on those."""

    of_run: Int[np.ndarray, " rows"]
    of_node: Int[np.ndarray, " nodes"]
    """`NOWHERE` if the node's site has no rows."""


class RowKinds(NamedTuple):
    """Runs of one kind have one site, and one height."""

    of_run: Int[np.ndarray, " rows"]
    height: Float[np.ndarray, " kinds"]
    allowed: Bool[np.ndarray, "nodes kinds"]


class Area(NamedTuple):
    """A place that macros must leave free, or that cells may fill only in part. Fixed nodes may lie there."""

    name: str
    """For messages, such as `a soft blockage`."""
    boxes: Float[np.ndarray, "boxes 4"]
    bars_macros: bool = False
    cell_share: float = 1.0
    keeps_halo: bool = False
    """Whether the gap that macros leave to other nodes is left here too."""


class Region(NamedTuple):
    """Its members must lie in it, unless it is only a guide. A fence also keeps all other movable nodes out."""

    name: str
    boxes: Float[np.ndarray, "boxes 4"]
    """They do not overlap."""
    kind: Literal["plain", "fence", "guide"] = "plain"


class Tracks(NamedTuple):
    """Per node and axis, a macro's corner should be a phase plus a whole number of pitches."""

    pitch: Float[np.ndarray, "nodes 2"]
    phase: Float[np.ndarray, "nodes 2"]
    mirrored_phase: Float[np.ndarray, "nodes 2"]
    """For a macro that is mirrored along that axis."""
    grid: float
    """The manufacturing grid, on which it must stand in any case."""


class Supply(NamedTuple):
    """Routing tracks per unit of length. Pairs are for wires that run along x, and along y."""

    tracks: Float[np.ndarray, " 2"]
    taken_by_node: Float[np.ndarray, "nodes 2"]
    """Those on the layers that a node obstructs."""
    obstructions: Float[np.ndarray, "obstructions 4"]
    """Routing blockages and power wires."""
    taken: Float[np.ndarray, "obstructions 2"]


class Routing(NamedTuple):
    """What Circuit Training's proxy cost needs. Pairs are horizontal, then vertical."""

    grid: tuple[int, int] = (10, 10)
    supply: tuple[float, float] = (70.33, 74.51)
    """Routes per unit of length."""
    macro_use: tuple[float, float] = (51.79, 51.79)
    """Those of them that a hard macro takes."""
    smoothing: int = 2
