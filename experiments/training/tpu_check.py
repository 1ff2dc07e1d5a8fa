"""Every training and inference step at its paper's size, lowered for 8 and 256 TPU devices."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from experiments import tables
from experiments.data import OUT
from experiments.training import lowering, mixes
from experiments.training.lowering import abstract
from tpuml import placement, ranking, scheduling
from tpuml.core.runtime import platforms
from tpuml.core.store.model_file import Model
from tpuml.core.store.shards import Shards
from tpuml.core.train.objective import Objective, Plan
from tpuml.core.train.trainer import Trainer
from tpuml.placement.cells.analytical import descent, system
from tpuml.placement.learn.finetuning import FinetuningObjective
from tpuml.placement.learn.token_training import TokenObjective, TokenSettings
from tpuml.placement.learn.training import PolicyObjective
from tpuml.placement.macros.netlist import extract
from tpuml.placement.policy import autoencoder, trained
from tpuml.placement.policy import sampling as placer
from tpuml.ranking.learn.training import RankingObjective
from tpuml.ranking.model.inference import score_chunks
from tpuml.scheduling.learn.training import SchedulingObjective
from tpuml.scheduling.policy import base as scheduler

DEVICES = (8, 256)
WORK = OUT / "tpu-check"
_PLANNED = 500

Inference = tuple[Callable[..., Any], tuple[Any, ...]]


class Case(NamedTuple):
    objective: Objective
    per_device: int
    """Slots."""
    work: Callable[[Plan], tuple[float, float]]
    """A step's real nodes, and its padded ones, over all slots."""
    inference: Callable[[Any, Any, int], Inference] | None
    """From the weights, a batch and the devices."""


def cases() -> Iterator[tuple[str, Case]]:
    layouts = mixes.layouts(WORK / "layouts")
    tiles = mixes.tiles(WORK / "tiles")
    for name, shards, preset, each in (
        ("layout ranker", layouts, "paper", 8),
        ("summed ranker", layouts, "default", 32),
        ("tile ranker", tiles, "paper", 64),
    ):
        objective = RankingObjective(Shards(shards), ranking.presets_for(shards)[preset])
        yield name, Case(objective, each, partial(mixes.ranking_work, objective), partial(predicting, objective))

    designs = [next(placement.generate("floorplan", size, seed=size)) for size in (200, 230, 256, 256)]
    circuits = Shards(placement.prepare(designs, WORK / "circuits", episodes=1))
    paper = placement.PRESETS["paper"]
    counts = [item.sizes["macros"] for item in circuits.train]
    token = trained.load()[0].weights["token"]

    def steps(plan: Plan) -> tuple[float, float]:
        return sum(counts[np.ravel(record)[0]] for record in plan.records), len(plan.records) * plan.bucket[0]

    def embedding(weights: Any, batch: Any, devices: int) -> Inference:
        embed = jax.vmap(autoencoder.token_of.jitted, (None, 0))
        return embed, (abstract(weights, devices), abstract(batch.slots, devices, devices))

    def rolling_out(weights: Any, batch: Any, devices: int) -> Inference:
        first, episode = jax.tree.map(lambda x: x[0], batch.slots[:2])
        whole = abstract((placer.Learned(weights, first), episode, np.uint32(0)), devices)

        def roll_out(policy: Any, episode: Any, seed: Any, samples: Any) -> Any:
            progress = placer.begin.jitted(paper.network, policy, episode, samples)
            steps = np.arange(len(episode.steps.real), dtype=np.int32)
            return placer.go_on.jitted(paper.network, policy, episode, seed, samples, progress, steps).state.cells

        return roll_out, (*whole, abstract(np.zeros(1, np.int32), devices, 8 * devices))

    yield "circuit autoencoder", Case(TokenObjective(circuits, TokenSettings.within(paper)), 1, steps, embedding)
    cloning = PolicyObjective(circuits, replace(paper, episodes=1))
    cloning.token_weights = token
    yield "placement policy", Case(cloning, 4, steps, rolling_out)
    tuning = replace(placement.FINETUNING_PRESETS["paper"], buffer=1)
    start = Model("place", {}, {"token": token})
    tuner = FinetuningObjective(extract(replace(designs[-1], macros_only=True)), tuning, start, paper.network, True)
    yield "its fine-tuning", Case(tuner, 4, lambda plan: (counts[-1], plan.bucket[0]), None)

    for size in (200, 375, 500, 750, 1000):
        scheduling.write(next(scheduling.generate("jobshop", size)), WORK / "shops" / f"{size}.json")
    shops = Shards(scheduling.prepare([WORK / "shops"], WORK / "shop-shards"))
    for name, preset in (("Topoformer", "paper"), ("default scheduler", "default")):
        objective = SchedulingObjective(shops, scheduling.PRESETS[preset])
        yield (
            name,
            Case(
                objective,
                1,
                lambda plan: (plan.records[0].sizes["tasks"], plan.bucket[0]),
                partial(encoding, objective),
            ),
        )


