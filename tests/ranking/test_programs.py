import contextlib
import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tpuml import InputError, ranking
from tpuml.core.hlo import reading
from tpuml.ranking import schema
from tpuml.ranking.programs import collecting, encoding, space, timing
from tpuml.ranking.programs.tracing import Traced

ROOT = Path(__file__).parents[2]
GRAPH_ARRAYS = ("node_feat", "node_opcode", "edge_index", "node_config_ids", "node_splits")


def normal(*shape):
    return jnp.asarray(np.random.default_rng(shape).normal(size=shape), jnp.float32)


@jax.jit
def layer(x, w):
    return jax.nn.relu(x @ w)


def nested(x, weights, stack, kernel):
    """Each product has operands of its own shapes, and one jitted function is called twice."""
    x = layer(layer(x, weights["first"]), weights["second"])
    x, _ = jax.lax.scan(lambda x, w: (jax.checkpoint(layer)(x, w), None), x, stack)
    x = jax.lax.cond(x.sum() > 0, lambda x: x @ x.T @ x, lambda x: x, x)
    return {"y": jax.lax.conv(x.reshape(1, 2, 2, 7), kernel, (1, 1), "SAME")}


ARGUMENTS = normal(4, 5), {"first": normal(5, 6), "second": normal(6, 7)}, normal(3, 7, 7), normal(3, 2, 1, 3)


def test_tuning_files_convert_to_the_official_arrays(tpuml, data, tmp_path):
    for name in ("module_tuning_data_layout", "op_tuning_data"):
        tpuml("rank", "convert", data / f"ranking/pb/{name}.pb", "--out", tmp_path)
    pairs = [(f"op_tuning_data_{index:02}", f"derived/tile_from_pb_{index:02}", None) for index in range(15)]
    pairs += [("module_tuning_data_layout", "derived/unet_3d_from_pb", None)]
    pairs += [("module_tuning_data_layout", "npz/layout/xla/default/valid/unet_3d.4x4.bf16", GRAPH_ARRAYS)]
    for ours, theirs, keys in pairs:
        found, expected = np.load(tmp_path / f"{ours}.npz"), np.load(data / f"ranking/{theirs}.npz")
        for key in keys or expected:
            np.testing.assert_array_equal(found[key], expected[key], strict=True)


def test_a_function_its_module_and_its_text_give_one_graph(write):
    lowered = jax.jit(nested).lower(*ARGUMENTS)
    module = lowered.compiler_ir("hlo").as_serialized_hlo_module_proto()
    sources = write("a.pb", module), write("b.txt", lowered.as_text("hlo").replace("\n", "\r\n"))
    first, second = (ranking.convert(source, configs=5)[0] for source in sources)
    direct = encoding.graph_arrays(reading.from_function(nested, *ARGUMENTS))
    for graph in (first, second):
        assert sorted(map(bytes, graph.features)) == sorted(map(bytes, direct["features"]))
        assert (len(graph.edges), len(graph.configs.distinct())) == (len(direct["edges"]), 5)


def test_other_files_are_named_for_what_they_are(write):
    node = b"\x0a\x01x\x12\x0bPlaceholder"
    cases = {
        "TensorFlow GraphDef": ("a.pb", b"\x0a" + bytes([len(node)]) + node),
        "ONNX": ("b.pb", b"\x08\x09\x3a\x02\x12\x00"),
        "no protobuf": ("c.pb", b"\xff\xff"),
        "StableHLO": ("d.txt", jax.jit(layer).lower(normal(2, 3), normal(3, 4)).as_text()),
        "not valid HLO": ("e.hlo", "HloModule m\nENTRY e {\n ROOT x = f32[2] add(y"),
        "FILE.py:NAME": ("f.py", "x = 1"),
    }
    for cause, (name, content) in cases.items():
        with pytest.raises(InputError, match=f"{name}: .*{cause}"):
            ranking.convert(write(name, content))
    broken = write(
        "g.py", "def make():\n    return (lambda x: x @ x), ([[1.0, 2.0]],)\n\ndef wrong():\n    return 1 / 0"
    )
    for name, cause in (("make", "line 2: TypeError"), ("wrong", "line 5: ZeroDivisionError"), ("gone", "no function")):
        with pytest.raises(InputError, match=cause):
            ranking.convert(f"{broken}:{name}")


