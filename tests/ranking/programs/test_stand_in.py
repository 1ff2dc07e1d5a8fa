"""A tuned function does what the user's own does under `jit`."""

import contextlib
import warnings
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

from tests.ranking.programs.functions import normal
from tpuml import ranking
from tpuml.ranking.programs import agreement, timing
from tpuml.ranking.programs.calls import Call
from tpuml.ranking.programs.variants import Variant, Varied

OPTION = Variant(options={"xla_cpu_prefer_vector_width": 512})
MOVED = Variant(layouts={"input 0": {"output": [0, 1]}})


@pytest.fixture
def tuned_calls(monkeypatch):
    """Any variant wins. Its checks and timings are run all the same. Counts the calls of variants' programs."""
    compare, begin, count = timing.Timer.compare, Varied.__init__, [0]

    def counted(self, *arguments, **keywords):
        begin(self, *arguments, **keywords)
        jitted = self.jitted
        self.jitted = lambda *leaves: count.__setitem__(0, count[0] + 1) or jitted(*leaves)

    monkeypatch.setattr(timing.Timer, "compare", lambda *given: 0 * compare(*given[:3], 1) + 0.5)
    monkeypatch.setattr(Varied, "__init__", counted)

    def during(call):
        before = count[0]
        return call(), count[0] - before

    return during


def training():
    model = nnx.Sequential(nnx.Linear(8, 8, rngs=nnx.Rngs(0)), nnx.Dropout(0.2, rngs=nnx.Rngs(1)))
    return model, nnx.Optimizer(model, optax.sgd(0.1), wrt=nnx.Param), normal(4, 8)


def step(model, optimiser, x):
    loss, gradients = nnx.value_and_grad(lambda own: ((own(x) - 1) ** 2).mean())(model)
    optimiser.update(model, gradients)
    return loss


@pytest.mark.parametrize("function", [step, nnx.jit(step), nnx.jit(step, donate_argnums=(0, 1))])
def test_an_nnx_step_learns_as_under_its_own_jit(tuned_calls, function):
    arguments, twin, plain = training(), training(), nnx.jit(step)
    tuned = ranking.tune(function, *arguments, budget=1, policy="random")
    losses, calls = tuned_calls(lambda: [tuned(*arguments) for _ in range(4)])
    np.testing.assert_allclose(losses, [plain(*twin) for _ in range(4)], rtol=1e-5)
    assert "NNX's variables straight" in tuned.report[0]
    assert (calls, arguments[1].step[...], losses[3] < losses[0]) == (4, 4, True)
    for own in (arguments, twin):
        own[0].eval()
    np.testing.assert_allclose(tuned(*arguments), plain(*twin), rtol=1e-5)


def test_donation_is_kept_and_the_examples_survive(tuned_calls):
    cache, row = jnp.zeros((50, 4)), jnp.ones(4)
    tuned = ranking.tune(jax.jit(lambda x, row: x.at[5].set(row), donate_argnums=0), cache, row, budget=1)
    assert not cache.any()
    result, calls = tuned_calls(lambda: tuned(cache, row))
    assert (result.sum(), calls, cache.is_deleted(), row.is_deleted()) == (4, 1, True, False)


WEIGHTS = normal(5, 6)


def summed(x, axis, *, scale=1.0, kind="sum"):
    return getattr(jax.checkpoint(lambda x: x @ WEIGHTS)(x), kind)(axis) * scale


@pytest.mark.parametrize("function", [summed, jax.jit(summed, static_argnums=1, static_argnames=["axis", "kind"])])
def test_other_calls_get_the_plain_function(tuned_calls, function):
    x, keywords = normal(4, 5), {"scale": 2.0, "kind": "max"}
    tuned = ranking.tune(function, x, 1, kwargs=keywords, budget=1)
    uses = [
        (1, lambda f: f(2 * x, 1, scale=3.0, kind="max")),
        (0, lambda f: f(x, 0, **keywords)),
        (0, lambda f: f(x, 1, scale=2.0, kind="min")),
        (0, lambda f: f(x, axis=1, **keywords)),
        (0, lambda f: f(x[:2], 1, **keywords)),
        (0, lambda f: jax.jit(lambda: f(x, 1, **keywords))()),
        (0, lambda f: jax.grad(lambda x: f(x, 1, **keywords).sum())(x)),
        (0, lambda f: jax.vmap(lambda x: f(x, 1, **keywords))(x[None])),
    ]
    for expected_calls, use in uses:
        result, calls = tuned_calls(partial(use, tuned))
        np.testing.assert_allclose(result, use(function), rtol=1e-5)
        assert calls == expected_calls


