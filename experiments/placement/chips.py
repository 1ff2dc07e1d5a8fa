"""Whole chips: the ten `circuits`, the `starts`, other `formats`, `coloquinte`, many `macros` or many `cells`."""

import sys
import timeit
from pathlib import Path

from experiments import measuring, tables
from experiments.data import OUT, data
from experiments.placement import circuits
from tpuml import configure_process, placement

REPLACE = {"ibm01": 2.28, "ibm02": 4.76, "ibm03": 6.44, "ibm04": 7.26, "ibm06": 5.81}
REPLACE |= {"ibm08": 11.47, "ibm10": 27.43, "ibm11": 17.0, "ibm12": 30.63, "ibm14": 34.18}
"""RePlAce's full HPWL in 1e6, from Table 8 of the ChiPFormer paper."""
WORK = OUT / "chips"


def solve(design: Path, out: str, *flags: object) -> measuring.Measured:
    return measuring.tpuml("place", "solve", design, "--out", WORK / out, "--json", *flags)


def ten_circuits(*names: str) -> None:
    """The originals where they are at hand, and then the rebuilt ones."""
    tables.header("circuit", "full HPWL, 1e6", "over RePlAce", "seconds", "CPU-s", "GiB")
    for is_original in (True, False):
        ratios = []
        for name in (own for own in names or REPLACE if (own in circuits.ORIGINALS) == is_original):
            run = solve(circuits.original(name) if is_original else circuits.path(name), f"{name}.pl")
            ratios.append(run.result["full_hpwl"] / 1e6 / REPLACE[name])
            figures = (
                f"{ratios[-1] * REPLACE[name]:.3f}",
                f"{ratios[-1]:.3f}",
                round(run.seconds),
                round(run.cpu_seconds),
            )
            tables.row(name if is_original else f"{name}, rebuilt", *figures, run.gibibytes)
        if ratios:
            tables.row("geometric mean", "", f"{tables.geometric_mean(ratios):.3f}", "", "", "")


def starts() -> None:
    designs = [placement.read(circuits.original(name)) for name in circuits.ORIGINALS]
    tables.header("full HPWL, 1e6", *circuits.ORIGINALS, "geometric mean")
    for start in ("none", "policy", "anneal"):
        lengths = [placement.score(placement.solve(design, start=start)).full_hpwl / 1e6 for design in designs]
        tables.row(start, *lengths, tables.geometric_mean(lengths), digits=3)


def formats() -> None:
    lefs = ("--lef", *sorted(data("placement/lefdef/nangate45").rglob("*.lef")))
    cases = {
        "lefdef/gcd_mem1/gcd_mem1.def": (".def", lefs),
        "lefdef/gcd_mem5/gcd_mem5.def": (".def", lefs),
        "lefdef/ariane_ct/ariane.def.gz": (".def", ()),
        "ibm_place/ibm01-cu85/ibm01-cu85.aux": (".pl", ()),
        "ibm_place/ibm01-dragon/ibm01.aux": (".pl", ()),
        "mcnc/ami33/ami33.blocks": (".pl", ()),
        "gsrc/n300/n300.hardblocks": (".pl", ()),
    }
    tables.header("design", "full HPWL", "`score` of the output", "seconds")
    for path, (suffix, flags) in cases.items():
        design = data("placement", path)
        name = Path(path).parent.name
        run = solve(design, name + suffix, *flags)
        again = measuring.tpuml("place", "score", design, WORK / (name + suffix), "--json", *flags).result
        tables.row(name, run.result["full_hpwl"], again["full_hpwl"], round(run.seconds), digits=1)
    run = solve(
        data("placement/circuit_training/ariane133_ng45/netlist.pb.txt.gz"), "ariane.plc", "--objective", "proxy"
    )
    print(f"\nariane133_ng45: proxy cost {run.result['proxy_cost']:.4f} in {run.seconds:.0f} s")
    given = placement.Placement.given(placement.read(run.result["input"]))
    seconds = min(timeit.repeat(lambda: placement.score(given).proxy_costs, number=1))
    print(f"Its own placement: {placement.score(given).proxy_costs} in {seconds:.3f} s")


def coloquinte(*efforts: str) -> None:
    tables.header("ibm01", "full HPWL, 1e6", "legal", "seconds", "CPU-s")
    design = circuits.path("ibm01")

    def show(label: str, run: measuring.Measured, name: str) -> None:
        verdict = placement.score(placement.read_placement(placement.read(design), WORK / name))
        tables.row(label, verdict.full_hpwl / 1e6, verdict.legal, round(run.seconds), round(run.cpu_seconds), digits=3)

    show("tpuml", solve(design, "ibm01.pl"), "ibm01.pl")
    ways = {"macros free": "free", "its own macros fixed": "own", "tpuml's macros fixed": WORK / "ibm01.pl"}
    ways["the file's macros fixed"] = design.with_suffix(".pl")
    for label, macros_from in ways.items():
        for effort in efforts or ("3", "6", "9"):
            run = measuring.python(
                "-m", "experiments.placement.coloquinte_peer", design, WORK / "peer.pl", effort, macros_from
            )
            show(f"Coloquinte, {label}, effort {effort}", run, "peer.pl")


def generated(family: str, size: int) -> Path:
    placement.write(next(placement.generate(family, size, seed=7)), aux := WORK / f"{family}-{size}.aux")
    return aux


def many_macros() -> None:
    design = generated("floorplan", 8000)
    tables.header("8,000 macros", "full HPWL", "seconds", "GiB")
    for flags in ((), ("--no-refine",), ("--no-refine", "--policy", "greedy")):
        run = solve(design, "many.pl", *flags)
        tables.row(" ".join(flags) or "defaults", round(run.result["full_hpwl"]), round(run.seconds), run.gibibytes)


def many_cells() -> None:
    tables.header("cells", "seconds", "CPU-s", "GiB")
    for size in (500, 100_000, 1_000_000):
        run = solve(generated("cells", size), "many.pl")
        tables.row(f"{size:,}", f"{run.seconds:.1f}", f"{run.cpu_seconds:.1f}", run.gibibytes)


if __name__ == "__main__":
    configure_process()
    TABLES = {
        "circuits": ten_circuits,
        "starts": starts,
        "formats": formats,
        "coloquinte": coloquinte,
        "macros": many_macros,
        "cells": many_cells,
    }
    TABLES[sys.argv[1]](*sys.argv[2:])
