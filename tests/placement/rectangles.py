"""A plain test of overlap, for judging tpuml's own."""

import numpy as np


def overlaps(low, high):
    return np.triu(np.all((low[:, None] < high - 1e-9) & (low < high[:, None] - 1e-9), axis=2), 1)
