import gzip
from dataclasses import replace

import numpy as np
import pytest

from tpuml import InputError, placement
from tpuml.core.io import files
from tpuml.core.store import shard_writer
from tpuml.core.store.shards import Shards
from tpuml.placement import formats
from tpuml.placement.rules import Rows

ROW = "CoreRow Horizontal\n Coordinate : {}\n Height : 2\n Sitewidth : 1\n Sitespacing : 1\n"
ROW += " Siteorient : 1\n SubrowOrigin : 10 NumSites : 20\nEnd\n"
FILES = {
    "aux": "RowBasedPlacement : d.nodes d.nets d.wts d.pl d.scl",
    "nodes": "UCLA nodes 1.0\nNumNodes : 5\nA 4 6\nB 5.0 4\nc 3 2\np 1 1 terminal\nF 2 4 terminal\n",
    "nets": "NumNets : 2\nNumPins : 9\nNetDegree : 2 n\n A I : 1 2\n# inside\n B O : 0 0\n"
    "NetDegree : 3\n A\n c B\n p B : 0 0\n",
    "pl": "NumTerminals : 2\nA 10 0 : FN\nB 20 2\nc 14 8 : N\np -3 0 : N /FIXED\nF 28 0\n",
    "scl": "NumRows : 5\n" + "".join(ROW.format(y) for y in range(0, 10, 2)),
}


@pytest.fixture
def design(write):
    def design(change=str, **texts):
        return [write(f"d.{suffix}", change(text)) for suffix, text in {**FILES, **texts}.items()][0]  # noqa: RUF015

    return design


@pytest.mark.parametrize(
    "change",
    [
        str,
        str.upper,
        lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n").replace(" ", "\t"),
        lambda text: text.replace(" : ", ":"),
        lambda text: f"My chip, saved in 2026\n{text}",
    ],
)
def test_wirelength_by_hand(design, change):
    read = placement.read(design(change))
    verdict = placement.score(placement.Placement.given(read))
    assert (verdict.macro_hpwl, verdict.full_hpwl, verdict.legal) == (12.5, 12.5 + 18 + 8.5, True)
    assert (read.macro.tolist(), read.blocks.tolist()) == ([1, 1, 0, 0, 0], [0, 0, 0, 0, 1])


def test_problem_options(design, write):
    aux = design()

    def macro_hpwl(**options):
        return placement.score(placement.Placement.given(placement.read(aux, **options))).macro_hpwl

    assert macro_hpwl(macros_only=True, count_fixed=True) == 12.5 + 17
    assert macro_hpwl(nodes=write("names.txt", "# mine\nc\nP\n")) == 26.5
    assert placement.read(aux, free_macros=True).macro.tolist() == [1, 1, 0, 0, 1]
    assert placement.read(aux, outline=(30, 4)).core.tolist() == [10, 0, 40, 4]


@pytest.mark.parametrize(
    ("old", "new", "options", "fault"),
    [
        ("B 20 2", "B 13 2", {}, "overlapping: 'A', 'B'"),
        ("B 20 2", "B 24 2", {}, "overlapping: 'B', 'F'"),
        ("B 20 2", "B 20 7", {}, "outside the core: 'B'"),
        ("B 20 2\n", "", {}, "not placed: 'B'"),
        ("c 14 8", "c 14.5 8", {}, "off the rows' sites: 'c'"),
        ("c 14 8", "c 14 7", {}, "off the rows' sites: 'c'"),
        ("F 28 0", "F 28 1", {}, "fixed, but moved: 'F'"),
        ("B", "B", {"halo": (4, 0)}, "within a macro's halo: 'B', 'F'"),
    ],
)
def test_the_checker_finds_each_fault(design, write, old, new, options, fault):
    read = placement.read(design(), **options)
    assert placement.score(placement.read_placement(read, write("x.pl", FILES["pl"].replace(old, new)))).faults == [
        fault
    ]


@pytest.mark.parametrize(
    ("suffix", "old", "new", "cause"),
    [
        ("nets", " c B", " ghost B", "line 9 names the node 'ghost'"),
        ("nets", " p B : 0 0\n", "", "ends at line 9"),
        ("nodes", "B 5.0 4", "B five 4", "width on line 4"),
        ("nodes", "NumNodes : 5", "NumNodes : 1000000000", "limit"),
        ("nodes", "c 3 2", "A 3 2", "'A' is repeated"),
        ("scl", "NumRows : 5", "NumRows : 6", "after 5 whole rows"),
    ],
)
def test_faults_in_files_are_named(design, suffix, old, new, cause):
    with pytest.raises(InputError, match=rf"d\.{suffix}.*{cause}"):
        placement.read(design(**{suffix: FILES[suffix].replace(old, new)}))


def test_floorplans_with_percentages_and_gzip(write):
    write("f.nets.gz", gzip.compress(b"NetDegree : 2\na@1 B : %50.0 %-25\nP B\n"))
    write("f.pl", "P 0 0\n")
    design = placement.read(
        write("f.blocks", "UCSC blocks 1.0\na@1 hardrectilinear 4 (0, 0) (0, 8) (10, 8) (10, 0)\nP terminal\n")
    )
    assert design.nets.offset.tolist() == [[5, -2], [0, 0]]
    assert design.core.tolist() == [0, 0, 10, 10]


