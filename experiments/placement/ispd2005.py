"""ChiPFormer's protocol: pretrain on three groups of circuits, then test and fine-tune on the fourth.

    python -m experiments.placement.ispd2005 FOLDER GROUP

FOLDER holds NAME/NAME.aux for the eight ISPD2005 circuits and ibm01 to ibm04. ChiPFormer's lists of nodes are found
through `TPUML_DATA`.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from experiments import tables
from experiments.data import OUT
from experiments.placement import circuits
from tpuml import configure_process, placement

GROUPS = {group: (f"adaptec{group}", f"bigblue{group}", f"ibm0{group}") for group in "1234"}
IO_BLOCKS = {
    "adaptec1": ([(72, 432)], 10_000, 459),
    "bigblue1": ([(72, 432)], 10_000, 459),
    "adaptec2": ([(192, 576), (96, 576)], 14_000, 616),
}
"""The sizes, either way round, of the terminals that stay fixed; and the canvas's side and offset."""
LISTED = {"bigblue2": 256, "bigblue4": 1024}
ORDER_BONUSES = {"bigblue3": (100_000.0, 1e-6)}


def as_in_paper(aux: Path) -> placement.Design:
    """A circuit with the paper's nodes and square canvas. Fixed I/O blocks pull, but do not block."""
    name = aux.stem
    if name.startswith("ibm"):
        return circuits.on_square(circuits.first_ordered(aux, circuits.listed(aux)))
    whole = placement.read(aux)
    shapes, side, offset = IO_BLOCKS.get(name, ([], None, 0))
    terminals = [node for node in np.flatnonzero(whole.fixed) if tuple(sorted(whole.size[node])) not in shapes]
    names = circuits.listed(aux)[: LISTED[name]] if name in LISTED else [whole.names[node] for node in terminals]
    design = circuits.with_nodes(aux, names, count_fixed=name in IO_BLOCKS)
    design = replace(design, order_bonus=ORDER_BONUSES.get(name, design.order_bonus))
    return circuits.on_square(design, side or (design.position + design.size)[design.macro].max(), offset)


def main(folder: Path, group: str) -> None:
    designs = {name: as_in_paper(folder / name / f"{name}.aux") for names in GROUPS.values() for name in names}
    work = OUT / "ispd2005" / group
    unseen = GROUPS[group]
    if not (work / "shards").exists():
        placement.prepare(
            [design for name, design in designs.items() if name not in unseen],
            work / "shards",
            episodes=500,
            expert="wire-mask",
            progress=True,
        )
    model = placement.train(work / "shards", work / "run", placement.PRESETS["paper"], progress=True)
    tables.header("macro HPWL, 1e5", "1 rollout", "300", "2,000")
    for name in unseen:
        results = [placement.solve(designs[name], model=model, samples=1, refine=False)]
        for rollouts in (300, 2000):
            tuning = replace(placement.FINETUNING_PRESETS["paper"], rollouts=rollouts)
            results.append(placement.finetune(designs[name], work / name, tuning, model=model, progress=True))
        tables.row(name, *(placement.score(result).macro_hpwl / 1e5 for result in results))


if __name__ == "__main__":
    configure_process()
    main(Path(sys.argv[1]), sys.argv[2])
