"""The moves of annealing on the proxy cost, and what each costs.

The mean of a map's top entries is a threshold plus their excess over it. With the threshold fixed for a stage and the
excess softened, a move's cost depends only on the entries that it touches.
"""

from typing import NamedTuple

import numpy as np

from tpuml.core.runtime.kernels import below, kernel, leaf_kernel, uniform
from tpuml.placement.metrics import proxy
from tpuml.placement.metrics.net_length import NO_BOX, Pins, net_length
from tpuml.placement.metrics.proxy import Chip, Maps
from tpuml.placement.types import X, Y

_LEAD, _PARTNER = range(2)
"""A move's entries for the node that was drawn, and for the one that it swaps with."""
_UNSEEN, _MEASURED, _REROUTED = range(3)
"""What a move has done with a net."""


class Freedom(NamedTuple):
    movable: np.ndarray
    solids: np.ndarray
    margin: np.ndarray
    barred: np.ndarray
    """Boxes that hard macros must leave free."""
    canvas: np.ndarray
    first_pin: np.ndarray
    pins: np.ndarray
    """Each node's pins."""
    net: np.ndarray
    """Each pin's net."""
    upright: np.ndarray
    """1 for each node and axis: the chip's offsets are mirrored already."""


class Price(NamedTuple):
    """What an entry of a map costs for each unit above the threshold."""

    threshold: float
    rate: float


class Prices(NamedTuple):
    wire: float
    congestion: Price
    density: Price
    softness: float


class _Move(NamedTuple):
    nodes: np.ndarray
    centres: np.ndarray
    """The proposal before it is applied, and the way back afterwards."""


@kernel
def sweep(
    chip: Chip,
    freedom: Freedom,
    load: np.ndarray,
    change: Maps,
    prices: Prices,
    moves: int,
    temperature: float,
    stream: np.ndarray,
) -> None:
    """Try this many moves. `load` holds the maps' sums, and `change` what one move would add to them."""
    move = _Move(nodes=np.empty(2, np.int64), centres=np.empty((2, 2)))
    nets = np.empty(len(chip.weight), np.int64)
    status = np.full(len(chip.weight), _UNSEEN, np.int8)
    spots = np.empty(len(chip.node), np.int64)
    for _ in range(moves):
        _clear(change)
        count = _propose(chip, freedom, move, stream)
        touched = 0
        cost = 0.0
        for node in move.nodes[:count]:
            proxy.stamp_node(chip, change, node, -1.0)
            for pin in freedom.pins[freedom.first_pin[node] : freedom.first_pin[node + 1]]:
                spots[pin] = proxy.spot_of(chip, change, pin)
                net = freedom.net[pin]
                if status[net] == _UNSEEN:
                    status[net] = _MEASURED
                    nets[touched] = net
                    cost -= prices.wire * _weighted_length(chip, freedom, net)
                    touched += 1
        _exchange(chip, move, count)
        legal = _is_legal(chip, freedom, move, count)
        for node in move.nodes[: count * legal]:
            proxy.stamp_node(chip, change, node, 1.0)
            for pin in freedom.pins[freedom.first_pin[node] : freedom.first_pin[node + 1]]:
                if spots[pin] != proxy.spot_of(chip, change, pin):
                    status[freedom.net[pin]] = _REROUTED
        for net in nets[: touched * legal]:
            cost += prices.wire * _weighted_length(chip, freedom, net)
        for sign in (1.0, -1.0):  # the new routes go on, the nodes go back, and the old routes come off
            for net in nets[:touched]:
                if status[net] == _REROUTED:
                    proxy.stamp_net(chip, change, net, sign)
            if sign > 0:
                _exchange(chip, move, count)
        for net in nets[:touched]:
            status[net] = _UNSEEN
        if legal and cost + _excess_cost(load, change, prices) <= -temperature * np.log(1 - uniform(stream)):
            _exchange(chip, move, count)
            for entry in change.touched[: change.tally.touched]:
                load[entry] += change.value[entry]


@leaf_kernel
def _propose(chip: Chip, freedom: Freedom, move: _Move, stream: np.ndarray) -> int:
    """A shift of one node, or a swap with the nearest of a few others that are as hard or soft."""
    node = freedom.movable[below(stream, len(freedom.movable))]
    move.nodes[_LEAD] = node
    move.nodes[_PARTNER] = node
    nearest = np.inf
    reach = 3 * 0.02 ** uniform(stream)
    for _ in range(60 if uniform(stream) < 0.25 else 0):
        other = freedom.movable[below(stream, len(freedom.movable))]
        distance = abs(chip.centre[other, X] - chip.centre[node, X]) + abs(chip.centre[other, Y] - chip.centre[node, Y])
        if other != node and chip.hard[other] == chip.hard[node] and distance < nearest:
            move.nodes[_PARTNER] = other
            nearest = distance
    count = 1 + (move.nodes[_PARTNER] != node)
    for entry in range(count):
        host = move.nodes[_PARTNER if entry == _LEAD else _LEAD]
        for axis in range(2):
            shift = (count == 1) * reach * chip.pitch[axis] * (2 * uniform(stream) - 1)
            half = chip.half[move.nodes[entry], axis]
            move.centres[entry, axis] = max(half, min(chip.centre[host, axis] + shift, freedom.canvas[axis] - half))
    return count


@leaf_kernel
def _exchange(chip: Chip, move: _Move, count: int) -> None:
    for entry in range(count):
        node = move.nodes[entry]
        for axis in range(2):
            chip.centre[node, axis], move.centres[entry, axis] = move.centres[entry, axis], chip.centre[node, axis]


@leaf_kernel
def _is_legal(chip: Chip, freedom: Freedom, move: _Move, count: int) -> bool:
    for node in move.nodes[:count]:
        for other in freedom.solids[: len(freedom.solids) * chip.hard[node]]:
            apart = other == node
            for axis in range(2):
                least = chip.half[node, axis] + chip.half[other, axis] + freedom.margin[node, axis]
                apart |= abs(chip.centre[node, axis] - chip.centre[other, axis]) >= least
            if not apart:
                return False
        for box in range(len(freedom.barred) * chip.hard[node]):
            apart = False
            for axis in range(2):
                apart |= chip.centre[node, axis] + chip.half[node, axis] <= freedom.barred[box, axis]
                apart |= chip.centre[node, axis] - chip.half[node, axis] >= freedom.barred[box, 2 + axis]
            if not apart:
                return False
    return True


@leaf_kernel
def _weighted_length(chip: Chip, freedom: Freedom, net: int) -> float:
    pins = Pins(first=chip.first, node=chip.node, offset=chip.offset, centre=chip.centre, mirror=freedom.upright)
    return chip.weight[net] * net_length(pins, net, NO_BOX)


@leaf_kernel
def _excess_cost(load: np.ndarray, change: Maps, prices: Prices) -> float:
    total = 0.0
    for entry in change.touched[: change.tally.touched]:
        price = prices.density if entry >= proxy.DENSITY * change.columns * change.rows else prices.congestion
        before = load[entry] - price.threshold
        after = before + change.value[entry]
        total += price.rate * (_soft_excess(after, prices.softness) - _soft_excess(before, prices.softness))
    return total


@leaf_kernel
def _soft_excess(over: float, softness: float) -> float:
    return (over + np.sqrt(over * over + softness * softness / 4)) / 2


@leaf_kernel
def _clear(change: Maps) -> None:
    for entry in change.touched[: change.tally.touched]:
        change.value[entry] = 0.0
        change.is_touched[entry] = False
    change.tally.touched = 0
