import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.placement.rectangles import overlaps
from tpuml.placement.macros.legaliser import legalise


@given(st.integers(0, 10**6), st.integers(1, 40), st.floats(0.1, 0.6))
def test_the_legaliser_separates_any_heap_and_then_leaves_it(seed, count, fill):
    random, canvas, block = np.random.default_rng(seed), np.array([100.0, 60]), np.array([[40.0, 0, 50, 15]])
    size = random.uniform(1, 4, (count, 2))
    size = np.minimum(size * np.sqrt(fill * 6000 / size.prod(axis=1).sum()), 20)
    corner = legalise(size, canvas, block, random.normal(30, 30 * random.random(), (count, 2)))
    assert not overlaps(np.concatenate([corner, block[:, :2]]), np.concatenate([corner + size, block[:, 2:]])).any()
    assert np.all((corner >= -1e-9) & (corner + size <= canvas + 1e-9))
    np.testing.assert_allclose(legalise(size, canvas, block, corner), corner, atol=1e-9)


def test_small_macros_give_way_to_large_ones_in_a_row_that_is_too_long():
    size = np.array([[40.0, 40], [45, 45], [6, 6], [6, 6], [6, 6]])
    wanted = np.array([[0.0, 0], [39, 0], [83, 0], [88, 0], [94, 0]])
    corner = legalise(size, np.array([100.0, 100]), np.zeros((0, 4)), wanted)
    assert not overlaps(corner, corner + size).any()
    assert abs(corner - wanted)[:2].max() <= 1


def test_a_cut_up_square_is_packed_with_little_room_to_spare():
    random = np.random.default_rng(3)
    pieces = [np.array([1000.0, 1000])]
    while len(pieces) < 24:
        whole = pieces.pop(int(np.argmax(np.prod(pieces, axis=1))))
        part = np.where(np.arange(2) == whole.argmax(), np.round(whole * random.uniform(0.3, 0.7)), 0)
        pieces += [whole - part, np.where(part > 0, part, whole)]
    size = np.array(pieces)
    corner = legalise(size, np.full(2, 1026.0), np.zeros((0, 4)), np.zeros_like(size))
    assert not overlaps(corner + 1e-9, corner + size).any()
    assert 0 <= corner.min() < (corner + size).max() < 1026 + 1e-9
