"""XLA programs as task graphs. Durations are estimates, in microseconds, from a roofline model."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from tpuml.core import settings
from tpuml.core.hlo import dataflow, reading
from tpuml.core.hlo.schema import ELEMENT_TYPES, Message
from tpuml.scheduling.settings import Roofline
from tpuml.scheduling.tasks import Task
from tpuml.scheduling.types import Problem

UNITS = ("matrix", "vector", "transfer")
_FREE = {"parameter", "constant", "bitcast", "reshape", "after-all", "conditional"}
_PRODUCTS = {"dot", "convolution"}
_PARTIAL = {"slice", "dynamic-slice", "gather"}
"""These read only as much as they write."""
_UPDATES = {"dynamic-update-slice": 1, "scatter": 2}
"""These work in place, and move only this operand."""
_MOVES = {"broadcast", "concatenate", "copy", "infeed", "outfeed", "pad", "recv", "reverse", "send", "transpose"}
_COLLECTIVES = ("all-", "collective-", "reduce-scatter", "copy-")


def from_jax(function: Callable[..., Any], *arguments: Any, roofline: Roofline | None = None) -> Problem:
    """The operations of a JAX function, as tasks on one matrix, one vector and one transfer unit.

    Args:
        function: One that `jax.jit` takes.
        arguments: Examples of its arguments. Only their shapes and types count.
        roofline: The speeds from which durations are estimated, in microseconds.
    """
    tasks, resources = parse(reading.from_function(function, *arguments), roofline)
    return Problem.from_tasks(tasks, resources, getattr(function, "__name__", "program"))


def parse(module: Message, roofline: Roofline | None = None) -> tuple[list[Task], dict[str, float]]:
    """An operation that takes no time is no task: its users wait for what it waits for."""
    roofline = settings.checked(roofline or Roofline())
    seen = Counter[str]()
    fused = {computation.id: computation for computation in module.computations}
    tasks: list[Task] = []
    awaited: list[list[str]] = []
    for operation in dataflow.operations(module):
        instruction = operation.instruction
        after = list(dict.fromkeys(name for own in operation.sources for source in own for name in awaited[source]))
        if instruction.opcode in _FREE:
            awaited.append(after)
            continue
        seen[instruction.name] += 1
        name = instruction.name + (f"#{seen[instruction.name]}" if seen[instruction.name] > 1 else "")
        unit, flops = _work(instruction, operation.shapes, fused)
        rate = roofline.matrix_tflops if unit == "matrix" else roofline.vector_tflops
        moved = _bytes_moved(instruction, operation.shapes)
        duration = roofline.overhead + max(flops / rate / 1e6, moved / roofline.bandwidth / 1e3)
        tasks.append(Task(name, round(duration * operation.runs, 4), {unit: 1}, after))
        awaited.append([name])
    return tasks, dict.fromkeys(UNITS, 1)


def _work(instruction: Message, operands: list[Message], computations: dict[int, Message]) -> tuple[str, float]:
    """The unit, and its arithmetic. An unknown operation counts as one step for each element."""
    opcode = instruction.opcode
    written = _elements(instruction.shape)
    if opcode == "fusion" and instruction.called_computation_ids:
        inner = computations[instruction.called_computation_ids[0]].instructions
        shapes = {own.id: own.shape for own in inner}
        counted = (own for own in inner if own.opcode not in (*_FREE, "fusion"))
        parts = [_work(own, [shapes[operand] for operand in own.operand_ids], computations) for own in counted]
        unit = min((unit for unit, _ in parts), key=UNITS.index, default="transfer")
        return unit, sum(flops for own, flops in parts if own == unit)
    if opcode in _PRODUCTS and len(operands) == 2:
        kernel = dict(enumerate(operands[1].dimensions))
        every = kernel.keys() - {instruction.convolution.kernel_output_feature}
        summed = instruction.dot.rhs_contracting if opcode == "dot" else every
        return "matrix", 2.0 * written * _product(kernel.get(axis, 1) for axis in summed)
    if opcode in (*_MOVES, *_PARTIAL, *_UPDATES) or opcode.startswith(_COLLECTIVES):
        return "transfer", 0
    windowed = written * _product(axis.size for axis in instruction.window.dimensions)
    return "vector", max([windowed, *map(_elements, operands)])


def _bytes_moved(instruction: Message, operands: list[Message]) -> float:
    if instruction.opcode in _PARTIAL:
        return 2 * _bytes(instruction.shape)
    if instruction.opcode in _UPDATES:
        return 2 * sum(map(_bytes, operands[_UPDATES[instruction.opcode] :]))
    return _bytes(instruction.shape) + sum(map(_bytes, operands))


def _product(sizes: Iterable[int]) -> float:
    return math.prod(map(float, sizes))


def _elements(shape: Message) -> float:
    return sum(map(_elements, shape.tuple_shapes)) if shape.tuple_shapes else _product(shape.dimensions)


def _bytes(shape: Message) -> float:
    if shape.tuple_shapes:
        return sum(map(_bytes, shape.tuple_shapes))
    bits = re.search(r"\d+", ELEMENT_TYPES[shape.element_type] if 0 <= shape.element_type < len(ELEMENT_TYPES) else "")
    return _product(shape.dimensions) * (int(bits[0]) / 8 if bits else 1)
