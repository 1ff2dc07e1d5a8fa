import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tpuml.placement import shapes


def painted(boxes):
    count = np.zeros((12, 12), int)
    for left, bottom, right, top in boxes.astype(int):
        count[left:right, bottom:top] += 1
    return count


@given(st.integers(0, 10**6))
def test_unions_and_what_is_outside_cover_each_square_once(seed):
    boxes = np.sort(np.random.default_rng(seed).integers(0, 13, (6, 2, 2)), axis=1).reshape(-1, 4).astype(float)
    np.testing.assert_array_equal(painted(shapes.union(boxes)), painted(boxes) > 0)
    np.testing.assert_array_equal(painted(shapes.outside(boxes, np.array([0, 0, 12, 12]))), painted(boxes) == 0)


def test_polygons_are_covered():
    u_shape = np.array([[0, 0], [3, 0], [3, 2], [2, 2], [2, 1], [1, 1], [1, 2], [0, 2]], float)
    assert painted(shapes.of_polygon(u_shape))[:3, :2].tolist() == [[1, 1], [1, 0], [1, 1]]
    assert shapes.of_polygon(np.array([[0, 0], [4, 0], [0, 4]], float)).tolist() == [[0, 0, 4, 4]]
