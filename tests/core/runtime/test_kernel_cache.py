"""A cached kernel is never older than its sources, and a damaged cache only costs a compilation."""

import importlib
import sys

import numpy as np
import pytest

LEAF = """
from typing import NamedTuple
from tpuml.core.runtime.kernels import leaf_kernel
SCALE = 10
class Pair(NamedTuple):
    first: float
    second: float
@leaf_kernel
def step(x):
    return x + 1
"""
CALLER = """
import cached_leaf
from tpuml.core.runtime.kernels import kernel
@kernel
def run(pair):
    return cached_leaf.step(pair.first) * cached_leaf.SCALE
"""


@pytest.fixture
def run(write, tmp_path, monkeypatch):
    """Imports both files anew, as a new process would. Returns the result, and whether it came from the cache."""

    def run():
        importlib.invalidate_caches()
        caller = importlib.import_module("cached_caller")
        result = caller.run(caller.cached_leaf.Pair(np.float64(1), np.float64(5)))
        del sys.modules["cached_caller"], sys.modules["cached_leaf"]
        return result, bool(caller.run.stats.cache_hits)

    write("cached_leaf.py", LEAF)
    write("cached_caller.py", CALLER)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    assert run() == (20, False)
    return run


@pytest.mark.parametrize(
    ("old", "new", "result"),
    [("x + 1", "x + 2", 30), ("= 10", "= 11", 22), ("first: float\n    second", "second: float\n    first", 60)],
    ids=["a callee", "a constant", "the order of fields"],
)
def test_an_edit_in_another_file_is_compiled(run, write, old, new, result):
    write("cached_leaf.py", LEAF.replace(old, new))
    assert [run(), run()] == [(result, False), (result, True)]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_truncated_cache_is_replaced(run, tmp_path, suffix, share):
    [path] = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    assert [run(), run()] == [(20, False), (20, True)]
