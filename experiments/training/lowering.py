"""Lowering steps for TPU devices that are not there, and counting their work."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend import core
from jax.sharding import AbstractMesh, AxisType, Mesh, NamedSharding, PartitionSpec

from experiments.training.models import watching
from tpuml.core.runtime import platforms
from tpuml.core.runtime.jit import Compiled, own_settings
from tpuml.core.runtime.mesh import AXIS
from tpuml.core.train.objective import Batch
from tpuml.core.train.trainer import Trainer
from tpuml.core.values import Tree


class Lowered(NamedTuple):
    flops: float
    """Of matrix products and convolutions, on all devices."""
    bfloat16: bool


def mesh(devices: int) -> AbstractMesh:
    return AbstractMesh((devices,), (AXIS,), axis_types=(AxisType.Auto,))


def abstract(tree: Tree, devices: int, slots: int | None = None) -> Tree:
    """Shapes on every device; or with `slots`, so many of the tree's rows split among them."""
    sharding = NamedSharding(mesh(devices), PartitionSpec() if slots is None else PartitionSpec(AXIS))

    def of(x: Any) -> jax.ShapeDtypeStruct:
        shape = np.shape(x) if slots is None else (slots, *x.shape[1:])
        return jax.ShapeDtypeStruct(shape, jax.dtypes.canonicalize_dtype(x.dtype), sharding=sharding)

    return jax.tree.map(of, tree)


def lower(function: Callable[..., Any], devices: int, *arguments: Tree) -> Lowered:
    """JAX itself refuses host callbacks, and operations that a TPU lacks."""
    with platforms.tracing_for("tpu"), own_settings():
        jitted = jax.jit(lambda *own: function(*own))
        exported = jax.export.export(jitted, platforms=["tpu"])(*arguments)
        jaxpr = jitted.trace(*arguments).jaxpr
    text = exported.mlir_module()
    if exported.nr_devices != devices or "f64" in text:
        raise RuntimeError(f"lowered for {exported.nr_devices} devices, not {devices}, or with float64")
    return Lowered(flops(jaxpr.jaxpr), "bf16" in text)


def lower_all(run: Callable[[], object], devices: int) -> list[tuple[str, Lowered]]:
    """Each program that `run` calls, by name, with the very arguments. What it splits is split over so many devices."""
    calls = {}

    def note(program: Compiled, arguments: tuple[Any, ...], call: Callable[[], Any]) -> Any:
        fixed = tuple(mesh(devices) if isinstance(own, Mesh) else own for own in arguments[: program.static])
        traced = arguments[program.static :]
        count = devices if any(map(_is_split, jax.tree.leaves(traced))) else 1
        shapes = jax.tree.map(lambda x: abstract(x, count, count * len(x) if _is_split(x) else None), traced)
        calls[program, fixed, str(shapes)] = count, shapes
        return call()

    with watching(note):
        run()
    return [
        (program.function.__name__.strip("_"), lower(partial(program.function, *fixed), count, *shapes))
        for (program, fixed, _), (count, shapes) in calls.items()
    ]


def _is_split(x: Any) -> bool:
    return getattr(getattr(x, "sharding", None), "spec", ()) == PartitionSpec(AXIS)


def first_batch(trainer: Trainer, step: int = 1) -> tuple[dict[str, Tree], tuple[Any, ...]]:
    """The first state, and a step's other arguments."""
    state = trainer.initial_state()
    stepper = trainer.stepper
    loaded, weight = stepper.load(step)
    batch, _, _ = trainer.objective.make_batch(stepper.parallel.replicate(state["weights"]), state["own"], loaded, step)
    return state, stepper.arguments(batch, weight, step)


def abstract_step(state: dict[str, Tree], arguments: tuple[Any, ...], devices: int, slots: int) -> tuple[Tree, ...]:
    """The arguments of `Stepper.update`, for a batch of so many slots."""
    batch, moment, stop = arguments
    whole = (state["weights"], state["moments"])
    parts, weight, stop = abstract((batch.slots, batch.weight, stop), devices, slots)
    return (
        *abstract(whole, devices),
        Batch(parts, abstract(batch.shared, devices), weight),
        abstract(moment, devices),
        stop,
    )


def size(tree: Tree) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def step_bytes(trainer: Trainer, state: dict[str, Tree], arguments: tuple[Any, ...], devices: int, slots: int) -> float:
    """On one device: weights, gradient and moments, and its share of the batch and of what the backward pass keeps."""
    weights, _, batch, _, _ = abstract_step(state, arguments, 1, slots)

    def kept(weights: Tree, batch: Batch) -> Tree:
        return jax.vjp(lambda own: trainer.objective.loss(own, batch, jax.random.key(0))[0], weights)[1]

    with platforms.tracing_for("tpu"):
        return (
            4 * size(weights)
            + size(batch.shared)
            + (size(batch.slots) + size(jax.eval_shape(kept, weights, batch))) / devices
        )


def flops(jaxpr: core.Jaxpr) -> float:
    """XLA's own count takes a loop's body once, whatever its length."""
    total = 0.0
    for equation in jaxpr.eqns:
        name = equation.primitive.name
        parameters = equation.params
        if name in ("dot_general", "conv_general_dilated"):
            kernel = equation.invars[1].aval.shape
            numbers = parameters["dimension_numbers"]
            summed = numbers[0][1] if name == "dot_general" else numbers.rhs_spec[1:]
            total += 2 * equation.outvars[0].aval.size * math.prod(kernel[axis] for axis in summed)
        times = parameters["length"] if name == "scan" else parameters["mesh"].size if name == "shard_map" else 1
        inner = (getattr(value, "jaxpr", value) for value in parameters.values())
        total += times * sum(flops(own) for own in inner if isinstance(own, core.Jaxpr))
    return total
