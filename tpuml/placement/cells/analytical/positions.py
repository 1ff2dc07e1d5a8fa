"""Between a system's positions and the design's."""

import numpy as np

from tpuml.placement.cells.analytical.system import System
from tpuml.placement.types import Design


def centred(system: System, random: np.random.Generator) -> np.ndarray:
    """The nodes in the middle of where they may be, and the fillers anywhere."""
    share = random.random(system.low.shape)
    nodes = len(system.frame.nodes)
    share[:nodes] = random.normal(0.5, 0.001, (nodes, 2))
    return system.low + share * (system.high - system.low)


def corners(design: Design, system: System, position: np.ndarray) -> np.ndarray:
    """Of all the design's nodes."""
    nodes, origin, pitch, _ = system.frame
    size = design.size[nodes]
    result = design.position.copy()
    result[nodes] = np.clip(origin + position[: len(nodes)] * pitch - size / 2, origin, design.core[2:] - size)
    return result


def put(design: Design, system: System, position: np.ndarray, corners: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The positions, with the chosen nodes of the design at their corners."""
    nodes, origin, pitch, _ = system.frame
    centres = ((corners + design.size / 2 - origin) / pitch)[nodes]
    return np.concatenate([np.where(chosen[nodes, None], centres, position[: len(nodes)]), position[len(nodes) :]])
