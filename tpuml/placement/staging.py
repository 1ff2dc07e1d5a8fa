"""The designs that the searches are given in place of the user's: first with room for a router, then ever plainer."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from tpuml.placement import orientations, recasting, shapes
from tpuml.placement.rules import NOWHERE, Area
from tpuml.placement.types import Design, Placement, X, Y

_CHANNEL_SHARES = (1, 0.5, 0.25)
_FULLEST = 0.9
"""No comfort is worth filling more than this share of the room."""
_STRIPE_CELLS = 4
"""A partial blockage leaves the cells stripes that are as wide as so many of the widest."""


class Staged(NamedTuple):
    design: Design
    turned: np.ndarray
    """The macros that lie on their sides in it."""


def candidates(design: Design, keep_start: bool) -> Iterator[Staged]:
    """In the order of trying. Any legal placement of one is legal for the design."""
    tapped = [[area] for area in _tapped_rows(design)]
    for turned in _turnings(design, keep_start):
        laid = recasting.turned(design, turned)
        for areas, halo in product([*tapped, []], _halos(laid)):
            roomy = replace(laid, halo=halo, areas=[*laid.areas, *areas])
            if (fenced := _fenced(roomy)) is not roomy:
                yield Staged(fenced, turned)
            yield Staged(roomy, turned)


def with_stripes(design: Design) -> Design:
    """Each partial blockage as stripes that bar cells, and between which they cannot fill more than their share."""
    if not design.standard_cells.any() or design.rows is None:
        return design
    site = design.rows.site.max()
    open_width = _STRIPE_CELLS * (design.size[design.standard_cells, X].max() + 2 * design.padding * site)
    areas = []
    for area in design.areas:
        if 0 < area.cell_share < 1:
            stripes = [_stripes(box, area.cell_share, open_width) for box in area.boxes]
            area = area._replace(boxes=np.concatenate([shapes.NO_BOXES, *stripes]), cell_share=0)
        areas.append(area)
    return replace(design, areas=areas)


def _stripes(box: np.ndarray, share: float, open_width: float) -> np.ndarray:
    left, bottom, right, top = box
    edges = np.linspace(left, right, 1 + max(1, round((right - left) * share / open_width)))
    return np.column_stack(np.broadcast_arrays(edges[:-1] + share * np.diff(edges), bottom, edges[1:], top))


def _turnings(design: Design, keep_start: bool) -> Iterator[np.ndarray]:
    """A kept start's macros lie as they did, and others turn if they must. Then all lie, and then all stand."""
    extent = design.core[2:] - design.core[:2]
    fits_upright, fits_turned = (np.all(size <= extent, axis=1) for size in (design.size, design.size[:, ::-1]))
    may_turn = design.macro & (design.may_turn | (keep_start and design.symmetry is None)) & fits_turned
    is_turned = keep_start & (design.orientation & orientations.TURN > 0)
    first = may_turn & (is_turned | ~fits_upright)
    yield first
    for longer, shorter in ((Y, X), (X, Y)):
        other = first & ~design.may_turn | may_turn & design.may_turn & (
            ~fits_upright | (design.size[:, longer] > design.size[:, shorter])
        )
        if np.any(other != first):
            yield other


def _halos(design: Design) -> Iterator[tuple[float, float]]:
    if any(design.channel) and (design.macro | design.fixed_macros).any():
        for share in _CHANNEL_SHARES[: 1 if design.soft else None]:
            x, y = np.maximum(design.halo, np.multiply(design.channel, share)).tolist()
            if design.soft or _fill(replace(design, halo=(x, y))) <= _FULLEST:
                yield x, y
    yield design.halo


def _fill(design: Design) -> float:
    """The share of the core that nodes claim. Cells without nets can go anywhere, and do not count."""
    claimed = (design.size + 2 * design.margin).prod(axis=1) @ (design.macro | (design.standard_cells & design.wired))
    claimed += shapes.shared_area(Placement.given(design).claimed[design.blocks], design.core[None]).sum()
    return claimed / shapes.area(design.core)


def _tapped_rows(design: Design) -> Iterator[Area]:
    """Fixed cells, such as taps, are put in once the rows have been cut for the macros, which belong in the cuts."""
    rows = design.rows
    if design.site_names is None or rows is None or not design.macro.any():
        return
    cuts = shapes.outside(rows.boxes, design.core)
    is_small = design.size[:, Y] <= rows.height.max()
    if shapes.area(cuts).sum() >= design.size[design.macro].prod(axis=1).sum() and np.any(design.blocks & is_small):
        yield Area("rows that hold tap cells", shapes.union(rows.boxes), bars_macros=True)


def _fenced(design: Design) -> Design:
    """A region is mostly a voltage domain. So where it lies apart and the others have room, they are kept out of it."""
    plain = [
        region for index, region in enumerate(design.regions) if region.kind == "plain" and index in design.bound_to
    ]
    if not plain:
        return design
    boxes = np.concatenate([region.boxes for region in design.regions if region.kind != "guide"])
    taken = shapes.shared_area(shapes.union(boxes), design.core[None]).sum()
    others = recasting.without(design, design.standard_cells & (design.bound_to != NOWHERE))
    lies_apart = np.isclose(shapes.shared_area(boxes, design.core[None]).sum(), taken)
    if not lies_apart or _fill(others) > min(design.density, _FULLEST) * (1 - taken / shapes.area(design.core)):
        return design
    names = {region.name for region in plain}
    return replace(design, regions=[own._replace(kind="fence") if own.name in names else own for own in design.regions])
