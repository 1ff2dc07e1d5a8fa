"""Annealing on Circuit Training's proxy cost. Hard macros stay legal throughout."""

import numpy as np

from tpuml.core.runtime import kernels
from tpuml.core.runtime.process import cores
from tpuml.core.runtime.supervisor import Budget, Supervisor
from tpuml.placement import shapes
from tpuml.placement.macros.proxy_moves import Freedom, Price, Prices, sweep
from tpuml.placement.metrics import congestion, proxy
from tpuml.placement.metrics.proxy import Chip
from tpuml.placement.metrics.wirelength import hpwl
from tpuml.placement.types import Placement

_STAGES = 200
_CHAINS = 2
_MOVES_PER_NODE = 3000
_MOST_MOVES = 4e6
_HOT = 2e-2
_COLD = 5e-4
"""Temperatures, times the number of movable nodes."""
_SOFT = 0.2
_SHARP = 0.01


def refine(placement: Placement, seed: int, supervisor: Supervisor, max_congestion: float | None = None) -> Placement:
    """A placement of lower proxy cost, or the same. Its RUDY peak stays within the limit, or else does not rise."""
    if supervisor.stopped:
        return placement
    chains = cores() if supervisor.watch.limit else _CHAINS
    results = supervisor.run(
        lambda stream: _chain(placement, stream, supervisor, max_congestion), kernels.streams(chains, seed)
    )
    return min([placement, *results], key=lambda result: proxy.costs(result, hpwl(result)).proxy_cost)


def _chain(placement: Placement, stream: np.ndarray, supervisor: Supervisor, limit: float | None) -> Placement:
    design = placement.design
    chip, change = proxy.chip(placement)
    pins = np.argsort(chip.node, kind="stable")
    freedom = Freedom(
        movable=np.flatnonzero(design.movable),
        solids=np.flatnonzero(chip.hard),
        margin=design.margin,
        barred=np.concatenate([shapes.NO_BOXES, *(area.boxes for area in design.areas)]) - np.tile(design.core[:2], 2),
        canvas=design.core[2:] - design.core[:2],
        first_pin=np.searchsorted(chip.node[pins], np.arange(len(chip.centre) + 1)),
        pins=pins,
        net=np.repeat(np.arange(len(chip.weight)), np.diff(chip.first)),
        upright=np.ones_like(chip.centre),
    )
    proxy.stamp_all(chip, change)
    load = change.value.copy()
    budget = Budget(supervisor, _STAGES, until=0.97)
    moves = 1 + int(min(_MOVES_PER_NODE * len(freedom.movable), _MOST_MOVES) / _STAGES / (5 if budget.is_timed else 1))
    peak = congestion.of(placement) if limit else 0.0
    while budget.remains:
        routes, density = np.split(load, [proxy.DENSITY * change.columns * change.rows])
        prices = Prices(
            wire=1 / proxy.wire_unit(placement),
            congestion=_price(proxy.top(routes, proxy.CONGESTED_SHARE), 1),
            density=_price(proxy.top(density, proxy.DENSE_SHARE), proxy.DENSITY_FACTOR),
            softness=_SOFT * (_SHARP / _SOFT) ** budget.progress,
        )
        temperature = _HOT * (_COLD / _HOT) ** budget.progress / len(freedom.movable)
        centre_before = chip.centre.copy()
        load_before = load.copy()
        sweep(chip, freedom, load, change, prices, moves, temperature, stream)
        if limit and (reached := congestion.of(_moved(placement, chip))) > max(limit, peak):
            chip.centre[:] = centre_before
            load[:] = load_before
        elif limit:
            peak = reached
        budget.advance()
    return _moved(placement, chip)


def _price(top: np.ndarray, factor: float) -> Price:
    return Price(threshold=float(top.min()), rate=proxy.WEIGHT * (factor / len(top)))


def _moved(placement: Placement, chip: Chip) -> Placement:
    design = placement.design
    position = np.where(design.movable[:, None], chip.centre - chip.half + design.core[:2], placement.position)
    return Placement(design, position, placement.orientation)
