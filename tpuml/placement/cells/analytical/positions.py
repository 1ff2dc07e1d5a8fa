"""Between a system's positions and the design's."""

import numpy as np

from tpuml.placement.cells.analytical.system import System
from tpuml.placement.types import Design, X, Y

_STRIP = 8
"""Fillers are listed strip by strip of so many bins, which keeps their bins in the processor's cache."""


def centred(system: System, random: np.random.Generator) -> np.ndarray:
    """The nodes in the middle of where they may be, and the fillers anywhere."""
    share = random.random(system.low.shape)
    nodes = len(system.frame.nodes)
    share[:nodes] = random.normal(0.5, 0.001, (nodes, 2))
    return system.low + share * (system.high - system.low)


def corners(design: Design, system: System, position: np.ndarray) -> np.ndarray:
    """Of all the design's nodes."""
    nodes, origin, pitch, *_ = system.frame
    size = design.size[nodes]
    result = design.position.copy()
    result[nodes] = np.clip(origin + position[: len(nodes)] * pitch - size / 2, origin, design.core[2:] - size)
    return result


def put(design: Design, system: System, position: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """The positions, with the design's nodes at these corners."""
    nodes, origin, pitch, *_ = system.frame
    centres = ((corners + design.size / 2 - origin) / pitch)[nodes]
    return np.concatenate([centres, position[len(nodes) :]])


def with_fillers_of(position: np.ndarray, system: System, source_position: np.ndarray, source: System) -> np.ndarray:
    """The positions, with the fillers scattered over those of another system of the design, zone by zone."""
    random = np.random.default_rng(0)
    position = position.copy()
    for zone in np.unique(system.zone):
        new, old = (_fillers(own, zone) for own in (system, source))
        if len(old) and len(new):
            at = source_position[old]
            at = at[np.lexsort((at[:, Y], at[:, X] // _STRIP))][np.arange(len(new)) * len(old) // len(new)]
            position[new] = (at + random.uniform(-0.5, 0.5, at.shape)) * source.frame.pitch / system.frame.pitch
    return position


def _fillers(system: System, zone: int) -> np.ndarray:
    first = len(system.frame.nodes)
    return first + np.flatnonzero(system.zone[first:-1] == zone)
