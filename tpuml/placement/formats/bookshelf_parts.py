"""The single files of a Bookshelf design."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from tpuml.core.errors import InputError
from tpuml.core.io import files, tables
from tpuml.core.io.tables import number
from tpuml.placement import orientations
from tpuml.placement.formats.names import Names
from tpuml.placement.types import MAX_NODES, Nets, Rows

FIXED = 1
FIXED_HOLLOW = 2
"""The marks /FIXED and /FIXED_NI. Others may overlap a node that has the second."""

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


def read_nodes(path: Path) -> tuple[Names, np.ndarray, np.ndarray, np.ndarray]:
    lines = _Lines(path)
    names = []
    sizes = []
    kinds = []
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


def read_nets(path: Path, names: Names, size: np.ndarray) -> tuple[Nets, list[str]]:
    """The nets, and their names; empty where there is none."""
    lines = _Lines(path)
    first = []
    net_names = []
    nodes: list[int] = []
    offsets: list[float] = []
    missing = 0
    line = 0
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


def read_weights(nets: Nets, net_names: list[str], nodes: Names, path: Path) -> Nets:
    """Many `.wts` files weigh nodes, for partitioning. That says nothing about a placement."""
    entries = list(_Lines(path))
    known = Names(list(dict.fromkeys(net_names)))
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
    return nets._replace(weight=np.array([weights.get(name, 1.0) for name in net_names]))


def read_positions(path: Path, names: Names) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[str]]:
    """Corners, orientations, marks, and the lines that do not match the nodes."""
    count = len(names.all)
    position: list[tuple[float, float] | None] = [None] * count
    orientation, marks = np.zeros((2, count), np.int8)
    faults = []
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
                marks[node] = FIXED_HOLLOW if word.endswith("NI") else FIXED
            elif word not in orientations.NAMES:
                raise InputError(
                    f"line {line} ends in {word!r}; write one of {', '.join(orientations.NAMES)}, or /FIXED"
                )
            elif word != "N":
                orientation[node] = orientations.NAMES.index(word)
    return np.array([corner or (np.nan, np.nan) for corner in position]), orientation, marks, faults


def read_rows(path: Path) -> Rows | None:
    lines = _Lines(path)
    runs = []
    blocks = 0
    row: dict[str, str] = {}
    for line, words in lines:
        if words[0].lower() in ("corerow", "end"):
            row = {}
            blocks = blocks + (words[0].lower() == "end")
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
    word = row.get("siteorient", "N").upper()
    facing = orientations.NAMES.index(word) if word in orientations.NAMES[: orientations.TURN] else orientations.UPRIGHT
    return x, y, height, site, int(sites), facing
