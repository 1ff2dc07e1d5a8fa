"""A design as read, turned into the problem that the user asks for."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from tpuml.core.errors import InputError, listed
from tpuml.core.io import files
from tpuml.placement.formats.names import Names
from tpuml.placement.settings import Reading
from tpuml.placement.types import Design, Placement, Rows

WHITE_SPACE = 0.15
"""Of the square that a design without an outline gets, as a share of its nodes' area."""


def apply_options(design: Design, options: Reading) -> Design:
    design = _with_core(design, options.outline)
    macro = design.macro
    sources = design.sources
    if options.free_macros:
        far = design.position + Placement.given(design).size
        inside = np.all((design.position >= design.core[:2]) & (far <= design.core[2:]), axis=1)
        row = design.rows.height.min() if design.rows else 0
        macro = macro | (design.blocks & inside & (design.size[:, 1] > row))
    if options.nodes:
        macro = _named(design, options.nodes)
        sources = [*sources, options.nodes]
    return replace(
        design,
        macro=macro,
        fixed=design.fixed & ~macro,
        blocks=design.blocks & ~macro & ~np.isnan(design.position[:, 0]),
        macros_only=options.macros_only or options.nodes is not None,
        count_fixed=options.count_fixed,
        halo=options.halo,
        density=options.density,
        sources=sources,
    )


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


def _with_core(design: Design, outline: tuple[float, float] | None) -> Design:
    """The outline asked for; else the files'; else the pads' box if the design fits; else a square."""
    if not outline and not np.isnan(design.core).any():
        return design
    movable = design.size[~design.fixed]
    area = movable.prod(axis=1).sum()
    largest = movable.max(axis=0, initial=0)
    pads = design.position[design.fixed & ~np.isnan(design.position[:, 0])]
    span = np.ptp(pads, axis=0) if len(pads) else np.zeros(2)
    if outline:
        origin = np.nan_to_num(design.core[:2])
        core = np.concatenate([origin, origin + outline])
    elif span.prod() >= area * (1 + WHITE_SPACE) and np.all(span >= largest):
        core = np.concatenate([pads.min(axis=0), pads.max(axis=0)])
    else:
        side = max(np.sqrt(area * (1 + WHITE_SPACE)), largest.max())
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
