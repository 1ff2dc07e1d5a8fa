"""A design and its placement. Lengths are in the design's own unit."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from tpuml.core.errors import InputError, option
from tpuml.core.results import Result
from tpuml.placement import orientations, shapes
from tpuml.placement.rules import NOWHERE, Area, Region, Routing, RowKinds, Rows, SiteNames, Supply, Tracks
from tpuml.placement.settings import ORDER_BONUS, Reading

MAX_NODES = 20_000_000
X, Y = range(2)
"""The columns of points and of sizes."""
LEFT, BOTTOM, RIGHT, TOP = range(4)
"""The columns of boxes."""


@dataclass(frozen=True)
class Node:
    """A macro, cell or pad, as a user describes it. `Design.from_nodes` also takes an integer as its name."""

    name: str
    width: float
    height: float
    position: tuple[float, float] | None = None
    """Its lower-left corner. A fixed node needs one, and `keep_start` refines those of the others."""
    fixed: bool = False
    """A fixed node blocks its area, unless it is no larger than a site."""
    orientation: str = "N"
    """As in Bookshelf and DEF files. The width, the height and the pins' offsets are those of orientation N."""


@dataclass(frozen=True)
class Pin:
    """A point of a node, as an offset from its centre."""

    node: str
    x: float = 0.0
    y: float = 0.0


@dataclass(frozen=True)
class Net:
    """Pins that one wire joins. A node's name stands for a pin at its centre."""

    pins: Sequence[str | Pin]
    weight: float = 1.0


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

    def without_weightless(self) -> "Nets":
        """The nets that have a pin, and a weight above 0."""
        return self.select((self.weight > 0)[self.of_pin], least=1)


