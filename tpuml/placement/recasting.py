"""A design as another with the same nodes, which a search can place without knowing of some rule."""

from dataclasses import replace

import numpy as np

from tpuml.placement import orientations
from tpuml.placement.types import Design, Placement


def started_at(placement: Placement) -> Design:
    """Its design, with the movable nodes given where the placement has them."""
    design = placement.design
    return replace(
        design,
        position=np.where(design.movable[:, None], placement.position, design.position),
        orientation=np.where(design.movable, placement.orientation, design.orientation),
    )


def holding(design: Design, macros: np.ndarray) -> Design:
    """These macros fixed where they are given. Their pins still count."""
    return replace(
        design,
        macro=design.macro & ~macros,
        fixed=design.fixed | macros,
        blocks=design.blocks | macros,
        freeable=design.fixed_macros | design.macro,
        count_fixed=True,
        nets=design.nets.select((design.macro | design.anchors | (not design.macros_only))[design.nets.node]),
    )


def without(design: Design, cells: np.ndarray) -> Design:
    """These cells have no place, and are given none."""
    return replace(design, fixed=design.fixed | cells, position=np.where(cells[:, None], np.nan, design.position))


def turned(design: Design, macros: np.ndarray) -> Design:
    """These macros lie on their sides in orientation N. Their pins no longer suit any tracks."""
    if not macros.any():
        return design
    turn = macros * orientations.TURN
    tracks = design.tracks
    if tracks:
        tracks = tracks._replace(pitch=np.where(macros[:, None], tracks.grid, tracks.pitch))
    own_halo = design.own_halo
    if own_halo is not None:
        own_halo = np.hstack([orientations.turned(sides, turn) for sides in np.hsplit(own_halo, 2)])
    return replace(
        design,
        size=orientations.turned(design.size, turn),
        orientation=(design.orientation & ~turn).astype(np.int8),
        nets=design.nets._replace(offset=orientations.turned(design.nets.offset, turn[design.nets.node])),
        symmetry=None if design.symmetry is None else design.symmetry | macros[:, None],
        tracks=tracks,
        own_halo=own_halo,
    )


def restored(placement: Placement, design: Design, macros: np.ndarray | bool = False) -> Placement:
    """A placement of a recast design, as one of this design. `macros` are those that had been turned."""
    orientation = placement.orientation ^ np.multiply(macros, orientations.TURN)
    return replace(placement, design=design, orientation=orientation.astype(np.int8))
