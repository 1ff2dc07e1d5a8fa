"""The one training loop."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import grain
import jax
import numpy as np
import optax

from tpuml.core import files, model_file
from tpuml.core.compilation import Compiled, reuse_freed_memory
from tpuml.core.errors import InputError
from tpuml.core.mesh import DataParallel
from tpuml.core.model_file import Model
from tpuml.core.objective import Batch, Metrics, Objective, Tree
from tpuml.core.progress import tracked
from tpuml.core.run import Run, open_run
from tpuml.core.settings import Training


class Moment(NamedTuple):
    """What differs from step to step, besides the batch."""

    seed: Any
    step: Any
    rate: Any


def learning_rate(settings: Training, step: int) -> float:
    """A linear warm-up, then a cosine decay. It is computed on the host, so that a longer run compiles nothing new."""
    warmup = int(settings.warmup * settings.steps)
    if step <= warmup:
        return settings.learning_rate * step / warmup
    cosine = (1 + math.cos(math.pi * (step - warmup - 1) / (settings.steps - warmup))) / 2
    return settings.learning_rate * (settings.final_rate + (1 - settings.final_rate) * cosine)


def make_optimiser(settings: Training) -> optax.GradientTransformation:
    """Clipped AdamW at a rate of 1."""

    def decayed(weights: Tree) -> Tree:
        return jax.tree.map_with_path(lambda path, _: settings.decay_all or path[-1].key == "kernel", weights)

    return optax.chain(
        optax.clip_by_global_norm(settings.clip) if settings.clip else optax.identity(),
        optax.adamw(1.0, b2=settings.beta2, weight_decay=settings.weight_decay, mask=decayed),
    )


class Trainer:
    """Fits an objective on all devices. Fitting again compiles nothing."""

    def __init__(self, objective: Objective, devices: Sequence[jax.Device] | None = None) -> None:
        reuse_freed_memory()
        self.objective = objective
        self.settings = objective.settings
        self.parallel = DataParallel(devices)
        self.optimiser = make_optimiser(self.settings)
        self.update = Compiled(self._update, donate_argnums=(0, 1), out_shardings=self.parallel.whole)
        self._init = Compiled(lambda seed: objective.init(jax.random.key(seed)))
        self._init_optimiser = Compiled(self.optimiser.init, out_shardings=self.parallel.whole)

    def _update(self, weights: Tree, moments: Tree, batch: Batch, at: Moment) -> tuple[Tree, Tree, Metrics]:
        key = jax.random.fold_in(jax.random.key(at.seed), at.step)
        (loss, metrics), gradient = jax.value_and_grad(self.objective.loss, has_aux=True)(weights, batch, key)
        changes, moments = self.optimiser.update(gradient, moments, weights)
        metrics = {"loss": loss, "gradient_norm": optax.tree.norm(gradient), **metrics}
        return optax.apply_updates(weights, optax.tree.scale(at.rate, changes)), moments, metrics

    def moment(self, step: int) -> Moment:
        return Moment(np.uint32(self.settings.seed), np.int32(step), np.float32(learning_rate(self.settings, step)))

    def initial_state(self, start_from: Model | files.PathLike | None = None) -> dict[str, Tree]:
        """Everything that a checkpoint holds, before the first step."""
        weights = jax.device_get(self._init(np.uint32(self.settings.seed)))
        if start_from is not None:
            given = self.objective.adopt(model_file.load(start_from, self.objective.task))
            if jax.tree.map(np.shape, given) != jax.tree.map(np.shape, weights):
                raise InputError(f"{start_from}: holds a network of another shape; use the settings that trained it")
            weights = given
        placed = self.parallel.replicate(jax.tree.map(np.array, weights))
        return {
            "weights": placed,
            "moments": self._init_optimiser(placed),
            "own": self.objective.init_state(weights),
            "best": {"weights": weights, "cost": np.array(np.inf)},
        }

    def fit(
        self,
        folder: files.PathLike | None = None,
        *,
        start_from: Model | files.PathLike | None = None,
        parts: tuple[str, ...] = (),
        progress: bool = False,
    ) -> tuple[Model, Tree]:
        """Train, or continue the run in `folder`. Returns the best model and the objective's final state."""
        state = self.initial_state(start_from)
        with open_run(folder, self.objective, parts) if folder else nullcontext() as run:
            first = run.step if run else 0
            if run and first:
                state = run.restore(state)
            if first < self.settings.steps and not self.objective.done(state["own"]):
                self._loop(state, first, run, progress)
            return self._export(state, folder), state["own"]

    def _loop(self, state: dict[str, Tree], first: int, run: Run | None, progress: bool) -> None:
        settings, objective = self.settings, self.objective
        unlogged: list[tuple[int, Metrics, dict[str, np.ndarray]]] = []
        with self._prefetched(first) as loads:
            for step, loaded in tracked(
                enumerate(loads, first + 1), "training", progress, objective.expected_steps, first
            ):
                batch, state["own"], collected = objective.collect(state["weights"], state["own"], loaded, step)
                state["weights"], state["moments"], metrics = self.update(
                    state["weights"], state["moments"], self.parallel.distribute(batch), self.moment(step)
                )
                _log(unlogged, run)  # the step before, so that the host does not wait for this one
                last = step == settings.steps or objective.done(state["own"])
                validated, pictures = self._validate(state) if last or step % settings.validate_every == 0 else ({}, {})
                unlogged.append((step, {**metrics, **collected, **validated}, pictures))
                if last or step % settings.checkpoint_every == 0:
                    _log(unlogged, run)
                    if run:
                        run.save(step, state, state["weights"])
                        self._export(state, run.folder)
                if last:
                    break

    @contextmanager
    def _prefetched(self, first: int) -> Iterator[Iterator[Any]]:
        steps = grain.MapDataset.range(first + 1, self.settings.steps + 1)
        loads = steps.map(self.objective.plan).map(self.objective.load)
        with closing(iter(loads.to_iter_dataset(grain.ReadOptions(num_threads=1, prefetch_buffer_size=4)))) as iterator:
            yield iterator

    def _validate(self, state: dict[str, Tree]) -> tuple[Metrics, dict[str, np.ndarray]]:
        verdict = self.objective.evaluate(state["weights"], state["own"])
        if verdict is None:
            return {}, {}
        if verdict.cost is not None and verdict.cost <= state["best"]["cost"]:
            weights = jax.tree.map(np.array, state["weights"])
            state["best"] = {"weights": weights, "cost": np.array(float(verdict.cost))}
        return verdict.metrics, verdict.pictures

    def _export(self, state: dict[str, Tree], folder: files.PathLike | None) -> Model:
        weights = state["best"]["weights"] if np.isfinite(state["best"]["cost"]) else state["weights"]
        model = self.objective.export(jax.tree.map(np.array, weights))
        if folder:
            model_file.save(model, Path(folder) / model_file.NAME_IN_RUN)
        return model


def _log(unlogged: list[tuple[int, Metrics, dict[str, np.ndarray]]], run: Run | None) -> None:
    """Fetch and write the waiting metrics. A non-finite step stops the run before it can be saved."""
    while unlogged:
        step, metrics, pictures = unlogged.pop(0)
        values = {name: float(value) for name, value in metrics.items()}
        if not math.isfinite(values["loss"] + values["gradient_norm"]):
            raise InputError(f"the loss or its gradient is not finite at step {step}; lower the learning rate")
        if run:
            run.log(step, values, pictures)
