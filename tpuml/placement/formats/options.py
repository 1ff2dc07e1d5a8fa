"""A design as read, turned into the problem that the user asks for."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from tpuml.core.errors import InputError, listed
from tpuml.core.io import files
from tpuml.core.runtime.clock import start_up
from tpuml.placement import shapes
from tpuml.placement.formats import routable
from tpuml.placement.formats.names import Names
from tpuml.placement.rules import Area, Rows
from tpuml.placement.settings import Reading
from tpuml.placement.types import Design, Placement

WHITE_SPACE = 0.15
"""Of the square that a design without an outline gets, as a share of its nodes' area."""
ROWLESS = "a part of the die without rows"
_WIDEST_CHANNEL = 2
"""In rows. A gap between rows that is no higher belongs to the core."""
_MOST_PACKED = 50
"""More macros than this are taken to fit into the usual white space."""


def apply_options(design: Design, options: Reading) -> Design:
    design = _with_core(design, options)
    macro = design.macro
    sources = [*design.sources, *filter(None, [options.nodes, options.net_weights])]
    if options.free_macros:
        far = design.position + Placement.given(design).size
        inside = np.all((design.position >= design.core[:2] - 1e-9) & (far <= design.core[2:] + 1e-9), axis=1)
        macro = macro | (design.fixed_macros & inside)
    if options.nodes:
        macro = _named(design, options.nodes)
    design = replace(
        design,
        macro=macro,
        fixed=design.fixed & ~macro,
        blocks=design.blocks & ~macro & ~np.isnan(design.position[:, 0]),
        macros_only=options.macros_only or options.nodes is not None,
        count_fixed=options.count_fixed,
        halo=options.halo or (0, 0),
        padding=options.padding,
        turn=options.turn,
        sources=sources,
        areas=[*design.areas, *_rowless(design.rows)],
    )
    return replace(
        design,
        channel=routable.channel(design) if options.halo is None or design.routing else (0, 0),
        density=routable.density(design) if options.density is None else options.density,
    )


def _rowless(rows: Rows | None) -> list[Area]:
    """What the core lacks of the rows' box. Rows are cut around macros, so the gaps within a level belong to it."""
    if rows is None:
        return []
    bottom, level = np.unique(rows.y, return_inverse=True)
    levels = np.column_stack([np.full(len(bottom), np.inf), bottom, np.full((len(bottom), 2), -np.inf)])
    np.minimum.at(levels[:, 0], level, rows.x)
    np.maximum.at(levels[:, 2:], level, rows.boxes[:, 2:])
    gap = bottom[1:] - levels[:-1, 3]
    is_channel = (gap > -1e-6 * rows.height.min()) & (gap <= _WIDEST_CHANNEL * rows.height.max())
    levels[:-1, 3] = np.where(is_channel, bottom[1:], levels[:-1, 3])
    boxes = shapes.outside(levels, rows.box)
    boxes = boxes[np.all(boxes[:, 2:] - boxes[:, :2] > 1e-6 * rows.site.min(), axis=1)]
    return [Area(ROWLESS, boxes, bars_macros=True)] if len(boxes) else []


def roles(size: np.ndarray, fixed: np.ndarray, pitch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which nodes block, and which are macros, where only their size beside a site's and a row's tells."""
    return fixed & (size > pitch).any(axis=1) & size.all(axis=1), ~fixed & (size[:, 1] > pitch[1])


def _named(design: Design, path: Path) -> np.ndarray:
    wanted = [name for line in files.read_text(path).split("\n") for name in line.partition("#")[0].split()]
    nodes = list(map(Names(design.names).find, wanted))
    if unknown := [name for name, node in zip(wanted, nodes, strict=True) if node is None]:
        raise InputError(f"{path}: names {listed(unknown)}, which {design.name} lacks; list one of its nodes a line")
    chosen = np.zeros(len(design.names), bool)
    chosen[np.array(nodes, int)] = True
    return chosen


def _with_core(design: Design, options: Reading) -> Design:
    """The outline asked for; else the files'; else the pads' box if the design fits; else a square."""
    if not options.outline and not np.isnan(design.core).any():
        return design
    halo = np.array(options.halo or (0, 0))
    area = design.size[~design.fixed].prod(axis=1).sum() * (1 + WHITE_SPACE)
    macros = design.size[design.macro] + halo
    largest = design.size[~design.fixed].max(axis=0, initial=0)
    pads = design.position[design.fixed & ~np.isnan(design.position[:, 0])]
    span = np.ptp(pads, axis=0) if len(pads) else np.zeros(2)
    if options.outline:
        origin = np.nan_to_num(design.core[:2])
        core = np.concatenate([origin, origin + options.outline])
    elif span.prod() >= area and np.all(span >= largest) and _fit(macros, span + halo):
        core = shapes.around(pads)
    else:
        side = _least_side(macros, halo, max(np.sqrt(area), largest.max()))
        core = np.array([0, 0, side, side])
    cells = design.size[~design.fixed & ~design.macro]
    rows = None
    if design.rows:
        rows = Rows.filling(core, design.rows.height.min(), design.rows.site.min())
    elif len(cells) and not design.soft:
        whole = np.all(cells[:, 0] % 1 == 0)
        rows = Rows.filling(
            core, cells[:, 1].max(), np.gcd.reduce(cells[:, 0].astype(int)) if whole else cells[:, 0].min()
        )
    return replace(design, core=core, rows=rows if rows and len(rows.y) else None)


def _least_side(size: np.ndarray, halo: np.ndarray, side: float) -> float:
    """That of a square into which the rectangles fit: this one, or a little more than they need."""
    too_small = side
    while not _fit(size, side + halo):
        too_small = side
        side *= 1.1
    for _ in range(3 * (too_small < side)):
        middle = (too_small + side) / 2
        too_small, side = (too_small, middle) if _fit(size, middle + halo) else (middle, side)
    return side


def _fit(size: np.ndarray, canvas: np.ndarray) -> bool:
    """Whether the legaliser can pack these rectangles."""
    if np.any(size > canvas) or size.prod(axis=1).sum() > canvas.prod():
        return False
    if len(size) > _MOST_PACKED or np.all(shapes.on_shelves(size, canvas[0]) + size <= canvas):
        return True
    with start_up():
        from tpuml.placement.macros import legaliser  # needs Numba, which most designs are scored without

    return legaliser.packs(size, canvas)
