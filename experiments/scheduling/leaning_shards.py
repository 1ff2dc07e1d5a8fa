"""Write the data of the shipped scheduler's last two stages, in which wide and large graphs weigh more."""

import sys
from pathlib import Path

from tpuml import scheduling

FAMILIES = {
    "mixed": (300, 700),
    "jobshop": (980, 60),
    "layered": (1000, 80),
    "erdos-renyi": (1000, 80),
    "block-model": (1000, 80),
    "queries": (1000, 60),
}
"""Size and count."""

if __name__ == "__main__":
    tpch, graphs, shards = map(Path, sys.argv[1:])
    for family, (size, count) in FAMILIES.items():
        for problem in scheduling.generate(family, size, count, seed=3):
            scheduling.write(problem, graphs / family / f"{problem.name}.json")
    scheduling.prepare([graphs, tpch, tpch, tpch], shards, encodings=False)
