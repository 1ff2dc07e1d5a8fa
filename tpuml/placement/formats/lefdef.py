"""LEF/DEF designs, in microns."""

import math
import re
import warnings
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tpuml.core.errors import InputError, listed, located, option
from tpuml.core.io import files, outputs
from tpuml.placement import shapes
from tpuml.placement.formats import def_floorplan, def_routing, lef, net_weights
from tpuml.placement.formats.def_text import Statement, Text
from tpuml.placement.formats.def_writing import DefText, WiredNet, has_wires
from tpuml.placement.formats.def_writing import dump_placement as dump_placement
from tpuml.placement.formats.lef import Library, Master
from tpuml.placement.formats.names import Names
from tpuml.placement.rules import NOWHERE, Rows, SiteNames
from tpuml.placement.settings import Reading
from tpuml.placement.types import Design, Nets, Placement

_CONNECTION = re.compile(r"\(\s*(\S+)\s+(\S+?)\s*(?:\+\s*SYNTHESIZED\s*)?\)")
KIND = outputs.Kind(
    "a placed DEF, which is this design's format", (".def",), outputs.starting_with(r"(?ism).*^\s*DESIGN\s+\S+\s*;")
)


def read(path: Path, options: Reading) -> Design:
    with located(path):
        text = Text(path)
    lefs = list(options.lef) or sorted(
        sibling for sibling in path.parent.iterdir() if files.suffix(sibling) in (".lef", ".tlef")
    )
    library = lef.read(lefs)
    with located(path):
        components = list(text.section("COMPONENTS"))
        names, masters = _components(text, components, library)
        corner, facing, fixed = _placements(text, components)
        kind = np.array([master.kind for master in masters], str)
        fixed |= ~np.isin(kind, ["CORE", "BLOCK"])
        pins = def_floorplan.io_pins(text)
        die = def_floorplan.die(text)
        rows, row_sites = def_floorplan.rows(text, library)
        hard, areas = def_floorplan.blockages(text, names, fixed)
        blockages = np.concatenate([hard, shapes.outside(die, shapes.around(die)) if len(die) else die])
        regions, region_of = def_floorplan.regions(text, components, names)
        nets, net_names, wired = _nets(text, names, masters, Names(pins.names))
        others = len(pins.names) + len(blockages)
        tracks = def_routing.tracks(text, library, masters, len(masters) + others)
        supply = def_routing.supply(text, library, masters, len(masters) + others)
        own_halo = _halos(text, components)
        cells = [master for master, stays in zip(masters, fixed, strict=True) if master.kind == "CORE" and not stays]
        if rows:
            _refuse_unmodelled(library, cells, rows, set(row_sites), options)
    if lost := np.flatnonzero(fixed & np.isnan(corner[:, 0])).tolist():
        unplaced = listed([names.all[node] for node in lost])
        warnings.warn(f"{path}: {unplaced} stay unplaced, as tpuml moves only CORE and BLOCK types", stacklevel=3)
    if tied := [own.name for own in components if (own.clause("WEIGHT") or "0") != "0"]:
        warnings.warn(
            f"{path}: the WEIGHT of {listed(tied)} is not followed; mark as FIXED what must stay", stacklevel=3
        )

    def extended(values: np.ndarray, fill: float) -> np.ndarray:
        return np.concatenate([values, np.full((others, *values.shape[1:]), fill, values.dtype)])

    size = np.array([master.size for master in masters]).reshape(-1, 2)
    site_number = {name: number for number, name in enumerate(dict.fromkeys(row_sites))}
    site_names = SiteNames(
        of_run=np.array([site_number[name] for name in row_sites]),
        of_node=extended(np.array([site_number.get(master.site, NOWHERE) for master in masters], int), NOWHERE),
    )
    return Design(
        name=files.stem(path),
        names=[*names.all, *(f"PIN {name}" for name in pins.names), *(f"blockage {i}" for i in range(len(blockages)))],
        size=np.concatenate([size, np.zeros_like(pins.middle), blockages[:, 2:] - blockages[:, :2]]),
        position=np.concatenate([corner, pins.middle, blockages[:, :2]]),
        orientation=extended(facing, 0),
        fixed=extended(fixed, True),
        blocks=np.concatenate([fixed & (kind != "COVER"), np.arange(others) >= len(pins.names)]),
        macro=extended((kind == "BLOCK") & ~fixed, False),
        nets=net_weights.applied(nets, net_names, options.net_weights),
        core=rows.box if rows else shapes.around(die) if len(die) else np.full(4, np.nan),
        rows=rows,
        symmetry=extended(np.array([master.symmetry for master in masters], bool).reshape(-1, 3), False),
        tracks=tracks,
        sources=[path, *lefs],
        native=DefText(text.original, text.units, components, wired),
        own_halo=extended(own_halo, 0) if own_halo.any() else None,
        areas=[area for area in (pins.area, *areas) if len(area.boxes)],
        regions=regions,
        region_of=extended(region_of, NOWHERE) if regions else None,
        site_names=site_names if rows else None,
        rails=extended(_rails(masters), 0),
        freeable=extended(_freeable(components, kind), False),
        supply=supply,
    )


