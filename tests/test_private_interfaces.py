"""What tpuml uses of JAX and Numba beyond their stable interfaces. `docs/architecture.md` has the list."""

import ast
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numba
import numpy as np
import pytest
from jax.experimental import multihost_utils
from numba.core import caching

from tpuml.core.hlo import reading
from tpuml.core.runtime import clock, jit, kernel_cache, kernels, process
from tpuml.ranking.programs import calls, timing, tracing, variants

ROOT = Path(__file__).parents[1]
STABLE = {"jax", "jax.numpy", "jax.sharding", "numba"}


def test_the_list_names_every_unstable_module_and_a_test_for_each_entry():
    section = (ROOT / "docs/architecture.md").read_text().partition("## Private interfaces")[2].partition("\n## ")[0]
    used = set()
    for path in (ROOT / "tpuml").rglob("*.py"):
        used |= set(re.findall(r"jax\.(?:_src|experimental|extend|interpreters)\.\w+", path.read_text()))
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                used |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.module not in STABLE:
                used |= {f"{node.module}.{alias.name}" for alias in node.names}
    unstable = {name for name in used - STABLE if name.split(".")[0] in ("jax", "jaxlib", "numba")}
    assert len(unstable) > 5
    assert not {
        name for name in unstable if f"`{name}" not in section and f"`{name.rpartition('.')[0]}`" not in section
    }
    tests = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    for row in re.findall(r"(?m)^\|.*", section)[2:]:
        assert f"def {re.search(r'test_[a-z_]+', row)[0]}" in tests


def test_numbas_cache_has_all_that_is_overridden():
    for ours, theirs in (
        (kernel_cache.KernelCache, caching.FunctionCache),
        (kernel_cache._Files, caching.IndexDataCacheFile),
    ):
        overridden = {name for name in vars(ours) if not name.startswith(("__", "_abc", "_checksum"))}
        assert overridden <= set(dir(theirs))
    plain = numba.njit(cache=True)(doubled)
    assert isinstance(plain._cache, caching.FunctionCache)
    assert isinstance(plain._cache._cache_file, caching.IndexDataCacheFile)


def doubled(x):
    return 2 * x


def test_kernels_compile_off_the_clock(monkeypatch):
    pauses = []
    monkeypatch.setattr(kernel_cache.KernelCache, "load_overload", lambda *_: pauses.append(clock.CLOCK._pauses))
    assert kernels.kernel(doubled)(3) == 6
    assert pauses == [1]


def test_leaf_kernels_are_inlined_and_count_no_references():
    leaf = kernels.leaf_kernel(doubled)
    assert numba.njit(lambda: leaf(3))() == 6
    assert "alwaysinline" in str(leaf.overloads[leaf.signatures[0]].library._get_module_for_linking())
    allocating = kernels.leaf_kernel(lambda: np.zeros(3).sum())
    with pytest.raises(numba.NumbaError, match="NRT"):
        numba.njit(lambda: allocating())()


def test_a_leaf_kernel_is_compiled_once_and_only_into_its_caller():
    leaf = kernels.leaf_kernel(doubled)
    assert numba.njit(lambda: leaf(3) + leaf(4))() == 14
    [signature] = leaf.signatures
    assert "define " not in leaf.inspect_llvm(signature)


def test_the_lowest_bit_is_found():
    lowest = numba.njit(lambda bits: kernels.lowest_bit(bits))
    assert [lowest(np.uint64(bits)) for bits in (1, 12, 2**63)] == [0, 2, 63]


def test_a_fork_notices_that_jax_has_started(monkeypatch):
    jax.devices()
    monkeypatch.setattr(process.STATE, "forked_from_jax", False)
    process._note_fork()
    assert process.STATE.forked_from_jax


def test_xla_knows_the_options_for_a_cpu():
    lowered = jax.jit(doubled).lower(1.0)
    assert lowered.compile(jit._ON_CPU)(1.0) == 2
    with pytest.raises(jax.errors.JaxRuntimeError):
        lowered.compile({"xla_cpu_no_such_option": 1})


def test_programs_report_their_work_space_and_traffic():
    x = np.ones((256, 256), np.float32)
    compiled = jit.Compiled(lambda x: (x @ x) @ x)
    compiled(x)
    [(_, work_space)] = compiled.programs.values()
    assert work_space >= x.nbytes
    [found] = timing.Timer(calls.Call(doubled, [x]), seed=0, for_labels=True).measure([variants.Variant()], rounds=1)
    assert found.bytes_accessed >= 2 * x.nbytes


def test_hlo_comes_from_functions_and_from_text():
    text = jax.jit(jnp.tanh).lower(1.0).as_text("hlo")
    for module in (reading.from_function(jnp.tanh, 1.0), reading.from_text(text)):
        assert "tanh" in {own.opcode for part in module.computations for own in part.instructions}


def test_an_array_takes_another_layout():
    call = calls.Call(doubled, [jnp.ones((2, 3))])
    [moved] = variants.Varied(call, variants.Variant(layouts={"input 0": {"output": [0, 1]}})).laid_out(call.examples)
    assert moved.format.layout.major_to_minor == (1, 0)


def with_custom_gradient(function):
    wrapped = jax.custom_vjp(function)
    wrapped.defvjp(lambda x: (function(x), None), lambda _, gradient: (gradient,))
    return wrapped


def with_custom_slope(function):
    wrapped = jax.custom_jvp(function)
    wrapped.defjvp(lambda primals, tangents: (function(*primals), *tangents))
    return wrapped


WRAPPERS = {
    "jit": jax.jit,
    "checkpoint": jax.checkpoint,
    "custom_jvp": with_custom_slope,
    "custom_vjp": with_custom_gradient,
    "scan": lambda function: lambda x: jax.lax.scan(lambda x, _: (function(x), None), x, length=2)[0],
    "while": lambda function: lambda x: jax.lax.while_loop(lambda x: x.sum() < 9, function, x),
    "cond": lambda function: lambda x: jax.lax.cond(x.sum() > 0, function, lambda x: x, x),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_products_are_found_inside_each_kind_of_call(wrapper):
    function = WRAPPERS[wrapper](lambda x: x @ x)
    assert "product 0" in tracing.Traced(calls.Call(function, [np.ones((2, 2), np.float32)])).offers


def test_hosts_can_share_arrays():
    assert multihost_utils.broadcast_one_to_all(np.int32(7)) == 7
    assert multihost_utils.process_allgather(np.arange(3)).tolist() == [[0, 1, 2]]
