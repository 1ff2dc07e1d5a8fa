"""No command loses a file, or writes one that its name belies."""

import gzip
import json
import os
import stat
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.placement.formats.test_circuit_training import NETLIST, PLC
from tests.placement.formats.test_lefdef import DEF, LEF
from tpuml import InputError, placement, ranking, scheduling
from tpuml.cli.main import main

ROOT = Path(__file__).parents[2]
TABLE = "id,duration,after,machine\na,2,,m\nb,3,a,m\n"
PROGRAM = (
    "import jax.numpy as jnp\ndef make():\n    return (lambda x, w: x @ w), (jnp.ones((4, 5)), jnp.ones((5, 6)))\n"
)
SOLVE = "schedule solve --policy critical-path --no-refine"
PLACE = "place solve chip.aux --policy greedy --no-refine"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, write):
    """Inputs of every kind, and files of the user's that no command may replace."""
    monkeypatch.chdir(tmp_path)
    texts = {"q.csv": TABLE, "r.csv": TABLE, "program.py": PROGRAM, "d.def": DEF, "d.lef": LEF}
    texts |= {
        "q.json": (ROOT / "examples/pipeline.json").read_text(),
        "plan.csv": "id,start,notes,sales unit\na,0,call first,east\n",
    }
    texts |= {"flow.tcl": "read_def d.def\nplace_macro -macro_name a\n", "script.pl": "#!/usr/bin/perl\nprint 1;\n"}
    texts |= {"notes.png": "not a picture", "notes.def": "#define N 1\n", "notes.plc": "PROGRAM main\n"}
    for name, text in texts.items():
        write(name, text)
    write("m", next(ROOT.glob("tpuml/scheduling/weights/*")).read_bytes())
    Path("ct").mkdir()
    write("ct/netlist.pb.txt", NETLIST)
    write("ct/canvas.plc", PLC)
    placement.write(next(placement.generate("floorplan", 9)), "chip.aux")
    graph = next(ranking.generate(size=12, configs=20))
    ranking.write(graph, "g.npz")
    ranking.write(replace(graph, device="cpu"), "make.npz")


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def no_work(monkeypatch):
    for package, call in ((scheduling, "solve"), (placement, "solve"), (ranking, "predict"), (ranking, "tune")):
        monkeypatch.setattr(package, call, lambda *_, **__: pytest.fail("the work began"))


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("schedule solve q.csv --model m --out m", "also an input"),
        ("place solve chip.aux --model m --out m", "also an input"),
        (f"{SOLVE} q.csv r.csv --out .", "q.json: exists, and is not a schedule"),
        (f"{SOLVE} q.csv --out r.csv", "is not a schedule"),
        (f"{SOLVE} q.csv --out plan.csv", "is not a schedule"),
        (f"{SOLVE} q.csv --out m", "is not a schedule"),
        (f"{SOLVE} q.csv --plot notes.png", "is not a PNG picture"),
        (f"{PLACE} --out script.pl", "is not a .pl placement"),
        (f"{PLACE} --out flow.tcl", "is not a list of `place_macro`"),
        ("place solve d.def --out notes.def", "is not a placed DEF"),
        ("place solve ct/netlist.pb.txt --out notes.plc", "is not a .plc placement"),
        ("rank predict g.npz --out q.csv", "is not a ranking"),
        ("rank tune program.py:make --out q.json", "is not a tuned config"),
        ("rank convert program.py:make --out .", "is not a graph without runtimes"),
        ("rank collect program.py:make --configs 2 --out g.npz", "is not a graph that `collect` timed"),
        (f"{SOLVE} q.csv --out s.ods", "end it in .json or .csv or .tsv"),
        (f"{SOLVE} q.csv r.csv --out s.csv", "name a folder"),
        (f"{PLACE} --out p.json", "end it in .pl"),
        (f"{PLACE} --out new/", "is a folder"),
        (f"{PLACE} --plot new.png/", "is a folder"),
        ("rank predict g.npz --out r.xlsx", "end it in .csv or .tsv"),
        ("rank predict g.npz --out new/", "is a folder"),
        ("rank tune program.py:make --out c.yaml", "end it in .json"),
        ("schedule generate --out -", "name a folder"),
        (f"{SOLVE} q.csv --out q.json/s.json", "cannot be written"),
        (f"{SOLVE} q.csv r.csv --out q.json/all", "cannot be written"),
        (f"{SOLVE} q.csv --plot q.json/s.png", "cannot be written"),
        (f"{PLACE} --out q.json/p.pl", "cannot be written"),
        ("rank predict g.npz --out q.json/r.csv", "cannot be written"),
        ("rank tune program.py:make --out q.json/c.json", "cannot be written"),
        ("place solve ct/netlist.pb.txt --out ct/initial.plc", "would be read as a part of"),
    ],
)
def test_a_bad_output_is_refused_before_the_work(tpuml, no_work, command, cause):
    before = contents()
    assert cause in tpuml(*command.split(), status=2)
    assert contents() == before


