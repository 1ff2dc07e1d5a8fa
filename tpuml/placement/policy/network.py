"""The decision transformer: a circuit token, then a state token and an action token for each macro."""

from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from tpuml.core.runtime import platforms
from tpuml.core.runtime.padding import AnyArray
from tpuml.core.values import Tree
from tpuml.placement.policy.environment import Observation, allowed
from tpuml.placement.policy.features import Steps
from tpuml.placement.policy.transformer import INIT, Cache, Transformer
from tpuml.placement.settings import Network

WIRE_SCALE = 12800
"""What ChiPFormer divides its wire mask by."""
_BARRED = -1e8
_PAPER_TOKEN = 768
_COARSE = 6
_WAVES = 6


class Masks(NamedTuple):
    """What the gated head weighs, in order. Soft ones level off. A change needs a new `FEATURES_VERSION`."""

    wire: Array
    tied: Array
    soft_wire: Array
    soft_tied: Array
    displaced: Array
    soft_displaced: Array
    cramped_ties: Array
    cramped: Array
    contact: Array
    any_contact: Array


_PRIOR = np.array([-1 if name in ("wire", "tied") else 0 for name in Masks._fields], np.float32)
"""Untrained, the policy leans towards short wires."""


class PaperLayers(nn.Module):
    """ChiPFormer's embeddings and head, which fix the grid."""

    network: Network

    def setup(self) -> None:
        width = self.network.width
        cells = self.network.grid**2
        self.circuit_layers = [nn.Dense(size) for size in (1024, 1024, width)]
        self.convolutions = [nn.Conv(channels, (side, side), 2, 1) for channels, side in ((16, 8), (32, 4), (16, 3))]
        self.state_layer = nn.Dense(width - 2)
        self.actions = nn.Embed(cells, width, embedding_init=INIT)
        self.head = nn.Dense(cells, use_bias=False, kernel_init=INIT)
        self.wire_layers = [PointwiseConvolution(*channels) for channels in ((1, 8), (8, 8), (8, 1))]
        self.merge = PointwiseConvolution(2, 1)

    def circuit(self, token: Float[Array, " token"]) -> Float[Array, " width"]:
        x = jnp.pad(token, (0, _PAPER_TOKEN - len(token)))
        return self.circuit_layers[2](nn.relu(self.circuit_layers[1](nn.relu(self.circuit_layers[0](x)))))

    def state(self, seen: Observation, step: Steps) -> Float[Array, " width"]:
        x = jnp.stack([seen.view, seen.wire / WIRE_SCALE, seen.forbidden], axis=-1)
        for convolution in self.convolutions:
            x = nn.relu(convolution(x))
        return jnp.tanh(jnp.concatenate([self.state_layer(x.ravel()), step.size]))

    def action(self, cell: Int[Array, " 2"], grid: int) -> Float[Array, " width"]:
        return jnp.tanh(self.actions(cell[0] * grid + cell[1]))

    def logits(self, hidden: Float[Array, " width"], seen: Observation, step: Steps) -> Float[Array, "grid grid"]:
        return self._merged(hidden, self._wire_head()(seen.wire))

    def all_logits(self, hidden: Array, seen: Observation, steps: Steps) -> Float[Array, "steps grid grid"]:
        """A CPU takes the wire masks one by one, so that their channels stay in its cache."""
        head = jax.checkpoint(self._wire_head(), prevent_cse=False)
        by_wire = jax.vmap(head)(seen.wire) if platforms.on_accelerator() else jax.lax.map(head, seen.wire)
        return self._merged(hidden, by_wire)

    def _wire_head(self) -> Callable[[Array], Array]:
        """The few channels come first, so that vector units run along the cells."""
        layers = [layer() for layer in self.wire_layers]

        def head(wire: Float[Array, "grid grid"]) -> Float[Array, "grid grid"]:
            x = wire.reshape(1, -1) / WIRE_SCALE
            with platforms.computing_in("float32"):  # beside a bias, bfloat16 would round a cell's wire away
                for index, (kernel, bias) in enumerate(layers):
                    x = kernel.T @ (nn.relu(x) if index else x) + bias[:, None]
            return x.reshape(wire.shape)

        return head

    def _merged(self, hidden: Array, by_wire: Array) -> Array:
        kernel, bias = self.merge()
        return kernel[0, 0] * self.head(hidden).reshape(by_wire.shape) + kernel[1, 0] * by_wire + bias[0]


