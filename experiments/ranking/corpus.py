"""Six families of JAX programs, 21 of each, that take about a millisecond. Run it to collect their labels."""

import itertools
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from tpuml import ranking

Program = tuple[Callable[..., Any], tuple[Any, ...]]
CONFIGS = 48
_RANDOM = np.random.default_rng(0)


def normal(*shape: int, dtype: Any = np.float32) -> Array:
    return jnp.asarray(_RANDOM.standard_normal(shape, np.float32) / np.sqrt(shape[0]), dtype)


def indices(limit: int, *shape: int) -> Array:
    return jnp.asarray(_RANDOM.integers(limit, size=shape), np.int32)


def norm(x: Array) -> Array:
    return (x - x.mean(-1, keepdims=True)) * lax.rsqrt(x.var(-1, keepdims=True) + 1e-5)


def mlp(batch: tuple[int, ...], *widths: int, by_output: bool = False, normed: bool = False) -> Program:
    def function(x: Array, weights: list[Array]) -> Array:
        for w in weights:
            x = jnp.einsum("...i,oi->...o" if by_output else "...i,io->...o", x, w)
            x = jax.nn.gelu(norm(x)) if normed else jax.nn.relu(x)
        return x

    return function, (
        normal(*batch, widths[0]),
        [normal(*(own[::-1] if by_output else own)) for own in itertools.pairwise(widths)],
    )


def gated_mlp(batch: int, width: int, hidden: int) -> Program:
    def function(x: Array, gate: Array, up: Array, down: Array) -> Array:
        return x + (jax.nn.silu(x @ gate) * (x @ up)) @ down

    return function, (normal(batch, width), normal(width, hidden), normal(width, hidden), normal(hidden, width))


def experts(count: int, tokens: int, width: int, hidden: int) -> Program:
    def function(x: Array, up: Array, down: Array) -> Array:
        return jnp.einsum("eth,ehd->etd", jax.nn.relu(jnp.einsum("etd,edh->eth", x, up)), down)

    return function, (normal(count, tokens, width), normal(count, width, hidden), normal(count, hidden, width))


def stacked_mlp(batch: int, width: int, layers: int) -> Program:
    def function(x: Array, first: Array, weights: Array) -> Array:
        return lax.scan(lambda x, w: (x + jnp.tanh(x @ w), None), x @ first, weights)[0]

    return function, (normal(batch, width), normal(width, width), normal(layers, width, width))


def convolutions(
    form: str, batch: int, side: int, *channels: int, kernel: int = 3, stride: int = 1, pool: bool = False
) -> Program:
    """`form` is NHWC, NCHW, NWC or NCW."""
    spatial = form.replace("N", "").replace("C", "")
    kernel_form = f"{spatial}IO" if form[-1] == "C" else f"OI{spatial}"

    def function(x: Array, weights: list[Array]) -> Array:
        for w in weights:
            y = lax.conv_general_dilated(
                x, w, [stride] * len(spatial), "SAME", dimension_numbers=(form, kernel_form, form)
            )
            x = jax.nn.relu(x + y if x.shape == y.shape else y)
            if pool:
                window = [1 + (axis in spatial) for axis in form]
                x = lax.reduce_window(x, -jnp.inf, lax.max, window, window, "VALID")
        return x

    weights = [
        normal(*({"I": i, "O": o}.get(axis, kernel) for axis in kernel_form)) for i, o in itertools.pairwise(channels)
    ]
    return function, (normal(*({"N": batch, "C": channels[0]}.get(axis, side) for axis in form)), weights)


def attend(form: str, q: Array, k: Array, v: Array) -> Array:
    """Queries are (batch, time, heads, channels), and `form` names the axes of keys and values."""
    odds = jax.nn.softmax(jnp.einsum(f"bthd,{form}->bhts", q, k))
    return jnp.einsum(f"bhts,{form}->bthd", odds, v)


def attention(form: str, batch: int, queries: int, keys: int, heads: int, channels: int) -> Program:
    shape = [{"b": batch, "s": keys, "h": heads, "d": channels}[axis] for axis in form]
    return partial(attend, form), (normal(batch, queries, heads, channels), normal(*shape), normal(*shape))


def transformer(batch: int, time: int, heads: int, channels: int, hidden: int = 0) -> Program:
    def function(x: Array, projections: list[Array], out: Array, feed: list[Array]) -> Array:
        q, k, v = (jnp.einsum("btc,chd->bthd", norm(x), w) for w in projections)
        x += jnp.einsum("bthd,hdc->btc", attend("bshd", q, k, v), out)
        return x + jax.nn.gelu(norm(x) @ feed[0]) @ feed[1] if feed else x

    width = heads * channels
    feed = [normal(width, hidden), normal(hidden, width)] if hidden else []
    projections = [normal(width, heads, channels) for _ in range(3)]
    return function, (normal(batch, time, width), projections, normal(heads, channels, width), feed)


