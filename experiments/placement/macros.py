"""Macro HPWL of ChiPFormer's 256 nodes of ibm01 to ibm04: `rollouts`, `annealing` or `finetuning`.

`all-macros` and `originals` take all real macros instead.
"""

import shutil
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax

from experiments import tables
from experiments.data import OUT
from experiments.placement import circuits
from tpuml import configure_process, placement
from tpuml.core.store.model_file import Model
from tpuml.placement.macros.netlist import extract, to_placement
from tpuml.placement.policy import features, ordering, sampling, trained
from tpuml.placement.policy.layouts import from_cells
from tpuml.placement.settings import Network


def row(name: str, designs: list[placement.Design], place: Callable[[placement.Design], placement.Placement]) -> None:
    verdicts = [placement.score(place(design)) for design in designs]
    assert all(verdict.legal for verdict in verdicts)
    lengths = [verdict.macro_hpwl / 1e5 for verdict in verdicts]
    tables.row(name, *lengths, tables.geometric_mean(lengths), digits=3)


def upright_greedy(design: placement.Design, in_paper_order: bool = False) -> placement.Placement:
    netlist = extract(design)
    gridded = features.on_grid(netlist, Network(), order=ordering.paper_order(netlist) if in_paper_order else None)
    cells = next(sampling.rollouts(Network(), None, gridded, 0, range(1)))
    return to_placement(design, from_cells(netlist, gridded, cells))


def untrained(design: placement.Design) -> Model:
    """The shipped network with fresh weights in its policy."""
    shipped, network = trained.load()
    episode = features.on_grid(extract(design), network).episode
    fresh = jax.device_get(jax.jit(lambda: sampling.init(network, episode, jax.random.key(0)))())
    return replace(shipped, weights={**shipped.weights, "policy": fresh})


def finetuning(designs: list[placement.Design]) -> None:
    shutil.rmtree(OUT / "finetune", ignore_errors=True)
    for start, rollouts in (("pretrained", 300), ("random", 300), ("pretrained", 2000)):  # the last continues the first

        def tune(design: placement.Design, start: str = start, rollouts: int = rollouts) -> placement.Placement:
            settings = replace(placement.FINETUNING_PRESETS["default"], rollouts=rollouts)
            return placement.finetune(
                design, OUT / "finetune" / start / design.name, settings, from_scratch=start == "random"
            )

        row(f"`finetune`, {rollouts:,} rollouts, from {start} weights", designs, tune)


def originals() -> None:
    """All macros of the original circuits, whose pins lie on the macros' edges."""
    designs = [placement.read(circuits.original(name), macros_only=True) for name in circuits.REPORTED]
    tables.header("macro HPWL, 1e5", *circuits.REPORTED, "geometric mean")
    row("greedy, without mirroring", designs, upright_greedy)
    ways: dict[str, dict[str, Any]] = {
        "greedy": {"policy": "greedy"},
        "untrained": {"model": untrained(designs[0])},
        "learned": {},
    }
    for name, way in ways.items():
        row(f"{name}, one rollout", designs, partial(placement.solve, samples=1, refine=False, **way))
    for name in ("greedy", "learned"):
        row(f"{name}, annealed for a second", designs, partial(placement.solve, samples=1, time_limit=1, **ways[name]))


def main(table: str, *models: str) -> None:
    designs = [(circuits.macros if table == "all-macros" else circuits.paper_nodes)(name) for name in circuits.REPORTED]
    tables.header("macro HPWL, 1e5", *circuits.REPORTED, "geometric mean")
    if table == "rollouts":
        row("greedy, ChiPFormer's order", designs, partial(upright_greedy, in_paper_order=True))
        row(
            "`--policy greedy`",
            designs,
            lambda design: placement.solve(design, policy="greedy", samples=1, refine=False),
        )
        for name, model in {
            "untrained": untrained(designs[0]),
            "shipped": None,
            **{own: own for own in models},
        }.items():
            row(
                f"one rollout, {name}",
                designs,
                lambda d, model=model: placement.solve(d, model=model, samples=1, refine=False),
            )
    elif table == "finetuning":
        finetuning(designs)
    else:
        row("defaults", designs, placement.solve)
    if table == "annealing":
        row("defaults, from `--policy greedy`", designs, lambda design: placement.solve(design, policy="greedy"))
        row("`--time-limit 60`", designs, lambda design: placement.solve(design, time_limit=60))


if __name__ == "__main__":
    configure_process()
    originals() if sys.argv[1] == "originals" else main(*sys.argv[1:])