def rebalanced(weights: Tree, wire_factor: float) -> Tree:
    """The published network, with the merge's weight moved into the transformer's head, and a stronger wire head.

    An expert's random ties cannot be predicted, so pretraining leaves that weight near 0, and with it the gradient.
    """
    weights = jax.tree.map(np.array, weights)
    merge = weights["layers"]["merge"]["kernel"]
    weights["layers"]["head"]["kernel"] *= merge[0, 0]
    merge[:, 0] = 1, wire_factor * merge[1, 0]
    return weights


class PointwiseConvolution(nn.Module):
    """The kernel and bias of a 1 x 1 convolution."""

    inputs: int
    outputs: int

    @nn.compact
    def __call__(self) -> tuple[AnyArray, AnyArray]:
        def uniform(key: Array, shape: tuple[int, ...]) -> Array:  # as PyTorch starts both
            return jax.random.uniform(key, shape, minval=-1) * self.inputs**-0.5

        return self.param("kernel", uniform, (self.inputs, self.outputs)), self.param("bias", uniform, (self.outputs,))


class GatedLayers(nn.Module):
    """Embeddings and a head for any grid: the transformer sets the weight of each mask."""

    network: Network

    def setup(self) -> None:
        width = self.network.width
        self.circuit_layer = nn.Dense(width)
        self.action_layer = nn.Dense(width)
        self.glance = nn.Dense(8)
        self.state_layers = [nn.Dense(2 * width), nn.Dense(width)]
        self.gates = nn.Dense(len(_PRIOR), kernel_init=nn.initializers.zeros)
        self.profile = nn.Dense(2 * _WAVES, kernel_init=nn.initializers.zeros)

    def circuit(self, token: Float[Array, " token"]) -> Float[Array, " width"]:
        return jnp.tanh(self.circuit_layer(token))

    def state(self, seen: Observation, step: Steps) -> Float[Array, " width"]:
        grid = len(seen.wire)
        least = _least(seen.wire, seen)
        pool = (
            jnp.asarray(np.arange(grid) * _COARSE // grid == np.arange(_COARSE)[:, None], jnp.float32) * _COARSE / grid
        )
        masks = seen.view, seen.wire / (step.pull * grid + 1e-9), seen.forbidden.astype(jnp.float32)
        coarse = jnp.concatenate([(pool @ mask @ pool.T).ravel() for mask in masks])
        detour = jnp.log1p((jnp.array([least, least - seen.wire.min()])) / (step.pull + 1e-9))
        x = jnp.concatenate([step.description, detour, jnp.tanh(self.glance(coarse))])
        return self.state_layers[1](nn.relu(self.state_layers[0](x)))

    def action(self, cell: Int[Array, " 2"], grid: int) -> Float[Array, " width"]:
        return jnp.tanh(self.action_layer(2 * cell / grid - 1))

    def logits(self, hidden: Float[Array, " width"], seen: Observation, step: Steps) -> Float[Array, "grid grid"]:
        grid = len(seen.wire)
        pull = step.pull + 1e-9
        reach = pull * (1 + jnp.sqrt(step.size.prod()) / 4)
        wire, tied = (jax.nn.relu(x - _least(x, seen)) / reach for x in (seen.wire, seen.wire + seen.indirect))
        displaced = seen.displaced / reach
        masks = Masks(
            wire=wire / 4,
            tied=tied / 4,
            soft_wire=wire / (2 + wire),
            soft_tied=tied / (2 + tied),
            displaced=displaced / 4,
            soft_displaced=displaced / (1 + displaced),
            cramped_ties=seen.cramped * jnp.minimum(step.pending * step.room / reach, 20) / 4,
            cramped=seen.cramped,
            contact=seen.contact,
            any_contact=jnp.minimum(4 * seen.contact, 1),
        )
        gates = self.gates(hidden) + _PRIOR
        centre = (jnp.arange(grid) + step.size[:, None] / 2) / grid
        waves = jnp.cos(jnp.pi * jnp.arange(1, _WAVES + 1)[:, None] * centre[:, None])
        along = jnp.sum(self.profile(hidden).reshape(2, _WAVES, 1) * waves, axis=1) / 4
        return sum(gate * mask for gate, mask in zip(gates, masks, strict=True)) + along[0][:, None] + along[1]

    def all_logits(self, hidden: Array, seen: Observation, steps: Steps) -> Float[Array, "steps grid grid"]:
        return jax.vmap(self.logits)(hidden, seen, steps)


def _least(mask: Float[Array, "grid grid"], seen: Observation) -> Float[Array, ""]:
    return jnp.where(allowed(seen), mask, jnp.inf).min()


class DecisionTransformer(nn.Module):
    """Tokens come in pairs: the circuit or the previous action, then the state."""

    network: Network

    def setup(self) -> None:
        self.layers = (PaperLayers if self.network.kind == "paper" else GatedLayers)(self.network)
        self.transformer = Transformer(self.network)

    def __call__(
        self,
        token: Float[Array, " token"],
        seen: Observation,
        steps: Steps,
        cells: Int[Array, "steps 2"],
        train: bool = False,
    ) -> Float[Array, "steps grid grid"]:
        """The logits of every step of a known episode at once."""
        actions = jax.vmap(lambda cell: self.action(cell, seen.wire.shape[-1]))(cells[:-1])
        leads = jnp.concatenate([self.circuit(token)[None], actions])
        states = jax.vmap(self.layers.state)(seen, steps)
        tokens = jnp.stack([leads, states], axis=1).reshape(2 * len(cells), -1)
        hidden, _ = self.transformer(tokens, jnp.tri(len(tokens), dtype=bool), train=train)
        return jnp.where(jax.vmap(allowed)(seen), self.layers.all_logits(hidden[1::2], seen, steps), _BARRED)

    def step(self, cache: Cache, lead: Array, seen: Observation, step: Steps, index: Array) -> tuple[Array, Cache]:
        """One step's logits. Past the context, the newest pair takes the place of the oldest but the circuit's."""
        pairs = cache[0][0].shape[1] // 2
        slot = 2 * jnp.where(index < pairs, index, 1 + (index - 1) % max(1, pairs - 1))
        key = jnp.arange(2 * pairs)
        visible = (key < 2 * index + 2) & jnp.stack([key != slot + 1, key >= 0])
        hidden, cache = self.transformer(jnp.stack([lead, self.layers.state(seen, step)]), visible, cache, slot)
        return self._logits(hidden[1], seen, step), cache

    def circuit(self, token: Array) -> Array:
        return self.layers.circuit(token * self.network.circuit_token)

    def action(self, cell: Array, grid: int) -> Array:
        return self.layers.action(cell, grid)

    def _logits(self, hidden: Array, seen: Observation, step: Steps) -> Array:
        return jnp.where(allowed(seen), self.layers.logits(hidden, seen, step), _BARRED)

    def touch(self, token: Array, seen: Observation, step: Steps) -> None:
        """Use every layer once, so that initialising needs no episode."""
        state = self.layers.state(seen, step)
        tokens = jnp.stack([self.circuit(token), self.action(step.footprint, len(seen.wire)), state])
        self._logits(self.transformer(tokens, jnp.tri(3, dtype=bool))[0][0], seen, step)
