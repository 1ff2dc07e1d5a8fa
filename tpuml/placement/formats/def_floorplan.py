"""A DEF's floorplan: its rows, die, I/O pins, blockages and regions."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tpuml.core.errors import option
from tpuml.placement import orientations, shapes
from tpuml.placement.formats.def_text import Statement, Text
from tpuml.placement.formats.lef import Library
from tpuml.placement.formats.names import Names
from tpuml.placement.rules import NOWHERE, Area, Region, Rows

_ROW = re.compile(
    r"(?i)ROW\s+\S+\s+(\S+)\s+(\S+)\s+(\S+)\s+(\w+)(?:\s+DO\s+(\d{1,9})\s+BY\s+(\d{1,6})(?:\s+STEP\s+(\S+)\s+(\S+))?)?"
)
_SUPPLY = ("POWER", "GROUND")


class IoPins(NamedTuple):
    names: list[str]
    middle: np.ndarray
    """Of each one's first shape; NaN if it is not placed."""
    area: Area
    """All shapes of the signal pins."""


def rows(text: Text, library: Library) -> tuple[Rows | None, list[str]]:
    """The rows of the core, and each one's site."""
    runs = []
    names = []
    for row in text.statements("ROW"):
        match = _ROW.match(row.text)
        if not match or match[1] not in library.sites or min(library.sites[match[1]].size) <= 0:
            raise text.error(row, f"is a row whose site no LEF defines; name the technology LEF with {option('lef')}")
        site = library.sites[match[1]]
        if site.is_for_pads:
            continue
        width, height = site.size
        facing = text.orientation(row, match[4])
        if facing & orientations.TURN:
            raise text.error(row, "is a row of turned sites, which tpuml does not model; remove it")
        x, y, step_x, step_y = (text.number(row, match[group] or "0") / text.units for group in (2, 3, 7, 8))
        for level in range(int(match[6] or 1) if int(match[5] or 1) else 0):
            runs.append((x, y + level * (step_y or height), height, abs(step_x) or width, int(match[5] or 1), facing))
            names.append(match[1])
    return Rows(*map(np.array, zip(*runs, strict=True))) if runs else None, names


def die(text: Text) -> np.ndarray:
    """Its boxes; none if the file has no `DIEAREA`."""
    statement = next(text.statements("DIEAREA"), None)
    corners = text.points(statement, statement.text) if statement else ()
    return shapes.of_polygon(np.array(corners)) if len(corners) else shapes.NO_BOXES


def is_supply(statement: Statement) -> bool:
    return (statement.clause("USE") or "").upper() in _SUPPLY


def io_pins(text: Text) -> IoPins:
    names = []
    middles = []
    signals = []
    for pin in text.section("PINS"):
        boxes = [box for port in re.split(r"(?i)\+\s*PORT\b", pin.text) for box in _port(text, pin._replace(text=port))]
        names.append(pin.name)
        middles.append(boxes[0].reshape(2, 2).mean(axis=0) / text.units if boxes else (np.nan, np.nan))
        signals += [] if is_supply(pin) else boxes
    area = Area("an I/O pin", np.reshape(signals, (-1, 4)) / text.units, bars_macros=True, keeps_halo=True)
    return IoPins(names, np.reshape(middles, (-1, 2)), area)


def _port(text: Text, port: Statement) -> Iterator[np.ndarray]:
    """Its boxes, in database units."""
    if where := text.where(port):
        outlines = [text.raw_points(port, shape) for shape in re.findall(r"(?i)\+\s*(?:LAYER|POLYGON)[^+]*", port.text)]
        for corners in [corners for corners in outlines if len(corners)] or [np.zeros((1, 2))]:
            yield shapes.around(orientations.applied(corners, where.orientation) + where[:2])


def blockages(text: Text, components: Names, fixed: np.ndarray) -> tuple[np.ndarray, list[Area]]:
    """The boxes of the hard placement blockages; and the soft and partial ones."""
    hard = [shapes.NO_BOXES]
    soft = [shapes.NO_BOXES]
    partial = []
    for blockage in text.section("BLOCKAGES"):
        if blockage.name.upper() != "PLACEMENT":
            continue
        owner = components.find("".join((blockage.clause("COMPONENT") or "").split()[:1]))
        if owner is not None and not fixed[owner]:
            name = components.all[owner]
            raise text.error(blockage, f"is a blockage that would move with {name!r}; give that a HALO in its place")
        boxes = text.shape(blockage)
        if (share := blockage.clause("PARTIAL")) is not None:
            percent = text.number(blockage, "".join(share.split()[:1]))
            if not 0 <= percent <= 100:
                raise text.error(blockage, f"lets cells fill {percent:g}% of a blockage; give from 0 to 100")
            partial.append(Area("a partial blockage", shapes.union(boxes), cell_share=percent / 100))
        else:
            (hard if blockage.clause("SOFT") is None else soft).append(boxes)
    return np.concatenate(hard), [Area("a soft blockage", np.concatenate(soft), cell_share=0), *partial]


def regions(text: Text, components: Sequence[Statement], names: Names) -> tuple[list[Region], np.ndarray]:
    """The regions, and each component's."""
    found = [_region(text, statement, statement.text.partition("+")[0]) for statement in text.section("REGIONS")]
    known = Names([region.name for region in found])
    region_of = np.full(len(components), NOWHERE)

    def assign(statement: Statement, members: Sequence[int], where: str) -> None:
        if where.startswith("("):
            index: int | None = len(found)
            found.append(_region(text, statement, where))
        elif (index := known.find(where)) is None:
            raise text.error(statement, f"names the region {where!r}, which the file lacks; add it or fix the name")
        for member in members:
            if region_of[member] not in (NOWHERE, index):
                raise text.error(statement, f"puts {names.all[member]!r} in a second region; keep one")
            region_of[member] = index

    for node, component in enumerate(components):
        if where := component.clause("REGION"):
            assign(component, [node], where)
    for group in text.section("GROUPS"):
        if group.clause("SOFT"):
            raise text.error(group, "limits a group's size with SOFT, which tpuml does not model; give it a REGION")
        if where := group.clause("REGION"):
            assign(group, list(_members(text, group, names)), where)
    return found, region_of


def _region(text: Text, statement: Statement, corners: str) -> Region:
    points = text.points(statement, corners)
    if not len(points) or len(points) % 2:
        raise text.error(statement, "is a region without its rectangles; give two corners of each")
    boxes = shapes.union(np.array([shapes.around(pair) for pair in points.reshape(-1, 2, 2)]))
    kind = (statement.clause("TYPE") or "plain").lower()
    if kind not in ("plain", "fence", "guide"):
        raise text.error(statement, f"is a region of the type {kind.upper()}; write FENCE or GUIDE")
    return Region(statement.name, boxes, kind)  # type: ignore[arg-type]


def _members(text: Text, group: Statement, names: Names) -> Iterator[int]:
    patterns = []
    for word in group.text.partition("+")[0].split()[1:]:
        if (node := names.find(word)) is not None:
            yield node
        elif "*" in word or "?" in word:
            patterns.append(re.escape(word).replace(r"\*", ".*").replace(r"\?", "."))
        else:
            raise text.error(group, f"groups {word!r}, which the design lacks; fix the name")
    if patterns:
        wild = re.compile("|".join(patterns))
        yield from (node for node, name in enumerate(names.all) if wild.fullmatch(name))
