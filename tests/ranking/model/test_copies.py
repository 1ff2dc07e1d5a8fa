import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.ranking.programs.functions import normal
from tpuml import ranking
from tpuml.ranking import schema
from tpuml.ranking.model import copies, pruning

TRANSPOSED = [0, 1]


def moved(function, arguments, *settings):
    """The elements of the copies that reorder, under the config whose nodes have these layouts."""
    [graph] = ranking.convert(function, *arguments, configs=1)
    table, first, _ = graph.configs
    offers = [list(map(schema.layouts, rows)) for rows in np.split(table, first[1:-1])]
    wanted = iter(settings)
    products = np.isin(graph.opcode[graph.configurable], (schema.DOT, schema.CONVOLUTION))
    choice = np.zeros((1, len(offers)), int)
    for node in np.argsort(products, kind="stable"):
        choice[0, node] = offers[node].index(next(wanted))
    found = pruning.prune(graph).copies
    return found.volumes(choice)[0] @ (1 - found.traits[:, copies.Walk._fields.index("is_straight")])


@pytest.mark.parametrize(
    ("weights", "product", "times"),
    [
        ({}, {}, 0),
        ({"output": TRANSPOSED}, {}, 1),
        ({}, {"second operand": TRANSPOSED}, 2),
        ({"output": TRANSPOSED}, {"second operand": TRANSPOSED}, 1),
    ],
)
def test_an_operand_goes_to_the_asked_layout_and_back(weights, product, times):
    assert moved(jnp.matmul, (normal(3, 5), normal(5, 7)), {}, weights, product) == times * 35


def test_a_convolution_needs_its_channels_last_and_a_gather_its_indexed_axis_first():
    def convolve(x, kernel):
        return jax.lax.conv(x, kernel, (1,), "SAME")

    arguments = normal(2, 3, 11), normal(5, 3, 7)
    assert moved(convolve, arguments, {}, {}, {}) == 66 + 105
    assert moved(convolve, arguments, {"output": [1, 2, 0]}, {}, {}) == 105
    gather = lambda table, columns: table[:, columns], (normal(4, 50), jnp.arange(3))
    assert (moved(*gather, {}), moved(*gather, {"output": TRANSPOSED})) == (pytest.approx(12), 0)