def test_designs_round_trip(chip, tmp_path):
    placement.write(chip, tmp_path / "my chip.aux")
    again = placement.read(tmp_path / "my chip.aux")
    for field in ("size", "position", "macro", "fixed", "core"):
        assert np.array_equal(getattr(again, field), getattr(chip, field))
    assert all(map(np.array_equal, again.nets, chip.nets))


def test_known_wirelengths(data):
    for aux, placed, length in (
        ("ibm01-cu85/ibm01-cu85.aux", "ibm01-cu85.pl", 5899472),
        ("ibm01-dragon/ibm01.aux", "placed.pl", 69341127.5),
    ):
        path = data / "placement/ibm_place" / aux
        assert (
            placement.score(placement.read_placement(placement.read(path), path.with_name(placed))).full_hpwl == length
        )
    for path in ("iccad04/ibm01/ibm01.aux", "ispd02_ms/ibm01/ibm01.nodes"):
        assert placement.read(data / "placement" / path).macro.sum() == 246


def test_every_real_design_is_read_or_its_fault_is_named(data):
    root, read = data / "placement", 0
    lefs = tuple((root / "lefdef/nangate45").glob("*.lef"))
    for path in formats.distinct(files.find([root], formats.SUFFIXES)):
        if fault := {"adaptec1": r"\.nets"}.get(files.stem(path)):
            with pytest.raises(InputError, match=fault):
                placement.read(path)
        elif (
            "iccad04" not in path.parts and path.stat().st_size < 10**6
        ):  # the rest take long, and the experiments read them
            design = placement.read(path, lef=lefs if "gcd_mem" in path.name else ())
            read += bool(design.movable.any() and len(design.nets.weight))
    assert read >= 15


@pytest.mark.parametrize(
    ("weights", "length"),
    [("UCLA wts 1.0\n# critical\nN 3\n", 3 * 12.5 + 26.5), ("n 0", 26.5), ("A 7\nB 9\ngone 1\n", 39), ("", 39)],
    ids=["of nets", "of zero", "of nodes", "empty"],
)
def test_net_weights_count_and_node_weights_do_not(design, weights, length):
    assert placement.score(placement.Placement.given(placement.read(design(wts=weights)))).full_hpwl == length


@pytest.mark.parametrize(
    ("weights", "cause"), [("n 2\nm 3", "line 2 weighs 'm'"), ("n 2\nn 3", "one weight"), ("n -1", "0 up")]
)
def test_bad_net_weights_are_refused(design, weights, cause):
    with pytest.raises(InputError, match=cause):
        placement.read(design(wts=weights))


def test_a_written_design_keeps_its_weights_and_its_unplaced_pins(chip, tmp_path):
    weight, position = 0.25 + np.arange(len(chip.nets.weight)) % 7, chip.position.copy()
    position[-1] = np.nan
    names = [*(f"n{node}" for node in range(len(position) - 1)), "PIN a"]  # as the nets might be named
    weighted = replace(chip, names=names, position=position, nets=chip.nets._replace(weight=weight))
    for written in (weighted, chip):
        placement.write(written, tmp_path / "c.aux")
        for read in (placement.read(tmp_path / name) for name in ("c.aux", "c.nodes")):
            np.testing.assert_array_equal(read.nets.weight, written.nets.weight)
            np.testing.assert_array_equal(read.position, written.position)


def test_a_continued_preparation_notices_a_changed_list_of_nodes(chip, tmp_path, write, monkeypatch):
    monkeypatch.setattr(shard_writer, "PART_JOBS", 1)
    placement.write(chip, first := tmp_path / "first.aux")
    second, nodes = write("second.aux", "damaged"), write("nodes.txt", "\n".join(chip.names[:20]))
    with pytest.raises(InputError, match="second"):
        placement.prepare([first, second], tmp_path / "shards", episodes=1, nodes=nodes)
    placement.write(chip, tmp_path / "other.aux")
    write("second.aux", (tmp_path / "other.aux").read_text())
    write("nodes.txt", "\n".join(chip.names[:15]))
    made = Shards(placement.prepare([first, second], tmp_path / "shards", episodes=1, nodes=nodes))
    assert [item.sizes["macros"] for item in made.train] == [15, 15]


def test_rows_of_two_heights_far_away_and_in_an_l(tmp_path):
    nodes = [placement.Node(f"n{index}", 4, height) for index, height in enumerate([8, 12] * 10 + [25])]
    pad = placement.Node("pad", 0, 0, (1e9 + 60, 1e9 + 100), True)
    design = placement.Design.from_nodes([*nodes, pad], [[node.name, "pad"] for node in nodes])
    y = np.cumsum([0, *[8, 12] * 5])
    rows = Rows(
        np.full(10, 1e9), 1e9 + y[:-1], np.diff(y), np.ones(10), np.where(y[:-1] < 40, 60, 30), np.zeros(10, int)
    )
    placement.write(replace(design, rows=rows), tmp_path / "d.aux")
    result = placement.solve(placement.read(tmp_path / "d.aux"))
    assert np.flatnonzero(result.design.macro).tolist() == [20]
    assert ((result.position[:20, 1] - 1e9) % 20).tolist() == [0, 8] * 10
    assert result.boxes[20, 2] <= 1e9 + 30 or result.boxes[20, 3] <= 1e9 + 40


def test_a_square_without_an_outline_holds_its_blocks():
    design = placement.Design.from_nodes([placement.Node(name, 10, 10) for name in "ab"], [["a", "b"]])
    assert 20 <= design.core[2] < 20.5
