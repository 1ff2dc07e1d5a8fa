import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.ranking.programs.functions import ARGUMENTS, layer, nested, normal
from tpuml import InputError, ranking
from tpuml.core.hlo import reading
from tpuml.ranking import schema
from tpuml.ranking.programs import encoding

GRAPH_ARRAYS = ("node_feat", "node_opcode", "edge_index", "node_config_ids", "node_splits")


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