@dataclass(frozen=True, eq=False)
class Design:
    """A netlist, where each node lies at first, and which are to be placed. `read` and `from_nodes` make one."""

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
    order_bonus: tuple[float, float] = ORDER_BONUS
    """In ChiPFormer's order of the macros, the area that each net counts as, and the number in a macro's name."""
    padding: int = 0
    """Sites that stay free of other cells on each side of a standard cell."""
    turn: bool = False
    """Whether macros are turned to shorten wires."""
    channel: tuple[float, float] = (0, 0)
    """A halo that is left as far as there is room. It is no rule."""
    own_halo: Float[np.ndarray, "nodes 4"] | None = None
    """To the left of each node, below, to the right and above, in orientation N. No movable node may lie there."""
    areas: Sequence[Area] = ()
    regions: Sequence[Region] = ()
    region_of: Int[np.ndarray, " nodes"] | None = None
    site_names: SiteNames | None = None
    rails: Int[np.ndarray, "nodes 2"] | None = None
    """Along each node's bottom and top: 1 for the rail below an upright row, -1 for the other, and 0 for none."""
    freeable: Bool[np.ndarray, " nodes"] | None = None
    """The fixed nodes that are macros. With None, their size tells."""
    supply: Supply | None = None

    @classmethod
    def from_nodes(
        cls,
        nodes: Iterable[Node],
        nets: Iterable[Net | Iterable[str | Pin]],
        name: str = "design",
        *,
        outline: tuple[float, float] | None = None,
        row_height: float | None = None,
        site_width: float | None = None,
        macros_only: bool = False,
        count_fixed: bool = False,
        halo: tuple[float, float] = (0, 0),
        density: float = 1.0,
        padding: int = 0,
        turn: bool = False,
    ) -> "Design":
        """A checked design. Its placements are written as Bookshelf's `.pl`.

        Args:
            nodes: Macros, cells, pads and fixed blocks.
            nets: Each is a `Net`, or only its pins.
            name: For messages and pictures.
            outline: Width and height of the area to place in, from the origin. By default the pads' box if the design
                fits, else a square with 15% white space.
            row_height: Fills the area with rows. Movable nodes that are no taller are standard cells, and stand on
                those. Without it, all movable nodes are macros.
            site_width: The step in which cells move along a row. It goes with `row_height`.
            macros_only: Move only macros, and count only their pins.
            count_fixed: Also count the pins of fixed nodes in the macro wirelength.
            halo: The least gap around a macro, in x and in y.
            density: The share of the free area that cells should fill at most, anywhere.
            padding: Sites to leave free on each side of a standard cell.
            turn: Let macros turn by 90 degrees.
        """
        from tpuml.placement.formats import plain

        reading = Reading(
            outline=outline,
            macros_only=macros_only,
            count_fixed=count_fixed,
            halo=halo,
            density=density,
            padding=padding,
            turn=turn,
        )
        return plain.build(nodes, nets, name, row_height, site_width, reading)

    def __repr__(self) -> str:
        nodes = f"{len(self.names):,} nodes, of which {self.macro.sum():,} macros"
        return f"<Design {self.name!r}: {nodes}; {len(self.nets.weight):,} nets>"

    @property
    def movable(self) -> Bool[np.ndarray, " nodes"]:
        return self.macro if self.macros_only else ~self.fixed

    @property
    def standard_cells(self) -> Bool[np.ndarray, " nodes"]:
        """The nodes to be placed on rows."""
        return self.movable & ~self.macro & (not self.soft)

    @property
    def wired(self) -> Bool[np.ndarray, " nodes"]:
        """The nodes that are on some net."""
        return np.bincount(self.nets.node, minlength=len(self.names)) > 0

    @property
    def anchors(self) -> Bool[np.ndarray, " nodes"]:
        """The fixed nodes whose pins pull."""
        return self.fixed & ~np.isnan(self.position[:, 0]) & (self.count_fixed or not self.macros_only)

    @property
    def macro_pins(self) -> Bool[np.ndarray, " nodes"]:
        """The nodes whose pins count in the macro wirelength."""
        return self.macro | (self.fixed & self.count_fixed)

    @property
    def fixed_macros(self) -> Bool[np.ndarray, " nodes"]:
        """Where the format does not tell, the blocks that are taller than a row."""
        tall = self.size[:, 1] > (self.rows.height.max() if self.rows else 0)
        return self.blocks & (tall if self.freeable is None else self.freeable)

    @property
    def margin(self) -> Float[np.ndarray, "nodes 2"]:
        """The halo of each macro, movable or fixed."""
        return (self.macro | self.fixed_macros)[:, None] * np.array(self.halo, float)

    @property
    def more_room(self) -> str:
        """The remedy for a design that does not fit."""
        larger = "enlarge the floorplan" if self.site_names else f"give a larger {option('outline')}"
        given = {"halo": any(self.halo), "padding": self.padding}
        smaller = "".join(f", or give a smaller {option(name)}" for name, value in given.items() if value)
        may_help = self.symmetry is None and self.macro.any() and not self.turn
        return larger + smaller + f", or add {option('turn')}" * bool(may_help)

    @contextmanager
    def explaining_no_room(self) -> Iterator[None]:
        try:
            yield
        except NoRoom as error:
            raise InputError(f"{error}; {self.more_room}") from None

    @property
    def may_mirror(self) -> Bool[np.ndarray, "nodes 2"]:
        return np.ones(self.size.shape, bool) if self.symmetry is None else self.symmetry[:, :2]

    @property
    def may_turn(self) -> Bool[np.ndarray, " nodes"]:
        """The macros whose symmetry allows it; or in a format without symmetries, all if `turn` is set."""
        return self.macro & (self.turn if self.symmetry is None else self.symmetry[:, 2])

    @property
    def bound_to(self) -> Int[np.ndarray, " nodes"]:
        """The region that each node must lie in, or `NOWHERE`."""
        if self.region_of is None:
            return np.full(len(self.names), NOWHERE)
        binds = np.array([*(region.kind != "guide" for region in self.regions), False])
        return np.where(binds[self.region_of], self.region_of, NOWHERE)

    def barred_to(self, region: int) -> Float[np.ndarray, "boxes 4"]:
        """What the members of a region, or of none, must leave free: all beyond it, and other regions' fences."""
        fences = [own.boxes for index, own in enumerate(self.regions) if own.kind == "fence" and index != region]
        beyond = shapes.NO_BOXES if region == NOWHERE else shapes.outside(self.regions[region].boxes, self.core)
        return np.concatenate([beyond, *fences])

    @property
    def row_kinds(self) -> RowKinds:
        """A cell belongs on the rows of its site; failing that, on those of its height; and failing that, on any."""
        assert self.rows is not None
        named = self.site_names or SiteNames(np.zeros(len(self.rows.y)), np.full(len(self.names), NOWHERE))
        traits = np.column_stack([named.of_run, self.rows.height, self.rows.site])
        kinds, of_run = np.unique(traits, axis=0, return_inverse=True)
        site, height, _ = kinds.T
        allowed = named.of_node[:, None] == site
        allowed |= np.isclose(self.size[:, 1:], height, atol=0) & ~allowed.any(axis=1, keepdims=True)
        return RowKinds(of_run.ravel(), height, allowed | ~allowed.any(axis=1, keepdims=True))


