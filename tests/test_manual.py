"""The `sh` and `python` blocks of this manual and of each released one run, page by page, in an empty folder.

Other blocks need data or a cloud.
"""

import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(text):
    return tuple(re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL))


SCRIPTS = {
    examples(section): f"{path.stem} {section.split()[0]}"
    for path in sorted(ROOT.glob("tests/stored/manual-*.txt"))
    for section in re.split(r"(?m)^## ", path.read_text())
} | {examples(page.read_text()): page.stem for page in PAGES}
DISTINCT = [own for own in SCRIPTS if not any(other[: len(own)] == own != other for other in SCRIPTS)]
"""A released page that today's only extends need not run by itself."""


@pytest.mark.parametrize("blocks", DISTINCT, ids=SCRIPTS.get)
def test_commands_and_snippets_run(tpuml, blocks, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    for kind, block in blocks:
        if kind == "python":
            exec(block, {})
        for program, *arguments in (shlex.split(line, comments=True) for line in block.splitlines() if kind == "sh"):
            assert program in ("tpuml", "make")
            if program == "tpuml":
                tpuml(*arguments)


def test_the_readmes_example_prints_what_it_shows(tpuml, monkeypatch, tmp_path):
    command, shown = re.search(r"\$ .venv/bin/tpuml (.*)\n(.*)", PAGES[0].read_text()).groups()
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    [found] = tpuml(*shlex.split(command), "--json")
    assert ", ".join(f"{key} {found[key]}" for key in ("makespan", "objective", "cost", "lower_bound")) in shown


def test_the_targets_files_and_links_that_it_names_exist():
    targets = re.findall(
        r"(?m)^([\w-]+):",
        "".join((ROOT / name).read_text() for name in ("Makefile", "experiments/Makefile", "experiments/tpu.mk")),
    )
    for page in PAGES:
        text = page.read_text()
        assert set(re.findall(r"(?m)(?:`|^)make (?:--dry-run )?([a-z][\w-]*)", text)) <= set(targets)
        assert all((page.parent / link).exists() for link in re.findall(r"\]\((?!http)([^)#]+)", text))
        assert all(
            (ROOT / "tpuml" / name).exists() or (ROOT / name).exists()
            for name in re.findall(r"`(\w+/[\w/]+\.py)`", text)
        )
