"""Bookshelf: `.aux`, `.nodes` or `.blocks`, `.nets`, `.wts`, `.pl` and `.scl`."""

import re
from pathlib import Path

import numpy as np

from tpuml.core.errors import InputError, located
from tpuml.core.io import files, outputs
from tpuml.core.io.tables import plain
from tpuml.placement import orientations
from tpuml.placement.formats import net_weights
from tpuml.placement.formats.bookshelf_parts import (
    FIXED_HOLLOW,
    read_nets,
    read_nodes,
    read_positions,
    read_rows,
    read_weights,
)
from tpuml.placement.formats.names import Names
from tpuml.placement.formats.options import roles
from tpuml.placement.settings import Reading
from tpuml.placement.types import Design, Placement

NODE_SUFFIXES = (".nodes", ".blocks", ".hardblocks")
SUFFIXES = (".aux", *NODE_SUFFIXES)
_MOST_CELLS = 0.8
"""Without rows, a height that this share of the movable nodes has is the row height."""
KIND = outputs.Kind(
    "a .pl placement, which is this design's format",
    (".pl",),
    outputs.starting_with(r"(?i)(.*\n){0,20}?\s*(UC(LA|SC) pl\b|\S+([ \t]+[-+]?[\d.][-+.\de]*){2}[ \t]*(:|/|\r|\n|$))"),
)


def read(path: Path, options: Reading) -> Design:
    """The design as its files have it. Its core is NaN if it has no rows."""
    parts = _parts(path)
    node_file = next(parts[suffix] for suffix in NODE_SUFFIXES if suffix in parts)
    with located(node_file):
        names, size, fixed, hollow = read_nodes(node_file)
    with located(parts[".nets"]):
        nets, net_names = read_nets(parts[".nets"], names, size)
    if ".wts" in parts:
        with located(parts[".wts"]):
            nets = read_weights(nets, net_names, names, parts[".wts"])
    position = np.full(size.shape, np.nan)
    orientation = np.zeros(len(size), np.int8)
    if ".pl" in parts:
        with located(parts[".pl"]):
            position, orientation, marks, faults = read_positions(parts[".pl"], names)
            if faults:
                raise InputError(f"{faults[0]}; correct the file")
        fixed = fixed | (marks > 0)
        hollow = hollow | (marks == FIXED_HOLLOW)
    rows = None
    pitch = np.zeros(2)
    if ".scl" in parts:
        with located(parts[".scl"]):
            rows = read_rows(parts[".scl"])
    if rows:
        pitch = np.array([rows.site.min(), rows.height.min()])
    elif files.suffix(node_file) == ".nodes" and not fixed.all():
        pitch = _implied_pitch(size[~fixed])
    blocks, macro = roles(size, fixed, pitch)
    if rows:
        macro &= ~np.isin(size[:, 1], rows.height)
    return Design(
        name=files.stem(path),
        names=names.all,
        size=size,
        position=position,
        orientation=orientation,
        fixed=fixed,
        blocks=blocks & ~hollow,
        macro=macro,
        nets=net_weights.applied(nets, net_names, options.net_weights),
        core=rows.box if rows else np.full(4, np.nan),
        rows=rows,
        sources=[path, *parts.values()],
    )


def read_placement(design: Design, path: Path) -> Placement:
    """A `.pl` file. Fixed nodes that it leaves out stay where the design has them."""
    position, orientation, _, faults = read_positions(path, Names(design.names))
    kept = np.isnan(position[:, 0]) & ~design.movable
    position[kept] = design.position[kept]
    orientation[kept] = design.orientation[kept]
    return Placement(design, position, orientation, faults=faults[:5])


def dump_placement(placement: Placement) -> str:
    design = placement.design
    pitch = design.rows.height.min() if design.rows else np.inf
    mark = np.where(design.fixed, np.where(design.blocks | (design.size[:, 1] <= pitch), " /FIXED", " /FIXED_NI"), "")
    rows = zip(
        design.names,
        np.nan_to_num(placement.position).tolist(),
        placement.orientation.tolist(),
        mark.tolist(),
        strict=True,
    )
    return "UCLA pl 1.0\n\n" + "".join(
        f"{name}\t{plain(x)}\t{plain(y)}\t: {orientations.NAMES[o]}{m}\n" for name, (x, y), o, m in rows
    )


def would_read(design: Design, path: Path) -> bool:
    """Whether a result of this name, beside the design, would be found by its stem as the design's own `.pl`."""
    source = design.sources[0]
    is_sibling = path.name.lower().removesuffix(".gz") == f"{files.stem(source).lower()}.pl"
    return is_sibling and files.suffix(source) != ".aux"


def _parts(path: Path) -> dict[str, Path]:
    """The design's files by suffix: those that an `.aux` names, or else the siblings of the same stem."""
    siblings = {
        sibling.name.lower().removesuffix(".gz"): sibling for sibling in sorted(path.parent.iterdir(), reverse=True)
    }
    wanted = (*NODE_SUFFIXES, ".nets", ".wts", ".pl", ".scl")
    if files.suffix(path) == ".aux":
        listing = re.sub(r"#.*", "", files.read_text(path)).rpartition(":")[2]
        named = re.findall(
            r"(?i)\S.*?\.(?:nodes|blocks|hardblocks|nets|wts|pl|scl|shapes|route)(?:\.gz)?(?=\s|$)", listing
        )
        parts = {}
        for name in named:
            if (suffix := files.suffix(Path(name))) in wanted:
                exact = path.parent / name
                parts[suffix] = exact if exact.exists() else siblings.get(name.lower(), exact)
    else:
        stem = files.stem(path).lower()
        parts = {
            suffix: siblings[stem + suffix] for suffix in wanted[len(NODE_SUFFIXES) :] if stem + suffix in siblings
        }
        parts[files.suffix(path)] = path
    if ".wts" in parts and not (parts[".wts"].exists() and files.head(parts[".wts"]).strip()):
        del parts[".wts"]  # benchmarks often name one that they lack, or leave it empty
    if not parts.keys() & set(NODE_SUFFIXES):
        raise InputError(
            f"{path}: names no .nodes file; write `RowBasedPlacement : NAME.nodes NAME.nets NAME.pl NAME.scl`"
        )
    if ".nets" not in parts:
        files.read_text(path)
        raise InputError(f"{path}: has no .nets file; put {files.stem(path)}.nets beside it")
    return parts


def _implied_pitch(size: np.ndarray) -> np.ndarray:
    """Site width and row height of a design without rows; zeros if it has no standard cells."""
    heights, counts = np.unique(size[:, 1], return_counts=True)
    standard = counts[0] >= _MOST_CELLS * len(size) and len(size) > 1000
    return np.array([size[:, 0].min(), heights[0]]) * standard
