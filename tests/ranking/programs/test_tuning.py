import itertools
import json
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas

from tests.ranking.programs.functions import layer, normal
from tpuml import InputError, ranking
from tpuml.ranking.programs import advice, knobs, timing, tuning

ROOT = Path(__file__).parents[3]
RELEASED = ROOT / "tests/stored/version-1/rank/column-gather.json"


@pytest.fixture
def costed(monkeypatch):
    """Replaces the clock: a config's ratio is the product of a factor for each thing that it changes."""

    def install(factors, noise=0.0, others=1.1):
        def measure(timer, variants, rounds=timing.ROUNDS):
            exact = [np.prod([factors.get(name, others) for _, name in own.changes]) for own in variants]
            return [timing.Timing(ratio * random.lognormal(random.normal(0, noise), 0.01, rounds)) for ratio in exact]

        random = np.random.default_rng(0)
        monkeypatch.setattr(timing.Timer, "measure", measure)
        monkeypatch.setattr(advice, "advised", lambda *_, **__: [])

    return install


def test_tune_finds_all_kinds_of_gain_and_leaves_the_inputs_that_change(costed):
    def function(x, kernel, *tables, unroll=1):
        return jax.lax.conv(x, kernel, (1,), "VALID"), [own.sum(0) for own in tables]

    gaining = ["unroll", "product 0", "xla_cpu_scheduler_type", "input 3", "input 5"]
    costed(dict.fromkeys([*gaining, "input 6", "input 7"], 0.7))
    arguments = normal(1, 1, 9), normal(1, 1, 3), *[normal(8, 9)] * 5, np.ones((8, 9))
    tuned = ranking.tune(function, *arguments, choices={"unroll": [1, 2]}, budget=24, changing=[6])
    assert (sorted(name for _, name in tuned.config.changes), tuned.measurements) == (sorted(gaining), 24)
    assert (tuned.speedup, tuned.config.unmoved_speedup) == pytest.approx((0.7**-5, 0.7**-3), rel=0.03)
    assert sum("gives 1.4" in line for line in tuned.report) == 5


def test_only_the_largest_of_many_inputs_have_a_choice_of_layout(costed, monkeypatch):
    costed({}, others=0.8)
    monkeypatch.setattr(knobs, "_MOST_SITES", 2)
    tuned = ranking.tune(lambda *x: [own.sum(0) for own in x], *(normal(8, size) for size in (5, 9, 6, 7)), budget=12)
    assert sorted(tuned.config.layouts) == ["input 1", "input 3"]


def test_a_lucky_measurement_is_not_a_gain(costed):
    costed({}, noise=0.022, others=1)
    runs = [ranking.tune(layer, normal(8, 9), normal(9, 10), policy="random", seed=seed) for seed in range(12)]
    assert min(ratio for tuned in runs for _, ratio in tuned.trials) < 0.95
    assert all((tuned.speedup, tuned.config.changes) == (1, []) for tuned in runs)


@pytest.mark.parametrize(("at_first", "later", "is_kept"), [(0.5, 0.97, True), (0.9, 0.97, False), (0.5, 1.01, False)])
def test_a_striking_gain_that_shrinks_is_kept_only_while_it_is_a_gain(costed, monkeypatch, at_first, later, is_kept):
    costed({})
    ratios = itertools.chain([at_first], itertools.repeat(later))
    monkeypatch.setattr(
        timing.Timer, "measure", lambda _, own, *__: [timing.Timing(np.full(21, next(ratios)))] * len(own)
    )
    assert ranking.tune(lambda x: x + 1, jnp.ones(3), budget=1).speedup == pytest.approx(1 / later if is_kept else 1)


def doubled(x, *, block, factor=2):
    def kernel(given, out):
        out[...] = factor * given[...]

    assert len(x) % block == 0, "blocks must divide the rows"
    blocks = pallas.BlockSpec((block, 4), lambda row: (row, 0))
    grid = len(x) // block
    return pallas.pallas_call(kernel, jax.typeof(x), grid=grid, in_specs=[blocks], out_specs=blocks, interpret=True)(x)


