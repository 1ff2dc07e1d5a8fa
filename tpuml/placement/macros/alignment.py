"""Macros to legal places on the design's lattice: sites and rows, then routing tracks or the manufacturing grid."""

import numpy as np

from tpuml.core.errors import InputError
from tpuml.core.runtime.supervisor import Flag
from tpuml.placement.macros.legaliser import legalise
from tpuml.placement.macros.netlist import Layout, Macros
from tpuml.placement.types import Design

_EPSILON = 1e-6


def aligned(design: Design, macros: Macros, layout: Layout, overdue: Flag | None = None) -> Layout:
    """A legal layout near this one. Among cells, macros take whole sites and rows, so that they waste none."""
    tracks = design.tracks
    # A macro gets room to shift by up to one pitch onto its tracks.
    size = macros.size + (tracks.pitch[design.macro] if tracks else 0)
    corner = None
    if design.rows and np.any(design.standard_cells):
        pitch = np.array([design.rows.site.min(), design.rows.height.min()])
        cells = macros.obstacles / np.tile(pitch, 2)
        obstacles = np.hstack([np.floor(cells[:, :2] + _EPSILON), np.ceil(cells[:, 2:] - _EPSILON)])
        whole = np.ceil(size / pitch - _EPSILON)
        canvas = np.floor(macros.canvas / pitch + _EPSILON)
        if np.all(whole <= canvas):
            # Counted in sites both ways, so that the nearest place is nearest on the chip.
            scale = np.array([1, max(1, round(pitch[1] / pitch[0]))])
            wanted = np.round(layout.corner / pitch) * scale
            try:
                corner = (
                    legalise(whole * scale, canvas * scale, obstacles * np.tile(scale, 2), wanted, scale, overdue)
                    / scale
                    * pitch
                )
            except InputError:  # rounded up they do not fit, though they may as they are
                corner = None
    if corner is None:
        corner = legalise(size, macros.canvas, macros.obstacles, layout.corner, overdue=overdue)
    if tracks:
        phase = np.where(layout.mirror > 0, tracks.phase[design.macro], tracks.mirrored_phase[design.macro])
        pitch = tracks.pitch[design.macro]
        corner = np.ceil((corner + design.core[:2] - phase) / pitch - _EPSILON) * pitch + phase - design.core[:2]
    return layout._replace(corner=corner)