def test_only_arrays_that_return_are_laid_out_and_no_copy_goes_stale(tuned_calls):
    varied = Varied(Call(lambda x: x.sum(0), [normal(16, 16)]), MOVED)
    room = np.zeros(512, np.float32)
    memory = room[-room.ctypes.data % 64 // 4 :][:256].reshape(16, 16)
    shared = jax.device_put(memory, may_alias=True)
    assert [tuned_calls(lambda: varied(shared))[1] for _ in range(4)] == [0, 0, 1, 1]
    assert [tuned_calls(lambda: varied(memory))[1] for _ in range(4)] == [0, 0, 0, 0]
    memory += 1
    assert varied(shared).tolist() == varied(memory).tolist() == [16] * 16
    for value in range(20):
        own = jnp.full((16, 16), float(value), "float32")
        assert [varied(own)[0] for _ in range(4)] == [16 * value] * 4
    assert len(varied._copies.entries) == 3


def with_a_mutable_array():
    total = jax.new_ref(jnp.zeros(3))
    return lambda x: (total.__setitem__(..., total[...] + x), total[...])[1], [jnp.ones(3)], [1, 1, 1]


def with_options():
    return jax.jit(lambda x: x + 1, compiler_options=OPTION.options), [jnp.zeros(3)], [1, 1, 1]


def with_a_shared_variable():
    def count(first, second):
        first[...] += 1
        return second[...]

    return count, [nnx.Variable(jnp.zeros(3))] * 2, [1, 1, 1]


def with_a_bound_variable():
    count, arguments, expected = with_a_shared_variable()
    return partial(nnx.jit(count), *arguments), [], expected


@pytest.mark.parametrize("make", [with_a_mutable_array, with_options, with_a_shared_variable, with_a_bound_variable])
def test_what_cannot_be_tuned_runs_as_it_is(make, tmp_path):
    function, arguments, expected = make()
    with pytest.warns(UserWarning, match="so it runs as it is"):
        tuned = ranking.tune(function, *arguments)
    tuned.save(tmp_path / "c.json")
    assert ranking.apply(tmp_path / "c.json", function, *arguments).speedup == 1
    assert tuned(*arguments).tolist() == expected


def test_side_effects_are_announced_before_they_happen():
    seen = []

    def noisy(x):
        jax.debug.callback(seen.append, x)
        return x + 1

    with contextlib.suppress(UserWarning), warnings.catch_warnings(action="error"):
        ranking.tune(noisy, jnp.ones(3), budget=1)
        pytest.fail("nothing was said")
    assert not seen


def test_rounding_noise_is_told_from_a_wrong_output():
    def run(leaves, order=1, factor=1):
        x = np.asarray(leaves[0])[::order]
        return [jnp.asarray(factor * x[::order]), jnp.asarray(np.cumsum(x - x.mean(0), 0)[-1])]

    expected = agreement.Expected(run, inputs := [normal(100, 30)])
    assert not agreement.agrees(run(inputs, -1)[1], run(inputs)[1])
    assert expected.are_met_by(run(inputs, -1))
    assert not expected.are_met_by(run(inputs, factor=1.01))


def test_an_accelerator_gets_a_queue_of_calls(monkeypatch):
    timer, waits, calls = timing.Timer(Call(lambda x: x + 1, [jnp.ones(3)]), 0), [], []
    monkeypatch.setattr(timer, "_queues", True)
    monkeypatch.setattr(jax, "block_until_ready", waits.append)
    timer._sample(timer.plain._replace(function=calls.append), 1, 50)
    assert (len(calls), len(waits)) == (50, 1)
