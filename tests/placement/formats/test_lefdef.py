import re

import klayout.db
import numpy as np
import pytest

from tpuml import InputError, placement

LEF = """VERSION 5.8 ; # a comment
UNITS DATABASE MICRONS 1000 ; END UNITS
MANUFACTURINGGRID 0.005 ;
LAYER m1 TYPE ROUTING ; DIRECTION HORIZONTAL ; WIDTH 0.1 ; PITCH 0.3 ; END m1
SITE unit CLASS CORE ; SIZE 0.2 BY 1 ; END unit
MACRO inv CLASS CORE ; SIZE 0.6 BY 1 ; SYMMETRY Y ;
  PIN a PORT LAYER m1 ; RECT 0 0.2 0.2 0.4 ; END END a
  PIN z PORT LAYER m1 ; RECT 0.4 0.6 0.6 0.8 ; END END z
END inv
MACRO flop CLASS CORE ; SIZE 1 BY 2 ;
  PIN a PORT LAYER m1 ; RECT 0 0 0.2 0.2 ; END END a
  PIN z PORT LAYER m1 ; RECT 0.8 1 1 1.2 ; END END z
END flop
MACRO ram CLASS BLOCK ; SIZE 3.1 BY 2.45 ; SYMMETRY X ;
  PIN a PORT LAYER m1 ; RECT 0 0.45 0.1 0.55 ; END END a
  PIN z PORT LAYER m1 ; RECT 0 1.05 0.1 1.15 ; END END z
  OBS LAYER m1 ; RECT 0.5 0.5 1 1 ; END
END ram
END LIBRARY
"""
NAMES = ["top/ram[0]", *(f"u{index}" for index in range(30))]
ROWS = "".join(f"ROW r{y} unit 0 {1000 * y} {'FS' if y % 2 else 'N'} DO 50 BY 1 STEP 200 0 ;\n" for y in range(8))
CELLS = "".join(f"- u{index} {'inv' if index % 5 else 'flop'}{' + UNPLACED' * (index % 2)} ;\n" for index in range(30))
NETS = "".join(
    f"- n{index} ( {NAMES[index]} z ) ( {NAMES[(index + 1) % 31]} a ) + USE SIGNAL ;\n" for index in range(31)
)
DEF = f"""VERSION 5.8 ;
DESIGN tiny ; # kept
UNITS DISTANCE MICRONS 1000 ;
DIEAREA ( 0 0 ) ( 10000 8000 ) ;
{ROWS}TRACKS Y 150 DO 26 STEP 300 LAYER m1 ;
COMPONENTS 32 ;
- top/ram[0] ram + SOURCE DIST + PLACED ( 1 1 ) N ;
{CELLS}- tap inv + FIXED ( 4000 4000 ) N ;
END COMPONENTS
PINS 2 ;
- in + NET io + LAYER m1 ( -50 0 ) ( 50 200 ) + PLACED ( 0 3000 ) E ;
- later + NET io ;
END PINS
BLOCKAGES 1 ;
- PLACEMENT RECT ( 0 0 ) ( 1500 2500 ) ;
END BLOCKAGES
NETS 32 ;
{NETS}- io ( PIN in ) ( PIN later ) ( u3 a ) ;
END NETS
END DESIGN
"""


def klayout_boxes(path, lefs):
    options, layout = klayout.db.LoadLayoutOptions(), klayout.db.Layout()
    config = options.lefdef_config
    config.lef_files, config.read_lef_with_def, config.macro_resolution_mode = list(map(str, lefs)), False, 1
    config.instance_property_name, config.dbu = "name", 0.0005
    options.lefdef_config = config
    layout.read(str(path), options)
    [outline] = [index for index in layout.layer_indexes() if layout.get_info(index).name == "OUTLINE"]
    top = max(layout.top_cells(), key=lambda cell: cell.child_instances())
    return {cell.property("name"): cell.dbbox(outline) for cell in top.each_inst() if cell.property("name")}


def check_output(result, path):
    design = result.design
    placement.write(result, path)
    again = placement.score(placement.read_placement(design, path))
    assert (again.faults, again.full_hpwl) == ([], pytest.approx(placement.score(result).full_hpwl))
    boxes, nodes = klayout_boxes(path, design.sources[1:]), np.flatnonzero(design.movable)
    found = [(boxes[design.names[node]].left, boxes[design.names[node]].bottom) for node in nodes]
    np.testing.assert_allclose(found, result.position[nodes], atol=1e-6)


