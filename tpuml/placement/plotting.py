"""Pictures of layouts, and of what the policy sees."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from tpuml.core.errors import InputError
from tpuml.core.io import figures, files
from tpuml.placement.metrics import congestion
from tpuml.placement.types import BOTTOM, LEFT, RIGHT, TOP, Placement

_MOST_WIRES = 4000


def plot(placement: Placement, path: files.PathLike | None = None, *, before: Placement | None = None) -> Figure:
    """The layout, with the nets between its macros, and beside it its congestion.

    Args:
        placement: From `solve`, `read_placement` or `Placement.given`.
        path: Also save it as this `.png`, `.svg`, `.pdf` or `.jpg` file.
        before: Another placement of the design, to show first.
    """
    design = placement.design
    layouts = (
        {f"{design.name}, before": before, f"{design.name}, after": placement} if before else {design.name: placement}
    )
    with figures.drawing(path, 5.4 * len(layouts) + 6, 5.4) as figure:
        *panels, last = figure.subplots(1, len(layouts) + 1)
        for axes, (title, shown) in zip(panels, layouts.items(), strict=True):
            kind, length = ("macro", shown.macro_hpwl) if design.macros_only else ("full", shown.full_hpwl)
            _draw(axes, shown)
            axes.set_title(f"{title}: {kind} HPWL {length:.5g}{'' if shown.legal else ' (illegal)'}")
        estimate = congestion.rudy(placement)
        image = last.imshow(estimate.T, origin="lower", extent=design.core[[0, 2, 1, 3]], cmap="magma")
        figure.colorbar(
            image, ax=last, shrink=0.85, label="share of the tracks" if design.supply else "wire per unit of area"
        )
        last.set_title(f"congestion (RUDY): peak {congestion.peak(estimate):.3g}")
    return figure


def thumbnail(placement: Placement) -> np.ndarray:
    """A small RGB picture of a layout."""
    with figures.drawing(None, 3, 3) as figure:
        _draw(figure.add_subplot(xticks=[], yticks=[]), placement)
        return figures.pixels(figure)


def plot_masks(placement: Placement, step: int, path: files.PathLike | None = None) -> Figure:
    """The view, wire and position masks at one step of replaying a placement's macros on the grid.

    Args:
        placement: The one to replay.
        step: How many macros have been placed.
        path: Also save it as this `.png`, `.svg`, `.pdf` or `.jpg` file.
    """
    from tpuml.core.runtime.jit import Compiled  # a plain layout is drawn without JAX
    from tpuml.placement.macros.netlist import extract, to_layout
    from tpuml.placement.policy import features, rollout
    from tpuml.placement.settings import Network

    gridded = features.on_grid(extract(placement.design), Network())
    if not 0 <= step < len(gridded.order):
        raise InputError(f"there is no step {step}; choose one from 0 to {len(gridded.order) - 1}")
    corners = to_layout(placement).corner[gridded.order[: step + 1]] / gridded.pitch
    seen = Compiled(rollout.last_observation)(features.with_steps(gridded.episode, step + 1), corners)
    panels = {
        "view": (seen.view, "Blues"),
        "wire: added length, in cells": (seen.wire, "viridis"),
        "position: forbidden cells": (seen.forbidden, "Reds"),
    }
    with figures.drawing(path, 12, 4.2) as figure:
        for axes, (title, (mask, colours)) in zip(figure.subplots(1, 3), panels.items(), strict=True):
            image = axes.imshow(np.asarray(mask, float).T, origin="lower", cmap=colours)
            axes.set_title(title)
            if mask is seen.wire:
                figure.colorbar(image, ax=axes, shrink=0.8)
        figure.suptitle(f"{placement.design.name}: step {step} of {len(gridded.order)}")
    return figure


def _outlines(boxes: np.ndarray) -> Any:
    return boxes[:, [[LEFT, BOTTOM], [RIGHT, BOTTOM], [RIGHT, TOP], [LEFT, TOP]]]


def _draw(axes: Axes, placement: Placement) -> None:
    design = placement.design
    low = placement.position
    placed = ~np.isnan(low[:, 0])
    core = design.core
    axes.add_patch(Rectangle((core[0], core[1]), *(core[2:] - core[:2]), fill=False, linewidth=0.8))
    for area in design.areas:
        if not area.keeps_halo:
            axes.add_collection(
                PolyCollection(_outlines(area.boxes), facecolors="none", edgecolors="#b5b5b5", hatch="//", linewidths=0)
            )
    for region in design.regions:
        axes.add_collection(PolyCollection(_outlines(region.boxes), facecolors="#f2d38b", alpha=0.5))
    layers = (
        (design.movable & ~design.macro, "#9fb8a0", 0),
        (design.blocks, "#b5b5b5", 0.3),
        (design.macro, "#8fb4dd", 0.4),
    )
    for nodes, colour, outline in layers:
        boxes = _outlines(placement.boxes[nodes & placed])
        axes.add_collection(
            PolyCollection(boxes, facecolors=colour, edgecolors="#24425f", linewidths=outline, rasterized=not outline)
        )
    axes.plot(*low[design.fixed & ~design.blocks & placed].T, "s", color="#555555", markersize=1.2)
    nets = design.nets.select((design.macro & placed)[design.nets.node])
    pins = placement.pin_positions(nets)
    wires = np.stack([pins, pins[nets.first[nets.of_pin]]], axis=1)[:: 1 + len(pins) // _MOST_WIRES]
    axes.add_collection(LineCollection(list(wires), colors="#c4472d", linewidths=0.3, alpha=0.3))
    axes.set_aspect("equal")
    axes.margins(0.01)
    axes.autoscale_view()
