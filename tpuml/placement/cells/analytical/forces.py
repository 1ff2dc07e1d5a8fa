"""The two gradients of ePlace (Lu and others, 2015): weighted-average wirelength, and electrostatic energy."""

from functools import partial

import jax.numpy as jnp
from jax import Array

from tpuml.placement.cells.analytical.system import System

_matmul = partial(jnp.matmul, precision="highest")
_UNCHECKED = "promise_in_bounds"


def wirelength(system: System, position: Array, smoothing: Array) -> tuple[Array, Array]:
    """Half-perimeter wirelength, and the gradient of its weighted-average approximation.

    A pin is a row of x, y, -x and -y, so that all four edges of a net's box are maxima.
    """
    net = system.pin_net
    blank = jnp.zeros((len(system.net_weight), 4))
    pins = _rows(jnp.concatenate([position, -position], axis=1), system.pin_node) + system.pin_offset
    edges = (blank - 1e9).at[net].max(pins, mode=_UNCHECKED)
    inside = (pins - _rows(edges, net)) / smoothing
    odds = jnp.exp(jnp.maximum(inside, -30))
    total, moment = (blank.at[net].add(x, mode=_UNCHECKED) for x in (odds, odds * inside))
    scale = system.net_weight[:, None] / total
    pull = odds * (_rows(scale, net) * inside + _rows(scale * (1 - moment / total), net))
    gradient = jnp.zeros((len(position), 4)).at[system.pin_node].add(pull, mode=_UNCHECKED)
    return system.net_weight @ edges.sum(axis=1), gradient[:, :2] - gradient[:, 2:]


def density(system: System, position: Array) -> tuple[Array, Array]:
    """The share of the cells' area that is over the target density, and the gradient of the energy."""
    columns, rows = system.background.shape
    x = jnp.clip(_rows(position[:, 0], system.point_node) + system.point_shift - 0.5, 0, columns - 1.001)
    y = jnp.clip(_rows(position[:, 1], system.point_node) - 0.5, 0, rows - 1.001)
    right = x - jnp.floor(x)
    up = y - jnp.floor(y)
    first_bin = x.astype(jnp.int32) * rows + y.astype(jnp.int32)
    corners = {0: (1 - right) * (1 - up), 1: (1 - right) * up, rows: right * (1 - up), rows + 1: right * up}
    piles = jnp.zeros(2 * columns * rows)
    own_bin = first_bin + system.point_is_filler * columns * rows
    for shift, share in corners.items():
        piles = piles.at[own_bin + shift].add(share * system.point_charge, mode=_UNCHECKED)
    cells, fillers = piles.reshape(2, columns, rows)

    centre = position[system.large]
    half = system.half[system.large]
    across, along = (_overlap(centre[:, axis], half[:, axis], size) for axis, size in enumerate((columns, rows)))
    across = across * system.large_density[:, None]
    solid = cells + _matmul(across.T, along) + system.background
    overflow = jnp.sum(jnp.maximum(solid - system.target, 0)) / system.cell_area

    gradient = []
    for slope in _slopes(system, solid + fillers):
        on_points = system.point_charge * sum(
            _rows(slope.ravel(), first_bin + shift) * share for shift, share in corners.items()
        )
        on_nodes = jnp.zeros(len(position)).at[system.point_node].add(on_points, mode=_UNCHECKED)
        gradient.append(on_nodes.at[system.large].add(jnp.sum(_matmul(across, slope) * along, axis=-1)))
    return overflow, jnp.stack(gradient, axis=1)


def _rows(table: Array, index: Array) -> Array:
    return table.at[index].get(mode=_UNCHECKED, wrap_negative_indices=False)


def _overlap(centre: Array, half: Array, bins: int) -> Array:
    edge = jnp.arange(bins)
    return jnp.maximum(jnp.minimum((centre + half)[:, None], edge + 1) - jnp.maximum((centre - half)[:, None], edge), 0)


def _slopes(system: System, charge: Array) -> tuple[Array, Array]:
    """Of the potential that solves Poisson's equation with no flow through the edges, by cosine transforms."""
    across, along = system.cosines
    across_slope, along_slope = system.cosine_slopes
    potential = _matmul(_matmul(across, charge), along.T) * system.compliance
    return _matmul(_matmul(across_slope.T, potential), along), _matmul(_matmul(across.T, potential), along_slope)
