"""The ibm circuits, and which of them the shipped placer may see."""

import tempfile
from pathlib import Path

import numpy as np

from experiments import literals
from experiments.data import data
from tpuml import placement
from tpuml.placement.macros.netlist import extract
from tpuml.placement.policy.ordering import paper_order

TRAINING = ("ibm06", "ibm08", "ibm10", "ibm11", "ibm12", "ibm14")
REPORTED = ("ibm01", "ibm02", "ibm03", "ibm04")


def path(name: str) -> Path:
    return data("placement/iccad04", name, f"{name}.aux")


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


def first_ordered(design: Path) -> placement.Design:
    """The 256 nodes that ChiPFormer places: it orders the 1,024 of its list, and keeps the first."""
    whole = with_nodes(design, listed(design))
    nodes = np.flatnonzero(whole.macro)[paper_order(extract(whole))[:256]]
    return with_nodes(design, [whole.names[node] for node in nodes])


def paper_nodes(name: str) -> placement.Design:
    return first_ordered(path(name))
