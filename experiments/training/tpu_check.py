"""Each model's training step, and every other program that it runs, lowered for TPU devices."""

from collections.abc import Callable
from functools import partial

import numpy as np

from experiments import tables
from experiments.data import OUT
from experiments.training import lowering, models
from tpuml import configure_process
from tpuml.core.train.trainer import Trainer

DEVICES = (8, 256)
_PLANNED = 500


def steps(case: models.Case, trainer: Trainer) -> None:
    plans = [case.objective.plan(step) for step in range(1, _PLANNED)]
    shapes = len({(plan.bucket, plan.slots) for plan in plans})
    real, padded = np.sum([*map(case.work, plans)], axis=0)
    state, arguments = lowering.first_batch(trainer, max(plans, key=lambda plan: plan.bucket).step)
    for devices in DEVICES:
        slots = devices * case.per_device
        abstract = lowering.abstract_step(state, arguments, devices, slots)
        step = lowering.lower(trainer.stepper.compiled.function, devices, *abstract)
        memory = lowering.step_bytes(trainer, state, arguments, devices, slots) / 2**30
        tables.row(case.name, devices, slots, f"{step.flops / 1e9:,.1f}", memory, shapes, f"{1 - real / padded:.0%}")


def use(case: models.Case, trainer: Trainer) -> None:
    """All that training and its users run, but for the step."""
    state, _ = lowering.first_batch(trainer)
    case.objective.evaluate(state["weights"], state["own"])
    case.answer(case.objective.export(state["weights"]))


def others(name: str, run: Callable[[], object]) -> None:
    """These stay on one host, and so on 8 devices at most."""
    lowered = lowering.lower_all(run, DEVICES[0])
    rounded = {program for program, own in lowered if own.bfloat16}
    exact = {program for program, _ in lowered} - rounded
    tables.row(name, len(lowered), ", ".join(sorted(rounded)), ", ".join(sorted(exact)))


def main() -> None:
    trainers = [(case, Trainer(case.objective)) for case in models.cases(OUT / "tpu-check/mixed", mixed=True)]
    tables.header("step", "devices", "batch", "GFLOP", "GiB a device", "shapes", "padding")
    for case, trainer in trainers:
        steps(case, trainer)
    tables.header("model", "other programs", "with bfloat16", "without")
    for case in models.cases(OUT / "tpu-check/even"):
        others(case.name, partial(use, case, Trainer(case.objective)))


if __name__ == "__main__":
    configure_process()
    main()