def test_the_users_choices_are_tried_and_those_that_fail_are_counted(tmp_path, monkeypatch):
    def by_steps(timer, base, others, rounds=1):
        steps = ["2048,4" in own.function.jitted.lower(x).as_text().replace("x", ",") for own in others]
        return np.where(steps, 0.5, 1)[:, None]

    monkeypatch.setattr(timing.Timer, "compare", by_steps)
    monkeypatch.setattr(advice, "advised", lambda *_, **__: [])
    x = normal(4096, 4)
    tuned = ranking.tune(doubled, x, choices={"block": [8, 100, 2048], "factor": [3]}, budget=3)
    assert tuned.report[0] == "block=2048 gives 2 times"
    assert [line[:26] for line in tuned.report[1:]] == ["1 dropped: did not compile", "1 dropped: changed the out"]
    tuned.save(tmp_path / "c.json")
    again = ranking.apply(tmp_path / "c.json", doubled, x)
    assert again.config == tuned.config
    assert all(np.array_equal(again(own), 2 * own) for own in (x, x[:8]))


def test_a_saved_config_is_refused_by_another_program(tpuml, costed, tmp_path):
    costed({"input 0": 0.5})
    program, config = f"{ROOT}/examples/programs.py:column_gather", tmp_path / "c.json"
    [found] = tpuml("rank", "tune", program, "--out", config, "--json")
    saved = json.loads(config.read_text())
    assert found["layouts"] == saved["layouts"] == {"input 0": {"output": [0, 1]}}
    arguments = jnp.zeros((2048, 4096)), jnp.arange(256)
    assert ranking.apply(config, lambda x, i: x[:, i].sum(axis=1), *arguments).speedup == found["speedup"]
    for other in (lambda x, i: x[i].sum(axis=0), lambda x, i: x[:, i].sum(axis=0)):
        with pytest.raises(InputError, match="another function"):
            ranking.apply(config, other, *arguments)
    config.write_text(json.dumps({**saved, "options": {"xla_cpu_enable_fast_math": True}}))
    with pytest.raises(InputError, match="xla_cpu_enable_fast_math to a value that it cannot have"):
        ranking.apply(config, lambda x, i: x[:, i].sum(axis=1), *arguments)


def test_a_released_config_applies_where_it_is_faster(costed):
    arguments = jnp.ones((2048, 4096)), jnp.arange(256)
    costed({"input 0": 0.1})
    tuned = ranking.apply(RELEASED, lambda x, i: x[:, i].sum(axis=1), *arguments)
    assert (tuned.config.layouts, tuned(*arguments)[0]) == ({"input 0": {"output": [0, 1]}}, 256)
    costed({"input 0": 7})
    with pytest.warns(UserWarning, match="is no faster here"):
        assert not ranking.apply(RELEASED, lambda x, i: x[i].sum(axis=0), *arguments).config.changes


@pytest.mark.parametrize(("options", "measurements"), [({}, 3), ({"time_limit": 30}, 7), ({"budget": 9}, 9)])
def test_the_search_ends_without_a_gain_or_at_the_time_limit(costed, monkeypatch, options, measurements):
    costed({})
    measure, now = timing.Timer.measure, [0]
    monkeypatch.setattr(timing.Timer, "measure", lambda *given: now.append(now[-1] + 2.9) or measure(*given))
    monkeypatch.setattr(tuning, "time", SimpleNamespace(perf_counter=lambda: now[-1], process_time=lambda: now[-1]))
    assert ranking.tune(layer, normal(8, 9), normal(9, 10), **options).measurements == measurements


def test_advice_names_what_the_user_could_change(monkeypatch):
    def compare(timer, base, others, rounds=1):
        return np.array([[0.5 if own.donated or own.leaves[1] is not table else 1] for own in others])

    monkeypatch.setattr(timing.Timer, "compare", compare)
    table = np.ones((300, 100), np.float32)
    tuned = ranking.tune(lambda x, table: x.at[0].set(table[0]), normal(200, 100), table, budget=1)
    assert [line for line in tuned.report if "argument" in line] == [
        "NumPy arrays are copied at every call: passing `jax.device_put` of argument 1 would make it 2 times as fast",
        "donating argument 0 to `jax.jit` would make it 2 times as fast",
    ]


def test_choices_are_typed_as_flags(tpuml, costed, write):
    costed({"tile": 0.5, "kind": 0.5, "fused": 0.5})
    program = write("p.py", "def make():\n    return (lambda x, *, tile, kind, fused: x + 1), [1.0]\n")
    flags = "--choices", "tile=(1, 2), (3, 4)", "kind = a, b", "--choices", "fused=false,TRUE"
    [found] = tpuml("rank", "tune", f"{program}:make", *flags, "--json")
    assert found["choices"] == {"tile": [3, 4], "kind": "b", "fused": True}
    assert "no keyword 'tiles'" in tpuml("rank", "tune", f"{program}:make", "--choices", "tiles=1", status=2)
