"""Circuit Training's `netlist.pb.txt` and `.plc`. Their positions are centres."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tpuml.core.errors import InputError, located, option
from tpuml.core.io import files, outputs
from tpuml.core.io.tables import number, plain, without_title
from tpuml.placement import orientations
from tpuml.placement.formats import net_weights
from tpuml.placement.formats.names import Names
from tpuml.placement.rules import Area, Routing
from tpuml.placement.settings import Reading
from tpuml.placement.types import Design, Nets, Placement

_NAME, _INPUT = (re.compile(rf'\b{key}\s*:\s*"((?:[^"\\]|\\.)*)"') for key in ("name", "input"))
_ATTRIBUTE = re.compile(r'key\s*:\s*"(\w+)"\s*value\s*:?\s*\{\s*\w+\s*:\s*(?:"((?:[^"\\]|\\.)*)"|([^\s}]+))')
_MOST_GRID = 1024
_FULL_RATE = 0.99
"""A blockage of a lower rate bars only hard macros."""
_SIGNATURE = "# Placed by tpuml"
KIND = outputs.Kind(
    "a .plc placement, which is this design's format",
    (".plc",),
    outputs.starting_with(r"(.*\n){0,20}?\s*\d+(\s+[-+.\de]+){2}\s+[-A-Za-z]{1,2}\s+[01]\b"),
)


class _Node(NamedTuple):
    line: int
    name: str
    sinks: list[str]
    values: dict[str, str]

    def pair(self, first: str, second: str, default: float) -> tuple[float, float]:
        return self.number(first, default), self.number(second, default)

    def number(self, key: str, default: float) -> float:
        return number(self.values[key], f"{key} of the node at line {self.line}") if key in self.values else default


class PlcIndex(NamedTuple):
    """The first nodes of the design have these indices in a `.plc`, where pins are counted too."""

    indices: np.ndarray
    is_port: np.ndarray
    blockages: list[str]


def design_name(path: Path) -> str:
    return path.absolute().parent.name if path.name.lower().startswith("netlist.") else path.name.split(".")[0]


def default_plc(netlist: Path, otherwise: Path | None = None) -> Path | None:
    """`initial.plc` beside the netlist, or the only `.plc` there. tpuml's own results count only if all are such."""
    siblings = sorted(path for path in netlist.parent.iterdir() if files.suffix(path) == ".plc")
    initial = [path for path in siblings if files.stem(path) == "initial"]
    chosen = initial or [path for path in siblings if _SIGNATURE not in files.head(path)] or siblings
    if len(chosen) > 1 and not otherwise:
        raise InputError(
            f"{netlist}: has several .plc files beside it; name the one with its canvas with {option('plc')}"
        )
    return chosen[0] if len(chosen) == 1 else otherwise


def would_read(design: Design, path: Path) -> bool:
    """Whether a result of this name, beside the netlist, would become its default `.plc`."""
    if files.suffix(path) != ".plc":
        return False
    return files.stem(path) == "initial" or not any(files.suffix(source) == ".plc" for source in design.sources)


