"""The policy's rollouts as legal layouts of the macros."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from tpuml.core.runtime.supervisor import Flag, Overdue, Supervisor
from tpuml.core.settings import Search
from tpuml.core.store.model_file import Model
from tpuml.placement.macros.legaliser import legalise
from tpuml.placement.macros.netlist import Layout, Macros, wirelength
from tpuml.placement.policy import features, sampling, trained
from tpuml.placement.policy.features import Gridded
from tpuml.placement.policy.planner import sampling as planning
from tpuml.placement.settings import Network

_SAMPLED_MACROS = 2500
"""By default a whole batch of rollouts is drawn if it holds no more macros than this, and otherwise one."""
_FEATURE_SECONDS = 2e-4
"""About what each macro takes before the first step, which cannot be stopped."""
_ToLayout = Callable[[Flag], Layout]


def sample(
    netlist: Macros, model: Model | None, network: Network, search: Search, supervisor: Supervisor
) -> list[Layout]:
    """Legal layouts, best first; none if there is no time for one. The first drawn is the likeliest."""
    if supervisor.interrupted or supervisor.remaining < _FEATURE_SECONDS * len(netlist.size):
        return []
    wanted = search.samples or (sampling.BATCH if sampling.BATCH * len(netlist.size) <= _SAMPLED_MACROS else 1)
    rollouts = _planned if network.kind == "planner" else _stepped
    layouts = []
    for to_layout in rollouts(netlist, model, network, search.seed, range(wanted), supervisor):
        with suppress(Overdue):
            layouts.append(supervisor.attempt(to_layout))
        if supervisor.stopped:
            break
    return sorted(layouts, key=lambda layout: wirelength(netlist, layout))


def _planned(
    netlist: Macros, model: Model | None, network: Network, seed: int, samples: range, supervisor: Supervisor
) -> Iterator[_ToLayout]:
    assert model
    problem = planning.problem_of(netlist, network, model.weights["token"])
    policy = planning.policy_for(problem, network, trained.precision(model), model.weights["policy"])
    drawn = partial(planning.draw, policy, network.temperature, seed)
    for rollout in planning.rollouts(problem, drawn, samples, supervisor):
        yield partial(planning.best_layout, problem, rollout)


def _stepped(
    netlist: Macros, model: Model | None, network: Network, seed: int, samples: range, supervisor: Supervisor
) -> Iterator[_ToLayout]:
    """By a transformer, or without a model by the greedy rule."""
    gridded = features.on_grid(netlist, network, mirrors=network.kind != "paper")
    learned = None
    if model:
        token = sampling.circuit_token(model.weights["token"], network, netlist, gridded.order)
        learned = sampling.Learned(model.weights["policy"], token, trained.precision(model))
    for cells in sampling.rollouts(network, learned, gridded, seed, samples, supervisor):
        yield partial(from_cells, netlist, gridded, cells)


def from_cells(macros: Macros, gridded: Gridded, cells: np.ndarray, overdue: Flag | None = None) -> Layout:
    """What `sampling.rollouts` gives, as lengths. Macros that found no legal cell are repaired off the grid."""
    corner = np.empty_like(macros.size)
    mirror = np.empty_like(macros.size)
    corner[gridded.order] = cells[: len(corner), :2] * gridded.pitch
    mirror[gridded.order] = 1 - 2 * cells[: len(corner), 2:]
    return Layout(legalise(macros.size, macros.canvas, macros.obstacles, corner, overdue=overdue), mirror)
