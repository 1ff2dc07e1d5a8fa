"""The ibm circuits, and which of them the shipped placer may see."""

import tempfile
from pathlib import Path

import numpy as np

from experiments.data import data
from tpuml import placement
from tpuml.placement.macros import extract
from tpuml.placement.ordering import paper_order

TRAINING = ("ibm06", "ibm08", "ibm10", "ibm11", "ibm12", "ibm14")
REPORTED = ("ibm01", "ibm02", "ibm03", "ibm04")


def path(name: str, suffix: str = "aux") -> Path:
    return data("placement/iccad04", name) / f"{name}.{suffix}"


def macros(name: str) -> placement.Design:
    return placement.read(path(name), macros_only=True)


def with_nodes(design: Path, names: list[str], **options: object) -> placement.Design:
    with tempfile.NamedTemporaryFile("w", suffix=".txt") as listing:
        listing.write("\n".join(names))
        listing.flush()
        return placement.read(design, nodes=listing.name, **options)


def first_ordered(design: Path, listing: Path) -> placement.Design:
    """The 256 nodes that ChiPFormer places: it orders the 1,024 of its list, and keeps the first."""
    listed = placement.read(design, nodes=listing)
    nodes = np.flatnonzero(listed.macro)[paper_order(extract(listed))[:256]]
    return with_nodes(design, [listed.names[node] for node in nodes])


def paper_nodes(name: str) -> placement.Design:
    return first_ordered(path(name), path(name, "chipformer_nodes.txt"))
