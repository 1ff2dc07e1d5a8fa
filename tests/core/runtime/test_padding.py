import itertools

import numpy as np

from tpuml.core.runtime import padding


def test_buckets_are_few_and_tight():
    buckets = {size: padding.bucket(size) for size in range(64, 50_000)}
    assert all(size <= padded <= 1.5 * size for size, padded in buckets.items())
    assert len(set(buckets.values())) <= 21


def test_the_ladder_pads_least_of_all_choices_of_rungs():
    sizes = 8 * np.random.default_rng(0).integers(1, 60, 12)

    def padded(rungs):
        return np.array(rungs)[np.searchsorted(rungs, sizes)].sum()

    choices = ([*lower, sizes.max()] for lower in itertools.combinations(np.unique(sizes)[:-1], 3))
    assert len(found := padding.ladder(sizes, 4)) == 4
    assert padded(found) == min(map(padded, choices))
