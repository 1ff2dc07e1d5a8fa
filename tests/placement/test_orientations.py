import klayout.db
import numpy as np
import pytest

from tpuml.placement import orientations

IN_KLAYOUT = {"N": "R0", "W": "R90", "S": "R180", "E": "R270", "FS": "M0", "FW": "M45", "FN": "M90", "FE": "M135"}


@pytest.mark.parametrize("name", orientations.NAMES)
def test_offsets_and_sizes_turn_as_in_klayout(name):
    transform = getattr(klayout.db.Trans, IN_KLAYOUT[name])
    point = transform * klayout.db.Point(3, 1)
    box = transform * klayout.db.Box(0, 0, 3, 1)
    code = orientations.NAMES.index(name)
    assert orientations.applied(np.array([3, 1]), code).tolist() == [point.x, point.y]
    assert orientations.turned(np.array([3, 1]), code).tolist() == [box.width(), box.height()]
    assert orientations.of_mirrors(orientations.signs(code) < 0) == code & ~orientations.TURN
