"""LEF/DEF designs, in microns. The output is the input with other placements, or Tcl for OpenROAD."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tpuml.core.errors import located, option
from tpuml.core.io import files, outputs
from tpuml.placement import orientations
from tpuml.placement.formats import lef
from tpuml.placement.formats.def_text import PLACEMENT, Statement, Text
from tpuml.placement.formats.lef import Library, Master
from tpuml.placement.formats.names import Names
from tpuml.placement.types import Design, Nets, Placement, Rows, Tracks

_OPENROAD = {"N": "R0", "FN": "MY", "FS": "MX", "S": "R180", "W": "R90", "E": "R270", "FW": "MXR90", "FE": "MYR90"}
_CONNECTION = re.compile(r"\(\s*(\S+)\s+(\S+?)\s*(?:\+\s*SYNTHESIZED\s*)?\)")
KIND = outputs.Kind(
    "a placed DEF, which is this design's format", (".def",), outputs.starting_with(r"(?ism).*^\s*DESIGN\s+\S+\s*;")
)
TCL = outputs.Kind(
    "a list of `place_macro` commands", (".tcl",), outputs.starting_with(r"(place_macro .*+\s*+)++[a-z_]*\Z")
)


class DefText(NamedTuple):
    """The first nodes of the design are these components."""

    text: str
    units: float
    components: list[Statement]


def read(path: Path, lefs: Sequence[Path]) -> Design:
    with located(path):
        text = Text(path)
    lefs = list(lefs) or sorted(
        sibling for sibling in path.parent.iterdir() if files.suffix(sibling) in (".lef", ".tlef")
    )
    library = lef.read(lefs)
    with located(path):
        for region in text.section("REGIONS"):
            if re.search(r"(?i)\+\s*TYPE\s+FENCE", region.text):
                raise text.error(region, "defines a fence region, which tpuml does not model; remove it to go on")
        components = list(text.section("COMPONENTS"))
        names, masters = _components(text, components, library)
        corner, facing, fixed = _placements(text, components)
        pin_names, pin_position = _io_pins(text)
        die = _die(text)
        rows = _rows(text, library)
        blockages = np.array(_blockages(text) + _notches(die)).reshape(-1, 4)
        size = np.array([master.size for master in masters]).reshape(-1, 2)
        nets = _nets(text, Names(names), masters, Names(pin_names))
        tracks = _tracks(text, library, masters)
    others = len(pin_names) + len(blockages)

    def extended(values: np.ndarray, fill: float) -> np.ndarray:
        return np.concatenate([values, np.full((others, *values.shape[1:]), fill, values.dtype)])

    return Design(
        name=files.stem(path),
        names=[*names, *(f"PIN {name}" for name in pin_names), *(f"blockage {i}" for i in range(len(blockages)))],
        size=np.concatenate([size, np.zeros_like(pin_position), blockages[:, 2:] - blockages[:, :2]]),
        position=np.concatenate([corner, pin_position, blockages[:, :2]]),
        orientation=extended(facing, 0),
        fixed=extended(fixed, True),
        blocks=np.concatenate([fixed, np.zeros(len(pin_names), bool), np.ones(len(blockages), bool)]),
        macro=extended(np.array([master.block for master in masters], bool) & ~fixed, False),
        nets=nets,
        core=rows.box
        if rows
        else np.concatenate([die.min(axis=0), die.max(axis=0)])
        if len(die)
        else np.full(4, np.nan),
        rows=rows,
        symmetry=extended(np.array([master.symmetry for master in masters], bool).reshape(-1, 3), False),
        tracks=Tracks(*(extended(values, 1) for values in tracks)),
        sources=[path, *lefs],
        native=DefText(text.original, text.units, components),
    )


def read_placement(design: Design, path: Path) -> Placement:
    text = Text(path)
    names = Names(design.names)
    faults = []
    components = list(text.section("COMPONENTS"))
    position = np.where(design.movable[:, None], np.nan, design.position)
    orientation = design.orientation.copy()
    for component, corner, facing in zip(components, *_placements(text, components)[:2], strict=True):
        node = names.find(name := "".join(component.text.split()[:1]))
        if node is None:
            faults.append(f"places {name!r}, which the design lacks")
        else:
            position[node] = corner
            orientation[node] = facing
    return Placement(design, position, orientation, faults=faults[:5])


def dump_placement(placement: Placement) -> str:
    text, units, components = placement.design.native
    pieces = []
    copied = 0
    for node in np.flatnonzero(placement.design.movable).tolist():
        statement = components[node]
        x, y = (placement.position[node] * units).tolist()
        old = PLACEMENT.search(statement.text)
        start, stop = old.span() if old else [len(statement.text.rstrip())] * 2
        status = old[1] if old and old[1] else "PLACED"
        facing = orientations.NAMES[placement.orientation[node]]
        clause = f"{'' if old else ' '}+ {status} ( {round(x)} {round(y)} ) {facing}"
        pieces += [text[copied : statement.start + start], clause]
        copied = statement.start + stop
    return "".join([*pieces, text[copied:]])


def would_read(design: Design, path: Path) -> bool:
    """No placement is read unless it is named."""
    return False


def dump_tcl(placement: Placement) -> str:
    """A `place_macro` command for each movable macro."""
    lines = []
    for node in np.flatnonzero(placement.design.macro).tolist():
        name = re.sub(r'([\\\[\]{}$";#])', r"\\\1", placement.design.names[node])
        x, y = placement.position[node]
        facing = _OPENROAD[orientations.NAMES[placement.orientation[node]]]
        lines.append(f"place_macro -macro_name {name} -location {{{x:.10g} {y:.10g}}} -orientation {facing}\n")
    return "".join(lines)


def _components(text: Text, components: list[Statement], library: Library) -> tuple[list[str], list[Master]]:
    names = []
    masters = []
    for component in components:
        name, kind = [*component.text.split(None, 2), "", ""][:2]
        if kind not in library.masters:
            raise text.error(
                component, f"uses the cell type {kind!r}, which no LEF defines; name its file with {option('lef')}"
            )
        names.append(name)
        masters.append(library.masters[kind])
    return names, masters


def _placements(text: Text, components: list[Statement]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    table = np.array([text.where(component) or (np.nan, np.nan, 0, 0) for component in components], float).reshape(
        -1, 4
    )
    return table[:, :2] / text.units, table[:, 2].astype(np.int8), table[:, 3] > 0


def _io_pins(text: Text) -> tuple[list[str], np.ndarray]:
    """Each pin's name, and the middle of its first shape; NaN if it is not placed."""
    names = []
    positions = []
    for pin in text.section("PINS"):
        where = text.where(pin)
        shape = re.search(r"(?i)\+\s*LAYER[^+]*", pin.text)
        middle = np.mean((text.points(pin, shape[0]) if shape else None) or [(0, 0)], axis=0)
        if where:
            middle = orientations.applied(middle, where.orientation)
        names.append("".join(pin.text.split()[:1]))
        positions.append(middle + (where[:2] if where else np.nan))
    return names, np.array(positions).reshape(-1, 2) / text.units


