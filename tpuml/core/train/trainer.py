"""The one training loop."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

from tpuml.core import hosts
from tpuml.core.errors import InputError
from tpuml.core.io import files, outputs
from tpuml.core.io.progress import tracked
from tpuml.core.runtime import process, signals
from tpuml.core.runtime.jit import Compiled, own_settings
from tpuml.core.store import headers, model_file
from tpuml.core.store.model_file import Model, ModelLike
from tpuml.core.train.objective import Metrics, Objective
from tpuml.core.train.run import Run, open_run
from tpuml.core.train.step import STOP, Stepper
from tpuml.core.values import Tree

with process.root_logger_kept():
    import grain

_PROFILED = range(3, 9)
"""Steps after the first, so that most compilation is over."""
_NOTICE_SECONDS = 60
"""Without a progress bar, as in a detached job, the step is logged this often."""
_MOST_AHEAD = 16
"""Steps that are loaded at once, one on each core."""

_Unlogged = list[tuple[int, Metrics, dict[str, np.ndarray]]]


class Trainer:
    """Fits an objective on all devices of all processes. Fitting again compiles nothing."""

    @own_settings()
    def __init__(self, objective: Objective, devices: Sequence[jax.Device] | None = None) -> None:
        self.objective = objective
        self.settings = objective.settings
        self.stepper = Stepper(objective, devices)
        self.waited = 0.0
        """Seconds that steps, other than the first, have waited for their input."""
        self._init = Compiled(self._fresh_weights)

    def _fresh_weights(self, seed: jax.Array) -> Tree:
        return self.objective.init(jax.random.key(seed))

    @own_settings()
    def initial_state(self, init_from: ModelLike | None = None) -> dict[str, Tree]:
        """Everything that a checkpoint holds before the first step, on the host."""
        weights = _copy(self._init(np.uint32(self.settings.seed)))
        if init_from is not None:
            model = model_file.load(init_from, self.objective.task)
            headers.check_features(model.source, model.features_version, self.objective.features_version)
            given = self.objective.adopt(model)
            if jax.tree.map(np.shape, given) != jax.tree.map(np.shape, weights):
                raise InputError(f"{init_from}: holds a network of another shape; use the settings that trained it")
            weights = _copy(given)
        moments = jax.eval_shape(self.stepper.optimiser.init, weights)
        return {
            "weights": weights,
            "moments": jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), moments),
            "own": self.objective.init_state(weights),
            "best": {"weights": _copy(weights), "cost": np.array(np.inf)},
        }

    @own_settings()
    def fit(
        self,
        folder: files.PathLike | None = None,
        *,
        init_from: ModelLike | None = None,
        parts: tuple[str, ...] = (),
        progress: bool = False,
        conclude: Callable[[Tree, Path], None] = lambda *_: None,
    ) -> tuple[Model, Tree]:
        """Train, or continue the run in `folder`. Returns the best model and the objective's final state.

        After SIGTERM or Ctrl-C, the step is finished and saved before the signal takes its usual course. Either way,
        the first process's `conclude` gets the objective's state, and a local folder for further files of the run.
        """
        if folder is not None and not isinstance(init_from, Model):
            outputs.refuse_inputs(model_file.paths(folder), model_file.paths(init_from))
        fresh = self.initial_state(init_from)
        run = None
        with ExitStack() as resources:

            def resume() -> hosts.Arrays:
                nonlocal run
                if folder is not None:
                    run = resources.enter_context(open_run(folder, self.objective, fresh, parts))
                leaves = jax.tree.leaves(run.state if run else fresh)
                return {"step": np.array(run.step if run else 0), **{str(i): x for i, x in enumerate(leaves)}}

            found = hosts.from_first(resume)
            first = int(found.pop("step"))
            state = jax.tree.unflatten(jax.tree.structure(fresh), [np.array(found[str(i)]) for i in range(len(found))])
            # Without a folder there is nothing to save, and signals stay the caller's business.
            received = resources.enter_context(nullcontext(signals.Received()) if folder is None else signals.noted())
            stop = 0
            if first < self.settings.steps and not self.objective.done(state["own"]):
                stop = self._loop(state, first, run, received, progress and hosts.is_first())
            model = self._export(state)

            def end() -> hosts.Arrays:
                if run:
                    run.end(model, partial(conclude, state["own"]))
                return {}

            hosts.from_first(end)
            stop = max(stop, hosts.largest(received.number))  # one may have come after the last step
        if stop:
            signals.end_by(stop)
        return model, state["own"]

    def _loop(
        self, state: dict[str, Tree], first: int, run: Run | None, received: signals.Received, progress: bool
    ) -> int:
        """Returns the signal that ended it, or 0. A run that cannot be written stops all processes as a signal does."""
        settings = self.settings
        objective = self.objective
        stepper = self.stepper
        state["weights"], state["moments"] = stepper.parallel.replicate((state["weights"], state["moments"]))
        unlogged: _Unlogged = []
        stop = 0
        announced = time.monotonic()
        alone = jax.process_count() == 1
        with self._prefetched(first) as loads, ExitStack() as profile:
            for step, (loaded, weight) in tracked(loads, "training", progress, objective.expected_steps, first):
                if run and settings.profile and step - first == min(_PROFILED.start, settings.steps - first):
                    profile.enter_context(jax.profiler.trace(run.folder / "profile"))
                halt = received.number or int(bool(run and run.failure))
                local = stepper.parallel.local(state["weights"])
                batch, state["own"], collected = objective.make_batch(local, state["own"], loaded, step)
                state["weights"], state["moments"], metrics = stepper.compiled(
                    state["weights"], state["moments"], *stepper.arguments(batch, weight, step, halt)
                )
                # The step before, so that the host does not wait for this one. It tells all processes the same.
                stop = max(_log(unlogged, run), alone * (received.number or halt))
                last = step == settings.steps or objective.done(state["own"])
                validated, pictures = self._validate(state) if last or step % settings.validate_every == 0 else ({}, {})
                unlogged.append((step, {**metrics, **collected, **validated}, pictures))
                if last or stop or step % settings.checkpoint_every == 0:
                    stop = max(stop, _log(unlogged, run))
                    if run:
                        run.save(step, saved := _copy(state), self._export(saved))
                if not progress and time.monotonic() - announced > _NOTICE_SECONDS:
                    logging.getLogger("tpuml").info("step %d of %d", step, objective.expected_steps)
                    announced = time.monotonic()
                if step - first == _PROFILED[-1]:
                    profile.close()
                if last or stop:
                    break
        return stop

    @contextmanager
    def _prefetched(self, first: int) -> Iterator[Iterator[tuple[int, Any]]]:
        def timed(loads: Iterator[Any]) -> Iterator[tuple[int, Any]]:
            for step in range(first + 1, self.settings.steps + 1):
                began = time.perf_counter()
                loaded = next(loads)
                self.waited += (time.perf_counter() - began) * (step > first + 1)
                yield step, loaded

        steps = grain.MapDataset.range(first + 1, self.settings.steps + 1).map(self.stepper.load)
        threads = min(process.cores(), _MOST_AHEAD)
        options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=max(threads, 4))
        with closing(iter(steps.to_iter_dataset(options))) as loads:
            yield timed(loads)

    def _validate(self, state: dict[str, Tree]) -> tuple[Metrics, dict[str, np.ndarray]]:
        weights = _copy(state["weights"])
        verdict = self.objective.evaluate(weights, state["own"])
        if verdict is None:
            return {}, {}
        if verdict.cost is not None and verdict.cost <= state["best"]["cost"]:
            state["best"] = {"weights": weights, "cost": np.array(float(verdict.cost))}
        return verdict.metrics, verdict.pictures

    def _export(self, state: dict[str, Tree]) -> Model:
        weights = state["best"]["weights"] if np.isfinite(state["best"]["cost"]) else state["weights"]
        return replace(self.objective.export(_copy(weights)), features_version=self.objective.features_version)


def _copy(tree: Tree) -> Tree:
    return jax.tree.map(np.array, tree)


def _log(unlogged: _Unlogged, run: Run | None) -> int:
    """Fetch and write the waiting metrics, and return any signal. A non-finite step stops the run, unsaved."""
    stop = 0
    while unlogged:
        step, metrics, pictures = unlogged.pop(0)
        values = {name: float(value) for name, value in metrics.items()}
        stop = max(stop, int(values.pop(STOP)))
        if not math.isfinite(values["loss"] + values["gradient_norm"]):
            raise InputError(f"the loss or its gradient is not finite at step {step}; lower the learning rate")
        if run:
            run.log(step, values, pictures)
    return stop