def decoding(
    form: str, batch: int, length: int, heads: int, channels: int, steps: int = 1, write: bool = False
) -> Program:
    def function(x: Array, query: Array, out: Array, keys: Array, values: Array, position: Array) -> Array:
        def step(x: Array, _: None) -> tuple[Array, None]:
            q = (x @ query).reshape(batch, 1, heads, channels)
            new = jnp.einsum(f"bshd->{form}", q)
            cache = (
                lax.dynamic_update_slice_in_dim(c, new, position, form.index("s")) if write else c
                for c in (keys, values)
            )
            return x + attend(form, q, *cache).reshape(batch, -1) @ out, None

        return step(x, None)[0] if steps == 1 else lax.scan(step, x, length=steps)[0]

    width = heads * channels
    shape = [{"b": batch, "s": length, "h": heads, "d": channels}[axis] for axis in form]
    weights = normal(width, width), normal(width, width)
    return function, (normal(batch, width), *weights, normal(*shape), normal(*shape), jnp.int32(5))


def gathers(count: int, *tables: tuple[tuple[int, ...], int], hidden: int = 0) -> Program:
    """Each table is a shape and the axis that is indexed. The slices are summed, or fed to a dense layer."""

    def function(values: list[Array], chosen: list[Array], weights: list[Array]) -> list[Array]:
        taken = [
            jnp.moveaxis(jnp.take(t, i, axis), axis, 0) for t, i, (_, axis) in zip(values, chosen, tables, strict=True)
        ]
        return (
            [x.reshape(count, -1) @ w for x, w in zip(taken, weights, strict=True)]
            if hidden
            else [x.sum(0) for x in taken]
        )

    weights = [normal(np.prod(shape) // shape[axis], hidden) for shape, axis in tables if hidden]
    return function, ([normal(*shape) for shape, _ in tables], [indices(s[axis], count) for s, axis in tables], weights)


def gradient(program: Callable[[], Program], descend: bool = False) -> Program:
    """Of all arguments but the first; or those after a step of descent."""
    forward, arguments = program()

    def function(x: Array, *weights: Any) -> Any:
        slopes = jax.grad(lambda own: jnp.mean(forward(x, *own) ** 2))(weights)
        return jax.tree.map(lambda w, g: w - 0.1 * g, weights, slopes) if descend else slopes

    return function, arguments


FAMILIES: dict[str, list[Callable[[], Program]]] = {
    "mlp": [
        partial(mlp, (128,), 784, 1024, 512, 10),
        partial(mlp, (8,), 1024, 1536, 768, 1024),
        partial(mlp, (1024,), 96, 256, 256, 256, 64, normed=True),
        partial(mlp, (16, 24), 320, 640, 200, 320, by_output=True),
        partial(gated_mlp, 64, 512, 1376),
        partial(experts, 8, 48, 256, 512),
        partial(stacked_mlp, 96, 384, 6),
    ],
    "convolution": [
        partial(convolutions, "NHWC", 8, 32, 16, 32, 32, 32),
        partial(convolutions, "NCHW", 4, 32, 24, 48, 48),
        partial(convolutions, "NHWC", 4, 96, 3, 24, 48, 96, stride=2),
        partial(convolutions, "NHWC", 4, 28, 128, 64, 256, 64, kernel=1),
        partial(convolutions, "NWC", 8, 256, 64, 96, 96, kernel=5),
        partial(convolutions, "NCW", 4, 400, 80, 128, 64),
        partial(convolutions, "NCHW", 16, 28, 4, 16, 32, 64, pool=True),
    ],
    "attention": [
        partial(attention, "bshd", 4, 128, 128, 8, 64),
        partial(attention, "bhsd", 2, 256, 256, 4, 96),
        partial(attention, "bshd", 8, 16, 384, 6, 48),
        partial(attention, "bhds", 16, 64, 64, 4, 128),
        partial(transformer, 2, 128, 4, 64),
        partial(transformer, 8, 32, 6, 32, 768),
        partial(transformer, 1, 48, 8, 64, 1024),
    ],
    "decoding": [
        partial(decoding, "bshd", 4, 512, 8, 64),
        partial(decoding, "bhsd", 2, 2048, 6, 64),
        partial(decoding, "sbhd", 8, 256, 4, 96),
        partial(decoding, "bhds", 4, 768, 4, 128, write=True),
        partial(decoding, "bhsd", 16, 128, 12, 48, write=True),
        partial(decoding, "bshd", 2, 384, 8, 32, steps=8),
        partial(decoding, "bhsd", 4, 256, 4, 64, steps=6, write=True),
    ],
    "gather": [
        partial(
            gathers,
            256,
            ((1024, 3000), 1),
            ((5000, 512), 0),
            ((600, 2500), 1),
            ((2000, 900), 0),
            ((300, 7000), 1),
            ((9000, 128), 0),
        ),
        partial(gathers, 1024, ((20000, 64), 0), ((8000, 128), 0), ((3000, 256), 0), hidden=96),
        partial(gathers, 192, ((768, 5000), 1), ((384, 9000), 1), hidden=128),
        partial(gathers, 128, ((24, 3000, 48), 1), ((16, 40, 2500), 2), ((2200, 30, 36), 0)),
        partial(gathers, 512, ((12, 1500, 32), 1), ((200, 6000), 1), hidden=64),
        partial(gathers, 96, ((6, 10, 700, 40), 2), ((8, 12, 20, 900), 3)),
        partial(gathers, 2000, ((4000, 96), 0), ((48, 12000), 1), ((10, 2000, 12), 1), ((700, 300), 0)),
    ],
    "gradient": [
        partial(gradient, partial(mlp, (96,), 400, 640, 320, 10)),
        partial(gradient, partial(mlp, (16,), 768, 768, 512, normed=True), descend=True),
        partial(gradient, partial(gated_mlp, 128, 192, 512)),
        partial(gradient, partial(convolutions, "NHWC", 4, 24, 12, 24, 24)),
        partial(gradient, partial(attention, "bshd", 2, 96, 96, 6, 64)),
        partial(gradient, partial(transformer, 2, 48, 4, 48), descend=True),
        partial(gradient, partial(stacked_mlp, 64, 256, 4)),
    ],
}


def _drawn(family: str, random: np.random.Generator) -> Callable[[], Program]:
    """A program of the family with random sizes and form."""

    def size(low: int, high: int, step: int = 8) -> int:
        return int(np.geomspace(low, high, 50)[random.integers(50)]) // step * step

    def coin() -> bool:
        return bool(random.integers(2))

    form = str(random.choice(["bshd", "bhsd", "bhds", "sbhd"]))
    if family == "mlp":
        batch = (size(8, 256),) if coin() else (size(2, 8, 1), size(8, 48))
        return partial(
            mlp, batch, *(size(192, 1400, 32) for _ in range(random.integers(3, 6))), by_output=coin(), normed=coin()
        )
    if family == "convolution":
        form = str(random.choice(["NHWC", "NCHW", "NWC", "NCW"]))
        side = size(16, 40) if "H" in form else size(128, 600)
        channels = [size(16, 128) for _ in range(random.integers(2, 5))]
        return partial(
            convolutions, form, size(2, 8, 1), side, *channels, kernel=1 + 2 * coin(), stride=1 + (coin() and coin())
        )
    if family == "attention":
        if coin() and coin():
            return partial(
                transformer, size(1, 6, 1), size(24, 128), size(2, 8, 1), size(32, 96), coin() * size(256, 1024)
            )
        return partial(attention, form, size(2, 8, 1), size(16, 192), size(64, 384), size(4, 12, 1), size(32, 128))
    if family == "decoding":
        steps = 1 + 3 * (coin() and coin())
        return partial(
            decoding, form, size(2, 12, 1), size(128, 1024), size(4, 10, 1), size(32, 96), steps=steps, write=coin()
        )
    if family == "gather":
        shapes = [[size(200, 1200)] if coin() else [size(8, 40, 1), size(16, 64)] for _ in range(random.integers(3, 6))]
        axes = [int(random.integers(len(shape) + 1)) for shape in shapes]
        tables = [
            ((*shape[:axis], size(1000, 5000), *shape[axis:]), axis) for shape, axis in zip(shapes, axes, strict=True)
        ]
        return partial(gathers, size(128, 768), *tables, hidden=coin() * size(16, 96))
    return partial(gradient, _drawn(str(random.choice(["mlp", "mlp", "attention"])), random), descend=coin())


for _seed, (_family, _programs) in enumerate(FAMILIES.items()):
    _programs += [_drawn(_family, np.random.default_rng([_seed, index])) for index in range(8)]
UNREPORTED = {
    f"unreported/{family}": [_drawn(family, np.random.default_rng([seed, index])) for index in range(8, 14)]
    for seed, family in enumerate(FAMILIES)
}
"""These chose the features and settings. They are trained on, but not scored."""
ALL = FAMILIES | UNREPORTED

if __name__ == "__main__":
    for family in sys.argv[2:] or ALL:
        for index, program in enumerate(ALL[family]):
            if not (path := Path(sys.argv[1], family, f"{Path(family).name}-{index}.npz")).exists():
                function, arguments = program()
                found = ranking.collect(function, *arguments, configs=CONFIGS, out=path, seed=index)
                times = found.graph.runtime / 1e6
                print(
                    f"{path}: {times.min():.1f} to {times.max():.1f} ms; noise {np.median(found.noise):.1%}",
                    flush=True,
                )
