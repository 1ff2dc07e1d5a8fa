"""The macro problem alone, as the policy, the annealer and the legaliser see it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tpuml.placement import orientations
from tpuml.placement.metrics.wirelength import boxes
from tpuml.placement.rules import NOWHERE
from tpuml.placement.types import Design, Nets, NoRoom, Placement

EMPTY_BOX = (np.inf, np.inf, -np.inf, -np.inf)


class Macros(NamedTuple):
    """Rectangles on a canvas whose corner is the origin. Halos are part of the sizes, the canvas and the obstacles."""

    size: np.ndarray
    canvas: np.ndarray
    obstacles: np.ndarray
    """Rows of left, bottom, right and top."""
    first: np.ndarray
    """Net `i` has the pins `first[i]` up to `first[i + 1]`."""
    macro: np.ndarray
    offset: np.ndarray
    """Of each pin, from its macro's centre."""
    weight: np.ndarray
    box: np.ndarray
    """Around each net's fixed pins; `EMPTY_BOX` if it has none."""
    number: np.ndarray
    """The number in each macro's name, by which the paper's order breaks ties."""
    may_mirror: np.ndarray
    order_bonus: tuple[float, float]

    @property
    def net(self) -> np.ndarray:
        """Each pin's net."""
        return np.repeat(np.arange(len(self.weight)), np.diff(self.first))


class Layout(NamedTuple):
    corner: np.ndarray
    mirror: np.ndarray
    """Per macro and axis, 1 or -1."""
    turned: np.ndarray | bool = False
    """Per macro. Only the annealer turns any, and only those that it is told it may."""

    @classmethod
    def upright(cls, corner: np.ndarray) -> "Layout":
        return cls(corner, np.ones_like(corner))


def extract(design: Design) -> Macros:
    """The design's macros, and the nets that count between them. Equal nets are merged into one heavier net."""
    given = Placement.given(design)
    halo, inset = _halos(design)
    origin = design.core[:2] - halo / 2
    canvas = design.core[2:] - design.core[:2] + halo
    nets = design.nets.select((design.macro | design.anchors)[design.nets.node])
    free = design.macro[nets.node]
    at = given.pin_positions(nets) - origin
    local = np.cumsum(design.macro) - 1
    box = np.tile(EMPTY_BOX, (len(nets.weight), 1))
    np.minimum.at(box[:, :2], nets.of_pin[~free], at[~free])
    np.maximum.at(box[:, 2:], nets.of_pin[~free], at[~free])
    movable = nets._replace(node=local[nets.node]).select(free, least=0)
    beyond = (given.own_halo[design.blocks] - np.tile(halo, 2)).clip(0) * [-1, -1, 1, 1]
    low = design.position[design.blocks] - design.core[:2]
    obstacles = [_on_canvas(np.hstack([low, low + given.size[design.blocks] + halo]) + beyond, canvas)]
    obstacles += [as_obstacles(design, area.boxes, area.keeps_halo) for area in design.areas if area.bars_macros]
    if np.all(design.bound_to[design.macro] == NOWHERE):
        obstacles.append(as_obstacles(design, design.barred_to(NOWHERE)))
    digits = ("".join(filter(str.isdecimal, design.names[node]))[:9] for node in np.flatnonzero(design.macro).tolist())
    merged, box = _merged(movable, box)
    macros = Macros(
        size=design.size[design.macro] + halo + 2 * inset,
        canvas=canvas,
        obstacles=np.concatenate(obstacles),
        first=merged.first,
        macro=merged.node,
        offset=merged.offset,
        weight=merged.weight,
        box=box,
        number=np.array([int(number or 0) for number in digits], np.int64),
        may_mirror=design.may_mirror[design.macro],
        order_bonus=design.order_bonus,
    )
    _check_room(design, macros)
    return macros


def corner_offset(design: Design) -> np.ndarray:
    """From each macro's corner in a layout to its corner in the design."""
    return design.core[:2] + _halos(design)[1]


def as_obstacles(design: Design, boxes: np.ndarray, keeps_halo: bool = False) -> np.ndarray:
    """Boxes of the design, on the macros' canvas. Macros may touch them, unless they are to keep their halo."""
    halo, _ = _halos(design)
    canvas = design.core[2:] - design.core[:2] + halo
    thin = 1e-9 * canvas  # so that a point is an obstacle too
    low, high = np.hsplit(boxes - np.tile(design.core[:2], 2), 2)
    high = np.maximum(high + halo * keeps_halo, low + thin)
    low = np.minimum(low + halo * (not keeps_halo), high - thin)
    return _on_canvas(np.hstack([low, high]), canvas)


def _on_canvas(boxes: np.ndarray, canvas: np.ndarray) -> np.ndarray:
    boxes = boxes.clip(0, np.tile(canvas, 2))
    return boxes[np.all(boxes[:, 2:] > boxes[:, :2], axis=1)]


