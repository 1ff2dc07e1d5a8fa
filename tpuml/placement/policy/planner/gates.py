"""What the network decides for each macro. Every gate is positive. A change needs a new `FEATURES_VERSION`."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tpuml.core.runtime.padding import AnyArray

_WIDEST = 4.0
"""Logits level off at this."""
_REACH = {"growth": 0.4, "last_scale": 0.2, **dict.fromkeys(("certainty", "loyalty", "courtesy", "claim"), 2.0)}
"""How far a logit of 1 moves a gate's logarithm, if not by 1: so that noise costs about the same wire in each."""


class Motion(NamedTuple):
    """How a macro moves while the plan forms. Lengths are in bins. Pairs run from the first step to the last."""

    scatter: AnyArray = 5.0
    """Of its random start around the middle."""
    shaking: AnyArray = 0.3
    first_rate: AnyArray = 8.0
    last_rate: AnyArray = 0.1
    inertia: AnyArray = 2.0
    caution: AnyArray = 0.2
    """How much its size slows it."""
    first_softness: AnyArray = 5.0
    """A wire shorter than this pulls less."""
    last_softness: AnyArray = 0.2
    crowd_discount: AnyArray = 0.5
    """The power of their pin count by which large nets pull less."""
    first_push: AnyArray = 0.3
    """How much it yields to the price of room."""
    last_push: AnyArray = 0.6
    first_scale: AnyArray = 0.05
    """Of its sides."""
    growth: AnyArray = 1.2
    last_scale: AnyArray = 1.0
    mirror_rate: AnyArray = 0.2
    mirror_resolve: AnyArray = 0.2
    """How soon it settles on a way to face."""


class Pricing(NamedTuple):
    """How the price of room follows demand. These count as their mean over the macros."""

    first_rate: AnyArray = 0.5
    last_rate: AnyArray = 1.0
    first_blur: AnyArray = 3.0
    last_blur: AnyArray = 0.5
    surcharge: AnyArray = 1.0
    """On a bin that is overfull just now."""


class Choice(NamedTuple):
    """When a macro's turn comes in a pass, and what it then weighs beside its nets' whole length."""

    head_start: AnyArray = 0.1
    """In the order, for its area."""
    fame: AnyArray = 0.03
    """In the order, for all its nets."""
    eagerness: AnyArray = 1.0
    """In the order, for its ties to macros already placed."""
    certainty: AnyArray = 1.0
    """The weight of the wire to those alone."""
    loyalty: AnyArray = 0.1
    """The weight of its distance from where it was."""
    courtesy: AnyArray = 1.0
    """The weight of the later macros' claims to the room that it takes."""
    claim: AnyArray = 1.0
    """Its own claim to where it was, until its turn."""


class Gates(NamedTuple):
    """Each has one entry a macro. The fields' defaults are the untrained values."""

    motion: Motion = Motion()
    pricing: Pricing = Pricing()
    first_pass: Choice = Choice()
    second_pass: Choice = Choice()


_UNTRAINED, _STRUCTURE = jax.tree.flatten(Gates())
COUNT = len(_UNTRAINED)
_REACHES = np.array([_REACH.get(name, 1) for part in Gates() for name in part._fields], np.float32)


def named(logits: Array) -> Gates:
    """From the network's outputs, (macros, `COUNT`)."""
    values = np.array(_UNTRAINED, np.float32) * jnp.exp(_REACHES * _WIDEST * jnp.tanh(logits / _WIDEST))
    return jax.tree.unflatten(_STRUCTURE, list(values.T))
