"""Choosing which way each node faces, once everything has a place."""

from dataclasses import replace

import numpy as np

from tpuml.placement import orientations
from tpuml.placement.metrics.wirelength import boxes, spans
from tpuml.placement.types import Placement, X


def best_mirrored(placement: Placement) -> Placement:
    """Each macro mirrored along any axis on which that shortens its nets, as far as its symmetry allows."""
    design = placement.design
    orientation = placement.orientation.copy()
    nets = design.nets.select(~np.isnan(placement.position[design.nets.node, 0]))
    pins = placement.pin_positions(nets)
    net = nets.of_pin
    by_node = np.argsort(nets.node, kind="stable")
    first = np.searchsorted(nets.node[by_node], np.arange(len(orientation) + 1))
    allowed = design.may_mirror
    for node in np.flatnonzero(design.macro & (np.bincount(nets.node, nets.offset.any(axis=1), len(orientation)) > 0)):
        own = by_node[first[node] : first[node + 1]]
        touched = np.unique(net[own])
        degree = nets.first[touched + 1] - nets.first[touched]
        starts = np.cumsum(degree) - degree
        rows = np.arange(degree.sum()) + np.repeat(nets.first[touched] - starts, degree)
        mirrored = np.where(
            nets.node[rows, None] == node, 2 * placement.position[node] + design.size[node] - pins[rows], pins[rows]
        )
        before = nets.weight[touched] @ spans(pins[rows], starts)
        after = nets.weight[touched] @ spans(mirrored, starts)
        better = (after < before) & allowed[node]
        pins[rows] = np.where(better, mirrored, pins[rows])
        orientation[node] ^= orientations.of_mirrors(better)
    return replace(placement, orientation=orientation)


def worth_turning(placement: Placement) -> np.ndarray:
    """The macros whose nets would be shorter if they turned about their centres, and were then mirrored."""
    design = placement.design
    fits = np.all(placement.size[:, ::-1] <= design.core[2:] - design.core[:2], axis=1)
    chosen = design.may_turn & fits
    nets = design.nets.select(~np.isnan(placement.position[design.nets.node, 0]))
    others = nets.select(~design.macro[nets.node], least=0)
    degree = np.diff(others.first)
    middle = np.column_stack([np.bincount(others.of_pin, at, len(degree)) for at in placement.pin_positions(others).T])
    towards = (middle / np.maximum(degree, 1)[:, None])[nets.of_pin] - (placement.position + placement.size / 2)[
        nets.node
    ]
    weight = (nets.weight * (degree > 0))[nets.of_pin]

    def distance(offset: np.ndarray) -> np.ndarray:
        """From each node's pins to the middles of their nets, with its best mirroring."""
        each = [
            [np.bincount(nets.node, weight * abs(towards - sign * offset)[:, axis], len(chosen)) for sign in (1, -1)]
            for axis in range(2)
        ]
        return np.min(each, axis=1).sum(axis=0)

    offset = placement.pin_offsets(nets)
    return chosen & (distance(offset[:, ::-1]) < distance(offset))


def cells_mirrored(placement: Placement) -> Placement:
    """Each standard cell mirrored in x if that draws its pins towards the nets whose ends they are."""
    design = placement.design
    nets = design.nets.select(~np.isnan(placement.position[design.nets.node, X]))
    is_cell = design.standard_cells & design.may_mirror[:, X]
    if not nets.offset[is_cell[nets.node], X].any():
        return placement
    x = placement.pin_positions(nets)[:, X] - is_cell[nets.node] * placement.pin_offsets(nets)[:, X]
    low, high = (edge[nets.of_pin] for edge in boxes(x, nets.first[:-1]))
    outwards = (x == high) * 1.0 - (x == low)
    excess = np.bincount(nets.node, nets.weight[nets.of_pin] * outwards * nets.offset[:, X], len(is_cell))
    orientation = np.where(is_cell, orientations.MIRROR_X * (excess > 0), placement.orientation)
    return replace(placement, orientation=orientation.astype(np.int8))
