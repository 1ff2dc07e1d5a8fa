"""Splitting each task among its modes so that the resources' loads even out, by multiplicative weights."""

import numpy as np

from tpuml.core.runtime.kernels import kernel
from tpuml.scheduling.engine.extras import Modes
from tpuml.scheduling.engine.graphs import Links

_ROUNDS = 200
_ALL_NEEDS = 30_000_000
"""So many are read in all rounds together, but for the fewest rounds."""
_FEWEST_ROUNDS = 20
_SOFTNESS = 0.08
"""A mode that costs this share more than its task's cheapest gets 1/e of that one's part."""
_HASTE = 0.1
"""What a duration costs in itself, beside the resources that it takes."""
_GOLDEN = (5**0.5 - 1) / 2


def modes_of(first: np.ndarray, duration: np.ndarray, needs: Links, load: np.ndarray, resources: int) -> Modes:
    """`load` is the time for which each need would take its whole resource."""
    tasks = len(first) - 1
    task = np.repeat(np.arange(tasks, dtype=np.uint32), np.diff(first))
    share = np.ones(len(duration))
    regret = np.zeros(len(duration))
    least_load = 0.0
    if len(duration) > tasks and len(load):
        rounds = int(np.clip(_ALL_NEEDS // len(load), _FEWEST_ROUNDS, _ROUNDS))
        least_load = _balance(first, duration, needs, load, resources, rounds, share, regret)
    drawn = np.searchsorted(np.cumsum(share), np.arange(tasks) + (0.5 + _GOLDEN * np.arange(tasks)) % 1)
    return Modes(
        first=first.astype(np.int32),
        task=task,
        shortest=np.minimum.reduceat(duration, first[:-1]),
        share=share,
        regret=regret,
        usual=np.clip(drawn, first[:-1], first[1:] - 1).astype(np.uint32),
        least_load=least_load,
    )


@kernel
def _balance(
    first: np.ndarray,
    duration: np.ndarray,
    needs: Links,
    load: np.ndarray,
    resources: int,
    rounds: int,
    share: np.ndarray,
    regret: np.ndarray,
) -> float:
    """Fills `share` and `regret` with their means over the later rounds, and returns the best bound on the load.

    Under any prices that average 1, the busiest resource has no less than the tasks' cheapest costs over the count of
    resources.
    """
    price = np.ones(resources)
    cost = np.empty(len(duration))
    odds = np.empty(len(duration))
    bound = 0.0
    for step in range(rounds):
        blend = 1 / max(1, step - rounds // 2)
        used = np.zeros(resources)
        least_total = 0.0
        for task in range(len(first) - 1):
            least = np.inf
            cheapest = np.inf
            for mode in range(first[task], first[task + 1]):
                priced = 0.0
                for need in range(needs.first[mode], needs.first[mode + 1]):
                    priced += price[needs.to[need]] * load[need]
                cost[mode] = priced + _HASTE * duration[mode]
                least = min(least, priced)
                cheapest = min(cheapest, cost[mode])
            least_total += least
            total = 0.0
            for mode in range(first[task], first[task + 1]):
                odds[mode] = np.exp((cheapest - cost[mode]) / max(_SOFTNESS * cheapest, 1e-300))
                total += odds[mode]
            for mode in range(first[task], first[task + 1]):
                share[mode] += blend * (odds[mode] / total - share[mode])
                regret[mode] += blend * (cost[mode] - cheapest - regret[mode])
                for need in range(needs.first[mode], needs.first[mode + 1]):
                    used[needs.to[need]] += load[need] * odds[mode] / total
        bound = max(bound, least_total / resources)
        price *= np.exp((used / max(used.max(), 1e-300) - 1) * 0.5 * (1 - 0.8 * step / rounds))
        price /= price.mean()
    return bound
