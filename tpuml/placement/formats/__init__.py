"""Reading designs and placements, and writing them in the design's own format."""

from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from tpuml.core import files, settings
from tpuml.core.errors import InputError, located
from tpuml.placement import problem
from tpuml.placement.formats import bookshelf, circuit_training, lefdef
from tpuml.placement.settings import Problem
from tpuml.placement.types import Design, Placement

SUFFIXES = (*bookshelf.SUFFIXES, ".def", ".pb.txt")
_OUTPUTS = {bookshelf: ".pl", lefdef: ".def", circuit_training: ".plc"}


def read(path: files.PathLike, **options: Any) -> Design:
    """Read a design. The options are the fields of `settings.Problem`, such as `macros_only=True`."""
    path, chosen = files.existing(path), settings.override(Problem(), options)
    if files.suffix(path) not in SUFFIXES:
        raise InputError(f"{path}: is not a design; name a file that ends in one of {', '.join(SUFFIXES)}")
    if files.suffix(path) == ".def":
        return problem.pose(lefdef.read(path, chosen.lef), chosen)
    if files.suffix(path) == ".pb.txt":
        return problem.pose(circuit_training.read(path, chosen.plc), chosen)
    return problem.pose(bookshelf.read(path), chosen)


def read_placement(design: Design, path: files.PathLike) -> Placement:
    """Anyone's placement of a design, in the design's format."""
    with located(path):
        return _format(design).read_placement(design, Path(path))


def write(content: Placement | Design, path: files.PathLike) -> None:
    """Write a placement in its design's format or as `.tcl`; or a design as Bookshelf, beside the `.aux` named."""
    if isinstance(content, Design):
        bookshelf.write_design(content, Path(path))
    else:
        files.write_text(path, writer(content.design, Path(path))(content))


def writer(design: Design, path: Path) -> Callable[[Placement], str]:
    """What writes a placement under this name."""
    suffix = files.suffix(path)
    if suffix == ".tcl":
        return lefdef.dump_tcl
    if suffix in _OUTPUTS.values() and suffix != output_suffix(design):
        raise InputError(f"{path}: the output has the input's format; end its name in {output_suffix(design)}")
    return _format(design).dump_placement


def output_suffix(design: Design) -> str:
    return _OUTPUTS[_format(design)]


def distinct(inputs: list[Path]) -> list[Path]:
    """Of these design files, those that no `.aux` beside them stands for."""
    listed = {path.parent for path in inputs if files.suffix(path) == ".aux"}
    return [path for path in inputs if files.suffix(path) not in bookshelf.NODE_SUFFIXES or path.parent not in listed]


def _format(design: Design) -> ModuleType:
    return {lefdef.Source: lefdef, circuit_training.Source: circuit_training}.get(type(design.native), bookshelf)


def design_name(path: Path) -> str:
    """What `read` will call the design."""
    return circuit_training.design_name(path) if files.suffix(path) == ".pb.txt" else files.stem(path)
