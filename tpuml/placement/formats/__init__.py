"""Reading designs and placements, and writing them in the design's own format."""

from pathlib import Path
from types import ModuleType
from typing import Any

from tpuml.core import settings
from tpuml.core.errors import InputError, located
from tpuml.core.io import files, outputs
from tpuml.core.values import several
from tpuml.placement.formats import bookshelf, bookshelf_writing, circuit_training, lefdef
from tpuml.placement.formats.options import pose
from tpuml.placement.settings import Problem
from tpuml.placement.types import Design, Placement

SUFFIXES = (*bookshelf.SUFFIXES, ".def", ".pb.txt")


def read(path: files.PathLike, **options: Any) -> Design:
    """Read a design. The options are the fields of `settings.Problem`, such as `macros_only=True`."""
    options["lef"] = several(options.get("lef") or ())
    path, chosen = files.existing(path), settings.override(Problem(), options)
    if files.suffix(path) not in SUFFIXES:
        raise InputError(f"{path}: is not a design; name a file that ends in one of {', '.join(SUFFIXES)}")
    if files.suffix(path) == ".def":
        return pose(lefdef.read(path, chosen.lef), chosen)
    if files.suffix(path) == ".pb.txt":
        return pose(circuit_training.read(path, chosen.plc), chosen)
    return pose(bookshelf.read(path), chosen)


def read_placement(design: Design, path: files.PathLike) -> Placement:
    """Anyone's placement of a design, in the design's format."""
    with located(path):
        return _format(design).read_placement(design, Path(path))


def write(content: Placement | Design, path: files.PathLike) -> None:
    """Write a placement in its design's format or as `.tcl`; or a design as Bookshelf, beside the `.aux` named."""
    if isinstance(content, Design):
        bookshelf_writing.write_design(content, path)
    elif files.suffix(Path(path)) == ".tcl":
        outputs.write(path, lefdef.TCL, lefdef.dump_tcl(content))
    else:
        outputs.write(path, _format(content.design).KIND, _format(content.design).dump_placement(content))


def check_output(design: Design, path: files.PathLike, inputs: outputs.Inputs) -> None:
    """Refuse a place where a command may not write this design's placement."""
    outputs.check(path, lefdef.TCL if files.suffix(Path(path)) == ".tcl" else _format(design).KIND, inputs)
    folder = Path(path).absolute().parent.resolve()
    is_beside = design.sources and folder == design.sources[0].absolute().parent.resolve()
    if is_beside and _format(design).would_read(design, Path(path)):
        raise InputError(f"{path}: would be read as a part of {design.sources[0]} from now on; choose another name")


def output_suffix(design: Design) -> str:
    return _format(design).KIND.suffixes[0]


def distinct(inputs: list[Path]) -> list[Path]:
    """Of these design files, those that no `.aux` beside them stands for."""
    listed = {path.parent for path in inputs if files.suffix(path) == ".aux"}
    return [path for path in inputs if files.suffix(path) not in bookshelf.NODE_SUFFIXES or path.parent not in listed]


def _format(design: Design) -> ModuleType:
    return {lefdef.Source: lefdef, circuit_training.Source: circuit_training}.get(type(design.native), bookshelf)


def design_name(path: Path) -> str:
    """What `read` will call the design."""
    return circuit_training.design_name(path) if files.suffix(path) == ".pb.txt" else files.stem(path)
