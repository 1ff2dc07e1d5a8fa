import ast
from pathlib import Path

import pytest

import tpuml
from tpuml import InputError
from tpuml.core import settings
from tpuml.core.runtime import padding
from tpuml.scheduling import PRESETS


def test_a_config_file_changes_only_what_it_names(write):
    chosen = settings.resolve(PRESETS, "paper", write("c.toml", "Learning-Rate = 1\n[network]\nwidth = 8"))
    assert (chosen.learning_rate, chosen.network.width, chosen.network.kind) == (1, 8, "topoformer")


@pytest.mark.parametrize(
    ("text", "cause"), [("stepz = 1", "stepz"), ("steps = 0", "steps"), ("steps = '", "TOML"), ("clip = nan", "clip")]
)
def test_bad_settings_are_named(write, text, cause):
    with pytest.raises(InputError, match=rf"c\.toml.*{cause}"):
        settings.resolve(PRESETS, config=write("c.toml", text))


def test_buckets_are_few_and_tight():
    buckets = {size: padding.bucket(size) for size in range(64, 50_000)}
    assert all(size <= padded <= 1.5 * size for size, padded in buckets.items())
    assert len(set(buckets.values())) <= 21


def test_imports_run_one_way():
    root = Path(tpuml.__file__).parent
    for path in root.glob("*/**/*.py"):
        own = path.relative_to(root).parts[0]
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("tpuml") and own != "cli":
                assert f"{node.module}.{node.names[0].name}".split(".")[1] in (own, "core"), path
