"""Every model on this machine's device: beside the CPU's results, timed, and killed and continued.

Each part runs in a process of its own, as an accelerator serves one at a time. It needs only tpuml's own dependencies.
"""

import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import optax

from experiments import tables
from experiments.data import OUT
from experiments.training import lowering, models, processes
from tpuml import configure_process
from tpuml.core.runtime import platforms
from tpuml.core.runtime.jit import Compiled
from tpuml.core.store import model_file
from tpuml.core.train.objective import Batch
from tpuml.core.train.trainer import Trainer

WORK = OUT / "accelerator-check"
TOLERANCE = {"float32": 0.01, "bfloat16": 0.15}
"""Of a gradient or of a network's outputs, as a share of their length."""
SEARCH_TOLERANCE = 0.15
RESUMED_TOLERANCE = 0.01


def difference(found: Any, expected: Any) -> float:
    """As a share of the expected length. It is NaN, which fails every check, if either holds one."""
    return float(np.linalg.norm(np.subtract(found, expected)) / np.linalg.norm(expected))


def gradient(trainer: Trainer, weights: Any, batch: Batch, rest: tuple[Any, ...]) -> np.ndarray:
    """From the real step: after one, Adam's first moment is a multiple of it."""
    stepper = trainer.stepper
    whole = stepper.parallel.replicate((jax.tree.map(np.array, weights), trainer.initial_state()["moments"]))
    placed = Batch(
        stepper.parallel.split(batch.slots),
        stepper.parallel.replicate(batch.shared),
        stepper.parallel.split(batch.weight),
    )
    moments = stepper.compiled(*whole, placed, *rest)[1]
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(optax.tree.get(moments, "mu"))])


def reference() -> None:
    """On the CPU: weights that have left their start, a batch, its gradient, and the model's answer."""
    for index, case in enumerate(models.cases(WORK, steps=2, warmup=0)):
        trainer = Trainer(case.objective, jax.devices()[:1])
        model_file.save(model := trainer.fit()[0], WORK / f"{index}.safetensors")
        batch, *rest = lowering.first_batch(trainer)[1]
        found = gradient(trainer, case.objective.adopt(model), batch, tuple(rest))
        np.savez(WORK / f"{index}.npz", *jax.tree.leaves(batch), gradient=found, answer=case.answer(model))


def pace(trainer: Trainer) -> tuple[float, float]:
    """Seconds a step, and the share of them that its programs take when each is waited for. The first is left out."""

    def fit(waiting: bool) -> np.ndarray:
        marks = []
        busy = 0.0

        def around(program: Compiled, _: object, call: Callable[[], Any]) -> Any:
            nonlocal busy
            began = time.perf_counter()
            if program is trainer.stepper.compiled:
                marks.append((began, busy))
            result = jax.block_until_ready(call()) if waiting else call()
            busy += time.perf_counter() - began
            return result

        with models.watching(around):
            trainer.fit()
        return np.subtract(marks[-1], marks[1]) / (len(marks) - 2)

    busy = fit(waiting=True)[1]
    seconds = fit(waiting=False)[0]
    return seconds, min(1, busy / seconds)


def measure(precision: str) -> bool:
    device = jax.devices()[0].device_kind
    if precision == "bfloat16" and not platforms.has_bfloat16():
        print(f"\n{device} has no bfloat16.")
        return True
    tables.header(f"{device}, {precision}", "gradient off by", "answer off by", "ms a step", "device busy", "")
    verdicts = []
    steps = 22 if platforms.on_accelerator() else 6
    for index, case in enumerate(models.cases(WORK, steps=steps, precision=precision)):
        trainer = Trainer(case.objective, jax.devices()[:1])
        weights = case.objective.adopt(model_file.load(WORK / f"{index}.safetensors"))
        expected = np.load(WORK / f"{index}.npz")
        own, *rest = lowering.first_batch(trainer)[1]
        shape = jax.tree.structure(own)
        batch = jax.tree.unflatten(shape, [expected[f"arr_{leaf}"] for leaf in range(shape.num_leaves)])
        in_gradient = difference(gradient(trainer, weights, batch, tuple(rest)), expected["gradient"])
        in_answer = difference(case.answer(case.objective.export(weights)), expected["answer"])
        limit = TOLERANCE[precision]
        verdicts.append(in_gradient <= limit and in_answer <= (SEARCH_TOLERANCE if case.is_search else limit))
        seconds, busy = pace(trainer)
        figures = f"{in_gradient:.0e}", f"{in_answer:.0e}", f"{1000 * seconds:,.1f}", f"{busy:.0%}"
        tables.row(case.name, *figures, _word(verdicts[-1]))
    return all(verdicts)


def kills(platform: str) -> bool:
    tables.header("killed and continued", "losses off by", "the unbroken run's bits", "")
    verdicts = []
    for task in ("rank", "schedule", "place"):
        arguments = processes.command(task, folder := WORK / "kills" / task)
        whole = folder / "whole"
        killed = folder / "killed"
        processes.finish(processes.start([*arguments, "--out", whole], 1, platform=platform))
        process = processes.start([*arguments, "--out", killed], 1, platform=platform)
        processes.signal_at(process, killed, processes.logged_steps(whole) - processes.STEPS // 2, signal.SIGKILL)
        processes.finish(process, -signal.SIGKILL)
        processes.finish(processes.start([*arguments, "--out", killed], 1, platform=platform))
        off = difference(processes.losses(killed), processes.losses(whole))
        verdicts.append(off <= RESUMED_TOLERANCE)
        same = processes.results(killed) == processes.results(whole)
        tables.row(task, f"{off:.0e}", "yes" if same else "no", _word(verdicts[-1]))
    return all(verdicts)


def _word(passed: bool) -> str:
    return "ok" if passed else "FAILED"


def _part(*arguments: str, **environment: str) -> bool:
    command = [sys.executable, "-m", "experiments.training.accelerator", *arguments]
    return subprocess.run(command, env=os.environ | environment).returncode == 0


def main() -> bool:
    jax.config.update("jax_platforms", "cpu")  # this process only makes data
    shutil.rmtree(WORK, ignore_errors=True)
    began = time.monotonic()
    if not _part("reference", JAX_PLATFORMS="cpu"):
        return False
    verdicts = [*(_part(precision) for precision in TOLERANCE), kills(os.environ.get("JAX_PLATFORMS", ""))]
    print(f"\nJAX {jax.__version__}: {_word(all(verdicts))} in {time.monotonic() - began:.0f} s")
    return all(verdicts)


if __name__ == "__main__":
    configure_process()
    if sys.argv[1:] == ["reference"]:
        reference()
    else:
        sys.exit(not (measure(sys.argv[1]) if sys.argv[1:] else main()))
