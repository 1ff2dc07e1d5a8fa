"""Sampling without a network: what a learned policy must beat with as many samples."""

from collections.abc import Sequence

import numpy as np

from tpuml import scheduling
from tpuml.scheduling.engine import instance, simulator
from tpuml.scheduling.policy.topoformer.sampling import gumbel_orders

SHARPNESSES = (2, 4, 8, 16, 32, 64, 128, 256, 512)


def sampled(problem: scheduling.Problem, samples: int, sharpness: float = 0) -> scheduling.Schedule:
    """The best of some Gumbel orders, from logits that rise to `sharpness` along the critical path.

    At 0 the orders are random. Otherwise the first has no noise, as with a learned policy.
    """
    built = instance.build(problem)
    path = built.duration + built.tail
    noisy = np.arange(samples) >= (sharpness > 0)
    drawn = simulator.follow_orders(built, gumbel_orders(sharpness * path / path.max(), noisy, (0,)))
    return scheduling.Schedule(problem, drawn.start[drawn.cost.argmin()], 0)


def best_sharpness(problems: Sequence[scheduling.Problem], samples: int) -> float:
    return min(SHARPNESSES, key=lambda own: sum(sampled(problem, samples, own).makespan for problem in problems))
