"""ChiPFormer on ibm01 to ibm04, which it is not trained on.

python -m experiments.placement.published prepare|rollouts|finetuning|chips FOLDER EXPERT
"""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from experiments import tables
from experiments.placement import circuits
from experiments.untrained import untrained
from tpuml import configure_process, placement
from tpuml.core.store.model_file import Model
from tpuml.core.store.shards import Shards
from tpuml.placement.learn.training import objective_for
from tpuml.placement.macros.netlist import extract, to_placement
from tpuml.placement.policy import features, sampling, trained
from tpuml.placement.policy.layouts import from_cells

EPISODES = {"wire-mask": 500, "anneal": 30}
"""Of each circuit. The paper has 500; an anneal takes many times as long as a rollout of the rule."""
ROLLOUTS = 300
FEW = 16
FINETUNING = replace(placement.FINETUNING_PRESETS["paper"], rollouts=ROLLOUTS)
FINETUNING_AFTER_CPU = replace(
    FINETUNING, episodes=1, learning_rate=1e-2, horizon=48, wire_factor=10, entropy_floor=0.1
)
"""For a model from `chipformer-cpu.toml`, with far less work than the paper's. Chosen on ibm06, 11 and 12."""


def prepare(folder: Path, expert: str) -> None:
    designs = map(circuits.as_published, circuits.LISTED)
    placement.prepare(designs, folder / "shards", episodes=EPISODES[expert], expert=expert, progress=True)


def models(folder: Path) -> dict[str, Model]:
    """The run's model, and the one that it began as."""
    model, _ = trained.load(folder / "run")
    objective = objective_for(Shards(folder / "shards"), model.parsed(placement.Settings, model.settings))
    objective.token_weights = model.weights["token"]
    return {"trained": model, "untrained": untrained(objective)}


def judged(result: placement.Placement) -> placement.Score:
    verdict = placement.score(result)
    assert verdict.legal
    return verdict


def lengths(design: placement.Design, model: Model | None, count: int) -> np.ndarray:
    """The macro HPWL of a model's rollouts, the likeliest first; or without one, of the wire-mask rule's."""
    network = trained.load(model)[1] if model else placement.PRESETS["paper"].network
    netlist = extract(design)
    gridded = features.on_grid(netlist, network)
    policy = None
    if model:
        token = sampling.circuit_token(model.weights["token"], network, netlist, gridded.order)
        policy = sampling.Learned(model.weights["policy"], token)
    drawn = sampling.rollouts(network, policy, gridded, 0, range(count))
    return np.array([judged(to_placement(design, from_cells(netlist, gridded, cells))).macro_hpwl for cells in drawn])


def header(title: str) -> None:
    tables.header(title, *circuits.REPORTED, "geometric mean")


def row(name: str, by_circuit: Sequence[float], unit: float = 1e5) -> None:
    tables.row(name, *np.divide([*by_circuit, tables.geometric_mean(by_circuit)], unit))


def rollouts(folder: Path, expert: str) -> None:
    designs = list(map(circuits.as_published, circuits.REPORTED))
    header("macro HPWL, 1e5")
    for name, model in {**models(folder), "wire-mask rule": None}.items():
        count = ROLLOUTS if expert == "wire-mask" and name != "untrained" else FEW
        found = np.array([lengths(design, model, count) for design in designs])
        row(f"{name}, one rollout: the mean of {count - 1} drawn", found[:, 1:].mean(axis=1))
        row(f"{name}, the likeliest rollout", found[:, 0])
        row(f"{name}, the best of {count}", found.min(axis=1))


def finetuning(folder: Path, expert: str) -> None:
    model, _ = trained.load(folder / "run")
    settings = FINETUNING_AFTER_CPU if model.settings["episodes"] == 1 else FINETUNING
    best = []
    afterwards = []
    for name in circuits.REPORTED:
        design = circuits.as_published(name)
        best.append(judged(placement.finetune(design, folder / name, settings, model=model)).macro_hpwl)
        afterwards.append(lengths(design, trained.load(folder / name)[0], FEW)[1:].mean())
    header("macro HPWL, 1e5")
    row(f"fine-tuned, the best of {ROLLOUTS}", best)
    row(f"fine-tuned, one rollout afterwards: the mean of {FEW - 1} drawn", afterwards)


def chips(folder: Path, expert: str) -> None:
    """The three stages, from one rollout on all real macros; and tpuml's own flow, which needs no model."""
    designs = [placement.read(circuits.original(name)) for name in circuits.REPORTED]
    starts = {name: {"model": model, "samples": 1, "start": "policy"} for name, model in models(folder).items()}
    header("full HPWL, 1e6")
    for name, options in {**starts, "no-policy": {}}.items():
        results = [placement.solve(design, **options) for design in designs]
        for result in results:
            placement.write(result, folder / "chips" / f"{result.design.name}.{name}.pl")
        row(name, [judged(result).full_hpwl for result in results], unit=1e6)


if __name__ == "__main__":
    configure_process()
    part, folder, expert = sys.argv[1:]
    {"prepare": prepare, "rollouts": rollouts, "finetuning": finetuning, "chips": chips}[part](Path(folder), expert)