def read_placement(design: Design, path: Path) -> Placement:
    text = Text(path)
    names = Names(design.names)
    faults = []
    components = list(text.section("COMPONENTS"))
    position = np.where(design.movable[:, None], np.nan, design.position)
    orientation = design.orientation.copy()
    for component, corner, facing in zip(components, *_placements(text, components)[:2], strict=True):
        node = names.find(component.name)
        if node is None:
            faults.append(f"places {component.name!r}, which the design lacks")
        else:
            position[node] = corner
            orientation[node] = facing
    return Placement(design, position, orientation, faults=faults[:5])


def would_read(design: Design, path: Path) -> bool:
    """No placement is read unless it is named."""
    return False


def _components(text: Text, components: list[Statement], library: Library) -> tuple[Names, list[Master]]:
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
    return Names(names), masters


def _placements(text: Text, components: list[Statement]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    table = np.reshape([text.where(component) or (np.nan, np.nan, 0, 0) for component in components], (-1, 4))
    return table[:, :2] / text.units, table[:, 2].astype(np.int8), table[:, 3] > 0


def _freeable(components: list[Statement], kind: np.ndarray) -> np.ndarray:
    """No tool may move a component that is marked `COVER`."""
    macros = kind == "BLOCK"
    macros[macros] = [components[node].clause("COVER") is None for node in np.flatnonzero(macros)]
    return macros


def _halos(text: Text, components: list[Statement]) -> np.ndarray:
    halos = np.zeros((len(components), 4))
    for node, component in enumerate(components):
        if (clause := component.clause(r"HALO(?:\s+SOFT)?")) is not None:
            sides = [text.number(component, word) for word in clause.split()]
            if len(sides) != 4 or min(sides) < 0:
                raise text.error(component, "has a malformed halo; write `+ HALO LEFT BOTTOM RIGHT TOP`")
            halos[node] = sides
    return halos / text.units


def _rails(masters: Sequence[Master]) -> np.ndarray:
    """An upright row has the rail below it that most cells with two different rails have there."""
    pairs = Counter(master.rails for master in masters if master.kind == "CORE")
    below = "POWER" if pairs["POWER", "GROUND"] > pairs["GROUND", "POWER"] else "GROUND"
    rails = np.array([master.rails for master in masters], str).reshape(-1, 2)
    return np.where(rails == below, 1, -1) * (rails != "")


def _refuse_unmodelled(
    library: Library, cells: list[Master], rows: Rows, row_sites: set[str], options: Reading
) -> None:
    if options.outline:
        raise InputError(f"has rows, which decide where its nodes may stand; drop {option('outline')}")
    for name in sorted({master.site for master in cells} & library.sites.keys() - row_sites):
        if library.sites[name].has_pattern:
            raise InputError(f"has cells of the site {name!r}, but no rows of that ROWPATTERN; add some")
    needed = math.ceil(library.edge_spacing / rows.site.min() - 1e-9)
    if needed > options.padding and not options.macros_only and any(master.has_edge_types for master in cells):
        remedy = f"add {option('padding')} of {needed}, which covers it"
        raise InputError(f"has cells under a CELLEDGESPACINGTABLE, which tpuml does not model; {remedy}")


def _nets(text: Text, names: Names, masters: list[Master], io_pins: Names) -> tuple[Nets, list[str], list[WiredNet]]:
    """Supply nets have a name, but no pins."""
    pin_key = lef.pin_key(text.original)
    first = [0]
    nodes = []
    offsets = []
    weights = []
    net_names = []
    wired = []
    for net in text.section("NETS"):
        connections = _CONNECTION.findall(re.split(r"(?i)\+(?!\s*SYNTHESIZED)", net.text, maxsplit=1)[0])
        if has_wires(net):
            wired.append(WiredNet(net, [node for owner, _ in connections if (node := names.find(owner)) is not None]))
        for owner, pin in () if def_floorplan.is_supply(net) else connections:
            if owner == "*":
                continue
            if owner.upper() == "PIN" and (port := io_pins.find(pin)) is not None:
                nodes.append(len(masters) + port)
                offsets.append((0.0, 0.0))
                continue
            node = names.find(owner)
            if node is None or pin_key(pin) not in masters[node].pins:
                raise text.error(net, f"connects the pin {pin!r} of {owner!r}, which the design lacks; fix the name")
            x, y = masters[node].pins[pin_key(pin)]
            width, height = masters[node].size or (0, 0)
            nodes.append(node)
            offsets.append((x - width / 2, y - height / 2))
        weight = net.clause("WEIGHT")
        first.append(len(nodes))
        weights.append(1.0 if weight is None else max(0, text.number(net, weight)))
        net_names.append(net.name)
    nets = Nets(np.array(first), np.array(nodes, np.int64), np.reshape(offsets, (-1, 2)), np.array(weights, float))
    return nets, net_names, wired
