from dataclasses import replace

import numpy as np
import pytest

from tpuml import placement
from tpuml.placement.metrics import congestion, raster
from tpuml.placement.types import Nets


def test_coverage_and_rudy_by_hand(chip):
    covered = raster.coverage(np.array([[0.5, 1.0]]), np.array([[2.25, 1.5]]), (3, 2))
    np.testing.assert_allclose(covered, [[0, 0.25], [0, 0.5], [0, 0.125]], atol=1e-12)
    design = replace(
        chip,
        core=np.array([0, 0, 64.0, 64]),
        size=0 * chip.size,
        nets=Nets(np.array([0, 2]), np.array([0, 1]), np.array([[0, 0], [4.0, 8]]), np.ones(1)),
    )
    estimate = congestion.rudy(placement.Placement.given(design))
    assert (estimate[:4, :8].min(), estimate.sum()) == pytest.approx((12 / 32, 12))
