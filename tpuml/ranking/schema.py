"""What the columns of TpuGraphs' arrays mean."""

import numpy as np

NODE_FEATURES = 140
SCALED = 134
"""The columns before this are standardised; the rest are the output's layout, which is embedded."""
CONFIG_VALUES = 18
AXES = 6
OPCODES = 121
COMPILERS_CHOICE, NOT_CONFIGURABLE = -1, -2
DIMENSIONS = slice(21, 27)
"""The output's shape. Its sum and product follow."""
FLOAT32 = 13
"""The one-hot column of that element type."""

ADD, BROADCAST, CONCATENATE, CONVOLUTION, DOT, IOTA, PARAMETER, REDUCE, RESHAPE = 2, 13, 22, 26, 34, 48, 63, 70, 75
REVERSE, SORT, TRANSPOSE = 76, 93, 98

_AXIS_LIST, _REVERSALS, _INPUT_SPATIAL, _KERNEL_SPATIAL = slice(31, 37), slice(91, 93), slice(95, 99), slice(101, 105)


def recover_padding(features: np.ndarray, opcode: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The features with -1 in the unused slots of each list of axes, where the files' 0 looks like axis 0."""
    rank = np.count_nonzero(features[:, DIMENSIONS] > 0, axis=1)
    operand_rank = np.zeros_like(rank)
    np.maximum.at(operand_rank, edges[:, 0], rank[edges[:, 1]])
    last_nonzero = ((features[:, _AXIS_LIST] > 0) * np.arange(1, AXES + 1)).max(axis=1)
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
        (_AXIS_LIST, np.maximum(listed, last_nonzero)),
        (_INPUT_SPATIAL, spatial),
        (_KERNEL_SPATIAL, spatial),
        (slice(SCALED, NODE_FEATURES), rank),
    ):
        padded[:, columns][np.arange(columns.stop - columns.start) >= length[:, None]] = -1
    return padded
