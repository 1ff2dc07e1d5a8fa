import numpy as np
import pytest

from tpuml import scheduling
from tpuml.core.runtime import kernels
from tpuml.scheduling.engine import instance, simulator
from tpuml.scheduling.engine.choices import SIGNALS


def test_the_simulators_gradient_is_that_of_the_expected_makespan():
    shop, random = instance.build(next(scheduling.generate("jobshop", 12))), np.random.default_rng(0)
    coefficients, count = random.normal(0, 0.3, (1, len(shop.duration), SIGNALS)), 100_000

    def draw(values):
        return simulator.draw(shop, values, kernels.streams(count, 0), np.ones(count), gradient=True)

    samples = draw(coefficients)
    gradient = np.tensordot(samples.cost - samples.cost.mean(), samples.gradient, 1) / count
    step = 0.2 * gradient / np.linalg.norm(gradient)
    rise = draw(coefficients + step).cost.mean() - draw(coefficients - step).cost.mean()
    assert rise == pytest.approx(2 * np.sum(gradient * step), rel=0.1)
