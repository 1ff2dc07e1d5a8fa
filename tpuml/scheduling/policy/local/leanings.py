"""A graph's leanings: a few numbers that tilt all of its choices the same way.

Noise at single choices averages out over a wide graph, so it neither finds nor teaches a habit such as "large tasks
first" or "keep room for the most urgent task". Noise on the leanings does both.
"""

import numpy as np

from tpuml.scheduling.engine.instance import Instance
from tpuml.scheduling.engine.signals import DELAY, FIT, PRIORITY, WAITS

NAMES = (
    "long_tail",
    "long_task",
    "large_area",
    "large_share",
    "trust_in_signals",
    "trust_in_priority",
    "waits",
    "delay",
    "fit",
)
"""The first four are added to the priority, in proportion to those traits of each task."""
COUNT = len(NAMES)
DEVIATION = 0.3
"""Of the noise on each leaning in training."""


def tilted(instance: Instance, coefficients: np.ndarray, leanings: np.ndarray) -> np.ndarray:
    """The coefficients under each row of leanings: (rows, tasks, signals).

    They are scaled so that the encoder's priorities never grow, which keeps the meaning of a temperature.
    """
    duration = instance.duration[instance.usual] / instance.unit
    area = instance.area[instance.usual]
    area = area / (area.mean() or 1)
    share = area / np.maximum(duration, 1e-30)
    traits = np.stack([instance.tail / instance.unit, duration, np.minimum(area, 30), share / (share.mean() or 1)])
    trust_in_signals, trust_in_priority, waits, delay, fit = leanings[:, len(traits) :].T[..., None]
    is_priority = np.arange(coefficients.shape[1]) == PRIORITY
    trust = np.exp(np.clip(np.where(is_priority, trust_in_priority, trust_in_signals), -8, 2))
    result = coefficients * trust[:, None].astype(np.float32)
    result[..., PRIORITY] += leanings[:, : len(traits)] @ (traits - traits.mean(axis=1, keepdims=True))
    for signal, shift in ((WAITS, 4 * waits), (DELAY, 2 * delay), (FIT, 4 * fit)):
        result[..., signal] += shift
    return result / np.maximum(1, trust[:, None, PRIORITY, None]).astype(np.float32)
