"""The one macro legaliser: overlapping rectangles to separate ones, moved as little as it can manage."""

from collections.abc import Iterator

import numpy as np

from tpuml.core.runtime.supervisor import Flag, Overdue, new_flag
from tpuml.placement.macros import skyline
from tpuml.placement.macros.separating import Room, are_apart, push_apart, settle
from tpuml.placement.types import NoRoom

_ROUNDING = 1e-13
_TIER_RATIO = 5
_PACKING_TRIES = 2000
_PACKING_WORK = 2e5


def seconds(count: int) -> float:
    """About what it takes to legalise so many rectangles that overlap a little."""
    return 2e-8 * count**2


def legalise(
    size: np.ndarray,
    canvas: np.ndarray,
    obstacles: np.ndarray,
    corner: np.ndarray,
    lattice: np.ndarray | None = None,
    overdue: Flag | None = None,
) -> np.ndarray:
    """Legal corners near these. Legal ones come back unchanged. If all lengths are on a lattice, so is the result.

    Once the flag `overdue` is up, it raises `Overdue`.
    """
    if not len(size):
        return corner
    if np.any(size > canvas * (1 + _ROUNDING)):
        raise NoRoom("has a macro that is larger than the core, with its halo")
    room = Room(canvas, obstacles, _ROUNDING * float(canvas.max()), new_flag() if overdue is None else overdue)
    wanted = np.clip(corner, 0, canvas - size)
    if are_apart(np.concatenate([np.hstack([wanted, wanted + size]), obstacles]), len(size), room.slack):
        return wanted
    area = size.prod(axis=1)
    pushed = push_apart(size, room, wanted)
    largest_first = np.argsort(-area, kind="stable")
    near = [settle(size, room, pushed, largest_first)]
    if not np.array_equal(near[0], pushed):  # pushing was not enough, and a large macro may have had to jump
        near.append(_tier_by_tier(size, room, wanted))
    if near := [legal for legal in near if not np.isnan(legal).any()]:
        return min(near, key=lambda legal: area @ abs(legal - wanted).sum(axis=1))
    for legal in _packings(size, room, pushed, largest_first, lattice):
        if not np.isnan(legal).any():
            return legal
        if room.overdue.raised:
            raise Overdue
    share = size.prod(axis=1).sum() / canvas.prod()
    raise NoRoom(
        f"found no way to fit the macros, which fill {share:.0%} of the core, among each other and "
        f"{len(obstacles)} blocks"
    )


def packs(size: np.ndarray, canvas: np.ndarray) -> bool:
    """Whether `legalise` is sure to find room on an empty canvas."""
    return not np.isnan(skyline.pack(size, canvas, _ROUNDING * float(canvas.max()), new_flag())).any()


def _packings(
    size: np.ndarray, room: Room, corner: np.ndarray, order: np.ndarray, lattice: np.ndarray | None
) -> Iterator[np.ndarray]:
    """Attempts that draw everything towards one corner. That gathers the free space, which a full canvas needs."""
    for pull in (0.9, 0.7, 0.3, 0):
        drawn = corner * pull if lattice is None else np.floor(corner * pull / lattice) * lattice
        yield settle(size, room, drawn, order)
    if not len(room.obstacles):
        yield skyline.pack(size, room.canvas, room.slack, room.overdue)
    random = np.random.default_rng(0)
    for _ in range(min(_PACKING_TRIES, 3 + int(_PACKING_WORK / (len(size) + len(room.obstacles)) ** 1.5))):
        bulk = np.log(size + room.slack) @ random.dirichlet([0.5, 0.5])
        bulk += random.normal(0, random.random() ** 3, len(size))
        yield settle(size, room, np.zeros_like(size), np.argsort(-bulk))


def _tier_by_tier(size: np.ndarray, room: Room, wanted: np.ndarray) -> np.ndarray:
    """Legalise the largest rectangles by themselves, then the next smaller ones around them. NaN if some do not fit."""
    area = size.prod(axis=1) + room.slack**2
    corner = np.full(size.shape, np.nan)
    tier = np.floor(np.log(area.max() / area) / np.log(_TIER_RATIO))
    for members in (np.flatnonzero(tier == level) for level in np.unique(tier)):
        pushed = push_apart(size[members], room, wanted[members])
        corner[members] = settle(size[members], room, pushed, np.argsort(-area[members], kind="stable"))
        if np.isnan(corner[members]).any():
            break
        settled = np.hstack([corner[members], corner[members] + size[members]])
        room = room._replace(obstacles=np.concatenate([room.obstacles, settled]))
    return corner
