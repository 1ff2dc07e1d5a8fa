"""Bookshelf: `.aux`, `.nodes` or `.blocks`, `.nets`, `.wts`, `.pl` and `.scl`."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from tpuml.core.errors import InputError, located
from tpuml.core.io import files, outputs, tables
from tpuml.core.io.tables import number, plain
from tpuml.placement.formats.names import Names
from tpuml.placement.types import MAX_NODES, ORIENTATIONS, Design, Nets, Placement, Rows

NODE_SUFFIXES = (".nodes", ".blocks", ".hardblocks")
SUFFIXES = (".aux", *NODE_SUFFIXES)
_COUNTS = (
    "numnodes",
    "numterminals",
    "numnets",
    "numpins",
    "numrows",
    "numhardrectilinearblocks",
    "numsoftrectangularblocks",
)
_ROW_KEYS = (
    "coordinate",
    "height",
    "sitewidth",
    "sitespacing",
    "siteorient",
    "sitesymmetry",
    "subroworigin",
    "numsites",
)
_MOST_CELLS = 0.8
"""Without rows, a height that this share of the movable nodes has is the row height."""
KIND = outputs.Kind(
    "a .pl placement, which is this design's format",
    (".pl",),
    outputs.starting_with(r"(?i)(.*\n){0,20}?\s*(UC(LA|SC) pl\b|\S+([ \t]+[-+]?[\d.][-+.\de]*){2}[ \t]*(:|/|\r|\n|$))"),
)


class _Lines:
    """A file's records as line number and words, and the counts that its header declares."""

    def __init__(self, path: Path) -> None:
        self._text = tables.without_title(files.read_text(path), rf"(?i)UCLA\s|UCSC\s|(?:{'|'.join(_COUNTS)})\s*:")
        self.declared: dict[str, float] = {}

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        # A colon is punctuation unless it is inside a name.
        text = re.sub(r"(?<!\S):|:(?![^\s\d.%+-])|(?<=\d):", " ", re.sub(r"#.*", "", self._text))
        in_header = True
        for line, content in enumerate(text.split("\n"), 1):
            if not (words := content.split()):
                continue
            if in_header:
                key = words[0].lower()
                if key in _COUNTS and len(words) == 2:
                    self.declared[key] = number(words[1], f"{words[0]} on line {line}")
                    if key != "numpins" and self.declared[key] > 5 * MAX_NODES:
                        raise InputError(f"line {line} declares more than tpuml's limit of {MAX_NODES:,} nodes")
                    continue
                if in_header := key in ("ucla", "ucsc"):
                    continue
            yield line, words


def read(path: Path) -> Design:
    """The design as its files have it. Its core is NaN if it has no rows."""
    parts = _parts(path)
    node_file = next(parts[suffix] for suffix in NODE_SUFFIXES if suffix in parts)
    with located(node_file):
        names, size, fixed, hollow = _nodes(node_file)
    with located(parts[".nets"]):
        nets, net_names = _nets(parts[".nets"], names, size)
    if ".wts" in parts:
        with located(parts[".wts"]):
            nets = _weighted(nets, net_names, names, parts[".wts"])
    position, orientation = np.full(size.shape, np.nan), np.zeros(len(size), np.int8)
    if ".pl" in parts:
        with located(parts[".pl"]):
            position, orientation, marks, faults = _positions(parts[".pl"], names)
            if faults:
                raise InputError(f"{faults[0]}; correct the file")
        fixed, hollow = fixed | (marks > 0), hollow | (marks == 2)
    rows, pitch = None, np.zeros(2)
    if ".scl" in parts:
        with located(parts[".scl"]):
            rows = _rows(parts[".scl"])
    if rows:
        pitch = np.array([rows.site.min(), rows.height.min()])
    elif files.suffix(node_file) == ".nodes" and not fixed.all():
        pitch = _implied_pitch(size[~fixed])
    return Design(
        name=files.stem(path),
        names=names.all,
        size=size,
        position=position,
        orientation=orientation,
        fixed=fixed,
        blocks=fixed & ~hollow & (size > pitch).any(axis=1) & size.all(axis=1),
        macro=~fixed & (size[:, 1] > pitch[1]),
        nets=nets,
        core=rows.box if rows else np.full(4, np.nan),
        rows=rows,
        sources=[path, *parts.values()],
    )