@pytest.mark.parametrize(
    "command",
    [
        *(f"{SOLVE} q.csv --out {name}" for name in ("s.json", "s.csv", "s.tsv", "s.trace.json", "s.json.gz", "s")),
        *(f"{SOLVE} q.csv --plot s.{suffix}" for suffix in ("png", "svg", "pdf", "jpg")),
        f"{PLACE} --out p.pl",
        "place solve d.def --macros-only --policy greedy --no-refine --out p.def",
        "place solve d.def --macros-only --policy greedy --no-refine --out p.tcl",
        "place solve ct/netlist.pb.txt --macros-only --policy greedy --no-refine --out ct/p.plc",
        "rank predict make.npz --out ranking.tsv",
        "rank tune program.py:make --budget 0 --policy random --out c.json",
        "rank collect program.py:make --configs 2 --out make.npz",
    ],
)
def test_an_earlier_result_is_replaced_and_keeps_its_permissions(tpuml, command):
    tpuml(*command.split())
    (out := Path(command.split()[-1])).chmod(0o640)
    before = out.stat()
    tpuml(*command.split())
    assert (stat.S_IMODE(out.stat().st_mode), out.stat().st_ino != before.st_ino) == (0o640, True)


def test_the_name_decides_the_format(tpuml):
    for out in ("s.tsv", "s.csv.gz", "new/"):
        tpuml(*SOLVE.split(), "q.csv", "--out", out)
    assert Path("s.tsv").read_text() == "id\tstart\tend\tmachine\na\t0\t2\tm\nb\t2\t5\tm\n"
    assert gzip.decompress(Path("s.csv.gz").read_bytes()).startswith(b"id,start,end,machine\n")
    assert json.loads(Path("new/q.json").read_text())["makespan"] == 5
    tpuml("rank", "predict", "make.npz", "--out", "r.tsv")
    assert Path("r.tsv").read_text().startswith("ID\tTopConfigs\n")
    assert tpuml("rank", "score", "make.npz", "--ranking", "r.tsv", "--json")[0]["legal"]


def test_python_calls_write_as_carefully():
    problem, design, graph, before = (
        scheduling.read("q.csv"),
        placement.read("chip.aux"),
        ranking.read("g.npz"),
        contents(),
    )
    schedule = scheduling.solve(problem, policy="critical-path", refine=False)
    for package, content, path in (
        (scheduling, schedule, "q.json"),
        (scheduling, schedule, "new/"),
        (scheduling, problem, "p.csv"),
        (placement, design, "d.txt"),
        (placement, design, "script.aux"),  # beside a Perl script of that stem
        (ranking, graph, "make.npz"),
        (ranking, replace(graph, runtime=None, device="cpu"), "make.npz"),
    ):
        with pytest.raises(InputError):
            package.write(content, path)
    assert contents() == before


def test_a_dash_is_standard_output_and_holds_only_the_result(capfd):
    assert main([*SOLVE.split(), "q.csv", "--out", "-"]) == 0
    out, err = capfd.readouterr()
    assert (json.loads(out)["makespan"], "makespan 5" in err) == (5, True)


def test_a_log_behind_dev_stdout_is_appended_to():
    Path("log").write_text("earlier\n")
    with Path("log").open("a") as log:
        command = [sys.executable, "-m", "tpuml", *SOLVE.split(), "q.csv", "--out", "/dev/stdout"]
        subprocess.run(command, stdout=log, check=True, env={**os.environ, "PYTHONPATH": str(ROOT)})
    assert Path("log").read_text().startswith('earlier\n{"makespan": 5')


