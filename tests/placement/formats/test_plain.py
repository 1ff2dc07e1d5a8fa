import numpy as np
import pytest

from tpuml import InputError, placement
from tpuml.placement import Design, Net, Node, Pin

NODES = [
    Node("A", 4, 6, (0, 0), orientation="fn"),
    Node("B", 5, 4, (10, 2)),
    Node("c", 3, 2, (4, 8)),
    Node("p", 1, 1, (-13, 0), fixed=True),
    Node("F", 2, 4, (18, 0), fixed=True),
]
NETS = [Net([Pin("A", 1, -2), "B"], weight=3), ["A", "c", "p"]]
ROWS = {"outline": (20, 10), "row_height": 2, "site_width": 1}


def test_wirelength_and_roles_by_hand():
    design = Design.from_nodes(NODES, NETS, **ROWS)
    given = placement.Placement.given(design)
    assert (given.macro_hpwl, given.full_hpwl, given.legal) == (3 * 14.5, 3 * 14.5 + 18 + 8.5, True)
    assert (design.macro.tolist(), design.blocks.tolist()) == ([1, 1, 0, 0, 0], [0, 0, 0, 0, 1])
    assert (len(design.rows.y), design.rows.sites[0]) == (5, 20)


@pytest.mark.parametrize(
    "options",
    [ROWS, {**ROWS, "macros_only": True}, {"halo": (1, 1), "outline": (20, 20)}],
)
def test_it_is_placed_and_written_as_its_files_would_be(tmp_path, options):
    design = Design.from_nodes(iter(NODES), iter(NETS), "mine", **options)
    placed = placement.solve(design, policy="greedy")
    placement.write(placed, tmp_path / "mine.pl")
    again = placement.read_placement(design, tmp_path / "mine.pl")
    assert (again.legal, again.full_hpwl) == (True, placed.full_hpwl)


def test_bookshelf_files_of_it_give_the_same_design(tmp_path):
    design = Design.from_nodes(NODES, NETS, **ROWS)
    placement.write(design, tmp_path / "d.aux")
    read = placement.read(tmp_path / "d.aux")
    for field in ("names", "size", "position", "orientation", "fixed", "blocks", "macro", "core"):
        np.testing.assert_array_equal(getattr(read, field), getattr(design, field))
    assert all(map(np.array_equal, (*read.nets, *read.rows), (*design.nets, *design.rows)))


def test_numpy_numbers_and_integer_names_are_taken():
    nodes = [Node(name, np.float32(2), np.int64(3), np.array([name, 0]), np.False_) for name in np.array([1, 12])]
    design = Design.from_nodes(nodes, np.array([[1, 12]]), outline=np.array([20, 9]))
    assert (design.names, placement.Placement.given(design).full_hpwl) == (["1", "12"], 11)


@pytest.mark.parametrize(
    ("node", "net", "options", "cause"),
    [
        (Node("A", 1, 1), [], {}, "'A' is repeated"),
        (Node("my ram", 1, 1), [], {}, "one word"),
        (Node("x", -1, 1), [], {}, "width of node 'x'"),
        (Node("x", 1, "2"), [], {}, "height of node 'x'"),
        (Node("x", 1, np.nan), [], {}, "height of node 'x'"),
        (Node("x", 0, 1), [], {}, "'x' is movable, and has no area"),
        (Node("x", 1, 1, fixed=True), [], {}, "'x' is fixed, but has no position"),
        (Node("x", 1, 1, (0, 0), "no"), [], {}, "True or False"),
        (Node("x", 1, 1, True), [], {}, "position of node 'x'"),
        (Node("x", 1, 1, (0, np.inf)), [], {}, "coordinate of node 'x'"),
        (Node("x", 1, 1, orientation="R90"), [], {}, "'R90'"),
        (("x", 1, 1), [], {}, "is no node"),
        (Node("x", 1, 1), ["x", "a"], {}, "net 2 names 'a'"),
        (Node("x", 1, 1), "AB", {}, "net 2 is 'AB'"),
        (Node("x", 1, 1), Net(["x", "A"], -1), {}, "weight of net 2"),
        (Node("x", 1, 1), [Pin("x", None), "A"], {}, "offset on net 2"),
        (Node("x", 1, 1), [], {"row_height": 2}, "`site_width` is None"),
        (Node("x", 1, 1), [], {"outline": (0, 5)}, "outline"),
    ],
)
def test_faults_are_named(node, net, options, cause):
    with pytest.raises(InputError, match=cause):
        Design.from_nodes([*NODES, node], [*NETS, net], **options)


def test_without_an_outline_the_area_is_a_square_with_white_space():
    design = Design.from_nodes([Node(name, 5, 5) for name in "abcd"], [])
    assert design.core == pytest.approx([0, 0, 115**0.5, 115**0.5])
    assert placement.solve(design, policy="greedy").legal
