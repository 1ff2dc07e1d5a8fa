"""A small LEF, and DEFs on it with any of the rules."""

from tpuml import placement


def _type(name, kind, width, height, rails=(), extra="SYMMETRY X Y ;"):
    pins = [("a", "SIGNAL", "0 0.4 0.1 0.6"), ("z", "SIGNAL", f"{width - 0.1:g} 0.4 {width} 0.6")]
    pins += [(f"v{y}", use, f"0 {y - 0.1:g} {width} {y + 0.1:g}") for y, use in enumerate(rails)]
    shapes = "".join(
        f"PIN {pin}\nUSE {use} ;\nPORT\nLAYER m3 ;\nRECT {box} ;\nEND\nEND {pin}\n" for pin, use, box in pins
    )
    return f"MACRO {name}\nCLASS {kind} ;\nSIZE {width} BY {height} ;\n{extra}\n{shapes}END {name}\n"


LEF = "".join(
    [
        "MANUFACTURINGGRID 0.005 ;\n",
        *(
            f"LAYER m{level}\nTYPE ROUTING ;\nDIRECTION {way} ;\nPITCH 0.2 ;\nEND m{level}\n"
            for level, way in enumerate(["HORIZONTAL", "VERTICAL", "HORIZONTAL"], 1)
        ),
        *(
            f"SITE {name}\nCLASS {kind} ;\nSIZE 0.2 BY {height} ;\nEND {name}\n"
            for name, kind, height in [("unit", "CORE", 1), ("high", "CORE", 1.5), ("io", "PAD", 2)]
        ),
        _type("inv", "CORE", 0.6, 1, ["GROUND", "POWER"], "SYMMETRY X Y ;\nSITE unit ;"),
        _type("flop", "CORE", 1, 2, ["POWER", "GROUND", "POWER"]),
        _type("strong", "CORE", 0.8, 1.5, extra="SYMMETRY X Y ;\nSITE high ;"),
        *(_type(f"fill{sites}", "CORE SPACER", round(0.2 * sites, 1), 1, ["GROUND", "POWER"]) for sites in (1, 4)),
        _type("ram", "BLOCK", 4, 3),
        _type("long", "BLOCK", 22, 2, extra="SYMMETRY X Y R90 ;"),
        _type("pad", "PAD INPUT", 2, 2),
        _type("bump", "COVER BUMP", 19, 19),
    ]
)


def row(y, site="unit", x=0, sites=100, facing=None):
    facing = facing or ("FS" if y % 2 else "N")
    return (
        f"ROW r{round(10 * y)}_{x} {site} {round(1000 * x)} {round(1000 * y)} {facing} DO {sites} BY 1 STEP 200 0 ;\n"
    )


def section(name, *entries):
    return f"{name} {len(entries)} ;\n" + "".join(f"- {entry} ;\n" for entry in entries) + f"END {name}\n"


def text(*wired, rows=None, idle=(), more="", wires=""):
    """A core of 20 x 20. The wired components form a chain from a pin on its left edge."""
    ends = ["PIN in", *(f"{entry.split()[0]} z" for entry in wired)]
    nets = [f"n{index} ( {ends[index]} ) ( {entry.split()[0]} a ){wires}" for index, entry in enumerate(wired)]
    return "".join(
        [
            "DESIGN d ;\nUNITS DISTANCE MICRONS 1000 ;\nDIEAREA ( -5000 -5000 ) ( 30000 30000 ) ;\n",
            *(map(row, range(20)) if rows is None else rows),
            section("COMPONENTS", *wired, *idle),
            section("PINS", "in + NET n0 + LAYER m3 ( 0 -50 ) ( 200 50 ) + FIXED ( 0 10500 ) N"),
            section("NETS", *nets),
            more,
            "END DESIGN\n",
        ]
    )


def cells(count, kind="inv"):
    return [f"{kind}{index} {kind}" for index in range(count)]


def read(write, content, lef=LEF, **options):
    return placement.read(write("d.def", content), lef=[write("d.lef", lef)], **options)
