"""Write the shipped placer's training data: generated circuits, and pieces of the six training circuits."""

import sys
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from experiments.placement import circuits
from tpuml import placement
from tpuml.placement.cells import clustering
from tpuml.placement.generating import on_edges
from tpuml.placement.macros.netlist import as_design, extract
from tpuml.placement.policy import ordering

SIZES = (60, 120, 180, 250, 250, 250, 370)
EDGE_PINS = 0.75
"""The share of pieces that get pins on their edges. The rebuilt circuits have all pins at the centres."""


def piece(whole: placement.Design, count: int, random: np.random.Generator) -> placement.Design:
    """Some of the large macros and a random growth from them, with their nets, on a canvas about as full."""
    netlist = extract(whole)
    tied = ordering.ties(netlist)
    area = netlist.size.prod(axis=1)
    is_first = (area > 8 * np.median(area)) & (random.random(len(area)) < count / len(area))
    merit = 1e-3 * random.random(len(area)) + 5 * is_first
    kept = np.zeros(len(area), bool)
    for _ in range(min(count, len(area))):
        macro = np.where(kept, -1, merit * random.random(len(area))).argmax()
        kept[macro] = True
        merit[tied[[macro]].indices] += 0.3 * random.random()
    nets = whole.nets.select(whole.macro[whole.nets.node])
    node = (np.cumsum(whole.macro) - 1)[nets.node]
    nets = nets._replace(node=(np.cumsum(kept) - 1)[node]).select(kept[node])
    size = netlist.size[kept]
    if random.random() < EDGE_PINS:
        nets = nets._replace(offset=on_edges(size[nets.node], random))
    side = max(np.sqrt(area[kept].sum() / random.uniform(0.3, 0.58)), 1.4 * size.max())
    return replace(as_design(netlist._replace(size=size, canvas=np.array([side, side]))), nets=nets)


def designs(rounds: int, seed: int) -> Iterator[placement.Design]:
    """Each round has six real pieces, three sets of memories, two floorplans, and a chip with clustered cells."""
    random = np.random.default_rng(seed)
    real = list(map(circuits.macros, circuits.TRAINING))

    def generated(family: str) -> placement.Design:
        own = next(placement.generate(family, int(random.choice(SIZES)), seed=int(random.integers(2**32))))
        return replace(own, macros_only=True, count_fixed=random.random() < 0.4)

    for number in range(rounds):
        chip = next(placement.generate("mixed", int(random.integers(20, 120)), seed=int(random.integers(2**32))))
        found = [piece(whole, random.choice(SIZES), random) for whole in real]
        found += map(generated, ("memories",) * 3 + ("floorplan",) * 2)
        found.append(clustering.as_macros(chip, random))
        for index, design in enumerate(found):
            if len(extract(design).weight):
                yield replace(design, name=f"circuit-{number}-{index}")


if __name__ == "__main__":
    placement.prepare(designs(80, seed=1), sys.argv[1], valid=designs(6, seed=2), episodes=0, progress=True)
