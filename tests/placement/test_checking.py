from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.placement.rectangles import overlaps
from tpuml import placement


@given(st.integers(0, 10**6))
def test_the_checker_sees_overlap_exactly_when_there_is_some(macros_only, seed):
    design = replace(macros_only, size=macros_only.size / 2)
    position = np.where(
        design.macro[:, None], np.random.default_rng(seed).random(design.size.shape) * design.core[2:], design.position
    )
    found = any(
        "overlapping" in fault
        for fault in placement.score(placement.Placement(design, position, design.orientation)).faults
    )
    assert found == overlaps(position[design.macro], (position + design.size)[design.macro]).any()
