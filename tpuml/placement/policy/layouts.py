"""Layouts of the macros alone: the policy's rollouts, or the design's own."""

from contextlib import suppress
from functools import partial

import numpy as np

from tpuml.core.errors import InputError
from tpuml.core.runtime.clock import start_up
from tpuml.core.runtime.supervisor import Overdue, Supervisor
from tpuml.core.settings import Search
from tpuml.placement.macros.legaliser import legalise
from tpuml.placement.macros.netlist import Layout, Macros, to_layout, wirelength
from tpuml.placement.policy import features, sampling, trained
from tpuml.placement.settings import Network, Policy
from tpuml.placement.types import Design, Placement

_SAMPLED_MACROS = 2500
"""By default a whole batch of rollouts is drawn if it holds no more macros than this, and otherwise one."""
_POSING_SECONDS = 2e-4
"""About what each macro takes before the first step, which cannot be stopped."""


def given(design: Design, netlist: Macros) -> Layout:
    start = to_layout(Placement.given(design))
    if np.isnan(start.corner).any():
        raise InputError("does not place every macro, so there is no start to keep; drop --keep-start")
    return start._replace(corner=legalise(netlist.size, netlist.canvas, netlist.obstacles, start.corner))


def sample(
    netlist: Macros, name: Policy, source: trained.Source, search: Search, supervisor: Supervisor
) -> list[Layout]:
    """Legal layouts, best first; none if there is no time for one. The first drawn is the likeliest."""
    with start_up():
        model, network = trained.load(source) if name == "learned" else (None, Network())
    if supervisor.interrupted or supervisor.remaining < _POSING_SECONDS * len(netlist.size):
        return []
    posed, learned = features.pose(netlist, network), None
    if model:
        token = sampling.circuit_token(model.weights["token"], network, netlist, posed.order)
        learned = sampling.Learned(model.weights["policy"], token)
    wanted = search.samples or (sampling.BATCH if sampling.BATCH * len(netlist.size) <= _SAMPLED_MACROS else 1)
    layouts = []
    for cells in sampling.rollouts(network, learned, posed, search.seed, range(wanted), supervisor):
        with suppress(Overdue):
            layouts.append(supervisor.attempt(partial(sampling.layout, netlist, posed, cells)))
        if supervisor.stopped:
            break
    return sorted(layouts, key=lambda layout: wirelength(netlist, layout))
