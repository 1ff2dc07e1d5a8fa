"""The policy's rollouts as legal layouts of the macros."""

from contextlib import suppress
from functools import partial

import numpy as np

from tpuml.core.runtime.clock import start_up
from tpuml.core.runtime.supervisor import Flag, Overdue, Supervisor
from tpuml.core.settings import Search
from tpuml.core.store.model_file import ModelLike
from tpuml.placement.macros.legaliser import legalise
from tpuml.placement.macros.netlist import Layout, Macros, wirelength
from tpuml.placement.policy import features, sampling, trained
from tpuml.placement.policy.features import Gridded
from tpuml.placement.settings import Network, PolicyName

_SAMPLED_MACROS = 2500
"""By default a whole batch of rollouts is drawn if it holds no more macros than this, and otherwise one."""
_FEATURE_SECONDS = 2e-4
"""About what each macro takes before the first step, which cannot be stopped."""


def sample(
    netlist: Macros, name: PolicyName, source: ModelLike | None, search: Search, supervisor: Supervisor
) -> list[Layout]:
    """Legal layouts, best first; none if there is no time for one. The first drawn is the likeliest."""
    with start_up():
        model, network = trained.load(source) if name == "learned" else (None, Network())
    if supervisor.interrupted or supervisor.remaining < _FEATURE_SECONDS * len(netlist.size):
        return []
    gridded = features.on_grid(netlist, network, mirrors=network.kind != "paper")
    learned = None
    if model:
        token = sampling.circuit_token(model.weights["token"], network, netlist, gridded.order)
        learned = sampling.Learned(model.weights["policy"], token, trained.precision(model))
    wanted = search.samples or (sampling.BATCH if sampling.BATCH * len(netlist.size) <= _SAMPLED_MACROS else 1)
    layouts = []
    for cells in sampling.rollouts(network, learned, gridded, search.seed, range(wanted), supervisor):
        with suppress(Overdue):
            layouts.append(supervisor.attempt(partial(from_cells, netlist, gridded, cells)))
        if supervisor.stopped:
            break
    return sorted(layouts, key=lambda layout: wirelength(netlist, layout))


def from_cells(macros: Macros, gridded: Gridded, cells: np.ndarray, overdue: Flag | None = None) -> Layout:
    """What `sampling.rollouts` gives, as lengths. Macros that found no legal cell are repaired off the grid."""
    corner = np.empty_like(macros.size)
    mirror = np.empty_like(macros.size)
    corner[gridded.order] = cells[: len(corner), :2] * gridded.pitch
    mirror[gridded.order] = 1 - 2 * cells[: len(corner), 2:]
    return Layout(legalise(macros.size, macros.canvas, macros.obstacles, corner, overdue=overdue), mirror)
