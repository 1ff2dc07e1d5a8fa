"""Global placements in the making, and the steps that the flow takes with one."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tpuml.core.runtime.supervisor import Supervisor
from tpuml.placement import orientations, recasting
from tpuml.placement.cells import clustering
from tpuml.placement.cells.analytical import descent, positions, system
from tpuml.placement.cells.analytical.descent import Stage
from tpuml.placement.cells.analytical.system import System
from tpuml.placement.types import Design, Placement, X, Y

_CELLS_PER_CLUSTER = 16
_FEWEST_CLUSTERS = 2000
_CLUSTER_COARSENESS = 1.4
_WASTE = 1.0
"""Of a typical cell's width, at each end of a stretch of row."""


class Draft(NamedTuple):
    """Its nodes may still overlap."""

    placement: Placement
    system: System
    position: np.ndarray
    """Of the system's nodes, of which only the fillers' count."""
    inflation: np.ndarray
    """Factors on the cells' areas, which thin out congested places."""
    held: np.ndarray
    """The macros that have their final places."""


def centred(design: Design, coarseness: float, random: np.random.Generator) -> Draft:
    """All movable nodes in the middle."""
    charged = system.build(design, coarseness)
    position = positions.centred(charged, random)
    orientation = np.where(design.movable, orientations.UPRIGHT, design.orientation).astype(np.int8)
    placement = Placement(design, positions.corners(design, charged, position), orientation)
    return Draft(placement, charged, position, np.ones(len(orientation)), np.zeros(len(orientation), bool))


def gains_from_clusters(design: Design) -> bool:
    return int(np.count_nonzero(design.movable & ~design.macro)) > 2 * _FEWEST_CLUSTERS


def from_clusters(
    design: Design, coarseness: float, stage: Stage, random: np.random.Generator, supervisor: Supervisor
) -> Draft:
    """Clusters of the cells go through a stage from the middle, and each cell then lies somewhere in its own."""
    cells = design.movable & ~design.macro
    coarse, leader = clustering.clustered(design, max(_FEWEST_CLUSTERS, cells.sum() // _CELLS_PER_CLUSTER), random)
    draft = centred(coarse, _CLUSTER_COARSENESS, random)
    draft = spread(draft._replace(system=system.as_stiff_as(draft.system, design, coarse)), stage, supervisor)
    inside = random.random(design.size.shape) * (coarse.size[leader] - design.size)
    placement = replace(draft.placement, design=design, position=draft.placement.position[leader] + inside)
    orientation = np.where(cells, orientations.UPRIGHT, placement.orientation).astype(np.int8)
    return regridded(draft._replace(placement=replace(placement, orientation=orientation)), coarseness)


def regridded(draft: Draft, coarseness: float) -> Draft:
    """Once all macros are held, they are blocks, a little wider for the sites that go to waste beside them."""
    design = draft.placement.design
    if design.standard_cells.any() and np.array_equal(draft.held, design.macro):
        waste = _WASTE * design.size[design.standard_cells, X].mean()
        design = recasting.holding(recasting.started_at(draft.placement), design.macro)
        design = replace(design, halo=(design.halo[X] + waste, design.halo[Y]))
    charged = system.build(design, coarseness, draft.placement.position)
    position = positions.centred(charged, np.random.default_rng(0))
    return draft._replace(
        system=charged, position=positions.with_fillers_of(position, charged, draft.position, draft.system)
    )


def with_nodes(draft: Draft, placement: Placement, nodes: np.ndarray, hold: bool = False) -> Draft:
    """With these nodes where a placement has them, and the macros among them facing its way."""
    own = draft.placement
    position = np.where(nodes[:, None], placement.position, own.position)
    orientation = np.where(nodes & own.design.macro, placement.orientation, own.orientation)
    held = nodes & own.design.macro & hold
    return draft._replace(placement=replace(own, position=position, orientation=orientation), held=held)


def spread(draft: Draft, stage: Stage, supervisor: Supervisor) -> Draft:
    placement = draft.placement
    design = placement.design
    nodes = draft.system.frame.nodes
    charged = system.grown(draft.system, draft.inflation[nodes] * (1 + stage.slack) - 1)
    if placement.orientation[nodes].any():
        charged = system.facing(charged, placement.orientation)
    position = positions.put(design, charged, draft.position, placement.position)
    held = np.pad(draft.held[nodes], (0, len(position) - len(nodes)))
    position = descent.spread(charged, position, stage, supervisor, held)
    corners = np.where(draft.held[:, None], placement.position, positions.corners(design, charged, position))
    return draft._replace(placement=replace(placement, position=corners), position=position)
