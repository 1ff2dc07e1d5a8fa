"""A design and its placement. Lengths are in the design's own unit."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from tpuml.core.errors import InputError

ORIENTATIONS = ("N", "FN", "FS", "S", "FW", "W", "E", "FE")
"""In an orientation's index, bit 2 swaps x and y; then bit 0 mirrors x, and bit 1 mirrors y."""
MAX_NODES = 20_000_000


class Rows(NamedTuple):
    """Runs of sites for standard cells. A split row is several runs at one height."""

    x: Float[np.ndarray, " rows"]
    y: Float[np.ndarray, " rows"]
    height: Float[np.ndarray, " rows"]
    site: Float[np.ndarray, " rows"]
    sites: Int[np.ndarray, " rows"]
    orientation: Int[np.ndarray, " rows"]

    @property
    def box(self) -> Float[np.ndarray, " 4"]:
        return np.array(
            [self.x.min(), self.y.min(), (self.x + self.site * self.sites).max(), (self.y + self.height).max()]
        )

    @classmethod
    def filling(cls, box: np.ndarray, height: float, site: float) -> "Rows":
        sites, count = np.floor((box[2:] - box[:2]) / (site, height) + 1e-9).astype(int)
        each = np.ones(count, int)
        return cls(
            box[0] * each, box[1] + height * np.arange(count), height * each, float(site) * each, sites * each, 0 * each
        )


class Nets(NamedTuple):
    """Net `i` has the pins `first[i]` up to `first[i + 1]`."""

    first: Int[np.ndarray, " nets+1"]
    node: Int[np.ndarray, " pins"]
    offset: Float[np.ndarray, "pins 2"]
    """From the node's centre, in orientation N."""
    weight: Float[np.ndarray, " nets"]

    @property
    def of_pin(self) -> Int[np.ndarray, " pins"]:
        return np.repeat(np.arange(len(self.weight)), np.diff(self.first))

    def select(self, pins: Bool[np.ndarray, " pins"], least: int = 2) -> "Nets":
        """These pins alone, on the nets that keep at least `least` of them."""
        net = self.of_pin
        degree = np.bincount(net[pins], minlength=len(self.weight))
        kept = degree >= least
        pins = pins & kept[net]
        return Nets(
            np.concatenate([[0], np.cumsum(degree[kept])]), self.node[pins], self.offset[pins], self.weight[kept]
        )


class Tracks(NamedTuple):
    """Per node and axis, a macro's corner must be a phase plus a whole number of pitches."""

    pitch: Float[np.ndarray, "nodes 2"]
    phase: Float[np.ndarray, "nodes 2"]
    mirrored_phase: Float[np.ndarray, "nodes 2"]
    """For a macro that is mirrored along that axis."""


class Routing(NamedTuple):
    """What Circuit Training's proxy cost needs. Pairs are horizontal, then vertical."""

    grid: tuple[int, int] = (10, 10)
    supply: tuple[float, float] = (70.33, 74.51)
    """Routes per unit of length."""
    macro_use: tuple[float, float] = (51.79, 51.79)
    """Those of them that a hard macro takes."""
    smoothing: int = 2


@dataclass(frozen=True, eq=False)
class Design:
    """A netlist, where its files put each node, and which nodes are to be placed."""

    name: str
    names: Sequence[str]
    size: Float[np.ndarray, "nodes 2"]
    """Width and height in orientation N."""
    position: Float[np.ndarray, "nodes 2"]
    """Lower-left corners; NaN where the files give none."""
    orientation: Int[np.ndarray, " nodes"]
    fixed: Bool[np.ndarray, " nodes"]
    blocks: Bool[np.ndarray, " nodes"]
    """The fixed nodes that nothing may overlap."""
    macro: Bool[np.ndarray, " nodes"]
    """The movable nodes that need not stand on rows."""
    nets: Nets
    core: Float[np.ndarray, " 4"]
    """Left, bottom, right and top of the area that movable nodes must stay in."""
    rows: Rows | None = None
    soft: bool = False
    """Whether the movable nodes other than macros may overlap, as Circuit Training's clusters and cells do."""
    symmetry: Bool[np.ndarray, "nodes 3"] | None = None
    """Whether each node may be mirrored in x, mirrored in y and turned. With None, any way is legal."""
    tracks: Tracks | None = None
    routing: Routing | None = None
    density: float = 1.0
    """The share of the free area that cells should fill at most, anywhere."""
    macros_only: bool = False
    """Whether other movable nodes stay where they are, and neither block nor count."""
    count_fixed: bool = False
    """Whether the pins of fixed nodes count in the macro wirelength."""
    halo: tuple[float, float] = (0, 0)
    """The least gap in x, or in y, between a macro and anything else."""
    sources: Sequence[Path] = ()
    """The files that it was read from."""
    native: Any = None
    """What its format needs to write a placement."""

    @property
    def movable(self) -> Bool[np.ndarray, " nodes"]:
        return self.macro if self.macros_only else ~self.fixed

    @property
    def standard_cells(self) -> Bool[np.ndarray, " nodes"]:
        """The nodes to be placed on rows."""
        return self.movable & ~self.macro & (not self.soft)

    @property
    def anchors(self) -> Bool[np.ndarray, " nodes"]:
        """The fixed nodes whose pins pull."""
        return self.fixed & ~np.isnan(self.position[:, 0]) & (self.count_fixed or not self.macros_only)

    @property
    def margin(self) -> Float[np.ndarray, "nodes 2"]:
        """The halo of each macro, and of each fixed block taller than a row."""
        tall = self.size[:, 1] > (self.rows.height.min() if self.rows else 0)
        return (self.macro | (self.blocks & tall))[:, None] * np.array(self.halo, float)

    @property
    def may_mirror(self) -> Bool[np.ndarray, "nodes 2"]:
        return np.ones(self.size.shape, bool) if self.symmetry is None else self.symmetry[:, :2]


@dataclass(frozen=True, eq=False)
class Placement:
    design: Design
    position: Float[np.ndarray, "nodes 2"]
    """Lower-left corners; NaN for a node that has no place."""
    orientation: Int[np.ndarray, " nodes"]
    """Indices into `ORIENTATIONS`."""
    policy: str | None = None
    samples: int = 0
    interrupted: bool = False
    """Whether a signal ended the search."""
    faults: Sequence[str] = ()
    """Where a placement file contradicts the design's list of nodes."""

    @classmethod
    def given(cls, design: Design) -> "Placement":
        """The placement in the design's own files."""
        return cls(design, design.position, design.orientation)

    @property
    def size(self) -> Float[np.ndarray, "nodes 2"]:
        """Width and height as placed."""
        return np.where(self.orientation[:, None] & 4, self.design.size[:, ::-1], self.design.size)

    def pin_offsets(self, nets: Nets) -> Float[np.ndarray, "pins 2"]:
        orientation = self.orientation[nets.node, None]
        return np.where(orientation & 4, nets.offset[:, ::-1], nets.offset) * np.where(orientation & [1, 2], -1, 1)

    def pin_positions(self, nets: Nets) -> Float[np.ndarray, "pins 2"]:
        return (self.position + self.size / 2)[nets.node] + self.pin_offsets(nets)


class TooCongested(InputError):
    """`max_congestion` was not met. `placement` is legal, and the least congested that was found."""

    placement: Placement
