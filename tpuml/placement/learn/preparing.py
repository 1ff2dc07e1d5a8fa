"""Designs and their demonstrations to records. Only positions are stored; masks are rebuilt on the device."""

import glob
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tpuml.core.errors import InputError, located, option
from tpuml.core.io import buckets, files, npz
from tpuml.core.runtime import kernels
from tpuml.core.settings import Share, check_naturals
from tpuml.core.store import shard_parts, shard_writer
from tpuml.core.values import several
from tpuml.placement import formats
from tpuml.placement.learn import records
from tpuml.placement.macros import annealing
from tpuml.placement.macros.legaliser import legalise
from tpuml.placement.macros.netlist import Layout, Macros, extract, to_layout
from tpuml.placement.policy import features, ordering
from tpuml.placement.settings import EPISODES, PRESETS, TASK, Expert, Network
from tpuml.placement.types import Design

_EXPERT_MOVES = 5000
"""Annealing moves per macro and episode."""
_ROOMY = 0.7
"""The expert anneals whole-cell footprints, which the policy can copy, if they fill less of the grid than this."""

DesignLike = files.PathLike | Design


def prepare(
    inputs: DesignLike | Iterable[DesignLike],
    out: files.PathLike,
    *,
    valid: DesignLike | Iterable[DesignLike] = (),
    episodes: int = EPISODES,
    expert: Expert = "anneal",
    demonstrations: files.Paths = (),
    seed: int = 0,
    lef: files.Paths = (),
    plc: files.PathLike | None = None,
    macros_only: bool = False,
    nodes: files.PathLike | None = None,
    count_fixed: bool = False,
    free_macros: bool = False,
    halo: tuple[float, float] | None = None,
    outline: tuple[float, float] | None = None,
    density: float | None = None,
    padding: int = 0,
    net_weights: files.PathLike | None = None,
    turn: bool = False,
    processes: int = 1,
    process_id: int = 0,
    progress: bool = False,
) -> buckets.Location:
    """Write each design's macros and episodes of placing them as shards, and return their folder.

    Args:
        inputs: Designs, their files, or folders. A folder's `valid/` is for validation. The keywords from `lef` to
            `turn` are those of `read`, and apply to files.
        out: The folder of shards.
        valid: The same, for validation.
        episodes: Episodes of the expert per design, for a transformer to imitate. The default planner needs none.
        expert: The annealer; or the cell that adds least wire, in the default policy's order (`greedy`) or in
            ChiPFormer's (`wire-mask`).
        demonstrations: Finished placements or `.npz` files of grid actions, each named `DESIGN.anything.pl` or `.npz`.
        seed: Seed of the expert.
        lef: The LEF files of a DEF design. By default, those beside it.
        plc: The `.plc` of a Circuit Training netlist. By default, `initial.plc` or the only one beside it.
        macros_only: Move only macros, and count only their pins.
        nodes: The same for the nodes named in this file, one a line.
        count_fixed: Also count the pins of fixed nodes in the macro wirelength.
        free_macros: Make the fixed macros inside the core movable.
        halo: The least gap around a macro, in x and in y. By default, LEF/DEF macros get channels for their pins.
        outline: Width and height of the area to place in.
        density: The share of the free area that cells should fill at most, anywhere. By default 1; for LEF/DEF, it
            follows from how full the design is.
        padding: Sites to leave free on each side of a standard cell.
        net_weights: A file of lines `NET WEIGHT`. They replace the design's own weights.
        turn: Let macros turn by 90 degrees, as far as their symmetry allows.
        processes: How many machines share the work. Each makes the same call, with a shared `out`.
        process_id: This one's number, from 0.
        progress: Show a progress bar.
    """
    sources = _sources(several(inputs), several(valid))
    shown = list(map(files.existing, several(demonstrations)))
    check_naturals(episodes=episodes, seed=seed)
    reading: dict[str, Any] = {
        "lef": several(lef or ()),
        "plc": plc,
        "macros_only": macros_only,
        "nodes": nodes,
        "count_fixed": count_fixed,
        "free_macros": free_macros,
        "halo": halo,
        "outline": outline,
        "density": density,
        "padding": padding,
        "net_weights": net_weights,
        "turn": turn,
    }
    names = [source.name if isinstance(source, Design) else formats.design_name(Path(source)) for _, source in sources]
    owned = [[path for path in shown if len(sources) == 1 or path.name.startswith(f"{name}.")] for name in names]
    if unused := [path for path in shown if not any(path in own for own in owned)]:
        raise InputError(f"{unused[0]}: belongs to none of the designs; start its name with its design's and a dot")

    def make(job: shard_parts.Job) -> shard_parts.Entry:
        source = sources[job.source][1]
        design = source if isinstance(source, Design) else formats.read(source, **reading)
        with located(design.name), design.explaining_no_room():
            netlist = extract(replace(design, macros_only=True))
            if not len(netlist.weight):
                raise InputError("has no net between macros, so nothing to learn from; leave it out")
            corners = list(_expert(netlist, expert, episodes if job.split == "train" else 0, (seed, job.source)))
        given = [corner for path in owned[job.source] for corner in _demonstrated(design, netlist, path)]
        incidence = ordering.incidence(netlist)
        sizes = {"macros": len(netlist.size), "nets": len(netlist.weight), "slots": incidence.sum(axis=0).max()}
        sizes["pairs"] = (incidence.sum(axis=1) ** 2).sum() // 2
        if given:
            sizes["demonstrations"] = len(given)
        stored = [records.of_macros(netlist), *map(records.of_episode, corners + given)]
        return shard_parts.Entry(design.name, sizes, stored, also_read=design.sources)

    jobs = [
        shard_parts.Job(split, index, [] if isinstance(source, Design) else [*_siblings(Path(source)), *owned[index]])
        for index, (split, source) in enumerate(sources)
    ]
    options = {"episodes": episodes, "expert": expert, "seed": seed, **reading}
    return shard_writer.write(
        out,
        shard_parts.Recipe(task=TASK, make=make, options=options),
        jobs,
        Share(processes=processes, process_id=process_id),
        progress,
    )


