"""The ibm circuits, and which of them the shipped placer may see."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from experiments import literals
from experiments.data import data
from tpuml import placement
from tpuml.placement.macros.netlist import extract
from tpuml.placement.policy.ordering import paper_order

TRAINING = ("ibm06", "ibm08", "ibm10", "ibm11", "ibm12", "ibm14")
REPORTED = ("ibm01", "ibm02", "ibm03", "ibm04")
ORIGINALS = (*REPORTED, "ibm06")
LISTED = tuple(name for name in TRAINING if name != "ibm14")
"""The training circuits for which ChiPFormer has a list of nodes."""


def path(name: str) -> Path:
    return data("placement/iccad04", name, f"{name}.aux")


def original(name: str) -> Path:
    return data("placement/iccad04_original", name, f"{name}.aux")


def macros(name: str) -> placement.Design:
    return placement.read(path(name), macros_only=True)


def with_nodes(design: Path, names: list[str], **options: object) -> placement.Design:
    with tempfile.NamedTemporaryFile("w", suffix=".txt") as listing:
        listing.write("\n".join(names))
        listing.flush()
        return placement.read(design, nodes=listing.name, **options)


def listed(design: Path) -> list[str]:
    """ChiPFormer's list of nodes: from a text file beside the design, or from its repository."""
    beside = design.with_suffix(".chipformer_nodes.txt")
    return beside.read_text().split() if beside.exists() else list(literals.read(data("placement/lists", design.stem)))


def first_ordered(design: Path, candidates: list[str]) -> placement.Design:
    """The 256 nodes that ChiPFormer places: it orders the 1,024 of its list, and keeps the first."""
    whole = with_nodes(design, candidates)
    nodes = np.flatnonzero(whole.macro)[paper_order(extract(whole))[:256]]
    return with_nodes(design, [whole.names[node] for node in nodes])


def paper_nodes(name: str) -> placement.Design:
    return first_ordered(path(name), listed(path(name)))


def on_square(design: placement.Design, side: float | None = None, offset: float = 0) -> placement.Design:
    """ChiPFormer's canvas, by default as wide as the rows. Fixed nodes block nothing."""
    side = side or design.core[2] - design.core[0]
    return replace(design, core=np.array([0, 0, side, side], float) + offset, blocks=np.zeros_like(design.blocks))


def as_published(name: str) -> placement.Design:
    """The paper's nodes and canvas, and the original pin offsets where they are at hand."""
    return on_square(first_ordered(original(name) if name in ORIGINALS else path(name), listed(path(name))))