def read_placement(design: Design, path: Path) -> Placement:
    """A `.pl` file. Fixed nodes that it leaves out stay where the design has them."""
    position, orientation, _, faults = _positions(path, Names(design.names))
    kept = np.isnan(position[:, 0]) & ~design.movable
    position[kept], orientation[kept] = design.position[kept], design.orientation[kept]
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
        f"{name}\t{plain(x)}\t{plain(y)}\t: {ORIENTATIONS[o]}{m}\n" for name, (x, y), o, m in rows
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


def _nodes(path: Path) -> tuple[Names, np.ndarray, np.ndarray, np.ndarray]:
    lines, names, sizes, kinds = _Lines(path), [], [], []
    for line, (name, *rest) in lines:
        kind = rest[0].lower() if rest else ""
        if kind == "hardrectilinear":
            corners = [
                number(word, f"a corner on line {line}") for word in re.findall(r"[^\s(),]+", " ".join(rest[2:]))
            ]
            if len(corners) != 8:
                raise InputError(f"line {line}: {name!r} is not a rectangle; give its four corners")
            size = max(corners[::2]) - min(corners[::2]), max(corners[1::2]) - min(corners[1::2])
        elif kind == "softrectangular":
            raise InputError(f"line {line}: {name!r} is a soft block, which tpuml does not shape; give it a fixed size")
        elif kind == "terminal":
            size = 0.0, 0.0
        elif len(rest) in (2, 3):
            size = number(rest[0], f"the width on line {line}"), number(rest[1], f"the height on line {line}")
            kind = rest[2].lower() if len(rest) == 3 else ""
            if min(size) < 0 or kind not in ("", "terminal", "terminal_ni"):
                raise InputError(f"line {line} should be `name width height`, not negative, then perhaps `terminal`")
        else:
            raise InputError(f"line {line} is not a node; write `name width height`")
        names.append(name)
        sizes.append(size)
        kinds.append(kind)
    if not names:
        raise InputError("lists no nodes; is it whole?")
    kind_of = np.array(kinds)
    return Names(names), np.array(sizes), np.char.startswith(kind_of, "terminal"), kind_of == "terminal_ni"


def _nets(path: Path, names: Names, size: np.ndarray) -> tuple[Nets, list[str]]:
    """The nets, and their names; empty where there is none."""
    lines, first, net_names = _Lines(path), [], []
    nodes: list[int] = []
    offsets: list[float] = []
    missing = line = 0
    for line, words in lines:
        if missing == 0:
            if words[0].lower() != "netdegree" or len(words) < 2 or not words[1].isdecimal():
                raise InputError(
                    f"line {line} should start a net with `NetDegree : N`; check the count of the net above"
                )
            first.append(len(nodes))
            net_names.append(words[2] if len(words) > 2 else "")
            missing = int(words[1])
            continue
        missing -= 1
        node = names.find(words[0])
        if node is None:
            if words[0].lower() == "netdegree":
                raise InputError(f"line {line} starts a net while the one above lacks pins; correct its NetDegree")
            raise InputError(f"line {line} names the node {words[0]!r}, which the design lacks; add it or fix the name")
        nodes.append(node)
        if len(words) < 3 or words[-2] == words[-1] == "0":
            offsets += (0.0, 0.0)
            continue
        for axis, word in enumerate(words[2:4] if len(words) > 3 else words[1:]):
            value = number(word.removeprefix("%"), f"an offset on line {line}")
            offsets.append(value * size[node, axis] / 100 if word[0] == "%" else value)
    if missing or len(first) < lines.declared.get("numnets", 0):
        raise InputError(f"ends at line {line}, before its last net does; is it whole?")
    offset = np.array(offsets).reshape(-1, 2)
    return Nets(np.array([*first, len(nodes)]), np.array(nodes, np.int64), offset, np.ones(len(first))), net_names