def test_details_hold_what_the_features_omit(tmp_path):
    def function(table, index, w):
        return jax.lax.scan(lambda x, _: (jnp.einsum("ab,cb->ac", x, w), None), table[:, index], length=9)[0]

    ranking.write(ranking.convert(function, normal(4, 50), jnp.arange(6), normal(6, 6))[0], tmp_path / "g.npz")
    graph = ranking.read(tmp_path / "g.npz")
    [dot], [gather] = (np.flatnonzero(graph.opcode == schema.OPERATIONS.index(name)) for name in ("dot", "gather"))
    assert graph.details[schema.DOT_AXES][dot, :, 0].tolist() == [1, 1, -1, -1]
    assert graph.details[schema.GATHER_AXES][gather, :, :2].tolist() == [[0, -1], [1, -1], [1, -1], [4, 1]]
    assert graph.details[schema.RUNS][[dot, gather]].tolist() == [9, 1]
    second = graph.details[schema.OPERANDS][dot, 1]
    assert (graph.opcode[second], graph.features[second, 30], second in graph.configurable) == (
        schema.PARAMETER,
        2,
        True,
    )


def test_each_choice_reaches_the_hlo_node_that_it_is_stored_for():
    traced = Traced(nested, ARGUMENTS)
    graph, nodes = traced.graph, encoding.instructions(traced.module)
    assert sorted(traced.sites) == [*(f"input {i}" for i in range(5)), *(f"product {i}" for i in range(6))]
    for index, node in enumerate(graph.configurable):
        choice = np.where(np.arange(len(graph.configurable)) == index, np.diff(graph.configs.first) - 1, 0)
        [(site, layouts)] = (config := traced.layouts(choice)).items()
        if site.startswith("input"):
            formats = traced.compile(config).compiled.input_formats[0]
            assert list(formats[nodes[node].parameter_number].layout.major_to_minor[::-1]) == layouts["output"]
            continue
        module = reading.from_function(traced._constrained(config), *traced.leaves)
        found = [(own, {i.id: i for i in c.instructions}) for c in module.computations for own in c.instructions]
        [(user, near)] = [
            (own, near)
            for own, near in found
            if own.opcode in space.PRODUCTS and near[own.operand_ids[0]].opcode == "custom-call"
        ]
        assert (user.opcode, user.shape.dimensions) == (nodes[node].opcode, nodes[node].shape.dimensions)
        assert user.metadata.op_name == nodes[node].metadata.op_name
        assert [list(near[own].shape.layout.minor_to_major) for own in user.operand_ids] == list(layouts.values())


def test_any_config_computes_the_function():
    traced = Traced(nested, ARGUMENTS)
    executable = traced.compile(traced.layouts(np.diff(traced.graph.configs.first) - 1))
    for arguments in (ARGUMENTS, ARGUMENTS, jax.tree.map(lambda x: np.array(2 * x), ARGUMENTS)):
        np.testing.assert_allclose(executable(*arguments)["y"], nested(*arguments)["y"], rtol=1e-3)
    assert not timing.agrees(jnp.array([1.0, 2]), jnp.array([1.0, 2.1]))


def test_an_interrupted_collection_continues_and_drops_wrong_outputs(tmp_path, monkeypatch):
    measure, sizes, arguments = timing.Timer.measure, [], (normal(8, 9), normal(9, 10))

    def interrupted(timer, configs):
        sizes.append(len(configs))
        if len(sizes) == 2:
            raise KeyboardInterrupt
        monkeypatch.setattr(timing, "agrees", lambda *_: len(sizes) != 4)
        return measure(timer, configs)

    monkeypatch.setattr(collecting, "AT_ONCE", 3)
    monkeypatch.setattr(timing.Timer, "measure", interrupted)
    with pytest.raises(KeyboardInterrupt):
        ranking.collect(layer, *arguments, configs=8, out=tmp_path / "g.npz")
    assert not (tmp_path / "g.npz").exists()
    with pytest.warns(UserWarning, match="left out 2 configs"):
        ranking.collect(layer, *arguments, configs=8, out=tmp_path / "g.npz")
    graph = ranking.read(tmp_path / "g.npz")
    assert (sizes, len(graph.configs.distinct()), graph.device) == ([3, 3, 3, 2], 6, "cpu")
    assert [path.name for path in tmp_path.iterdir()] == ["g.npz"]
    assert np.all(graph.configs.unpack()[0] == -1)


