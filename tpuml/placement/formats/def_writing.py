"""A placement as the DEF that it came from, or as Tcl for OpenROAD."""

import re
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tpuml.core.errors import listed
from tpuml.core.io import outputs
from tpuml.placement import orientations
from tpuml.placement.formats.def_text import PLACEMENT, Statement
from tpuml.placement.types import Placement

_OPENROAD = {"N": "R0", "FN": "MY", "FS": "MX", "S": "R180", "W": "R90", "E": "R270", "FW": "MXR90", "FE": "MYR90"}
_WIRES = re.compile(r"(?i)\s*(?:\+\s*)?(?<![^\s+])(?:ROUTED|NOSHIELD)\s+[^\s)][^+]*?(?=\s*(?:\+|\Z))")
_FIXED_WIRES = re.compile(r"(?i)\+\s*(?:FIXED|COVER)\s")
TCL = outputs.Kind(
    "a list of `place_macro` commands",
    (".tcl",),
    outputs.starting_with(r"((place_macro |\[\[ord::get_db_block\] findInst ).*+\s*+)++[][a-z_: I]*\Z"),
)


class WiredNet(NamedTuple):
    statement: Statement
    nodes: list[int]


class DefText(NamedTuple):
    """The first nodes of the design are these components."""

    text: str
    units: float
    components: list[Statement]
    wired: list[WiredNet]
    """The nets that have been routed."""


class _Edit(NamedTuple):
    start: int
    stop: int
    text: str


def has_wires(net: Statement) -> bool:
    return bool(_WIRES.search(net.text) or _FIXED_WIRES.search(net.text))


def dump_placement(placement: Placement) -> str:
    text = placement.design.native.text
    pieces = []
    copied = 0
    for edit in sorted([*_placements(placement), *_stale_wires(placement)]):
        pieces += [text[copied : edit.start], edit.text]
        copied = edit.stop
    return "".join([*pieces, text[copied:]])


def _placements(placement: Placement) -> Iterator[_Edit]:
    native: DefText = placement.design.native
    for node in np.flatnonzero(placement.design.movable).tolist():
        statement = native.components[node]
        x, y = (placement.position[node] * native.units).tolist()
        old = PLACEMENT.search(statement.text)
        start, stop = old.span() if old else [len(statement.text.rstrip())] * 2
        status = old[1] if old and old[1] else "PLACED"
        facing = orientations.NAMES[placement.orientation[node]]
        clause = f"{'' if old else ' '}+ {status} ( {round(x)} {round(y)} ) {facing}"
        yield _Edit(statement.start + start, statement.start + stop, clause)


def _stale_wires(placement: Placement) -> Iterator[_Edit]:
    design = placement.design
    stays = np.all(abs(placement.position - design.position) * design.native.units < 0.5, axis=1)
    moved = design.movable & ~(stays & (placement.orientation == design.orientation))
    stale = [net.statement for net in design.native.wired if moved[net.nodes].any()]
    if cleared := [net.name for net in stale if _WIRES.search(net.text)]:
        note = f"{design.name}: components have moved, so the wires of {listed(cleared)} are left out; route again"
        warnings.warn(note, stacklevel=1)
    if kept := [net.name for net in stale if _FIXED_WIRES.search(net.text)]:
        note = f"{design.name}: the FIXED wires of {listed(kept)} are kept, though components on them have moved"
        warnings.warn(note, stacklevel=1)
    for net in stale:
        yield from (
            _Edit(net.start + wires.start(), net.start + wires.end(), "") for wires in _WIRES.finditer(net.text)
        )


def dump_tcl(placement: Placement) -> str:
    """All movable macros are taken up first, as OpenROAD refuses to put one where another still lies."""
    lifting = []
    placing = []
    for node in np.flatnonzero(placement.design.macro).tolist():
        name = re.sub(r'([\\\[\]{}$";#])', r"\\\1", placement.design.names[node])
        x, y = placement.position[node]
        facing = _OPENROAD[orientations.NAMES[placement.orientation[node]]]
        lifting.append(f"[[ord::get_db_block] findInst {name}] setPlacementStatus UNPLACED\n")
        placing.append(f"place_macro -macro_name {name} -location {{{x:.10g} {y:.10g}}} -orientation {facing} -exact\n")
    return "".join(lifting + placing)