def predicting(objective: RankingObjective, weights: Any, batch: Any, devices: int) -> Inference:
    chunks = abstract((batch.slots[0], np.ones(1, bool)), devices, devices * min(512, objective.settings.chunk))
    function = partial(score_chunks, objective.module, lowering.mesh(devices), "auto")
    return function, (*abstract((weights, batch.shared), devices), *chunks)


def encoding(objective: SchedulingObjective, weights: Any, batch: Any, devices: int) -> Inference:
    function = partial(scheduler.encode.jitted, objective.policy.module)
    return function, (abstract(weights, devices), abstract(batch.slots[0], devices, devices))


def host_milliseconds(trainer: Trainer, weights: Any, state: Any, step: int) -> float:
    """Per slot, to read and pad it and to simulate it, less the network's own work there."""
    if isinstance(trainer.objective, FinetuningObjective):  # its rollouts run on the devices
        return 0.0
    weights = trainer.stepper.parallel.replicate(weights)
    began = time.process_time()
    loaded, slots = trainer.stepper.load(step)
    if isinstance(trainer.objective, SchedulingObjective):
        [example] = loaded.values()
        policy = trainer.objective.policy
        paused = time.process_time()
        encoded = np.asarray(
            scheduler.encode(policy.module, weights, jax.tree.map(lambda x: x[None], example.graph))[0][0]
        )
        began += time.process_time() - paused
        policy.experience(
            example.instance, example.graph, encoded, trainer.settings.samples, (0,), lambda s: s.makespan
        )
    return 1000 * (time.process_time() - began) / len(slots)


def main() -> None:
    tables.header(
        "step",
        "devices",
        "batch",
        "GFLOP",
        "GiB a device",
        "shapes",
        "padding",
        "host ms an example",
        "inference GFLOP",
    )
    for name, case in cases():
        trainer = Trainer(case.objective)
        plans = [case.objective.plan(step) for step in range(1, _PLANNED)]
        shapes = len({(plan.bucket, plan.slots) for plan in plans})
        real, padded = np.sum([*map(case.work, plans)], axis=0)
        largest = max(plans, key=lambda plan: plan.bucket).step
        state, arguments = lowering.first_batch(trainer, largest)
        host = host_milliseconds(trainer, state["weights"], state["own"], largest)
        for devices in DEVICES:
            slots = devices * case.per_device
            step = lowering.lower(
                trainer.stepper.update, devices, *lowering.abstract_step(state, arguments, devices, slots)
            )
            memory = lowering.step_bytes(trainer, state, arguments, devices, slots) / 2**30
            inferred = ""
            if case.inference:
                function, inputs = case.inference(state["weights"], arguments[0], devices)
                with platforms.tracing_for("tpu"), platforms.computing_in("auto"):
                    inferred = f"{lowering.lower(function, devices, *inputs).flops / 1e9:,.1f}"
            tables.row(
                name,
                devices,
                slots,
                f"{step.flops / 1e9:,.1f}",
                memory,
                shapes,
                f"{1 - real / padded:.0%}",
                host,
                inferred,
            )
    charges = system.build(next(placement.generate("cells", 20_000)))[0]
    inputs = charges, charges.charge[:, None], np.float32(1), descent.initial_state(charges.half, 1)
    found = lowering.lower(descent.burst.jitted, 1, *abstract(inputs, 1))
    tables.row("ten steps of global placement", 1, "", "", "", 1, "0%", "", f"{found.flops / 1e9:,.1f}")


if __name__ == "__main__":
    main()
