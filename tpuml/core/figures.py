"""Making and saving pictures, without a screen or global state."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from tpuml.core import files
from tpuml.core.errors import InputError

FORMATS = ("png", "svg", "pdf", "jpg", "jpeg")


def check_name(path: files.PathLike) -> str:
    """The picture format that a file name asks for."""
    kind = Path(path).suffix.lower().lstrip(".")
    if kind not in FORMATS:
        raise InputError(f"{path}: is not a picture's name; end it in .png, .svg, .pdf or .jpg")
    return kind


@contextmanager
def drawing(path: files.PathLike | None, width: float, height: float) -> Iterator[Figure]:
    """A figure, sized in inches, in which `$` is plain text. It is saved when the block ends, if there is a path."""
    with matplotlib.rc_context({"text.parse_math": False, "font.size": 9}):
        figure = Figure(figsize=(width, height), dpi=120, layout="constrained")
        yield figure
        if path is not None:
            data = io.BytesIO()
            figure.savefig(data, format=check_name(path))
            files.write_bytes(path, data.getvalue())


def pixels(figure: Figure) -> np.ndarray:
    """The figure as an RGB array."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()
