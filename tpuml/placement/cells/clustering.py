"""A design with its cells gathered into clusters, on which arrangements of the macros are cheap to try."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tpuml.core.runtime.kernels import kernel
from tpuml.placement.types import Design, Nets

_LARGEST_NET = 16
"""Nets with more pins say little about which cells belong together."""
_LARGEST_CLUSTER = 3
"""Times the mean area."""
_CLUSTERS_AS_MACROS = 128


class Clustered(NamedTuple):
    design: Design
    """It has the same nodes. One cell of each cluster stands for it, and the others are fixed without a place."""
    leader: np.ndarray
    """Each node's cluster; itself if it is no cell."""


def clustered(design: Design, count: int, random: np.random.Generator) -> Clustered:
    """Into about so many clusters, each within one region."""
    cells = design.movable & ~design.macro
    area = design.size.prod(axis=1)
    most = _LARGEST_CLUSTER * area[cells].sum() / count
    region = np.zeros(len(cells), np.int64) if design.region_of is None else design.region_of
    leader = np.arange(len(cells))
    leads = cells
    nets = design.nets._replace(offset=design.nets.offset * ~cells[design.nets.node, None])
    while (wanted := min(leads.sum() - count, leads.sum() // 2)) > 0:
        small = nets.select(leads[nets.node] & (np.diff(nets.first) <= _LARGEST_NET)[nets.of_pin])
        by_node = np.argsort(small.node, kind="stable")
        first = np.searchsorted(small.node[by_node], np.arange(len(cells) + 1))
        order = np.flatnonzero(leads)[np.argsort(area[leads] * random.uniform(0.7, 1, leads.sum()))]
        host = _hosts(small, first, small.of_pin[by_node], order, area, region, most, wanted)
        joined = host != np.arange(len(host))
        leader = host[leader]
        leads = leads & ~joined
        nets = _distinct(nets._replace(node=host[nets.node]), cells)
        if joined.sum() < wanted / 10:
            break
    gone = cells & ~leads
    coarse = replace(
        design,
        size=np.where(leads[:, None], np.sqrt(area)[:, None], design.size),
        position=np.where(gone[:, None], np.nan, design.position),
        fixed=design.fixed | gone,
        nets=_merged(nets),
    )
    return Clustered(coarse, leader)


def as_macros(design: Design, random: np.random.Generator) -> Design:
    """A design of macros alone, to which each cluster of cells is one more, and in which fixed pins count.

    A cluster has half its cells' area: they can fill any gap, which a square of whole grid cells cannot.
    """
    coarse = clustered(design, _CLUSTERS_AS_MACROS, random).design
    is_cluster = coarse.movable & ~design.macro
    shrunk = (coarse.size * np.sqrt(0.5) - design.halo).clip(0, (design.core[2:] - design.core[:2]) / 2)
    size = np.where(is_cluster[:, None], shrunk, design.size)
    return replace(coarse, size=size, macro=coarse.movable, macros_only=True, count_fixed=True)


@kernel
def _hosts(
    nets: Nets,
    first: np.ndarray,
    nets_of: np.ndarray,
    order: np.ndarray,
    area: np.ndarray,
    region: np.ndarray,
    most: float,
    wanted: int,
) -> np.ndarray:
    """Each cell in turn joins the neighbour that it is most tied to for their area, whose area grows."""
    host = np.arange(len(area))
    is_host = np.zeros(len(area), np.bool_)
    tie = np.zeros(len(area))
    for cell in order:
        if is_host[cell] or wanted == 0:
            continue
        chosen = -1
        best = 0.0
        for is_counted in (False, True):
            for net in nets_of[first[cell] : first[cell + 1]]:
                for pin in range(nets.first[net], nets.first[net + 1]):
                    other = host[nets.node[pin]]
                    if not is_counted:
                        tie[other] += nets.weight[net] / (nets.first[net + 1] - nets.first[net] - 1)
                        continue
                    joint = area[cell] + area[other]
                    if other != cell and region[other] == region[cell] and joint <= most and tie[other] > best * joint:
                        best = tie[other] / joint
                        chosen = other
                    tie[other] = 0
        if chosen >= 0:
            host[cell] = chosen
            is_host[chosen] = True
            area[chosen] += area[cell]
            wanted -= 1
    return host


def _distinct(nets: Nets, cells: np.ndarray) -> Nets:
    """With one pin of each cluster on a net."""
    kept = ~cells[nets.node]
    kept[np.unique(nets.of_pin * len(cells) + nets.node, return_index=True)[1]] = True
    return nets.select(kept)


def _merged(nets: Nets) -> Nets:
    """Nets with the same pins as one heavier net."""
    random = np.random.default_rng(0)
    marks = random.random(nets.node.max(initial=0) + 1)[nets.node] * (1 + np.sin(nets.offset @ [1, np.pi]) / 2)
    keys = np.bincount(nets.of_pin, np.round(marks * 2**40), len(nets.weight))
    _, kept, same = np.unique(keys, return_index=True, return_inverse=True)
    weight = np.zeros_like(nets.weight)
    weight[kept] = np.bincount(same, nets.weight, len(kept))
    return nets._replace(weight=weight).without_weightless()
