"""Designs from plain Python nodes and nets."""

import math
import numbers
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tpuml.core import settings
from tpuml.core.errors import InputError, option
from tpuml.core.values import several
from tpuml.placement import orientations
from tpuml.placement.formats.names import Names
from tpuml.placement.formats.options import apply_options, roles
from tpuml.placement.rules import Rows
from tpuml.placement.settings import Reading
from tpuml.placement.types import MAX_NODES, Design, Net, Nets, Node, Pin

_LARGEST = 1e30


def build(
    nodes: Iterable[Node],
    nets: Iterable[Net | Iterable[str | Pin]],
    name: str,
    row_height: float | None,
    site_width: float | None,
    reading: Reading,
) -> Design:
    """See `Design.from_nodes`."""
    reading = settings.checked(reading)
    nodes = several(nodes)
    if not 1 <= len(nodes) <= MAX_NODES:
        raise InputError(f"there are {len(nodes):,} nodes; give from 1 to {MAX_NODES:,}")
    for node in nodes:
        _check_node(node)
    names = Names([str(node.name) for node in nodes]).all
    size = np.array([(node.width, node.height) for node in nodes], float)
    fixed = np.array([node.fixed for node in nodes], bool)
    pitch = _pitch(site_width, row_height)
    blocks, macro = roles(size, fixed, pitch)
    design = Design(
        name=str(name),
        names=names,
        size=size,
        position=np.array([(np.nan, np.nan) if node.position is None else node.position for node in nodes], float),
        orientation=np.array([orientations.NAMES.index(node.orientation.upper()) for node in nodes], np.int8),
        fixed=fixed,
        blocks=blocks,
        macro=macro,
        nets=_nets(nets, {name: node for node, name in enumerate(names)}),
        core=np.full(4, np.nan),
        # One site tells `apply_options` what to fill the core with.
        rows=Rows.filling(np.array([0, 0, *pitch]), height=pitch[1], site=pitch[0]) if pitch.any() else None,
    )
    return apply_options(design, reading)


def _number(value: Any, what: str, least: float = -_LARGEST) -> float:
    if not isinstance(value, numbers.Real) or not least <= float(value) <= _LARGEST:
        raise InputError(f"{what} is {value!r}; give a finite number{' from 0 up' * (least == 0)}")
    return float(value)


def _pitch(site_width: float | None, row_height: float | None) -> np.ndarray:
    if site_width is None and row_height is None:
        return np.zeros(2)
    given = {"site_width": site_width, "row_height": row_height}
    for keyword, length in given.items():
        if not isinstance(length, numbers.Real) or not 0 < float(length) < math.inf:
            raise InputError(f"{option(keyword)} is {length!r}; rows need a positive height and site width")
    return np.array(list(given.values()), float)


def _check_node(node: Node) -> None:
    if not isinstance(node, Node):
        raise InputError(f"{node!r} is no node; write Node(name, width, height)")
    what = f"node {str(node.name)!r}"
    if not re.fullmatch(r"[^\s#]+", str(node.name)):
        raise InputError(f"{what} has a name that placement files cannot hold; write one word without `#`")
    sides = _number(node.width, f"the width of {what}", 0), _number(node.height, f"the height of {what}", 0)
    if not isinstance(node.fixed, bool | np.bool_):
        raise InputError(f"{what} has fixed={node.fixed!r}; give True or False")
    if not node.fixed and not all(sides):
        raise InputError(f"{what} is movable, and has no area; give it a size, or fix it")
    orientations.named(node.orientation, what)
    if node.position is None:
        if node.fixed:
            raise InputError(f"{what} is fixed, but has no position; give it one")
        return
    if not isinstance(node.position, tuple | list | np.ndarray) or len(node.position) != 2:
        raise InputError(f"the position of {what} is {node.position!r}; give its lower-left corner as (x, y)")
    for coordinate in node.position:
        _number(coordinate, f"a coordinate of {what}")


def _nets(nets: Iterable[Net | Iterable[str | Pin]], index: Mapping[str, int]) -> Nets:
    first = [0]
    nodes = []
    offsets = []
    weights = []
    for number, net in enumerate(several(nets)):
        pins = net.pins if isinstance(net, Net) else net
        if isinstance(pins, str | Mapping) or not isinstance(pins, Iterable):
            raise InputError(f"net {number} is {pins!r}; list its pins, as in ['a', Pin('b', 1, 0)]")
        for given in pins:
            pin = given if isinstance(given, Pin) else Pin(given)
            if str(pin.node) not in index:
                raise InputError(f"net {number} names {str(pin.node)!r}, which is not a node; add it or fix the name")
            nodes.append(index[str(pin.node)])
            offsets.append([_number(offset, f"an offset on net {number}") for offset in (pin.x, pin.y)])
        first.append(len(nodes))
        weights.append(_number(net.weight, f"the weight of net {number}", 0) if isinstance(net, Net) else 1.0)
    found = Nets(np.array(first), np.array(nodes, np.int64), np.array(offsets).reshape(-1, 2), np.array(weights, float))
    return found.without_weightless()