def read(path: Path, options: Reading) -> Design:
    text = files.read_text(path)
    plc = options.plc or default_plc(path)
    with located(path):
        nodes = list(_nodes(text))
        kinds = [node.values.get("type", "") for node in nodes]
        index = np.flatnonzero([kind.upper() != "MACRO_PIN" for kind in kinds])
        objects = [nodes[i] for i in index]
        kind = np.array(kinds)[index]
        nets, net_names = _nets(nodes, index)
        size = np.array([node.pair("width", "height", 0) for node in objects])
        centre = np.array([node.pair("x", "y", np.nan) for node in objects])
        facing = np.array([_orientation(node.values.get("orientation", "N"), node.line) for node in objects], np.int8)
        if size.min() < 0:
            raise InputError(f"the node at line {objects[size.min(axis=1).argmin()].line} has a negative size")
    # Lower case marks soft macros only where hard ones are in upper case; clusters are always named Grp_.
    hard = (
        kind == "MACRO"
        if "MACRO" in kinds
        else (kind == "macro") & [not node.name.startswith("Grp_") for node in objects]
    )
    port = np.char.upper(kind) == "PORT"
    comments = "\n".join(re.findall(r"(?m)^\s*#.*", text))
    fixed = port.copy()
    with located(plc or path):
        if plc:
            plc_text = files.read_text(plc)
            comments = plc_text + "\n" + comments
            if faults := _read_rows(plc_text, index, centre, facing, fixed):
                raise InputError(f"{faults[0]}; is it the placement of another netlist?")
        core, routing, lines, rated = _header(comments)
    blockages = rated[rated[:, 4] > _FULL_RATE, :4]
    straps = rated[(rated[:, 4] > 0) & (rated[:, 4] <= _FULL_RATE), :4]
    others = len(blockages)
    design = Design(
        name=design_name(path),
        names=[*(node.name for node in objects), *(f"blockage {i}" for i in range(others))],
        size=np.concatenate([size, blockages[:, 2:] - blockages[:, :2]]),
        position=np.concatenate([centre, (blockages[:, 2:] + blockages[:, :2]) / 2]),
        orientation=np.pad(facing, (0, others)),
        fixed=np.pad(fixed, (0, others), constant_values=True),
        blocks=np.pad(fixed & hard, (0, others), constant_values=True),
        macro=np.pad(hard & ~fixed, (0, others)),
        nets=net_weights.applied(nets, net_names, options.net_weights),
        core=core,
        soft=True,
        routing=routing,
        sources=[path, *filter(None, [plc])],
        native=PlcIndex(index, port, lines),
        areas=[Area("a blockage", straps, bars_macros=True)] if len(straps) else (),
        freeable=np.pad(hard, (0, others)),
    )
    return replace(design, position=design.position - Placement.given(design).size / 2)


def read_placement(design: Design, path: Path) -> Placement:
    centre = np.where(design.movable[:, None], np.nan, design.position + Placement.given(design).size / 2)
    facing = design.orientation.copy()
    faults = _read_rows(files.read_text(path), design.native.indices, centre, facing, design.fixed.copy())
    return Placement(design, centre - Placement(design, centre, facing).size / 2, facing, faults=faults[:5])


def dump_placement(placement: Placement) -> str:
    design = placement.design
    index, is_port, blockages = placement.design.native
    routing = design.routing or Routing()
    centre = (placement.position + placement.size / 2).tolist()
    lines = [
        "# Placement file for Circuit Training",
        _SIGNATURE,
        "# Columns : {}  Rows : {}".format(*routing.grid),
        "# Width : {!r}  Height : {!r}".format(*design.core[2:].tolist()),
        "# Routes per micron, hor : {}  ver : {}".format(*routing.supply),
        "# Routes used by macros, hor : {}  ver : {}".format(*routing.macro_use),
        f"# Smoothing factor : {routing.smoothing}",
        *blockages,
        "# node_index x y orientation fixed",
    ]
    for node, (entry, (x, y)) in enumerate(zip(index, centre, strict=False)):
        if not np.isnan(x):
            facing = "-" if is_port[node] else orientations.NAMES[placement.orientation[node]]
            lines.append(f"{entry} {plain(x)} {plain(y)} {facing} {int(design.fixed[node])}")
    return "\n".join(lines) + "\n"


def _nodes(text: str) -> Iterator[_Node]:
    head, *blocks = re.split(r"\bnode[ \t]*:?[ \t]*\{", re.sub(r"(?m)^[ \t]*#.*", "", text))
    if not blocks:
        raise InputError("is not a Circuit Training netlist: it has no `node {`; check the path")
    line = 1 + head.count("\n")
    objects = 0
    for block in blocks:
        name = _NAME.search(block)
        if not name or block.count("}") != block.count("{") + 1:
            raise InputError(f"the node at line {line} has no name or is not closed; is the file whole?")
        if name[1] != "__metadata__":
            node = _Node(
                line,
                name[1],
                _INPUT.findall(block),
                {key: word or value for key, word, value in _ATTRIBUTE.findall(block)},
            )
            kind = node.values.get("type", "").upper()
            if kind not in ("PORT", "MACRO", "MACRO_PIN", "STDCELL"):
                raise InputError(f"the node at line {line} needs the type PORT, MACRO, MACRO_PIN or STDCELL")
            objects += kind != "MACRO_PIN"
            yield node
        line += block.count("\n")
    if not objects:
        raise InputError("has nothing to place; is it whole?")


