"""OpenROAD's designs beside its own placements of them: `designs`, and gcd `routed` by qrouter."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

from experiments import measuring, tables
from experiments.data import OUT, data
from tpuml import placement

WORK = OUT / "openroad"
DESIGNS = {
    "gcd": ("nangate45/gcd.def",),
    "aes": ("nangate45/aes.def.gz",),
    "gcd, with fillers and wires": ("nangate45/gcd_routed.def",),
    "temp_sensor": ("sky130/temp_sensor.def",),
    "riscv": ("asap7/riscv.def.gz",),
    "riscv, `--free-macros`": ("asap7/riscv.def.gz", "--free-macros"),
}
LAYERS = 6


def solved(name: str) -> tuple[Path, measuring.Measured]:
    path, *flags = DESIGNS[name]
    out = WORK / f"{'-'.join(re.findall('[a-z_]+', name))}.def"
    return out, measuring.tpuml("place", "solve", data("placement/openroad", path), "--out", out, "--json", *flags)


def designs() -> None:
    tables.header("design", "HPWL, µm", "over OpenROAD's", "congestion", "OpenROAD's", "seconds")
    for name, (path, *_) in DESIGNS.items():
        run = solved(name)[1]
        length, congestion = (run.result[key] for key in ("full_hpwl", "congestion"))
        given = placement.Placement.given(placement.read(data("placement/openroad", path)))
        ratio, theirs = (f"{length / given.full_hpwl:.3f}", given.congestion) if given.legal else ("", "")
        tables.row(name, round(length), ratio, congestion, theirs, f"{run.seconds:.1f}")


def for_qrouter(text: str) -> str:
    """It reads one connection a line, no ports, no indent before a dash, and no escapes."""
    head, nets = re.split(r"(?m)^(?=NETS )", text.replace("\\", "").replace("+ PORT", ""))
    return re.sub(r"(?m)^[ \t]+-", "-", head + nets.replace(" (", "\n  ("))


def route(placed: Path, name: str) -> tuple[int, float, int]:
    """Failed nets, the length of wire in microns, and vias."""
    folder = WORK / name
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(data("placement/openroad/nangate45/Nangate45.lef"), folder / "cells.lef")
    (folder / "placed.def").write_text(for_qrouter(placed.read_text()))
    script = (
        f"read_lef cells.lef\nlayers {LAYERS}\nread_def placed.def\nqrouter::standard_route routed.def false\nquit\n"
    )
    (folder / "route.tcl").write_text(script)
    command = ["qrouter", "-noc", "-nog", "-s", "route.tcl"]
    log = subprocess.run(
        command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True
    ).stdout
    failed = re.findall(r"(?:No failed routes|Failed net routes: (\d+))", log)[-1]
    text = (folder / "routed.def").read_text()
    length = 0.0
    vias = 0
    for wire in re.findall(r"(?m)(?:ROUTED|NEW) \S+ (\(.*)$", re.search(r"(?ms)^NETS .*?^END NETS", text)[0]):
        at = None
        for words in re.findall(r"\( (\S+) (\S+) \)", wire):
            point = np.array([at[axis] if word == "*" else float(word) for axis, word in enumerate(words)])
            length += 0 if at is None else abs(point - at).sum()
            at = point
        vias += bool(re.search(r"\) \w", wire))
    return int(failed or 0), length / int(re.search(r"MICRONS (\d+)", text)[1]), vias


def routed() -> None:
    if not shutil.which("qrouter"):
        raise SystemExit("qrouter is missing; Debian's package of that name has it")
    tables.header(f"gcd on {LAYERS} layers", "failed nets", "wire, µm", "vias")
    for name, placed in (("OpenROAD", data("placement/openroad", DESIGNS["gcd"][0])), ("tpuml", solved("gcd")[0])):
        failed, length, vias = route(placed, name)
        tables.row(name, failed, round(length), vias)


if __name__ == "__main__":
    {"designs": designs, "routed": routed}[sys.argv[1]]()
