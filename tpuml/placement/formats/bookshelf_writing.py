"""A whole design as Bookshelf files."""

import re
import warnings
from dataclasses import replace
from itertools import compress, pairwise
from pathlib import Path

import numpy as np

from tpuml.core.errors import InputError
from tpuml.core.io import files, outputs
from tpuml.core.io.tables import plain
from tpuml.placement import orientations
from tpuml.placement.formats import bookshelf
from tpuml.placement.formats.names import Names
from tpuml.placement.formats.options import ROWLESS
from tpuml.placement.rules import Rows
from tpuml.placement.types import Design, Placement

_AUX = outputs.Kind("a Bookshelf design", (".aux",), outputs.starting_with(r"(?is).*\.(nodes|blocks|hardblocks)\b"))


def write_design(design: Design, path: files.PathLike) -> None:
    """Write all of a design's files, the `.aux` last. None is written unless all may be."""
    outputs.check_folder(path)
    outputs.check(path, _AUX)
    aux = Path(path)
    if aux.suffix.lower() != ".aux":
        raise InputError(f"{path}: is not a name for {_AUX.name}; end it in .aux")
    design = replace(design, names=Names([re.sub(r"[\s#]", "_", name) for name in design.names]).all)
    texts = {".nodes": _nodes(design), ".nets": _nets(design), ".pl": _positions(design)}
    # Weights from an earlier design of this name would be found by their stem.
    if np.any(design.nets.weight != 1) or aux.with_suffix(".wts").exists():
        texts[".wts"] = _weights(design)
    if design.rows:
        texts[".scl"] = _rows(design.rows)
    for suffix in texts:
        kind = outputs.Kind(f"a Bookshelf {suffix} file", (suffix,), outputs.starting_with(rf"(?i)UC\w\w {suffix[1:]}"))
        outputs.check(aux.with_suffix(suffix), kind)
    if lost := _inexpressible(design):
        warnings.warn(f"{aux}: Bookshelf cannot hold the design's {', '.join(lost)}", stacklevel=3)
    for suffix, lines in texts.items():
        files.write_text(aux.with_suffix(suffix), "\n".join(lines) + "\n")
    files.write_text(aux, f"RowBasedPlacement : {' '.join(aux.stem + suffix for suffix in texts)}\n")


def _inexpressible(design: Design) -> list[str]:
    has = {
        "outline": design.rows is None,
        "soft macros": design.soft,
        "symmetries": design.symmetry is not None,
        "routing tracks": design.tracks is not None,
        "routing supply": design.routing is not None,
        "halos": design.own_halo is not None,
        "regions": bool(design.regions),
        "areas that bar only some nodes": any(area.name != ROWLESS for area in design.areas),
    }
    return list(compress(has, has.values()))


def _net_names(design: Design) -> list[str]:
    """Unlike any node's, as a `.wts` file may weigh both."""
    prefix = "n"
    while any(re.fullmatch(rf"(?i){prefix}\d+", name) for name in design.names if name[:1] in "nN"):
        prefix += "et"
    return [f"{prefix}{net}" for net in range(len(design.nets.weight))]


def _nodes(design: Design) -> list[str]:
    lines = [f"UCLA nodes 1.0\nNumNodes : {len(design.names)}\nNumTerminals : {design.fixed.sum()}"]
    for name, (width, height), fixed in zip(design.names, design.size.tolist(), design.fixed.tolist(), strict=True):
        lines.append(f"{name} {plain(width)} {plain(height)}{' terminal' * fixed}")
    return lines


def _nets(design: Design) -> list[str]:
    nets = design.nets
    names = design.names
    offsets = zip(nets.node.tolist(), nets.offset.tolist(), strict=True)
    pins = [f" {names[node]} B : {x!r} {y!r}" for node, (x, y) in offsets]
    lines = [f"UCLA nets 1.0\nNumNets : {len(nets.weight)}\nNumPins : {len(pins)}"]
    for name, (first, stop) in zip(_net_names(design), pairwise(nets.first.tolist()), strict=True):
        lines += [f"NetDegree : {stop - first} {name}", *pins[first:stop]]
    return lines


def _weights(design: Design) -> list[str]:
    weights = zip(_net_names(design), design.nets.weight.tolist(), strict=True)
    return ["UCLA wts 1.0", *(f"{name} {plain(weight)}" for name, weight in weights)]


def _positions(design: Design) -> list[str]:
    """A node without a position is left out: at the origin, a fixed one would pull on its nets."""
    title, blank, *lines = bookshelf.dump_placement(Placement.given(design)).splitlines()
    return [title, blank, *compress(lines, ~np.isnan(design.position[:, 0]))]


def _rows(rows: Rows) -> list[str]:
    return [f"UCLA scl 1.0\nNumRows : {len(rows.y)}"] + [
        f"CoreRow Horizontal\n Coordinate : {plain(y)}\n Height : {plain(height)}\n Sitewidth : {plain(site)}\n"
        f" Sitespacing : {plain(site)}\n Siteorient : {orientations.NAMES[facing]}\n"
        f" SubrowOrigin : {plain(x)} NumSites : {sites}\nEnd"
        for x, y, height, site, sites, facing in zip(*rows, strict=True)
    ]
