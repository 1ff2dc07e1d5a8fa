import jax
import jax.numpy as jnp
import numpy as np

from tests.ranking.programs.functions import ARGUMENTS, nested
from tpuml.core.hlo import reading
from tpuml.ranking.programs import encoding, space, timing
from tpuml.ranking.programs.tracing import Traced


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
