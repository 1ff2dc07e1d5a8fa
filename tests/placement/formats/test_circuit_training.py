import numpy as np
import pytest

from tests.placement.rectangles import overlaps
from tpuml import InputError, placement


def node(name, kind, *sinks, **values):
    attributes = [f'attr {{ key: "type" value {{ placeholder: "{kind}" }} }}', *(f'input: "{sink}"' for sink in sinks)]
    for key, value in values.items():
        typed = f'placeholder: "{value}"' if isinstance(value, str) else f"f: {value}"
        attributes.append(f'attr {{ key: "{key}" value {{ {typed} }} }}')
    return f'node {{\n name: "{name}"\n ' + "\n ".join(attributes) + "\n}\n"


NETLIST = (
    'node { name: "__metadata__" }\n'
    + node("P", "PORT", "M/a", x=0, y=5, weight=2)
    + node("M", "MACRO", width=8, height=8)
    + node("M/a", "MACRO_PIN", "Grp_0/in", macro_name="M", x_offset=3, y_offset=1)
    + node("Grp_0", "macro", width=5, height=5)
    + node("Grp_0/in", "macro_pin", macro_name="Grp_0")
)
PLC = """# Columns : 4  Rows : 4
# Width : 40  Height : 40
# Routes per micron, hor : 1  ver : 2
# Routes used by macros, hor : 0.5  ver : 0.5
# Smoothing factor : 0
# Blockage : 30 30 32 32 1.0
1 25 15 S 0
3 25 16 N 0
"""


@pytest.fixture
def netlist(write):
    write("initial.plc", PLC)
    return write("netlist.pb.txt", NETLIST)


def test_costs_by_hand(netlist):
    verdict = placement.score(placement.Placement.given(placement.read(netlist)))
    assert verdict.legal  # the soft macro may lie on the hard one
    assert verdict.full_hpwl == 2 * (22 + 9) + 3 + 2
    expected = {"wirelength_cost": 67 / 80 / 3, "density_cost": 0.5 * 0.89, "congestion_cost": 0.4}
    assert verdict.proxy_costs == pytest.approx({**expected, "proxy_cost": 67 / 240 + 0.5 * (0.445 + 0.4)})


def test_the_proxy_objective_lowers_the_proxy_cost(tpuml, netlist, tmp_path):
    out = tmp_path / "out" / "placed.plc"
    [short] = tpuml("place", "solve", netlist, "--json")
    [solved] = tpuml("place", "solve", netlist, "--objective", "proxy", "--out", out, "--json")
    [scored] = tpuml("place", "score", netlist, out, "--json")
    assert solved["proxy_cost"] < short["proxy_cost"]
    assert scored["proxy_cost"] == pytest.approx(solved["proxy_cost"])
    assert [line.split()[0] for line in out.read_text().splitlines() if line[0] != "#"] == ["0", "1", "3"]
    assert "# Blockage : 30 30 32 32 1.0" in out.read_text()


@pytest.mark.parametrize(
    ("text", "cause"),
    [(NETLIST[:-3], "not closed"), (NETLIST.replace('input: "M/a"', 'input: "Q"'), "line 2 names 'Q'")],
    ids=["cut", "unknown"],
)
def test_faults_are_named(netlist, text, cause):
    netlist.write_text(text)
    with pytest.raises(InputError, match=cause):
        placement.read(netlist)


def test_the_published_costs_of_ariane(data):
    design = placement.read(data / "placement/circuit_training/ariane133_ng45/netlist.pb.txt.gz")
    costs = placement.score(placement.Placement.given(design)).proxy_costs
    assert list(costs.values())[:3] == pytest.approx([0.07356822, 0.49881791, 0.72591489], abs=1e-8)


@pytest.mark.parametrize("objective", ["hpwl", "proxy"])
def test_straps_bar_only_macros_and_a_kept_macro_stays(write, netlist, objective):
    assert placement.solve(placement.read(netlist), keep_start=True, objective=objective).position[1].tolist() == [
        21,
        11,
    ]
    write("initial.plc", "# Blockage : 0 0 25 40 0.1\n" + PLC)
    design = placement.read(netlist)
    assert placement.score(placement.Placement.given(design)).faults == ["on a blockage: 'M'"]
    assert placement.solve(design, objective=objective).position[1, 0] >= 25


def test_macros_do_not_overlap_in_float32(write):
    pins = [node(f"M{i}/a", "MACRO_PIN", f"M{(i + 1) % 12}/a", macro_name=f"M{i}") for i in range(12)]
    macros = [node(f"M{i}", "MACRO", width=8.1 + i / 7, height=7.3) for i in range(12)]
    result = placement.solve(
        placement.read(write("c.pb.txt", "# Width : 1433.4  Height : 1433.4\n" + "".join(macros + pins))),
        policy="greedy",
    )
    centre, half = (np.float32(own) for own in (result.position + result.size / 2, result.size / 2))
    assert not overlaps(centre - half, centre + half).any()
