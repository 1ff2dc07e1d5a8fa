import subprocess
import sys

import pytest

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
    "info": ".safetensors",
}


@pytest.mark.parametrize("content", [None, b"", b"Dear diary,\nnothing here.\n", b"\x89PNG\xff\x00"])
@pytest.mark.parametrize("command", COMMANDS)
def test_a_bad_file_gets_one_line_that_names_it(tpuml, tmp_path, write, command, content):
    path = tmp_path / f"odd name{COMMANDS[command]}"
    if content is not None:
        path.write_bytes(content)
    known = {"OUT": tmp_path / "out", "RANKING": write("r.csv", "ID,TopConfigs\n")}
    error = tpuml(*(known.get(word, word) for word in command.split()), path, status=2)
    assert error.count("\n") == 1
    assert path.name in error
    assert not (tmp_path / "out").exists()


def test_help_imports_nothing_heavy():
    code = """
import contextlib, sys
from tpuml.cli.main import main
for command in ("", "rank train", "place solve", "place finetune", "schedule solve"):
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