def _siblings(design: Path) -> list[Path]:
    return sorted({design, *design.parent.glob(f"{glob.escape(files.stem(design))}.*")})


def _sources(inputs: list[DesignLike], valid: list[DesignLike]) -> list[tuple[str, DesignLike]]:
    given: dict[str, list[DesignLike]] = {"train": inputs, "valid": valid}
    if not any(isinstance(source, Design) for source in inputs + valid):
        found = files.find_splits(inputs, valid, formats.SUFFIXES)  # type: ignore[arg-type]
        given = {split: list(formats.distinct(paths)) for split, paths in found.items()}
    return [(split, source) for split, sources in given.items() for source in sources]


def _expert(netlist: Macros, expert: Expert, episodes: int, seeds: tuple[int, int]) -> Iterator[np.ndarray]:
    network = PRESETS["paper"].network if expert == "wire-mask" else Network()
    if expert != "anneal":
        from tpuml.placement.policy import sampling  # only these experts need JAX
        from tpuml.placement.policy.layouts import from_cells

        gridded = features.on_grid(netlist, network)
        seed = int(kernels.streams(1, *seeds)[0, 0]) % 2**32
        return (
            from_cells(netlist, gridded, cells).corner
            for cells in sampling.rollouts(network, None, gridded, seed, range(episodes))
        )
    grid = features.grid_size(network, len(netlist.size))
    footprints = features.footprints(netlist, grid)
    if footprints.prod(axis=1).sum() < _ROOMY * grid**2:
        size = np.minimum(footprints * netlist.canvas / grid, netlist.canvas)
        widened = netlist._replace(size=size, offset=netlist.offset - (size - netlist.size)[netlist.macro] / 2)
        try:
            return iter(_annealed(widened, episodes, seeds))
        except InputError:  # the footprints do not pack, though the macros may
            pass
    return iter(_annealed(netlist, episodes, seeds))


def _annealed(netlist: Macros, episodes: int, seeds: tuple[int, int]) -> list[np.ndarray]:
    def episode(stream: np.ndarray) -> np.ndarray:
        scattered = np.random.default_rng(stream).random(netlist.size.shape) * netlist.canvas
        start = Layout.upright(legalise(netlist.size, netlist.canvas, netlist.obstacles, scattered))
        return annealing.anneal(netlist, start, _EXPERT_MOVES * len(netlist.size), stream, flips=False).corner

    return kernels.on_all_cores(episode, kernels.streams(episodes, *seeds))


def _demonstrated(design: Design, netlist: Macros, path: Path) -> list[np.ndarray]:
    if files.suffix(path) != ".npz":
        placement = formats.read_placement(design, path)
        corner = to_layout(placement).corner
        if placement.faults or np.isnan(corner).any():
            raise InputError(f"{path}: does not place every macro of {design.name} once; is it of this design?")
        return [corner]
    grid = PRESETS["paper"].network.grid
    with npz.Archive(path) as archive:
        actions = np.atleast_2d(archive.read("actions"))
        order = (
            _named_order(design, archive.read("order"), path) if "order" in archive else ordering.paper_order(netlist)
        )
    if actions.ndim != 2 or actions.dtype.kind not in "iu" or actions.shape[1] > len(order) or not actions.size:
        raise InputError(
            f"{path}: `actions` should be integers of shape (episodes, steps), with at most {len(order)} steps"
        )
    if actions.min() < 0 or actions.max() >= grid**2:
        raise InputError(f"{path}: an action is off the {grid} x {grid} grid; write each as {grid} * x + y")
    corners = np.full((len(actions), *netlist.size.shape), np.nan)
    corners[:, order[: actions.shape[1]]] = np.stack(np.divmod(actions, grid), axis=-1) * netlist.canvas / grid
    return list(corners)


def _named_order(design: Design, names: np.ndarray, path: Path) -> np.ndarray:
    index = {design.names[node]: macro for macro, node in enumerate(np.flatnonzero(design.macro).tolist())}
    if unknown := [name for name in map(str, names.ravel()) if name not in index]:
        raise InputError(
            f"{path}: `order` names {unknown[0]!r}, which is not a macro of {design.name}; list it in {option('nodes')}"
        )
    return np.array([index[str(name)] for name in names.ravel()])
