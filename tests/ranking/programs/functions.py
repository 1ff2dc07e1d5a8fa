"""JAX functions to convert, time and tune."""

import jax
import jax.numpy as jnp
import numpy as np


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
