"""What the columns of TpuGraphs' arrays mean."""

import numpy as np

NODE_FEATURES = 140
SCALED = 134
"""The columns before this are standardised; the rest are the output's layout, which is embedded."""
CONFIG_VALUES = 18
TILE_VALUES = 24
OUTPUT_BOUNDS = slice(8, 16)
"""Of a tile config: the output tile's sides, their sum and their product."""
AXES = 6
SLOT_NAMES = ("output", "first operand", "second operand")
"""What a node's 18 config values set."""
SLOTS = len(SLOT_NAMES)
COMPILERS_CHOICE = -1
NOT_CONFIGURABLE = -2
DIMENSIONS = slice(21, 27)
"""The output's shape. Its sum and product follow."""
FLOAT32 = 13
"""The one-hot column of that element type."""

CONVOLUTION_FEATURES = (94, 100)
"""The feature axis of a convolution's input, and its kernel's output feature axis."""
CONVOLUTION_AXES = (slice(93, 99), slice(99, 105))
"""Its input's batch, feature and spatial axes; and its kernel's input feature, output feature and spatial axes."""

OPERANDS = "node_operands"
DOT_AXES = "node_dot_axes"
GATHER_AXES = "node_gather_axes"
RUNS = "node_runs"
DETAILS = {OPERANDS: (AXES,), DOT_AXES: (4, AXES), GATHER_AXES: (4, AXES), RUNS: ()}
"""The arrays that a converted program has beyond the dataset's, and their shapes for one node."""

OPERATIONS = """
unknown abs add add-dependency after-all all-reduce all-to-all atan2 batch-norm-grad batch-norm-inference
batch-norm-training bitcast bitcast-convert broadcast call ceil cholesky clamp collective-permute count-leading-zeros
compare complex concatenate conditional constant convert convolution copy copy-done copy-start cosine custom-call divide
domain dot dynamic-slice dynamic-update-slice exponential exponential-minus-one fft floor fusion gather
get-dimension-size set-dimension-size get-tuple-element imag infeed iota is-finite log log-plus-one and not or xor map
maximum minimum multiply negate outfeed pad parameter partition-id popcnt power real recv recv-done reduce
reduce-precision reduce-window remainder replica-id reshape reverse rng rng-get-and-update-state rng-bit-generator
round-nearest-afz rsqrt scatter select select-and-scatter send send-done shift-left shift-right-arithmetic
shift-right-logical sign sine slice sort sqrt subtract tanh trace transpose triangular-solve tuple tuple-select while
cbrt all-gather collective-permute-start collective-permute-done logistic dynamic-reshape all-reduce-start
all-reduce-done reduce-scatter all-gather-start all-gather-done opt-barrier async-start async-update async-done
round-nearest-even stochastic-convert tan""".split()  # noqa: SIM905
"""By opcode."""
OPCODES = len(OPERATIONS)
ADD, BROADCAST, CONCATENATE, CONVOLUTION = map(OPERATIONS.index, ("add", "broadcast", "concatenate", "convolution"))
DOT, IOTA, PARAMETER, REDUCE, RESHAPE = map(OPERATIONS.index, ("dot", "iota", "parameter", "reduce", "reshape"))
REVERSE, SORT, TRANSPOSE = map(OPERATIONS.index, ("reverse", "sort", "transpose"))
PLUMBING = [OPERATIONS.index(name) for name in ("call", "tuple")]

AXIS_LIST = slice(31, 37)
_REVERSALS = slice(91, 93)
_INPUT_SPATIAL = slice(95, 99)
_KERNEL_SPATIAL = slice(101, 105)


def operation(opcode: int) -> str:
    return OPERATIONS[opcode if opcode < OPCODES else 0]


def layouts(values: np.ndarray) -> dict[str, list[int]]:
    """The layouts that a node's 18 values set, minor to major."""
    slots = zip(SLOT_NAMES, values.reshape(SLOTS, AXES), strict=True)
    return {name: [int(axis) for axis in axes if axis >= 0] for name, axes in slots if axes[0] >= 0}


def recover_padding(features: np.ndarray, opcode: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The features with -1 in the unused slots of each list of axes, where the files' 0 looks like axis 0."""
    rank = np.count_nonzero(features[:, DIMENSIONS] > 0, axis=1)
    operand_rank = np.zeros_like(rank)
    np.maximum.at(operand_rank, edges[:, 0], rank[edges[:, 1]])
    last_nonzero = ((features[:, AXIS_LIST] > 0) * np.arange(1, AXES + 1)).max(axis=1)
    listed = np.select(
        [
            opcode == BROADCAST,
            opcode == REDUCE,
            opcode == TRANSPOSE,
            np.isin(opcode, (CONCATENATE, IOTA, SORT, REVERSE)),
        ],
        [operand_rank, operand_rank - rank, rank, 1],
    )
    spatial = features[:, _REVERSALS].sum(axis=1) * (opcode == CONVOLUTION)
    padded = features.copy()
    for columns, length in (
        (AXIS_LIST, np.maximum(listed, last_nonzero)),
        (_INPUT_SPATIAL, spatial),
        (_KERNEL_SPATIAL, spatial),
        (slice(SCALED, NODE_FEATURES), rank),
    ):
        padded[:, columns][np.arange(columns.stop - columns.start) >= length[:, None]] = -1
    return padded
