"""Each rule of a DEF: `score` finds a placement that breaks it, and `solve` keeps it against the wires' pull."""

import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.placement.chips import LEF, cells, read, row, section, text
from tpuml import InputError, placement
from tpuml.placement import orientations, shapes

NEAR_THE_PIN = "( 0 6000 ) ( 8000 15000 )"
FAR = "( 12000 0 ) ( 20000 7000 )"
L_ROWS = [row(y, x=10 * (y >= 8), sites=100 - 50 * (y >= 8)) for y in range(20)]
TWO_KINDS = [own for y in range(0, 20, 5) for own in (row(y, facing="N"), row(y + 1, "high"), row(y + 2.5, "high"))]
BROKEN = {
    "power rails": (["x flop + PLACED ( 0 10000 ) N"], {}),
    "outside the region 'r'": (["x inv + REGION r + PLACED ( 0 10000 ) N"], {"more": section("REGIONS", f"r {FAR}")}),
    "outside the region 'far'": (
        ["top/x ram + PLACED ( 1000 9000 ) N"],
        {"more": section("REGIONS", f"far {FAR}") + section("GROUPS", "g top/* + REGION far")},
    ),
    "inside the fence": (
        ["x inv + PLACED ( 0 10000 ) N", "m ram"],
        {"more": section("REGIONS", f"r {NEAR_THE_PIN} + TYPE FENCE")},
    ),
    "HALO": (["x inv + PLACED ( 0 10000 ) N"], {"idle": ["m ram + FIXED ( 5000 9000 ) FN + HALO 0 3000 5000 3000"]}),
    "component's HALO": (["x inv + HALO 900 900 900 900 + PLACED ( 0 10000 ) N", "y inv + PLACED ( 0 11000 ) FS"], {}),
    "soft blockage": (
        ["x inv + PLACED ( 0 10000 ) N"],
        {"more": section("BLOCKAGES", f"PLACEMENT + SOFT RECT {NEAR_THE_PIN}")},
    ),
    "more than 2% of a partial": (
        ["x flop + PLACED ( 0 9000 ) N"],
        {"more": section("BLOCKAGES", f"PLACEMENT + PARTIAL 2 RECT {NEAR_THE_PIN}")},
    ),
    "overlapping": (
        ["x inv + PLACED ( 0 10000 ) N"],
        {
            "more": section(
                "BLOCKAGES", "PLACEMENT POLYGON ( 0 0 ) ( 20000 * ) ( * 1000 ) ( 1000 * ) ( * 20000 ) ( 0 * )"
            )
        },
    ),
    "I/O pin": (["x ram + PLACED ( 0 10000 ) N"], {}),
    "without rows": (["x ram + PLACED ( 1000 9000 ) N"], {"rows": L_ROWS}),
    "outside the core": (["x ram + PLACED ( -4000 9000 ) N"], {"rows": [*map(row, range(20)), row(9, "io", -5, 20)]}),
    "kind of row": (["x strong + PLACED ( 0 10000 ) N", "y inv"], {"rows": TWO_KINDS}),
    "symmetry forbids": (["x ram + PLACED ( 1000 9000 ) E"], {}),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_a_rule_is_checked_and_kept(write, tmp_path, fault):
    wired, options = BROKEN[fault]
    design = read(write, text(*wired, *cells(25), **options), halo=(0, 0))
    assert any(fault in own for own in placement.score(placement.Placement.given(design)).faults)
    placement.write(placement.solve(design), tmp_path / "out.def")
    assert placement.score(placement.read_placement(design, tmp_path / "out.def")).faults == []


def test_tall_cells_stand_where_their_rails_match(write):
    result = placement.solve(read(write, text(*cells(8, "flop"), *cells(20))))
    assert np.all(result.position[:8, 1] % 2 == 1)


def test_pads_stay_and_covers_block_nothing(write):
    design = read(write, text("p pad + PLACED ( -4000 0 ) N", *cells(60), idle=["b bump + FIXED ( 0 0 ) N"]))
    result = placement.solve(design)
    assert result.position[0].tolist() == [-4, 0]
    assert np.any(result.position[1:61].max(axis=1) < 18)
    with pytest.warns(UserWarning, match="'p' stay unplaced"):
        read(write, text("p pad", *cells(2)))
    with pytest.warns(UserWarning, match="WEIGHT of 'x' is not followed"):
        read(write, text("x inv + WEIGHT 5", "y inv + WEIGHT 0"))


def test_a_macro_is_turned_if_it_must_be_and_may_be(write):
    content = text("x long", *cells(10), rows=map(row, range(24)))
    assert placement.solve(read(write, content)).orientation[0] & orientations.TURN
    with pytest.raises(InputError, match=r"'x' is 22 x 2.*enlarge the floorplan"):
        placement.solve(read(write, content, LEF.replace(" R90", "")))
    with pytest.raises(InputError, match=r"has rows.*drop `outline`"):
        read(write, content, outline=(60, 60))


@pytest.mark.parametrize("row_height", [None, 1])
def test_turning_shortens_wires(row_height):
    ends = [placement.Node(name, 0, 0, (10, y), True) for name, y in (("low", 0), ("high", 20))]
    nodes = [placement.Node("m", 18, 2), *ends, *[placement.Node("c", 1, 1)] * bool(row_height)]
    nets = [["low", placement.Pin("m", x=-9)], ["high", placement.Pin("m", x=9)], ["low", nodes[-1].name]][:3]
    rows = {"row_height": row_height, "site_width": row_height}
    upright, turned = (
        placement.solve(placement.Design.from_nodes(nodes, nets, outline=(20, 20), turn=turn, **rows), policy="greedy")
        for turn in (False, True)
    )
    assert not upright.orientation[0] & orientations.TURN
    assert turned.full_hpwl < upright.full_hpwl - 25


def test_a_plain_region_keeps_others_out_only_if_they_have_room(write):
    def strangers(box):
        more = section("REGIONS", f"r {box}") + section("GROUPS", "g inv0 + REGION r")
        result = placement.solve(design := read(write, text(*cells(150), more=more)))
        return np.count_nonzero(shapes.shared_area(result.boxes[1:150], design.regions[0].boxes) > 1e-9)

    assert strangers(NEAR_THE_PIN) == 0
    assert strangers("( 0 0 ) ( 18000 20000 )") > 75


def test_fillers_take_the_gaps_of_full_rows(write):
    wired = cells(100)
    full = placement.solve(read(write, text(*wired, idle=[*cells(400, "fill4"), *cells(100, "fill1")])))
    assert full.full_hpwl < 1.3 * placement.solve(read(write, text(*wired))).full_hpwl


def test_macros_get_channels_and_cells_padding(write):
    def gaps(result, nodes):
        low, high = np.hsplit(result.boxes[nodes], 2)
        return np.maximum(low[:, None] - high, low - high[:, None]).max(axis=2)[np.triu_indices(len(low), 1)]

    content = text(*cells(3, "ram"), *cells(40))
    roomy, solid = (placement.solve(read(write, content, halo=halo)) for halo in (None, (0, 0)))
    assert gaps(solid, slice(3)).min() < 1 < 2 - 1e-9 < gaps(roomy, slice(3)).min()
    assert roomy.position[:3, 0].min() >= 2
    assert placement.solve(read(write, text(*cells(24, "ram"), *cells(40)))).legal  # too full for any channel
    padded = placement.solve(read(write, content, padding=2))
    assert all(
        np.diff(np.sort(padded.position[3:43, 0][padded.position[3:43, 1] == y])).min(initial=9) > 1.39
        for y in range(20)
    )
    assert "padding" in placement.score(replace(solid, design=padded.design)).faults[0]


def test_congestion_is_a_share_of_the_tracks(write):
    def peak(lef=LEF, more=""):
        return placement.Placement.given(
            read(write, text("x inv + PLACED ( 19400 10000 ) N", more=more), lef)
        ).congestion

    one_wire = 64 / 20 / 5  # in a bin, of five tracks a micron
    assert peak() == pytest.approx(one_wire, rel=0.15)
    assert peak(more="TRACKS Y 0 DO 50 STEP 400 LAYER m3 ;\nTRACKS X 0 DO 9 STEP 9 LAYER m2 ;\n") == pytest.approx(
        2 * peak()
    )
    assert peak(more=section("BLOCKAGES", "LAYER m3 RECT ( 0 0 ) ( 20000 20000 )")) == pytest.approx(10 * peak())


def test_legal_macros_of_a_start_stay_exactly(write, tpuml, tmp_path):
    start = text("m ram + PLACED ( 13005 15015 ) FS", *cells(20))
    assert placement.solve(read(write, start), keep_start=True).position[0].tolist() == [13.005, 15.015]
    design = read(write, text("m ram", *cells(20)))
    tpuml("place", "solve", design.sources[0], "--start-from", write("s.def", start), "--out", tmp_path / "o.def")
    assert "- m ram + PLACED ( 13005 15015 ) FS ;" in (tmp_path / "o.def").read_text()
    forbidden = read(write, start.replace("FS ;", "FE ;"), LEF.replace("X Y ;\nPIN", ";\nPIN"))
    assert placement.solve(forbidden, keep_start=True).legal
    with pytest.raises(InputError, match="does not place 'm'"):
        placement.solve(design, keep_start=True)


def test_freed_macros_stay_in_the_cuts_and_blockages_stay_fixed(write):
    rows = [own for y in range(20) for own in ([row(y, sites=60), row(y, x=18, sites=10)] if 2 <= y < 9 else [row(y)])]
    more = section("BLOCKAGES", "PLACEMENT RECT ( 0 0 ) ( 3000 3000 )")
    content = text(
        "m ram + FIXED ( 13000 3000 ) N", *cells(9), rows=rows, idle=["tap inv + FIXED ( 9000 0 ) N"], more=more
    )
    design = read(write, content, free_macros=True)
    assert np.flatnonzero(design.macro).tolist() == [0]
    assert shapes.shared_area(placement.solve(design).boxes[:1], np.array([[12, 2, 18, 9]])) == pytest.approx(12)


def test_moved_cells_lose_their_wires(write, tmp_path):
    wires = "\n + ROUTED m2 ( 0 0 ) ( * 900 )\n NEW m3 ( 0 900 ) via + USE SIGNAL"
    design = read(write, text("tap inv + FIXED ( 0 0 ) N", "x inv + PLACED ( 19000 19000 ) FS", wires=wires))
    with pytest.warns(UserWarning, match="wires of 'n1' are left out"):
        placement.write(placement.solve(design), tmp_path / "o.def")
    assert f"( tap a ){wires} ;\n- n1 ( tap z ) ( x a ) + USE SIGNAL ;" in (tmp_path / "o.def").read_text()
    with pytest.warns(UserWarning, match="no net joins"):
        placement.solve(read(write, text(idle=cells(2))))


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (section("GROUPS", "g inv0 + REGION r"), "region 'r', which the file lacks"),
        (section("REGIONS", f"r {FAR}") + section("GROUPS", "g nobody + REGION r"), "groups 'nobody'"),
        (section("GROUPS", "g inv0 + SOFT MAXX 100"), "SOFT"),
        (
            section("REGIONS", f"r {FAR}", f"s {FAR}") + section("GROUPS", "g inv0 + REGION r", "h inv* + REGION s"),
            "second",
        ),
        (section("BLOCKAGES", f"PLACEMENT + COMPONENT inv0 RECT {FAR}"), "would move with 'inv0'"),
        (
            section("REGIONS", "r ( 0 0 ) ( 900 1000 )") + section("GROUPS", "g inv? + REGION r"),
            "region 'r' need 9 sites",
        ),
    ],
)
def test_what_cannot_be_obeyed_is_named(write, more, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        placement.solve(read(write, text(*cells(3), more=more)))


def test_edge_spacing_needs_padding(write):
    table = (
        'PROPERTYDEFINITIONS\nLIBRARY T STRING "CELLEDGESPACINGTABLE EDGETYPE 1 1 0.3 ;" ;\nEND PROPERTYDEFINITIONS\n'
    )
    lef = table + LEF.replace("SITE unit ;", 'SITE unit ;\nPROPERTY LEF58_EDGETYPE "EDGETYPE LEFT 1 ;" ;')
    with pytest.raises(InputError, match=r"CELLEDGESPACINGTABLE.*`padding` of 2"):
        read(write, text(*cells(3)), lef)
    assert read(write, text(*cells(3)), lef, padding=2).padding == 2


def random_text(random):
    def box(least, most):
        size = random.integers(least, most, 2)
        low = random.integers(0, 20_000 - size)
        return "( {} {} ) ( {} {} )".format(*low, *(low + size))

    def maybe(entry):
        return [entry] * int(random.random() < 0.5)

    halo = "+ HALO {} {} {} {}".format(*random.integers(0, 900, 4))
    wired = [*cells(40), *cells(3, "flop"), *maybe(f"m ram {halo}"), *maybe("n ram"), *maybe(f"h inv {halo}")]
    kind = random.choice(["", "+ TYPE FENCE", "+ TYPE GUIDE"])
    blockages = [
        own for way in ("", "+ SOFT", "+ PARTIAL 40") for own in maybe(f"PLACEMENT {way} RECT {box(500, 4000)}")
    ]
    more = section("BLOCKAGES", *blockages) + section("REGIONS", f"r {box(10_000, 12_000)} {box(900, 4000)} {kind}")
    more += section("GROUPS", f"g inv1* flop0 {'m*' * random.integers(2)} + REGION r")
    cut = random.integers(12, 40)
    rows = [row(y, sites=100 - 15 * (y >= cut)) for y in range(20)]
    return text(*random.permutation(wired), rows=rows, idle=cells(random.integers(60), "fill4"), more=more)


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.integers(0, 1))
def test_any_mix_of_rules_is_kept(tmp_path_factory, seed, padding):
    folder = tmp_path_factory.mktemp("rules")
    (folder / "d.lef").write_text(LEF)
    (folder / "d.def").write_text(random_text(np.random.default_rng(seed)))
    design = placement.read(folder / "d.def", padding=padding)
    placement.write(placement.solve(design), folder / "o.def")
    assert placement.score(placement.read_placement(design, folder / "o.def")).faults == []
    assert placement.solve(design, start_from=folder / "o.def", seed=1).legal