@dataclass(frozen=True, eq=False, repr=False)
class Placement(Result):
    """A place for each node of a design. A notebook shows it as a picture, beside its congestion."""

    design: Design
    position: Float[np.ndarray, "nodes 2"]
    """Lower-left corners; NaN for a node that has no place."""
    orientation: Int[np.ndarray, " nodes"]
    """Indices into `orientations.NAMES`."""
    policy: str | None = None
    """The one that was really used, if any."""
    samples: int = 0
    """How many rollouts it made."""
    interrupted: bool = False
    """Whether a signal ended the search."""
    faults: Sequence[str] = ()
    """Where a placement file contradicts the design's list of nodes."""

    @classmethod
    def given(cls, design: Design) -> "Placement":
        """The placement that a design comes with.

        Args:
            design: Its nodes stay where its files, or `Design.from_nodes`, put them.
        """
        return cls(design, design.position, design.orientation)

    @property
    def full_hpwl(self) -> float:
        """Weighted half-perimeter wirelength, over every pin that has a position."""
        from tpuml.placement.checking import measure_hpwl

        return measure_hpwl(self)

    @property
    def macro_hpwl(self) -> float:
        """The same over the pins of macros, and with `count_fixed` of fixed nodes."""
        from tpuml.placement.checking import measure_hpwl

        return measure_hpwl(self, self.design.macro_pins)

    @property
    def congestion(self) -> float:
        """The peak of the RUDY estimate: as a share of the tracks for LEF/DEF, or else in wire per unit of area."""
        from tpuml.placement.metrics import congestion

        return congestion.of(self)

    @property
    def legal(self) -> bool:
        """Whether it keeps every rule. `score` lists the faults."""
        from tpuml.placement.checking import find_faults

        return not find_faults(self)

    def _headline(self) -> dict[str, Any]:
        if self.design.macros_only:
            return {"name": self.design.name, "macro_hpwl": self.macro_hpwl}
        return {"name": self.design.name, "full_hpwl": self.full_hpwl}

    def _picture(self) -> Any:
        from tpuml.placement.plotting import plot

        return plot(self)

    @property
    def size(self) -> Float[np.ndarray, "nodes 2"]:
        """Width and height as placed."""
        return orientations.turned(self.design.size, self.orientation)

    @property
    def boxes(self) -> Float[np.ndarray, "nodes 4"]:
        return np.hstack([self.position, self.position + self.size])

    @property
    def own_halo(self) -> Float[np.ndarray, "nodes 4"]:
        """The design's, as each node lies."""
        if self.design.own_halo is None:
            return np.zeros((len(self.position), 4))
        low, high = (orientations.turned(sides, self.orientation) for sides in np.hsplit(self.design.own_halo, 2))
        mirrored = orientations.signs(self.orientation) < 0
        return np.hstack([np.where(mirrored, high, low), np.where(mirrored, low, high)])

    @property
    def claimed(self) -> Float[np.ndarray, "nodes 4"]:
        """Each node's box with its halos."""
        return self.boxes + np.maximum(self.own_halo, np.tile(self.design.margin, 2)) * [-1, -1, 1, 1]

    def pin_offsets(self, nets: Nets) -> Float[np.ndarray, "pins 2"]:
        return orientations.applied(nets.offset, self.orientation[nets.node])

    def pin_positions(self, nets: Nets) -> Float[np.ndarray, "pins 2"]:
        return (self.position + self.size / 2)[nets.node] + self.pin_offsets(nets)


class NoRoom(InputError):
    """Some nodes do not fit. `Design.explaining_no_room` adds the remedy."""


class TooCongested(InputError):
    """`max_congestion` was not met. `placement` is legal, and the least congested that was found."""

    placement: Placement
