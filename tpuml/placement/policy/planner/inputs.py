"""A macro problem as padded arrays: a graph for the network, and a board for the plan and the passes."""

from typing import NamedTuple

import jraph
import numpy as np

from tpuml.core.runtime import padding
from tpuml.core.runtime.padding import AnyArray
from tpuml.placement.macros.netlist import Macros
from tpuml.placement.policy import features, ordering
from tpuml.placement.policy.features import FAR

CHUNK = 8
"""Pins that a pass takes at once."""
_TIES = 8
_FULLEST = 0.75
"""Of the free cells. Beyond it, late macros would find no room; many slight overlaps are easier to repair."""


class Columns(NamedTuple):
    """What the network sees of a macro, in order. None has a unit. A change needs a new `FEATURES_VERSION`."""

    log_area: np.ndarray
    """Over the median macro's."""
    side: np.ndarray
    """As a share of the canvas."""
    oblong: np.ndarray
    log_pull: np.ndarray
    """The weight of its nets, over the median macro's."""
    is_wired: np.ndarray
    log_neighbours: np.ndarray
    strongest_share: np.ndarray
    """Of its ties."""
    log_net_size: np.ndarray
    anchored_share: np.ndarray
    """Of its nets, those with fixed pins."""
    reach: np.ndarray
    """How far its pins lie from its centre, as a share of its sides."""
    log_count: np.ndarray
    """These two are of the whole design."""
    filled: np.ndarray


class Pins(NamedTuple):
    """One for each macro on each net, sorted by macro. Padded ones weigh nothing, and are on the last net."""

    macro: AnyArray
    net: AnyArray
    offset: AnyArray
    """From the macro's centre to that of its pins on the net."""
    extent: AnyArray
    """Half the sides of those pins' box."""
    weight: AnyArray


class Board(NamedTuple):
    """Lengths are in cells, and weights are over the median macro's. Padded macros have no size."""

    footprint: AnyArray
    size: AnyArray
    may_mirror: AnyArray
    pull: AnyArray
    """The weight of a macro's nets."""
    first_pin: AnyArray
    """Macro `i` has the pins `first_pin[i]` up to `first_pin[i + 1]`."""
    pins: Pins
    boxes: AnyArray
    """Of each net's fixed pins: left, bottom, minus right, minus top. So the minimum of two boxes is their union."""
    tied_to: AnyArray
    """(ties, macros): each macro's strongest neighbours."""
    tie: AnyArray
    blocked: AnyArray
    stretch: AnyArray
    """A cell's width and height over their mean."""


class Shape(NamedTuple):
    macros: int
    pins: int

    @classmethod
    def holding(cls, macros: int, pins: int) -> "Shape":
        rows = padding.bucket(macros, 128, 1)
        return cls(rows, padding.bucket(pins + CHUNK, 8 * rows, 1))


def board(macros: Macros, grid: int) -> Board:
    pitch = macros.canvas / grid
    count = len(macros.size)
    pins = _pins(macros, pitch)
    shape = Shape.holding(count, len(pins.net))
    pull = np.bincount(pins.macro, pins.weight, count)
    unit = np.median(pull[pull > 0]) if pull.any() else 1.0
    tied_to, tie = features.strongest(ordering.ties(macros), _TIES)
    blocked = features.blocked(macros, grid)
    boxes = (macros.box / np.tile(pitch, 2) * [1, 1, -1, -1]).clip(-FAR, FAR)

    def by_macro(array: np.ndarray) -> np.ndarray:
        return features.narrowed(padding.pad_rows(array, shape.macros))

    def by_pin(array: np.ndarray, spare: float = 0) -> np.ndarray:
        return features.narrowed(padding.pad_rows(array, shape.pins, spare))

    return Board(
        footprint=by_macro(_footprints(macros, blocked)),
        size=by_macro(macros.size / pitch),
        may_mirror=by_macro(features.worth_mirroring(macros)),
        pull=by_macro(pull / unit),
        first_pin=features.narrowed(np.searchsorted(pins.macro, np.arange(shape.macros + 1))),
        pins=Pins(
            macro=by_pin(pins.macro),
            net=by_pin(pins.net, shape.pins - 1),
            offset=by_pin(pins.offset),
            extent=by_pin(pins.extent),
            weight=by_pin(pins.weight / unit),
        ),
        boxes=by_pin(boxes, FAR),
        tied_to=by_macro(tied_to).T.copy(),
        tie=by_macro(tie / unit).T.copy(),
        blocked=blocked,
        stretch=features.narrowed(pitch / pitch.mean()),
    )


