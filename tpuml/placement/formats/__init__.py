"""Reading designs and placements, and writing them in the design's own format."""

from pathlib import Path
from typing import Any

from tpuml.core import files, settings
from tpuml.core.errors import InputError, located
from tpuml.placement import problem
from tpuml.placement.formats import bookshelf
from tpuml.placement.settings import Problem
from tpuml.placement.types import Design, Placement

SUFFIXES = bookshelf.SUFFIXES


def read(path: files.PathLike, **options: Any) -> Design:
    """Read a design. The options are the fields of `settings.Problem`, such as `macros_only=True`."""
    path, chosen = files.existing(path), settings.override(Problem(), options)
    if files.suffix(path) not in SUFFIXES:
        raise InputError(f"{path}: is not a design; name a {', '.join(SUFFIXES)} file")
    return problem.pose(bookshelf.read(path), chosen)


def read_placement(design: Design, path: files.PathLike) -> Placement:
    """Anyone's placement of a design."""
    with located(path):
        return bookshelf.read_placement(design, Path(path))


def write(content: Placement | Design, path: files.PathLike) -> None:
    """Write a placement, listing every node, or a whole design as Bookshelf files beside the `.aux` named."""
    if isinstance(content, Design):
        bookshelf.write_design(content, Path(path))
    else:
        files.write_text(path, bookshelf.dump_placement(content))


def output_suffix(design: Design) -> str:
    """That of a placement in the design's own format."""
    return ".pl"


def distinct(inputs: list[Path]) -> list[Path]:
    """Of the design files found in folders, those that no `.aux` beside them stands for."""
    listed = {path.parent for path in inputs if files.suffix(path) == ".aux"}
    return [path for path in inputs if files.suffix(path) == ".aux" or path.parent not in listed]