@pytest.mark.parametrize("out", ["in", "in/results"])
def test_a_second_run_does_not_solve_the_first_ones_results(tpuml, out):
    Path("in").mkdir()
    Path("q.csv").rename("in/q.csv")
    tpuml("schedule", "prepare", "in", "--out", "in/shards")
    runs = [tpuml(*SOLVE.split(), "in", "--out", out, "--json") for _ in range(2)]
    assert [[line["input"] for line in run] for run in runs] == [["in/q.csv"]] * 2


def test_held_out_configs_are_neither_replaced_nor_learned(tpuml):
    Path("in").mkdir()
    Path("g.npz").rename("in/g.npz")
    for _ in range(2):
        assert tpuml("rank", "prepare", "in", "--out", "in/S", "--hold-out", 5, "--json")[0]["train"] == 1
    before = contents()
    assert "also an input" in tpuml("rank", "prepare", "in/S/held_out", "--out", "in/S", status=2)
    assert contents() == before


def test_a_placement_does_not_become_a_part_of_its_design(tpuml):
    flags = "--macros-only", "--policy", "greedy", "--no-refine"
    tpuml("place", "solve", "ct/netlist.pb.txt", "--out", "ct/placed.plc", *flags)
    assert placement.read("ct/netlist.pb.txt").sources[1].name == "canvas.plc"
    Path("chip.pl").unlink()
    assert "would be read" in tpuml("place", "solve", "chip.nodes", "--out", "chip.pl", *flags, status=2)


def test_a_run_is_not_started_from_itself(tpuml):
    tpuml("rank", "prepare", "g.npz", "--out", "S")
    tpuml("rank", "train", "S", "--out", "run", "--steps", 1)
    assert "also an input" in tpuml("rank", "train", "S", "--out", "run", "--steps", 2, "--init-from", "run", status=2)


def test_list_flags_add_up(tpuml, write, monkeypatch):
    technology, cells = LEF.split("MACRO flop")
    write("a.lef", technology)
    write("b.lef", "MACRO flop" + cells)
    for flags in ("d.def --lef a.lef --lef b.lef", "--lef=a.lef d.def --lef b.lef", "d.def --lef a.lef b.lef"):
        assert "not placed" in tpuml("place", "score", *flags.split(), "--json", status=1)[0]["faults"][0]
    flags = "--valid", "r.csv", "--out", "S", "--valid", "q.json"
    assert tpuml("schedule", "prepare", "q.csv", *flags, "--json")[0]["valid"] == 2
    for name in ("a.pl", "b.pl"):
        write(name, Path("chip.pl").read_text())
    flags = "--demonstrations", "a.pl", "--demonstrations", "b.pl", "--episodes", 0
    assert tpuml("place", "prepare", "chip.aux", "--out", "P", *flags, "--json")[0]["records"] == 3
    assert "counts the 2 arguments" in tpuml(
        "rank", "tune", "program.py:make", "--changing", 5, "--changing", 0, status=2
    )


@pytest.mark.parametrize(
    "command",
    [
        "place score chip.aux --nodes a.txt --nodes b.txt",
        "schedule train S --out run --config a.toml --config b.toml",
        f"{SOLVE} q.csv --capacity m=1 --capacity m=2",
    ],
)
def test_a_flag_that_contradicts_itself_is_refused(tpuml, write, command):
    for name in ("a.txt", "b.txt", "a.toml", "b.toml"):
        write(name, "# nothing")
    assert "keep one" in tpuml(*command.split(), status=2)


def test_converting_a_tuning_file_again_replaces_only_its_own_runtimes(tpuml, data):
    command = "rank", "convert", data / "ranking/pb/op_tuning_data.pb", "--out", "kernels", "--json"
    tpuml(*command)
    graph = ranking.read(path := tpuml(*command)[-1]["out"])
    ranking.write(replace(graph, runtime=graph.runtime + 1), path)
    tpuml(*command, status=2)
    assert np.array_equal(ranking.read(path).runtime, graph.runtime + 1)
