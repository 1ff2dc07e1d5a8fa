import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from experiments.ranking.programs import transformer_step
from tpuml import ranking, scheduling
from tpuml.ranking import schema

ROOFLINE = scheduling.Roofline(matrix_tflops=1e-3, vector_tflops=1e-4, bandwidth=1000, overhead=0)


def test_durations_and_order_follow_the_roofline_through_calls_and_loops():
    def function(x, w):
        looped = jax.lax.scan(lambda x, _: (jax.jit(jnp.dot)(x, w), None), x, length=7)[0]
        return jnp.tanh(looped), w.T

    problem = scheduling.from_jax(
        function, np.ones((10, 20), np.float32), np.ones((20, 20), np.float32), roofline=ROOFLINE
    )
    task = {name.split(".")[0]: index for index, name in enumerate(problem.ids)}
    chosen = [task[name] for name in ("dot_general", "tanh", "transpose")]
    assert problem.duration[chosen] == pytest.approx([7 * 2 * 10 * 20 * 20 / 1e3, 200 / 1e2, 2 * 400 * 4 / 1e6])
    assert [problem.resources[unit] for unit in problem.needs[chosen, 1]] == ["matrix", "vector", "transfer"]
    assert problem.edges.tolist() == [chosen[:2]]


def test_a_training_step_with_unknown_operations_converts_and_schedules(tpuml, write, tmp_path):
    step, arguments = transformer_step(layers=2, width=16)

    def function(*arguments):
        weights, *_ = step(*arguments)
        return weights, jax.lax.top_k(jax.lax.erf(nn.relu(arguments[-1] * 1.0)), 2)

    [graph] = ranking.convert(function, *arguments, configs=3)
    assert {"unknown", "while", "dot"} <= {schema.operation(opcode) for opcode in graph.opcode}
    text = write("step.txt", jax.jit(function).lower(*arguments).as_text("hlo"))
    [one], [two] = (
        tpuml("schedule", "solve", text, "--no-refine", "--out", tmp_path / "s.json", *flags, "--json")
        for flags in (("--capacity", "vector=4"), ("--roofline.overhead", 1))
    )
    assert 0 < one["makespan"] < two["makespan"]
    assert tpuml("schedule", "score", text, tmp_path / "s.json", "--roofline.overhead", 1, "--json")[0]["legal"]
