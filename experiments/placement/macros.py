"""The shipped placer on circuits that it was not trained on: `originals`, `others` or `rebuilt`."""

import shutil
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from experiments import tables
from experiments.data import OUT, data
from experiments.placement import circuits, ten_gates
from experiments.untrained import untrained
from tpuml import configure_process, placement
from tpuml.core.store.shards import Shards
from tpuml.placement.learn.training import objective_for
from tpuml.placement.policy import trained

WORK = OUT / "place"
ORDERS = 8
"""One rollout changes by several percent with the order of the nodes in the file, so a cell is a mean over orders."""
OTHERS = {"ami33": "mcnc/ami33/ami33.blocks", "n100": "gsrc/n100/n100.hardblocks", "n300": "gsrc/n300/n300.hardblocks"}


def reordered(design: placement.Design, seed: int) -> placement.Design:
    """The same design with its nodes in another order; with seed 0, in the file's."""
    order = np.random.default_rng(seed).permutation(len(design.names)) if seed else np.arange(len(design.names))
    by_node = {name: getattr(design, name)[order] for name in ("size", "position", "orientation", "fixed", "blocks")}
    nets = design.nets._replace(node=np.argsort(order)[design.nets.node])
    return replace(design, **by_node, macro=design.macro[order], names=[design.names[own] for own in order], nets=nets)


class Table:
    def __init__(self, designs: dict[str, placement.Design]) -> None:
        self.designs = list(designs.values())
        tables.header("macro HPWL, 1e5", *designs, "geometric mean")

    def row(self, name: str, place: Callable[..., placement.Placement], repeats: int = 1) -> None:
        def length(design: placement.Design, seed: int) -> float:
            verdict = placement.score(place(reordered(design, seed), seed=seed))
            assert verdict.legal
            return verdict.macro_hpwl / 1e5

        lengths = [np.mean([length(design, seed) for seed in range(repeats)]) for design in self.designs]
        tables.row(name, *lengths, tables.geometric_mean(lengths), digits=3)


def policies() -> dict[str, dict[str, Any]]:
    shards = Shards(WORK / "shards")
    objective = objective_for(shards, placement.PRESETS["default"])
    objective.token_weights = trained.load()[0].weights["token"]
    return {
        "`--policy greedy`": {"policy": "greedy"},
        "ten constant gates on masks": {"model": ten_gates.stored(shards, WORK / "ten-gates.safetensors")},
        "the planner, untrained": {"model": untrained(objective)},
        "the planner with constant gates": {"model": WORK / "constant"},
        "the shipped planner": {},
    }


def compared(designs: dict[str, placement.Design]) -> None:
    ways = policies()
    table = Table(designs)
    for name, way in ways.items():
        table.row(f"one rollout: {name}", partial(placement.solve, samples=1, refine=False, **way), ORDERS)
    for name in ("`--policy greedy`", "the shipped planner"):
        table.row(f"annealed for a second, from {name}", partial(placement.solve, time_limit=1, **ways[name]), ORDERS)


def originals() -> None:
    compared({name: placement.read(circuits.original(name), macros_only=True) for name in circuits.REPORTED})


def others() -> None:
    """Floorplans with 15% of white space or little more, unlike any in training."""
    compared(
        {
            name: placement.read(data("placement", path), macros_only=True, count_fixed=True)
            for name, path in OTHERS.items()
        }
    )


def rebuilt() -> None:
    """What more work adds, on ChiPFormer's 256 nodes; and the defaults on all macros."""
    table = Table({name: circuits.paper_nodes(name) for name in circuits.REPORTED})
    shutil.rmtree(WORK / "finetune", ignore_errors=True)

    def tuned(design: placement.Design, seed: int, from_scratch: bool) -> placement.Placement:
        return placement.finetune(
            design, WORK / "finetune" / f"{design.name}-{from_scratch}", from_scratch=from_scratch
        )

    table.row("`--policy greedy`", partial(placement.solve, policy="greedy", samples=1, refine=False), ORDERS)
    table.row("one rollout", partial(placement.solve, samples=1, refine=False), ORDERS)
    table.row("the best of 300", partial(placement.solve, samples=300, refine=False))
    table.row("`finetune`, 300 rollouts", partial(tuned, from_scratch=False))
    table.row("the same, `--from-scratch`", partial(tuned, from_scratch=True))
    table.row("annealed, defaults", placement.solve)
    table.row("the same from `--policy greedy`", partial(placement.solve, policy="greedy"))
    Table({name: circuits.macros(name) for name in circuits.REPORTED}).row("all macros, defaults", placement.solve)


if __name__ == "__main__":
    configure_process()
    {"originals": originals, "others": others, "rebuilt": rebuilt}[sys.argv[1]]()