def _halos(design: Design) -> tuple[np.ndarray, np.ndarray]:
    """The halo that all macros share, and that may reach out of the core; and what each needs beyond it, all round."""
    halo = np.array(design.halo, float)
    needed = np.zeros_like(design.size[design.macro]) + (halo.max() if design.turn else halo)
    if design.own_halo is not None:
        needed = np.maximum(needed, design.own_halo[design.macro].reshape(-1, 2, 2).max(axis=1))
    if len(needed):
        halo = np.full(2, needed.min()) if design.turn else needed.min(axis=0)
    grid = design.tracks.grid if design.tracks else 0
    return halo, np.ceil((needed - halo) / grid - 1e-6) * grid if grid else needed - halo


def _merged(nets: Nets, box: np.ndarray) -> tuple[Nets, np.ndarray]:
    pins = list(zip(nets.node.tolist(), *nets.offset.T.tolist(), strict=True))
    weights: dict[tuple, float] = {}
    for first, stop, weight, corners in zip(nets.first[:-1], nets.first[1:], nets.weight, box.tolist(), strict=True):
        # Sorted by macro alone, so that each macro's pins keep the order of the file.
        own = tuple(sorted(pins[first:stop], key=lambda pin: pin[0]))
        if own and (own[0][0] != own[-1][0] or np.isfinite(corners[0])):
            weights[own, *corners] = weights.get((own, *corners), 0) + weight
    table = np.array([pin for key in weights for pin in key[0]]).reshape(-1, 3)
    merged = Nets(
        first=np.cumsum([0, *(len(key[0]) for key in weights)]),
        node=table[:, 0].astype(np.int64),
        offset=table[:, 1:].copy(),
        weight=np.array(list(weights.values()), float),
    )
    return merged, np.array([key[1:] for key in weights]).reshape(-1, 4)


def _check_room(design: Design, macros: Macros) -> None:
    width, height = design.core[2:] - design.core[:2]
    for node in np.flatnonzero(design.macro)[np.any(macros.size > macros.canvas * (1 + 1e-13), axis=1)]:
        size = " x ".join(f"{side:g}" for side in design.size[node])
        raise NoRoom(f"the macro {design.names[node]!r} is {size}, and the core {width:g} x {height:g}")
    if (share := macros.size.prod(axis=1).sum() / macros.canvas.prod()) > 1 + 1e-12:
        raise NoRoom(f"the macros need {share:.1%} of the core's area")


def as_laid(macros: Macros, layout: Layout) -> Macros:
    """The macros, with those that the layout has turned lying on their sides."""
    turn = np.broadcast_to(layout.turned, len(macros.size)) * orientations.TURN
    return macros._replace(
        size=orientations.turned(macros.size, turn), offset=orientations.turned(macros.offset, turn[macros.macro])
    )


def wirelength(macros: Macros, layout: Layout) -> float:
    if not len(macros.weight):
        return 0.0
    macros = as_laid(macros, layout)
    pins = (layout.corner + macros.size / 2)[macros.macro] + layout.mirror[macros.macro] * macros.offset
    low, high = boxes(pins, macros.first[:-1])
    spans = np.maximum(high, macros.box[:, 2:]) - np.minimum(low, macros.box[:, :2])
    return float(spans.sum(axis=1) @ macros.weight)


def to_placement(design: Design, layout: Layout) -> Placement:
    """The design with its macros moved, and everything else as given."""
    position = design.position.copy()
    orientation = design.orientation.copy()
    position[design.macro] = layout.corner + corner_offset(design)
    orientation[design.macro] = orientations.of_mirrors(layout.mirror < 0)
    return replace(Placement.given(design), position=position, orientation=orientation)


def as_design(macros: Macros) -> Design:
    """The macros and obstacles as a design of their own, to draw or to measure. Fixed pins are left out."""
    low, high = np.hsplit(macros.obstacles, 2)
    fixed = np.arange(len(macros.size) + len(low)) >= len(macros.size)
    return Design(
        name="macros",
        names=[f"m{node}" for node in range(len(fixed))],
        size=np.concatenate([macros.size, high - low]),
        position=np.concatenate([np.zeros_like(macros.size), low]),
        orientation=np.zeros(len(fixed), np.int8),
        fixed=fixed,
        blocks=fixed,
        macro=~fixed,
        nets=Nets(macros.first, macros.macro, macros.offset, macros.weight),
        core=np.concatenate([[0, 0], macros.canvas]),
    )


def to_layout(placement: Placement) -> Layout:
    design = placement.design
    mirror = orientations.signs(placement.orientation[design.macro])
    return Layout(placement.position[design.macro] - corner_offset(design), mirror)
