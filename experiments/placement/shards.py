"""Write the shipped placer's training data: generated circuits, and the six training circuits."""

import sys

from experiments.placement import circuits
from tpuml import placement

if __name__ == "__main__":
    listed = list(map(circuits.paper_nodes, circuits.LISTED))
    real = [*listed, *map(circuits.macros, circuits.TRAINING)]
    train = [*placement.generate("floorplan", count=100, seed=1), *real, *listed, *listed]
    valid = [*listed, *placement.generate("floorplan", size=240, count=5, seed=2)]
    placement.prepare(train, sys.argv[1], valid=valid, episodes=2, progress=True)