def _nets(text: Text, names: Names, masters: list[Master], io_pins: Names) -> Nets:
    first = [0]
    nodes = []
    offsets = []
    weights = []
    for net in text.section("NETS"):
        if re.search(r"(?i)\+\s*USE\s+(?:POWER|GROUND)", net.text):
            continue
        for owner, pin in _CONNECTION.findall(re.split(r"(?i)\+(?!\s*SYNTHESIZED)", net.text, maxsplit=1)[0]):
            if owner == "*":
                continue
            if owner.upper() == "PIN" and (port := io_pins.find(pin)) is not None:
                nodes.append(len(masters) + port)
                offsets.append((0.0, 0.0))
                continue
            node = names.find(owner)
            if node is None or pin not in masters[node].pins:
                raise text.error(net, f"connects the pin {pin!r} of {owner!r}, which the design lacks; fix the name")
            x, y = masters[node].pins[pin]
            width, height = masters[node].size or (0, 0)
            nodes.append(node)
            offsets.append((x - width / 2, y - height / 2))
        weight = re.search(r"(?i)\+\s*WEIGHT\s+(\S+)", net.text)
        first.append(len(nodes))
        weights.append(max(0, text.number(net, weight[1])) if weight else 1.0)
    nets = Nets(np.array(first), np.array(nodes, np.int64), np.array(offsets).reshape(-1, 2), np.array(weights, float))
    return nets.without_weightless()