def graph(macros: Macros) -> jraph.GraphsTuple:
    """The macros are its nodes. Each edge is a pin, from a macro to a net, and nets are numbered by themselves."""
    pins = _pins(macros, np.ones(2))
    count = len(macros.size)
    area = (macros.size / macros.canvas).prod(axis=1) + 1e-9
    pull = np.bincount(pins.macro, pins.weight, count)
    share = pins.weight / np.maximum(pull[pins.macro], 1e-300)
    tied = ordering.ties(macros)

    def over_pins(values: np.ndarray) -> np.ndarray:
        return np.bincount(pins.macro, share * values, count)

    columns = Columns(
        log_area=np.log(area / np.median(area)).clip(-6, 6) / 2,
        side=8 * np.sqrt(area),
        oblong=abs(np.log((macros.size[:, 0] + 1e-9) / (macros.size[:, 1] + 1e-9))).clip(max=2),
        log_pull=np.log((pull / (np.median(pull[pull > 0]) if pull.any() else 1)).clip(0.1, 300)),
        is_wired=pull > 0,
        log_neighbours=np.log1p((tied != 0).sum(axis=1)) - 1.5,
        strongest_share=2 * features.strongest(tied, 1)[1][:, 0] / np.maximum(tied.sum(axis=1), 1e-300) - 1,
        log_net_size=over_pins(np.log(np.bincount(pins.net).clip(2, 64) / 2)[pins.net]),
        anchored_share=2 * over_pins(np.isfinite(macros.box[pins.net, 0])),
        reach=over_pins((2 * abs(pins.offset) / (macros.size[pins.macro] + 1e-9)).max(axis=1).clip(max=1)),
        log_count=np.full(count, np.log(count / 200).clip(-2, 1.5) / 2),
        filled=np.full(count, 4 * (area.sum() - 0.5)),
    )
    single = padding.single(np.column_stack(columns).astype(np.float32), pins.macro, pins.net)
    return single._replace(edges=share.astype(np.float32))


def padded(graph: jraph.GraphsTuple, shape: Shape | None = None) -> jraph.GraphsTuple:
    """Spare pins join a spare macro to the last net, of which there are as many as pins."""
    shape = shape or Shape.holding(len(graph.nodes), len(graph.edges))
    whole = padding.pad(graph, shape.macros + 1, shape.pins)
    return whole._replace(receivers=padding.pad_rows(graph.receivers, shape.pins, shape.pins - 1))


def _footprints(macros: Macros, blocked: np.ndarray) -> np.ndarray:
    for trimmed in np.arange(0, 3, 0.1):
        found = features.footprints(macros, len(blocked), trimmed)
        if found.prod(axis=1).sum() <= _FULLEST * (1 - blocked).sum():
            break
    return found


def _pins(macros: Macros, pitch: np.ndarray) -> Pins:
    nets = max(1, len(macros.weight))
    pairs, pair = np.unique(macros.macro * nets + macros.net, return_inverse=True)
    macro, net = np.divmod(pairs, nets)
    low = np.full((len(pairs), 2), np.inf)
    high = -low
    np.minimum.at(low, pair, macros.offset / pitch)
    np.maximum.at(high, pair, macros.offset / pitch)
    return Pins(macro, net, (low + high) / 2, (high - low) / 2, macros.weight[net])
