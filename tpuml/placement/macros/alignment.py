"""Macros to legal places: in their regions, on sites and rows, and on routing tracks or the manufacturing grid."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from tpuml.core.runtime.supervisor import Flag
from tpuml.placement import shapes
from tpuml.placement.macros.legaliser import legalise
from tpuml.placement.macros.netlist import Layout, Macros, as_obstacles, corner_offset
from tpuml.placement.rules import NOWHERE
from tpuml.placement.types import Design, NoRoom

_EPSILON = 1e-6


def aligned(
    design: Design, macros: Macros, layout: Layout, overdue: Flag | None = None, chosen: np.ndarray | bool = True
) -> Layout:
    """A legal layout near this one, or one in which the chosen macros are legal. Each region's members go first."""
    corner = layout.corner.copy()
    taken = macros.obstacles
    for region, members, barred in _parties(design):
        members = members & chosen
        own = macros._replace(size=macros.size[members], obstacles=np.concatenate([taken, barred]))
        try:
            corner[members] = _legal_corners(design, own, layout, members, overdue)
        except NoRoom as error:
            if region == NOWHERE:
                raise
            raise NoRoom(f"found no way to fit its macros into the region {design.regions[region].name!r}") from error
        taken = np.concatenate([taken, np.hstack([corner[members], corner[members] + own.size])])
    return layout._replace(corner=corner)


def _parties(design: Design) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Each region, its macros and the boxes that these must leave free; at last, the macros without one."""
    bound_to = design.bound_to[design.macro]
    for region in np.unique(bound_to)[::-1]:
        barred = design.barred_to(region) if np.any(bound_to != NOWHERE) else shapes.NO_BOXES
        yield region, bound_to == region, as_obstacles(design, barred)


def _legal_corners(
    design: Design, macros: Macros, layout: Layout, members: np.ndarray, overdue: Flag | None
) -> np.ndarray:
    """Among cells, macros take whole sites and rows, so that they waste none. Where room is short, they give that up
    first, and then their tracks."""
    wanted = layout.corner[members]
    tracks = design.tracks
    nodes = np.flatnonzero(design.macro)[members]
    pitch = tracks.pitch[nodes] if tracks else 0  # a macro gets room to shift by up to this onto its tracks
    attempts = [partial(legalise, macros.size + pitch, macros.canvas, macros.obstacles, wanted, overdue=overdue)]
    if design.rows and np.any(design.standard_cells):
        site = np.array([design.rows.site.min(), design.rows.height.min()])
        if tracks and _are_whole(np.append(site, design.core[:2]) / tracks.grid):
            pitch = pitch - tracks.grid
        attempts.insert(0, partial(_on_lattice, macros._replace(size=macros.size + pitch), wanted, site, overdue))
    for attempt in attempts if tracks else attempts[:-1]:
        with suppress(NoRoom):
            corner = attempt()
            if not tracks:
                return corner
            offset = corner_offset(design)[members]
            phase = np.where(layout.mirror[members] > 0, tracks.phase[nodes], tracks.mirrored_phase[nodes])
            steps = np.ceil((corner + offset - phase) / tracks.pitch[nodes] - _EPSILON)
            return steps * tracks.pitch[nodes] + phase - offset
    return _on_lattice(macros, wanted, np.full(2, tracks.grid), overdue) if tracks else attempts[-1]()


def _are_whole(numbers: np.ndarray) -> bool:
    return bool(np.all(abs(numbers - numbers.round()) < _EPSILON))


def _on_lattice(macros: Macros, wanted: np.ndarray, pitch: np.ndarray, overdue: Flag | None) -> np.ndarray:
    scale = np.array([1, max(1, round(pitch[1] / pitch[0]))])  # so that the nearest place is nearest on the chip
    low, high = np.hsplit(macros.obstacles / np.tile(pitch, 2), 2)
    low = np.floor(low + _EPSILON)
    obstacles = np.hstack([low, np.maximum(np.ceil(high - _EPSILON), low + 1)]) * np.tile(scale, 2)
    size = np.ceil(macros.size / pitch - _EPSILON) * scale
    canvas = np.floor(macros.canvas / pitch + _EPSILON) * scale
    return legalise(size, canvas, obstacles, np.round(wanted / pitch) * scale, scale, overdue) / scale * pitch
