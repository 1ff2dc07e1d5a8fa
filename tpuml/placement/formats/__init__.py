"""Reading designs and placements, and writing them in the design's own format."""

from pathlib import Path
from types import ModuleType

from tpuml.core import settings
from tpuml.core.errors import InputError, located
from tpuml.core.io import files, outputs
from tpuml.core.values import several
from tpuml.placement.formats import bookshelf, bookshelf_writing, circuit_training, def_writing, lefdef
from tpuml.placement.formats.options import apply_options
from tpuml.placement.settings import Reading
from tpuml.placement.types import Design, Placement

SUFFIXES = (*bookshelf.SUFFIXES, ".def", ".pb.txt")


def read(
    path: files.PathLike,
    *,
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
) -> Design:
    """Read a design.

    Args:
        path: An `.aux`, `.nodes`, `.blocks`, `.hardblocks`, `.def` or `.pb.txt` file.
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
    """
    options = {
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
    path = files.existing(path)
    chosen = settings.override(Reading(), options)
    if files.suffix(path) not in SUFFIXES:
        raise InputError(f"{path}: is not a design; name a file that ends in one of {', '.join(SUFFIXES)}")
    if files.suffix(path) == ".def":
        return apply_options(lefdef.read(path, chosen), chosen)
    if files.suffix(path) == ".pb.txt":
        return apply_options(circuit_training.read(path, chosen), chosen)
    return apply_options(bookshelf.read(path, chosen), chosen)


def read_placement(design: Design, path: files.PathLike) -> Placement:
    """Read anyone's placement. It need not be legal: `score` judges it.

    Args:
        design: The design that it places.
        path: A file in the design's format.
    """
    with located(path):
        return _format(design).read_placement(design, Path(path))


def write(content: Placement | Design, path: files.PathLike) -> None:
    """Write a placement or a design. The file appears whole or not at all.

    Args:
        content: A design is written as Bookshelf files.
        path: For a placement, a name in its design's format, or `.tcl` for OpenROAD. For a design, the `.aux`.
    """
    if isinstance(content, Design):
        bookshelf_writing.write_design(content, path)
    elif files.suffix(Path(path)) == ".tcl":
        outputs.write(path, def_writing.TCL, def_writing.dump_tcl(content))
    else:
        outputs.write(path, _format(content.design).KIND, _format(content.design).dump_placement(content))


def check_output(design: Design, path: files.PathLike, inputs: outputs.Inputs) -> None:
    """Refuse a place where a command may not write this design's placement."""
    outputs.check(path, def_writing.TCL if files.suffix(Path(path)) == ".tcl" else _format(design).KIND, inputs)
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
    return {def_writing.DefText: lefdef, circuit_training.PlcIndex: circuit_training}.get(
        type(design.native), bookshelf
    )


def design_name(path: Path) -> str:
    """What `read` will call the design."""
    return circuit_training.design_name(path) if files.suffix(path) == ".pb.txt" else files.stem(path)