def test_a_ranker_warns_of_another_device(graph):
    with pytest.warns(UserWarning, match="from cpu, and may rank poorly for TPU v3"):
        ranking.predict(graph)


@pytest.fixture
def costed(monkeypatch):
    """Replaces the clock: a config's ratio is the product of a factor for each site that it sets."""

    def install(factors, noise=0.0):
        def measure(timer, configs, rounds=timing.ROUNDS):
            exact = [np.prod([factors.get(site, 1.1) for site in layouts]) for layouts in configs]
            return [
                timing.Timing(ratio * random.lognormal(random.normal(0, noise), 0.01, rounds), 0) for ratio in exact
            ]

        random = np.random.default_rng(0)
        monkeypatch.setattr(timing.Timer, "measure", measure)

    return install


def test_tune_finds_the_inputs_that_gain_and_leaves_those_that_change(costed):
    costed({f"input {index}": 0.7 for index in (1, 2, 5, 6)})
    tuned = ranking.tune(lambda *tables: [x.sum(0) for x in tables], *[normal(8, 9)] * 8, budget=24, changing=[6])
    assert (sorted(tuned.config.layouts), tuned.measurements) == (["input 1", "input 2", "input 5"], 24)
    assert tuned.speedup == pytest.approx(0.7**-3, rel=0.03)


def test_a_lucky_measurement_is_not_a_gain(tpuml, costed, tmp_path):
    costed(dict.fromkeys((f"{kind} {index}" for kind in ("input", "product") for index in range(4)), 1.0), noise=0.022)
    runs = [ranking.tune(layer, normal(8, 9), normal(9, 10), policy="random", seed=seed) for seed in range(12)]
    assert min(ratio for tuned in runs for _, ratio in tuned.trials) < 0.95
    assert all((tuned.speedup, tuned.config.layouts) == (1, {}) for tuned in runs)


def test_a_saved_config_is_refused_by_another_program(tpuml, costed, tmp_path):
    costed({"input 0": 0.5})
    [found] = tpuml(
        "rank",
        "tune",
        f"{ROOT}/examples/programs.py:column_gather",
        "--policy",
        "random",
        "--out",
        tmp_path / "c.json",
        "--json",
    )
    assert (
        found["layouts"] == json.loads((tmp_path / "c.json").read_text())["layouts"] == {"input 0": {"output": [0, 1]}}
    )
    with pytest.raises(InputError, match="another function"):
        ranking.apply(tmp_path / "c.json", layer, normal(8, 9), normal(9, 10))


@pytest.mark.parametrize(("factor", "last", "sizes"), [(2, 0, [3, 3, 3]), (3, 0, [3, 3, 3, 3]), (2, 1, [3, 3, 3, 3])])
def test_a_collection_starts_again_if_a_constant_or_an_index_has_changed(tmp_path, monkeypatch, factor, last, sizes):
    measured = []

    def interrupted(timer, configs):
        measured.append(len(configs))
        if len(measured) == 2:
            raise KeyboardInterrupt
        return [timing.Timing(np.ones(3), 0)] * len(configs)

    def collect(factor, last):
        arguments = normal(8, 9), normal(9, 10), np.array([4, last])
        ranking.collect(lambda x, w, rows: factor * (x @ w)[rows], *arguments, configs=6, out=tmp_path / "g.npz")

    monkeypatch.setattr(collecting, "AT_ONCE", 3)
    monkeypatch.setattr(timing.Timer, "measure", interrupted)
    with pytest.raises(KeyboardInterrupt):
        collect(2, 0)
    with pytest.warns(UserWarning, match="starts again") if len(sizes) == 4 else contextlib.nullcontext():
        collect(factor, last)
    assert measured == sizes
