"""An HLO module as TpuGraphs' arrays, and the details that those omit."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tpuml.core.errors import InputError
from tpuml.core.hlo import dataflow
from tpuml.core.hlo.schema import ELEMENT_TYPES, Message
from tpuml.ranking import schema
from tpuml.ranking.schema import AXES

_ONE_HOT = "invalid pred s8 s16 s32 s64 u8 u16 u32 u64 f16 f32 f64 bf16 c64 c128 tuple opaque token".split()  # noqa: SIM905
_TYPE_NUMBERS = [ELEMENT_TYPES.index(name) for name in _ONE_HOT]
_WINDOW_FIELDS = ("size", "stride", "padding_low", "padding_high", "window_dilation", "base_dilation")
_MAJOR = ("cluster", "while", "cond")
_OPCODES = {name: opcode for opcode, name in enumerate(schema.OPERATIONS)}


def instructions(module: Message) -> list[Message]:
    """The graph's nodes."""
    return [instruction for computation in module.computations for instruction in computation.instructions]


def padded(values: Sequence[int], length: int = AXES, filler: int = 0) -> list[int]:
    return [*values[:length], *[filler] * (length - len(values))]


def summarised(values: Sequence[int], length: int = AXES) -> list[int]:
    """The first few, then the sum and the product of all."""
    return [*padded(values, length), sum(values), math.prod(values)]


def graph_arrays(module: Message) -> dict[str, Any]:
    """The fields of a `Graph` that do not depend on its configs."""
    rows: list[list[int]] = []
    operands = []
    edges = set()
    splits = [0]
    roots: dict[int, int] = {}
    for computation in module.computations:
        position = {own.id: index for index, own in enumerate(computation.instructions, len(rows))}
        for node, instruction in enumerate(computation.instructions, len(rows)):
            operands.append([position[operand] for operand in instruction.operand_ids])
            edges |= {(node, used) for used in (*operands[-1], *(roots[c] for c in instruction.called_computation_ids))}
            rows.append(_features(instruction, instruction.id == computation.root_id))
        roots[computation.id] = position[computation.root_id]
        if any(word in computation.name for word in _MAJOR):
            splits.append(len(rows))
    if max(max(map(abs, row)) for row in rows) >= 2**63:
        raise InputError("has a tensor or window of more than 2**63 elements; check that the file is whole")
    nodes = instructions(module)
    return {
        "features": np.array(rows, np.int64).astype(np.float32),
        "opcode": np.array([_OPCODES.get(instruction.opcode, 0) for instruction in nodes], np.uint8),
        "edges": np.array(sorted(edges), np.int64).reshape(-1, 2),
        "splits": np.array([sorted({*splits, len(rows)})], np.int64),
        "details": _details(module, nodes, operands),
    }


def _features(instruction: Message, is_root: bool) -> list[int]:
    shape = instruction.shape
    window = instruction.window.dimensions
    convolution = instruction.convolution
    row = [is_root, 0, *(shape.element_type == number for number in _TYPE_NUMBERS), *summarised(shape.dimensions)]
    row += [len(shape.tuple_shapes), instruction.parameter_number, *padded(instruction.dimensions)]
    for name in _WINDOW_FIELDS:
        row += summarised([getattr(axis, name) for axis in window])
    reversal = [axis.reversal for axis in window]
    row += [*padded(reversal), sum(reversal), len(reversal) - sum(reversal)]
    row += [convolution.input_batch, convolution.input_feature, *padded(convolution.input_spatial, 4)]
    row += [convolution.kernel_input_feature, convolution.kernel_output_feature, *padded(convolution.kernel_spatial, 4)]
    row += [convolution.output_batch, convolution.output_feature]
    row += [instruction.feature_group_count, instruction.batch_group_count]
    for name in ("start", "stride", "limit"):
        row += summarised([getattr(axis, name) for axis in instruction.slices], 2)
    row += summarised(instruction.dynamic_slice_sizes, 2)
    for name in ("low", "high"):
        row += summarised([getattr(axis, name) for axis in instruction.padding.dimensions], 2)
    return [*row, instruction.is_stable, *padded(shape.layout.minor_to_major)]


def _details(module: Message, nodes: list[Message], operands: list[list[int]]) -> dict[str, np.ndarray]:
    def lists(*parts: Sequence[int]) -> list[list[int]]:
        return [padded(part, filler=-1) for part in parts]

    runs = np.zeros(len(nodes), np.int64)
    run = dataflow.operations(module)
    for operation in run:
        runs[operation.position] += operation.runs
        own = operands[operation.position]
        for index, (sources, shape) in enumerate(zip(operation.sources, operation.shapes, strict=False)):
            if len(sources) == 1 and run[sources[0]].instruction.shape.dimensions == shape.dimensions:
                own[index] = run[sources[0]].position
    dots = [lists(n.dot.lhs_contracting, n.dot.rhs_contracting, n.dot.lhs_batch, n.dot.rhs_batch) for n in nodes]
    gathers = [
        lists(
            n.gather.offset, n.gather.collapsed, n.gather.start_index_map, n.gather_slice_sizes or n.dynamic_slice_sizes
        )
        for n in nodes
    ]
    found = {schema.OPERANDS: lists(*operands), schema.DOT_AXES: dots, schema.GATHER_AXES: gathers, schema.RUNS: runs}
    return {key: np.array(values, np.int64) for key, values in found.items()}
