"""Annealing on Circuit Training's proxy cost. Hard macros stay legal throughout.

The mean of a map's top entries is a threshold plus their excess over it. With the threshold fixed for a stage and the
excess softened, a move's cost depends only on the entries that it touches.
"""

from typing import NamedTuple

import numpy as np

from tpuml.core.runtime import kernels
from tpuml.core.runtime.kernels import below, kernel, leaf_kernel, uniform
from tpuml.core.runtime.supervisor import Supervisor
from tpuml.placement.metrics import congestion, proxy
from tpuml.placement.metrics.proxy import Chip, Maps
from tpuml.placement.scoring import hpwl
from tpuml.placement.types import Placement

_STAGES = 200
_CHAINS = 2
_MOVES_PER_NODE, _MOST_MOVES = 3000, 4e6
_HOT, _COLD = 2e-2, 5e-4
"""Temperatures, times the number of movable nodes."""
_SOFTNESS = (0.2, 0.01)


class _Freedom(NamedTuple):
    movable: np.ndarray
    solids: np.ndarray
    margin: np.ndarray
    canvas: np.ndarray
    first_pin: np.ndarray
    pins: np.ndarray
    """Each node's pins."""
    net: np.ndarray
    """Each pin's net."""


class _Prices(NamedTuple):
    wire: float
    threshold: np.ndarray
    excess: np.ndarray
    """With `threshold`: for congestion, then density."""
    softness: float


def refine(placement: Placement, seed: int, supervisor: Supervisor, max_congestion: float | None = None) -> Placement:
    """A placement of lower proxy cost, or the same. Its RUDY peak stays within the limit, or else does not rise."""
    if supervisor.stopped:
        return placement
    chains = kernels.cores() if supervisor.watch.limit else _CHAINS
    results = supervisor.run(
        lambda stream: _chain(placement, stream, supervisor, max_congestion), kernels.streams(chains, seed)
    )
    return min([placement, *results], key=lambda result: proxy.costs(result, hpwl(result)).proxy_cost)


def _chain(placement: Placement, stream: np.ndarray, supervisor: Supervisor, limit: float | None) -> Placement:
    design, watch, (chip, change) = placement.design, supervisor.watch, proxy.chip(placement)
    pins, net = np.argsort(chip.node, kind="stable"), np.repeat(np.arange(len(chip.weight)), np.diff(chip.first))
    first_pin, movable = (
        np.searchsorted(chip.node[pins], np.arange(len(chip.centre) + 1)),
        np.flatnonzero(design.movable),
    )
    freedom = _Freedom(
        movable, np.flatnonzero(chip.hard), design.margin, design.core[2:] - design.core[:2], first_pin, pins, net
    )
    proxy.stamp_all(chip, change)
    load, moves = (
        change.value.copy(),
        int(min(_MOVES_PER_NODE * len(movable), _MOST_MOVES) / _STAGES / (5 if watch.limit else 1)),
    )
    begun, progress, stage = watch.used, 0.0, 0
    peak = congestion.of(placement) if limit else 0.0
    while progress < 1 and not supervisor.stopped:
        routes, density = np.split(load, [proxy.DENSITY * change.columns * change.rows])
        tops = proxy.top(routes, proxy.CONGESTED_SHARE), proxy.top(density, proxy.DENSE_SHARE)
        excess = proxy.WEIGHT * np.array([1 / len(tops[0]), proxy.DENSITY_FACTOR / len(tops[1])])
        softness = _SOFTNESS[0] * (_SOFTNESS[1] / _SOFTNESS[0]) ** progress
        prices = _Prices(1 / proxy.wire_unit(placement), np.array([tops[0][0], tops[1][0]]), excess, softness)
        centre_before, load_before = chip.centre.copy(), load.copy()
        _sweep(chip, freedom, load, change, prices, moves + 1, _HOT * (_COLD / _HOT) ** progress / len(movable), stream)
        if limit and (reached := congestion.of(_moved(placement, chip))) > max(limit, peak):
            chip.centre[:] = centre_before
            load[:] = load_before
        elif limit:
            peak = reached
        stage += 1
        progress = (watch.used - begun) / max(0.97 - begun, 1e-9) if watch.limit else stage / _STAGES
    return _moved(placement, chip)


def _moved(placement: Placement, chip: Chip) -> Placement:
    design = placement.design
    position = np.where(design.movable[:, None], chip.centre - chip.half + design.core[:2], placement.position)
    return Placement(design, position, placement.orientation)