def _rows(text: Text, library: Library) -> Rows | None:
    runs = []
    for row in text.statements("ROW"):
        match = re.match(
            r"(?i)ROW\s+\S+\s+(\S+)\s+(\S+)\s+(\S+)\s+(\w+)(?:\s+DO\s+(\d{1,9})\s+BY\s+(\d{1,6})(?:\s+STEP\s+(\S+)\s+(\S+))?)?",
            row.text,
        )
        if not match or min(library.sites.get(match[1], (0,))) <= 0:
            raise text.error(row, f"is a row whose site no LEF defines; name the technology LEF with {option('lef')}")
        width, height = library.sites[match[1]]
        facing = text.orientation(row, match[4])
        x, y, step_x, step_y = (text.number(row, match[group] or "0") / text.units for group in (2, 3, 7, 8))
        for level in range(int(match[6] or 1)):
            runs.append(
                (
                    x,
                    y + level * (step_y or height),
                    height,
                    abs(step_x) or width,
                    int(match[5] or 1),
                    facing & ~orientations.TURN,
                )
            )
    return Rows(*map(np.array, zip(*runs, strict=True))) if runs else None


def _die(text: Text) -> np.ndarray:
    die = next(text.statements("DIEAREA"), None)
    return np.array(text.points(die, die.text) if die else []).reshape(-1, 2) / text.units


def _notches(die: np.ndarray) -> list[tuple[float, ...]]:
    """The parts of a rectilinear die's bounding box that are not die."""
    if len(die) <= 4:
        return []
    xs, ys = map(np.unique, die.T)
    ends = np.roll(die, 1, axis=0)
    notches: list[tuple[float, ...]] = []
    for left, right in pairwise(xs):
        for bottom, top in pairwise(ys):
            crossed = (die[:, 0] <= left) & ((die[:, 1] <= bottom) != (ends[:, 1] <= bottom))
            if crossed.sum() % 2 == 0:
                notches.append((left, bottom, right, top))
    return notches


def _blockages(text: Text) -> list[tuple[float, ...]]:
    """Hard placement blockages. Soft and partial ones are advice, and are not followed."""
    boxes = []
    for blockage in text.section("BLOCKAGES"):
        if re.match(r"(?i)PLACEMENT\b", blockage.text) and not re.search(r"(?i)\+\s*(?:SOFT|PARTIAL)", blockage.text):
            for shape in re.split(r"(?i)\b(?:RECT|POLYGON)\b", blockage.text)[1:]:
                if points := text.points(blockage, shape):
                    boxes.append((*np.min(points, axis=0) / text.units, *np.max(points, axis=0) / text.units))
    return boxes


def _tracks(text: Text, library: Library, masters: list[Master]) -> Tracks:
    """Where a macro may stand so that most of its signal pins lie on tracks of their layer's preferred direction."""
    grid = max(1, round(library.grid * text.units))
    found = {}
    for statement in text.statements("TRACKS"):
        if match := re.match(
            r"(?is)TRACKS\s+([XY])\s+(-?\d{1,15})\s+DO\s+\d+\s+STEP\s+([1-9]\d{0,14})\b.*?LAYER\s(.*)", statement.text
        ):
            found.update(
                {(layer, "XY".index(match[1].upper())): (int(match[2]), int(match[3])) for layer in match[4].split()}
            )
    table = np.tile(np.array([grid, 0.0, 0.0])[:, None, None], (1, len(masters), 2))
    for node, master in enumerate(masters):
        for axis in range(2 * master.block):
            layers = [
                name
                for name in master.signal_layers.values()
                if library.horizontal.get(name) == axis and (name, axis) in found
            ]
            if not layers or not master.size:
                continue
            layer = Counter(layers).most_common(1)[0][0]
            start, step = found[layer, axis]
            at = np.array([master.pins[pin][axis] for pin, own in master.signal_layers.items() if own == layer])
            offsets = (np.round(x * text.units).astype(int) for x in (at, master.size[axis] - at))
            phases = [Counter(((start - x) % step).tolist()).most_common(1)[0][0] for x in offsets]
            table[:, node, axis] = np.lcm(step, grid), *(round(phase / grid) * grid for phase in phases)
    return Tracks(*table / text.units)
