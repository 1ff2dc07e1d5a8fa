"""Choosing which way each macro faces, once everything has a place."""

from dataclasses import replace

import numpy as np

from tpuml.placement import orientations
from tpuml.placement.metrics.wirelength import spans
from tpuml.placement.types import Placement


def best_mirrored(placement: Placement) -> Placement:
    """Each macro mirrored along any axis on which that shortens its nets, as far as its symmetry and tracks allow."""
    design = placement.design
    orientation = placement.orientation.copy()
    nets = design.nets.select(~np.isnan(placement.position[design.nets.node, 0]))
    pins = placement.pin_positions(nets)
    net = nets.of_pin
    by_node = np.argsort(nets.node, kind="stable")
    first = np.searchsorted(nets.node[by_node], np.arange(len(orientation) + 1))
    allowed = design.may_mirror & (
        np.isclose(design.tracks.phase, design.tracks.mirrored_phase) if design.tracks else True
    )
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