def test_a_design_is_placed_and_only_its_placements_change(write, tmp_path):
    design = placement.read(write("t.def", DEF), lef=[write("t.lef", LEF)])
    assert design.position[design.names.index("PIN in")].tolist() == [0.1, 3]
    result = placement.solve(design)
    check_output(result, tmp_path / "out.def")
    clause = r" \+ (UNPLACED|PLACED \( \d+ \d+ \) \w+)"
    assert re.sub(clause, "", (tmp_path / "out.def").read_text()) == re.sub(clause, "", DEF)
    pins = result.pin_positions(design.nets)[design.nets.node == 0]
    assert (np.round(1000 * pins[:, 1]) % 300).tolist() == [150, 150]
    assert result.orientation[0] in (0, 2)
    assert not np.any(result.orientation[1:31:5])  # the flops stand upright on upright rows


def test_tcl_keeps_names_as_text(write, tmp_path):
    design = placement.read(write("t.def", DEF), lef=[write("t.lef", LEF)], macros_only=True)
    placement.write(placement.Placement.given(design), tmp_path / "m.tcl")
    placement.write(placement.Placement.given(design), tmp_path / "m.tcl")  # its own output may be replaced
    assert (tmp_path / "m.tcl").read_text().splitlines() == [
        "[[ord::get_db_block] findInst top/ram\\[0\\]] setPlacementStatus UNPLACED",
        "place_macro -macro_name top/ram\\[0\\] -location {0.001 0.001} -orientation R0 -exact",
    ]


def test_prose_extensions_and_other_names_of_pins_change_nothing(write):
    extension = 'BEGINEXT "tool"\nROW of text ; END\nENDEXT\n'
    lef = extension + 'BUSBITCHARS "<>" ;\n' + LEF.replace("PIN z", "PIN z<0>").replace("END z", "END z<0>")
    lef = lef.replace(
        "PIN a PORT LAYER m1 ; RECT 0 0.45 0.1 0.55 ; END END a",
        "PIN ram PORT LAYER m1 ; RECT 0 0.45 0.1 0.55 ; END END ram",
    )
    prose = "PROPERTYDEFINITIONS\nROW cut INTEGER ;\nEND PROPERTYDEFINITIONS\nHISTORY by hand,\nROW by row ;\n"
    text = (
        DEF.replace(" z )", " z\\[0\\] )")
        .replace("ram[0] a", "ram[0] ram")
        .replace("DIEAREA", prose + extension + "DIEAREA")
    )
    clean, other = (
        placement.read(write("t.def", own), lef=[write("t.lef", types)]) for own, types in ((DEF, LEF), (text, lef))
    )
    np.testing.assert_equal((other.nets, other.rows), (clean.nets, clean.rows))


@pytest.mark.parametrize("weights", ["n1 2.5\nio 0\n", 'Slack of run 2\nNet;Weight\r\n\r\n# late\nN1;2,5\n"io";0;\n'])
def test_a_file_weighs_nets(write, weights):
    def read(content):
        return placement.read(write("t.def", DEF), lef=[write("t.lef", LEF)], net_weights=write("w.csv", content))

    assert read(weights).nets.weight.tolist() == [1, 2.5, *[1] * 29]
    for line, cause in (
        ("n99;1", "no net of the design"),
        ("n2;much", "weight"),
        ("n1;3", "one weight"),
    ):
        with pytest.raises(InputError, match=rf"w\.csv: (?=.*line \d).*{cause}"):
            read(weights + line)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("- u1 inv", "- u1 nand", "line 17 uses the cell type 'nand'.*`lef`"),
        ("( u3 a ) ;", "( u99 a ) ;", r"line \d+ connects the pin 'a' of 'u99'"),
        ("END NETS\nEND DESIGN\n", "", r"ends at line \d+"),
        ("- u1 inv", "- u1 inv + HALO 1 2", "line 17 has a malformed halo"),
    ],
)
def test_faults_are_named(write, old, new, cause):
    with pytest.raises(InputError, match=rf"t\.def.*{cause}"):
        placement.read(write("t.def", DEF.replace(old, new)), lef=[write("t.lef", LEF)])


def test_a_notch_in_the_die_blocks(write):
    text = DEF.replace("( 10000 8000 )", "( 10000 0 ) ( 10000 5000 ) ( 7000 5000 ) ( 7000 8000 ) ( 0 8000 )")
    design = placement.read(write("t.def", text), lef=[write("t.lef", LEF)])
    assert (design.position[-1].tolist(), design.size[-1].tolist(), design.blocks[-1]) == ([7, 5], [3, 3], True)


def test_klayout_finds_the_same_positions_in_a_real_design(data, tmp_path):
    root = data / "placement/lefdef"
    design = placement.read(root / "gcd_mem1/gcd_mem1.def", lef=sorted((root / "nangate45").iterdir()))
    check_output(placement.solve(design), tmp_path / "out.def")
