from dataclasses import replace

import numpy as np
import pytest

from tpuml import ranking


def test_the_tile_score_by_hand(tile):
    timed = replace(
        tile.with_rows(np.arange(7)),
        runtime=np.array([9, 8, 7, 30, 12, 13, 10]),
        normaliser=np.array([1, 1, 1, 5, 1, 1, 2]),
    )
    verdict = ranking.score(ranking.Ranking(timed, np.arange(7)))
    assert (verdict.tile_score, verdict.slowdown, verdict.legal) == (
        pytest.approx(2 - 6 / 5),
        pytest.approx(9 / 5),
        True,
    )
