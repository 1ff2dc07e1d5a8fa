from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.placement.chips import cells, read, text
from tpuml import placement
from tpuml.core.runtime.supervisor import Supervisor
from tpuml.placement.cells import detailed, rows
from tpuml.placement.rules import Rows


@given(st.integers(0, 10**6), st.floats(0.01, 1))
def test_cells_of_any_height_are_legalised_on_split_rows(chip, seed, spread):
    random, whole = np.random.default_rng(seed), Rows.filling(chip.core * 1.5, 16, 1)
    half = whole.sites // 2
    split = Rows(
        *map(np.concatenate, zip(whole._replace(sites=half - 9), whole._replace(x=half + 0.0, sites=half), strict=True))
    )
    size = np.where(chip.macro[:, None], [7, 32], chip.size)
    design = replace(chip, size=size, macro=np.zeros_like(chip.macro), rows=split, core=split.box)
    position = np.where(design.fixed[:, None], design.position, random.random(size.shape) * spread * split.box[2:])
    assert placement.score(rows.legalise(placement.Placement(design, position, design.orientation))).faults == []


def test_tall_cells_move_in_detailed_placement(write):
    design = read(write, text(*cells(40, "flop"), *cells(40)))
    scattered = np.where(
        design.fixed[:, None], design.position, np.random.default_rng(0).random(design.size.shape) * 18
    )
    start = rows.legalise(placement.Placement(design, scattered, design.orientation))
    refined = detailed.refine(start, 0, Supervisor())
    assert refined.legal
    assert refined.full_hpwl < start.full_hpwl / 3