@kernel
def _sweep(
    chip: Chip,
    freedom: _Freedom,
    load: np.ndarray,
    change: Maps,
    prices: _Prices,
    moves: int,
    temperature: float,
    stream: np.ndarray,
) -> None:
    nodes, centres = np.empty(2, np.int64), np.empty((2, 2))
    nets, seen, spots = (
        np.empty(len(chip.weight), np.int64),
        np.zeros(len(chip.weight), np.int8),
        np.empty(len(chip.node), np.int64),
    )
    for _ in range(moves):
        _clear(change)
        count = _propose(chip, freedom, nodes, centres, stream)
        touched, cost = 0, 0.0
        for node in nodes[:count]:
            proxy.stamp_node(chip, change, node, -1.0)
            for pin in freedom.pins[freedom.first_pin[node] : freedom.first_pin[node + 1]]:
                spots[pin] = proxy.spot_of(chip, change, pin)
                if not seen[freedom.net[pin]]:
                    seen[freedom.net[pin]], nets[touched] = 1, freedom.net[pin]
                    cost -= prices.wire * _length(chip, nets[touched])
                    touched += 1
        _exchange(chip, nodes, centres, count)
        legal = _is_legal(chip, freedom, nodes, count)
        for node in nodes[: count * legal]:
            proxy.stamp_node(chip, change, node, 1.0)
            for pin in freedom.pins[freedom.first_pin[node] : freedom.first_pin[node + 1]]:
                if spots[pin] != proxy.spot_of(chip, change, pin):  # only then is the net routed anew
                    seen[freedom.net[pin]] = 2
        for net in nets[: touched * legal]:
            cost += prices.wire * _length(chip, net)
        for sign in (1.0, -1.0):
            for net in nets[:touched]:
                if seen[net] == 2:
                    proxy.stamp_net(chip, change, net, sign)
            if sign > 0:
                _exchange(chip, nodes, centres, count)
        for net in nets[:touched]:
            seen[net] = 0
        if legal and cost + _excess_cost(load, change, prices) <= -temperature * np.log(1 - uniform(stream)):
            _exchange(chip, nodes, centres, count)
            for entry in change.touched[1 : change.touched[0] + 1]:
                load[entry] += change.value[entry]


@leaf_kernel
def _propose(chip: Chip, freedom: _Freedom, nodes: np.ndarray, centres: np.ndarray, stream: np.ndarray) -> int:
    """A shift of one node, or a swap with the nearest of a few others that are as hard or soft."""
    node = nodes[0] = nodes[1] = freedom.movable[below(stream, len(freedom.movable))]
    nearest, reach = np.inf, 3 * 0.02 ** uniform(stream)
    for _ in range(60 if uniform(stream) < 0.25 else 0):
        other = freedom.movable[below(stream, len(freedom.movable))]
        distance = abs(chip.centre[other, 0] - chip.centre[node, 0]) + abs(chip.centre[other, 1] - chip.centre[node, 1])
        if other != node and chip.hard[other] == chip.hard[node] and distance < nearest:
            nodes[1], nearest = other, distance
    count = 1 + (nodes[1] != node)
    for slot in range(count):
        for axis in range(2):
            target = chip.centre[nodes[1 - slot], axis] + (count == 1) * reach * chip.pitch[axis] * (
                2 * uniform(stream) - 1
            )
            half = chip.half[nodes[slot], axis]
            centres[slot, axis] = max(half, min(target, freedom.canvas[axis] - half))
    return count


@leaf_kernel
def _exchange(chip: Chip, nodes: np.ndarray, centres: np.ndarray, count: int) -> None:
    for slot in range(count):
        for axis in range(2):
            chip.centre[nodes[slot], axis], centres[slot, axis] = centres[slot, axis], chip.centre[nodes[slot], axis]


@leaf_kernel
def _is_legal(chip: Chip, freedom: _Freedom, nodes: np.ndarray, count: int) -> bool:
    for node in nodes[:count]:
        for other in freedom.solids[: len(freedom.solids) * chip.hard[node]]:
            apart = other == node
            for axis in range(2):
                least = chip.half[node, axis] + chip.half[other, axis] + freedom.margin[node, axis]
                apart |= abs(chip.centre[node, axis] - chip.centre[other, axis]) >= least
            if not apart:
                return False
    return True


@leaf_kernel
def _length(chip: Chip, net: int) -> float:
    left, bottom, right, top = np.inf, np.inf, -np.inf, -np.inf
    for pin in range(chip.first[net], chip.first[net + 1]):
        node = np.uint64(chip.node[pin])
        x, y = chip.centre[node, 0] + chip.offset[pin, 0], chip.centre[node, 1] + chip.offset[pin, 1]
        left, bottom, right, top = min(left, x), min(bottom, y), max(right, x), max(top, y)
    return chip.weight[net] * (right - left + top - bottom)


@leaf_kernel
def _excess_cost(load: np.ndarray, change: Maps, prices: _Prices) -> float:
    total = 0.0
    for entry in change.touched[1 : change.touched[0] + 1]:
        kind = int(entry >= proxy.DENSITY * change.columns * change.rows)
        over = load[entry] - prices.threshold[kind]
        total += prices.excess[kind] * (
            _soft_excess(over + change.value[entry], prices.softness) - _soft_excess(over, prices.softness)
        )
    return total


@leaf_kernel
def _soft_excess(over: float, softness: float) -> float:
    return (over + np.sqrt(over * over + softness * softness / 4)) / 2


@leaf_kernel
def _clear(change: Maps) -> None:
    for entry in change.touched[1 : change.touched[0] + 1]:
        change.value[entry], change.is_touched[entry] = 0.0, False
    change.touched[0] = 0