def _weighted(nets: Nets, net_names: list[str], nodes: Names, path: Path) -> Nets:
    """Many `.wts` files weigh nodes, for partitioning. That says nothing about a placement."""
    entries, known = list(_Lines(path)), Names(list(dict.fromkeys(net_names)))
    of_nets = {words[0] for _, words in entries if known.find(words[0]) is not None}
    of_nodes = {words[0] for _, words in entries if nodes.find(words[0]) is not None}
    if of_nodes > of_nets:
        return nets
    if of_nodes and of_nodes == of_nets:
        raise InputError("lists only names that both nets and nodes have; rename the nets, or remove the file")
    weights: dict[str, float] = {}
    for line, (name, *rest) in entries:
        if (net := known.find(name)) is None:
            if nodes.find(name) is None:
                raise InputError(f"line {line} weighs {name!r}, which is neither a net nor a node; fix the name")
            continue
        weight = number(rest[0], f"the weight on line {line}") if len(rest) == 1 else -1
        if weight < 0 or weights.setdefault(known.all[net], weight) != weight:
            raise InputError(f"line {line} should give {name!r} its one weight, from 0 up")
    nets = nets._replace(weight=np.array([weights.get(name, 1.0) for name in net_names]))
    return nets.select((nets.weight > 0)[nets.of_pin], least=1)


def _positions(path: Path, names: Names) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[str]]:
    """Corners, orientations, marks (1 for /FIXED, 2 for /FIXED_NI), and the lines that do not match the nodes."""
    count = len(names.all)
    position: list[tuple[float, float] | None] = [None] * count
    (orientation, marks), faults = np.zeros((2, count), np.int8), []
    for line, words in _Lines(path):
        if len(words) < 3:
            raise InputError(f"line {line} is not a position; write `name x y : N`")
        corner = number(words[1], f"x on line {line}"), number(words[2], f"y on line {line}")
        node = names.find(words[0])
        if node is None or position[node]:
            faults.append(f"line {line} places {words[0]!r}{', which the design lacks' if node is None else ' again'}")
            continue
        position[node] = corner
        for word in map(str.upper, words[3:]):
            if word in ("/FIXED", "/FIXED_NI"):
                marks[node] = 1 + word.endswith("NI")
            elif word not in ORIENTATIONS:
                raise InputError(f"line {line} ends in {word!r}; write one of {', '.join(ORIENTATIONS)}, or /FIXED")
            elif word != "N":
                orientation[node] = ORIENTATIONS.index(word)
    return np.array([corner or (np.nan, np.nan) for corner in position]), orientation, marks, faults


def _rows(path: Path) -> Rows | None:
    lines, runs, blocks = _Lines(path), [], 0
    row: dict[str, str] = {}
    for line, words in lines:
        if words[0].lower() in ("corerow", "end"):
            row, blocks = {}, blocks + (words[0].lower() == "end")
            continue
        row.update(zip(map(str.lower, words[::2]), words[1::2], strict=False))
        if len(words) % 2 or not row.keys() <= set(_ROW_KEYS):
            raise InputError(f"line {line} is not part of a row; check it against the .scl format")
        if "numsites" in row:
            runs.append(_run(row, line))
            del row["numsites"]
    if row or blocks < lines.declared.get("numrows", 0):
        raise InputError(f"ends after {blocks} whole rows; is it whole?")
    return Rows(*map(np.array, zip(*runs, strict=True))) if runs else None


def _run(row: Mapping[str, str], line: int) -> tuple[float, float, float, float, int, int]:
    keys = "subroworigin", "coordinate", "height", "sitespacing" if "sitespacing" in row else "sitewidth", "numsites"
    x, y, height, site, sites = (number(row.get(key, "missing"), f"{key} of the row at line {line}") for key in keys)
    if min(height, site, sites) <= 0 or sites > 2**31:
        raise InputError(f"the row at line {line} needs a positive height, spacing and count of sites")
    facing = row.get("siteorient", "N").upper()
    return x, y, height, site, int(sites), ORIENTATIONS.index(facing) if facing in ORIENTATIONS[:4] else 0


def _implied_pitch(size: np.ndarray) -> np.ndarray:
    """Site width and row height of a design without rows; zeros if it has no standard cells."""
    heights, counts = np.unique(size[:, 1], return_counts=True)
    standard = counts[0] >= _MOST_CELLS * len(size) and len(size) > 1000
    return np.array([size[:, 0].min(), heights[0]]) * standard
