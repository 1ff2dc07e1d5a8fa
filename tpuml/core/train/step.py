"""The compiled training step, and what goes into it."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from tpuml.core.runtime import platforms
from tpuml.core.runtime.jit import Compiled
from tpuml.core.runtime.mesh import DataParallel
from tpuml.core.settings import Training
from tpuml.core.train.objective import Batch, Metrics, Objective, Plan
from tpuml.core.values import Tree

STOP = "stop"
"""The metric that is not 0 once any process has been told to stop."""


class Moment(NamedTuple):
    """What differs from step to step, besides the batch."""

    seed: Any
    step: Any
    rate: Any


def learning_rate(settings: Training, step: int) -> float:
    """A linear warm-up, then a cosine decay. It is computed on the host, so that a longer run compiles nothing new."""
    length = settings.decay_steps or settings.steps
    warmup = int(settings.warmup * length)
    if step <= warmup:
        return settings.learning_rate * step / warmup
    cosine = (1 + math.cos(math.pi * (step - warmup - 1) / max(1, length - warmup))) / 2
    return settings.learning_rate * (settings.final_rate + (1 - settings.final_rate) * cosine)


def make_optimiser(settings: Training) -> optax.GradientTransformation:
    """Clipped AdamW at a rate of 1."""

    def decayed(weights: Tree) -> Tree:
        return jax.tree.map_with_path(lambda path, _: settings.decay_all or path[-1].key == "kernel", weights)

    return optax.chain(
        optax.clip_by_global_norm(settings.clip) if settings.clip else optax.identity(),
        optax.adamw(1.0, b2=settings.beta2, weight_decay=settings.weight_decay, mask=decayed),
    )


class Stepper:
    """Updates an objective's weights on all devices of all processes."""

    def __init__(self, objective: Objective, devices: Sequence[jax.Device] | None = None) -> None:
        platforms.check_precision(objective.settings.precision)
        self.objective = objective
        self.parallel = DataParallel(devices or jax.devices())
        self.optimiser = make_optimiser(objective.settings)
        self.compiled = Compiled(self.update, donate_argnums=(0, 1), out_shardings=self.parallel.whole)

    def update(self, weights: Tree, moments: Tree, batch: Batch, at: Moment, stop: Any) -> tuple[Tree, Tree, Metrics]:
        key = jax.random.fold_in(jax.random.key(at.seed), at.step)
        with platforms.computing_in(self.objective.settings.precision):
            (loss, metrics), gradient = jax.value_and_grad(self.objective.loss, has_aux=True)(weights, batch, key)
        changes, moments = self.optimiser.update(gradient, moments, weights)
        metrics = {"loss": loss, "gradient_norm": optax.tree.norm(gradient), **metrics, STOP: stop.max()}
        return optax.apply_updates(weights, optax.tree.scale(at.rate, changes)), moments, metrics

    def load(self, step: int) -> tuple[Any, np.ndarray]:
        """This process's slots of a step, and their weights. Slots that only fill the batch are copies of the first."""
        plan = self.objective.plan(step)
        mesh = self.parallel.mesh
        each = -(-max(plan.slots, len(plan.records)) // mesh.size)
        first = each * list(mesh.devices.flat).index(mesh.local_devices[0])
        slots = first + np.arange(each * len(mesh.local_devices))
        real = slots < len(plan.records)
        own = Plan(step, plan.bucket, [plan.records[slot] for slot in slots * real], len(slots), first, int(sum(~real)))
        return self.objective.load(own), real.astype(np.float32)

    def arguments(self, batch: Batch, weight: np.ndarray, step: int, stop: int = 0) -> tuple[Batch, Moment, Any]:
        """For `compiled`, after the weights and moments."""
        settings = self.objective.settings
        slots, weights, stops = self.parallel.split((batch.slots, weight, np.full(len(weight), stop, np.int32)))
        at = Moment(np.uint32(settings.seed), np.int32(step), np.float32(learning_rate(settings, step)))
        return Batch(slots, self.parallel.replicate(batch.shared), weights), at, stops
