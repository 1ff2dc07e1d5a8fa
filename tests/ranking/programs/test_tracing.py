from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.ranking.programs.functions import ARGUMENTS, nested, normal
from tpuml.core.hlo import reading
from tpuml.ranking.programs import encoding, forms, options, rewriting, space
from tpuml.ranking.programs.calls import Call
from tpuml.ranking.programs.tracing import Traced
from tpuml.ranking.programs.variants import Variant, Varied


def test_each_choice_reaches_the_hlo_node_that_it_is_stored_for():
    traced = Traced(call := Call(nested, ARGUMENTS))
    graph, nodes = traced.graph, encoding.instructions(traced.module)
    assert sorted(traced.offers) == [*(f"input {i}" for i in range(5)), *(f"product {i}" for i in range(6))]
    for index, node in enumerate(graph.configurable):
        choice = np.where(np.arange(len(graph.configurable)) == index, np.diff(graph.configs.first) - 1, 0)
        [(site, layouts)] = (config := traced.layouts(choice)).items()
        if site.startswith("input"):
            varied = Varied(call, Variant(layouts=config))
            formats = varied.jitted.lower(*varied.laid_out(call.examples)).compile().input_formats[0]
            assert list(formats[nodes[node].parameter_number].layout.major_to_minor[::-1]) == layouts["output"]
            continue
        module = reading.from_function(partial(rewriting.evaluate, call.jaxpr, config, {}), *call.examples)
        found = [(own, {i.id: i for i in c.instructions}) for c in module.computations for own in c.instructions]
        [(user, near)] = [
            (own, near)
            for own, near in found
            if own.opcode in space.PRODUCTS and near[own.operand_ids[0]].opcode == "custom-call"
        ]
        assert (user.opcode, user.shape.dimensions) == (nodes[node].opcode, nodes[node].shape.dimensions)
        assert tuple(user.shape.dimensions) == rewriting.products(call.jaxpr)[site].outvars[0].aval.shape
        assert user.metadata.op_name == nodes[node].metadata.op_name
        assert [list(near[own].shape.layout.minor_to_major) for own in user.operand_ids] == list(layouts.values())


def test_any_config_computes_the_function():
    traced = Traced(call := Call(nested, ARGUMENTS))
    layouts = traced.layouts(np.diff(traced.graph.configs.first) - 1)
    varied = Varied(call, Variant(layouts=layouts, forms={"product 0": forms.MULTIPLIED, "product 5": "channels last"}))
    varied.unmoved = None
    np.testing.assert_allclose(varied(*ARGUMENTS)["y"], nested(*ARGUMENTS)["y"], rtol=1e-3)


def convolution(numbers, **more):
    return partial(jax.lax.conv_general_dilated, dimension_numbers=numbers, **{"padding": "SAME", **more})


@pytest.mark.parametrize(
    ("function", "left", "right"),
    [
        (
            convolution(("NHWC", "HWIO", "NHWC"), window_strides=(1, 2), feature_group_count=3),
            (2, 5, 6, 3),
            (3, 2, 1, 6),
        ),
        (
            convolution(("NCW", "OIW", "CNW"), window_strides=(2,), rhs_dilation=(2,), feature_group_count=2),
            (3, 4, 11),
            (6, 2, 3),
        ),
        (
            convolution(("WCN", "IWO", "NWC"), window_strides=(1,), lhs_dilation=(3,), padding=[(-1, 2)]),
            (5, 2, 3),
            (2, 2, 4),
        ),
        (partial(jnp.einsum, "bhe,tbeh->hbt"), (2, 3, 5), (7, 2, 5, 3)),
        (jnp.matmul, (6, 5), (5, 2)),
    ],
)
def test_every_form_gives_the_products_result_and_gradients(function, left, right):
    def both(*operands):
        result, pull_back = jax.vjp(function, *operands)
        return result, pull_back(jnp.sin(result))

    call = Call(both, (normal(*left), normal(*right)))
    offered = {site: list(forms.offered(equation)) for site, equation in rewriting.products(call.jaxpr).items()}
    assert offered["product 0"]
    for name in {name for own in offered.values() for name in own}:
        varied = Varied(call, Variant(forms=dict.fromkeys(offered, name)))
        assert (
            varied.jitted.lower(*call.examples).as_text()
            != Varied(call, Variant()).jitted.lower(*call.examples).as_text()
        )
        jax.tree.map(partial(np.testing.assert_allclose, atol=2e-4), varied(*call.examples), call.plain(*call.examples))


def test_options_that_xla_lacks_or_the_program_does_not_need_are_left_out(monkeypatch):
    monkeypatch.setitem(options.OPTIONS["cpu"], "xla_cpu_never_existed", options.Option((True,)))
    found = options.offered(["add"])
    assert "xla_cpu_scheduler_type" in found
    assert not {"xla_cpu_never_existed", "xla_cpu_copy_insertion_use_region_analysis"} & set(found)
