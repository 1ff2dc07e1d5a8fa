"""Making and saving pictures, without a screen or global state."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from tpuml.core.errors import InputError
from tpuml.core.io import files, outputs

_SIGNATURES = {"png": r".PNG", "svg": r"(?s).*<svg", "pdf": "%PDF", "jpg": "\ufffd{3}", "jpeg": "\ufffd{3}"}
"""JPEG starts with three bytes that are no text."""


def kind_of(path: files.PathLike) -> outputs.Kind:
    """The kind of picture that a file name asks for."""
    name = Path(path).suffix.lower().lstrip(".")
    if name not in _SIGNATURES:
        raise InputError(f"{path}: is not a picture's name; end it in .png, .svg, .pdf or .jpg")
    return outputs.Kind(f"a {name.upper()} picture", (f".{name}",), outputs.starting_with(_SIGNATURES[name]), False)


@contextmanager
def drawing(path: files.PathLike | None, width: float, height: float) -> Iterator[Figure]:
    """A figure, sized in inches, in which `$` is plain text. It is saved when the block ends, if there is a path."""
    with matplotlib.rc_context({"text.parse_math": False, "font.size": 9}):
        figure = Figure(figsize=(width, height), dpi=120, layout="constrained")
        yield figure
        if path is not None:
            kind, data = kind_of(path), io.BytesIO()
            figure.savefig(data, format=kind.suffixes[0].lstrip("."))
            outputs.write(path, kind, data.getvalue())


def pixels(figure: Figure) -> np.ndarray:
    """The figure as an RGB array."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()
