import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tpuml.cli.main import main

COMMANDS = {
    "schedule solve": ".txt",
    "schedule prepare --out OUT": ".json",
    "schedule train --out OUT": "",
    "place solve": ".aux",
    "place score": ".def",
    "place prepare --out OUT": ".pb.txt",
    "place finetune --out OUT": ".nodes",
    "rank prepare --out OUT": ".npz",
    "rank predict --out OUT": ".npz",
    "rank score --ranking RANKING": ".npz",
    "rank convert --out OUT": ".pb",
    "rank collect --configs 2 --out GRAPH": ".py:make",
    "rank tune": ".py",
    "schedule solve --no-refine": ".hlo",
    "info": ".safetensors",
}


@pytest.mark.parametrize("content", [None, b"", b"Dear diary,\nnothing here.\n", b"\x89PNG\xff\x00"])
@pytest.mark.parametrize("command", COMMANDS)
def test_a_bad_file_gets_one_line_that_names_it(tpuml, tmp_path, write, command, content):
    path = tmp_path / f"odd name{COMMANDS[command]}"
    if content is not None:
        (tmp_path / path.name.partition(":")[0]).write_bytes(content)
    known = {"GRAPH": tmp_path / "out/g.npz", "OUT": tmp_path / "out", "RANKING": write("r.csv", "ID,TopConfigs\n")}
    error = tpuml(*(known.get(word, word) for word in command.split()), path, status=2)
    assert error.count("\n") == 1
    assert path.name.partition(":")[0] in error
    assert not (tmp_path / "out").exists()


def test_help_imports_nothing_heavy():
    code = """
import contextlib, sys
from tpuml.cli.main import main
for command in ("", "rank train", "rank tune", "place solve", "place finetune", "schedule solve"):
    with contextlib.suppress(SystemExit):
        main([*command.split(), "--help"])
assert not {"jax", "numba", "numpy", "matplotlib"} & set(sys.modules)
"""
    shown = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout
    assert all(flag in shown for flag in ("--time-limit", "--macros-only", "--rollouts", "--checkpoint-every"))


def test_control_codes_in_names_are_not_sent_to_the_terminal(tpuml, tmp_path):
    assert "\\x1b[2J" in tpuml("schedule", "solve", tmp_path / "\x1b[2J", status=2)


def test_info_lists_the_devices(tpuml):
    assert len(tpuml("info", "--json")[0]["devices"]) == 4


def test_users_names_stay_text_in_tables_plots_and_the_terminal(tpuml, write, tmp_path, capsys):
    names = ["=1+1", "$x$", "[bold]", "$\\frac{$"]
    tasks = [{"id": name, "duration": 1, "needs": {name: 1}} for name in names]
    path = write(
        "[bold] é $x$.json", "// a comment\n" + json.dumps({"resources": dict.fromkeys(names, 1), "tasks": tasks})
    )
    flags = "--policy", "critical-path", "--out", tmp_path / "s.csv", "--plot", tmp_path / "s.svg"
    assert main(["schedule", "solve", *map(str, (path, *flags))]) == 0
    assert "[bold] é $x$.json" in capsys.readouterr().out
    assert "\n'=1+1,0,1" in (tmp_path / "s.csv").read_text()
    assert all(f"<!-- {name} -->" in (tmp_path / "s.svg").read_text() for name in names)
    assert tpuml("schedule", "score", path, tmp_path / "s.csv", "--json")[0]["legal"]


def test_a_first_run_says_that_it_compiles_and_needs_no_cache_folder():
    code = """
from tpuml.core.runtime import jit
from tpuml.cli.main import main
jit._LOADING_SECONDS = 0.001
raise SystemExit(main(["schedule", "solve", "examples/pipeline.json", "--no-refine"]))
"""
    done = subprocess.run(
        [sys.executable, "-c", code],
        env={**os.environ, "TPUML_CACHE": "/dev/null/cache"},
        capture_output=True,
        text=True,
        cwd=Path(__file__).parents[2],
        check=True,
    )
    assert "makespan 11" in done.stdout
    assert done.stderr.splitlines() == ["tpuml: compiling, which can take a minute; later runs reuse the result"]


def test_a_truncated_program_in_the_cache_is_compiled_once_more(tmp_path):
    def errors():
        command = [sys.executable, "-m", "tpuml", "schedule", "solve", "examples/pipeline.json", "--no-refine"]
        environment = {**os.environ, "TPUML_CACHE": str(tmp_path)}
        return subprocess.run(
            command, env=environment, capture_output=True, text=True, cwd=Path(__file__).parents[2], check=True
        ).stderr

    errors()
    [entry] = tmp_path.glob("*-cache")
    entry.write_bytes(entry.read_bytes()[:100])
    assert "Error" not in errors()
    assert entry.stat().st_size > 100