def _nets(nodes: list[_Node], index: np.ndarray) -> tuple[Nets, list[str]]:
    """Each net's first pin is its driver, whose name it has."""
    names = Names([node.name for node in nodes])
    owner = np.full(len(nodes), -1)
    owner[index] = np.arange(len(index))

    def find(name: str, node: _Node) -> int:
        if (found := names.find(name)) is None:
            raise InputError(
                f"the node at line {node.line} names {name!r}, which the netlist lacks; add it or fix the name"
            )
        return found

    for pin in np.flatnonzero(owner < 0):
        owner[pin] = owner[find(nodes[pin].values.get("macro_name", ""), nodes[pin])]
        if owner[pin] < 0:
            raise InputError(f"the pin at line {nodes[pin].line} belongs to another pin; set its macro_name to a macro")
    drivers = [(entry, node) for entry, node in enumerate(nodes) if node.sinks]
    pins = np.array(
        [pin for entry, node in drivers for pin in (entry, *(find(sink, node) for sink in node.sinks))], int
    )
    offset = np.array([node.pair("x_offset", "y_offset", 0) for node in nodes], float)
    first = np.cumsum([0, *(1 + len(node.sinks) for _, node in drivers)])
    weight = np.array([node.number("weight", 1) for _, node in drivers], float)
    return Nets(first, owner[pins], offset[pins], weight), [node.name for _, node in drivers]


def _orientation(word: str, line: int) -> int:
    return orientations.UPRIGHT if word == "-" else orientations.named(word, f"line {line}")


def _read_rows(text: str, index: np.ndarray, centre: np.ndarray, facing: np.ndarray, fixed: np.ndarray) -> list[str]:
    """Apply a `.plc`'s rows. Returns those that match no node."""
    node_of = {entry: node for node, entry in enumerate(index.tolist())}
    faults = []
    for line, content in enumerate(without_title(text, r"[#\d]").split("\n"), 1):
        if not (words := content.partition("#")[0].split()):
            continue
        if len(words) != 5:
            raise InputError(f"line {line} should be `index x y orientation fixed`")
        entry, x, y, stays = (number(words[column], f"a value on line {line}") for column in (0, 1, 2, 4))
        if (node := node_of.get(entry)) is None:
            faults.append(f"line {line} places the index {words[0]}, which is not a macro, cell or port")
            continue
        centre[node] = (x, y)
        facing[node] = _orientation(words[3], line)
        fixed[node] = fixed[node] or stays != 0
    return faults


def _header(comments: str) -> tuple[np.ndarray, Routing, list[str], np.ndarray]:
    """The canvas, the routing settings, and the blockages as lines and as boxes with rates, from comments."""

    def values(pattern: str) -> list[float]:
        match = re.search(r"(?i)#\s*" + pattern.replace(" ", r"\s*").replace("@", r"([-+\d.e]+)"), comments)
        return [number(word, f"the value in `{match[0]}`") for word in match.groups()] if match else []

    canvas = values("Width : @ Height : @")
    box = values(r"FP bbox : \{ @\s+@ \} \{ @\s+@ \}")
    core = np.array([0, 0, *canvas] if canvas else box or [np.nan] * 4, float)
    default = Routing()
    routing = Routing(
        grid=tuple(map(int, values("Columns : @ Rows : @"))) or default.grid,  # type: ignore[arg-type]
        supply=tuple(values("Routes per micron , hor : @ ver : @")) or default.supply,  # type: ignore[arg-type]
        macro_use=tuple(values("Routes used by macros , hor : @ ver : @")) or default.macro_use,  # type: ignore[arg-type]
        smoothing=int(min((values("Smoothing factor : @") or [default.smoothing])[0], _MOST_GRID)),
    )
    if (
        np.any(core[2:] <= core[:2])
        or min(*routing.grid, *routing.supply, routing.smoothing + 1) <= 0
        or max(routing.grid) > _MOST_GRID
    ):
        raise InputError(
            f"its canvas, routing supply and grid must be positive, and the grid at most {_MOST_GRID} a side"
        )
    lines = list(dict.fromkeys(re.findall(r"(?im)^#[ \t]*Blockage[ \t]*:(?:[ \t]+[-+\d.e]+){5}", comments)))
    table = np.array([[number(word, f"a value in `{line}`") for word in line.split()[-5:]] for line in lines]).reshape(
        -1, 5
    )
    return core, routing, lines, table
