"""Making and saving pictures, without a screen or global state."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from tpuml.core.errors import InputError
from tpuml.core.io import files, outputs

_STYLE: Any = {"text.parse_math": False, "font.size": 9}
_SIGNATURES = {"png": r".PNG", "svg": r"(?s).*<svg", "pdf": "%PDF", "jpg": "\ufffd{3}", "jpeg": "\ufffd{3}"}
"""JPEG starts with three bytes that are no text."""


def kind_of(path: files.PathLike) -> outputs.Kind:
    """The kind of picture that a file name asks for."""
    name = Path(path).suffix.lower().lstrip(".")
    if name not in _SIGNATURES:
        raise InputError(f"{path}: is not a picture's name; end it in .png, .svg, .pdf or .jpg")
    return outputs.Kind(f"a {name.upper()} picture", (f".{name}",), outputs.starting_with(_SIGNATURES[name]), False)


class _Picture(Figure):
    """A notebook shows a plain figure only once pyplot has chosen a back end for the whole process."""

    def encoded(self, format: str) -> bytes:
        data = io.BytesIO()
        with matplotlib.rc_context(_STYLE):
            self.savefig(data, format=format)
        return data.getvalue()

    def _repr_png_(self) -> bytes:
        return self.encoded("png")


@contextmanager
def drawing(path: files.PathLike | None, width: float, height: float) -> Iterator[Figure]:
    """A figure, sized in inches, in which `$` is plain text. It is saved when the block ends, if there is a path."""
    with matplotlib.rc_context(_STYLE):
        figure = _Picture(figsize=(width, height), dpi=120, layout="constrained")
        yield figure
    if path is not None:
        kind = kind_of(path)
        outputs.write(path, kind, figure.encoded(kind.suffixes[0].lstrip(".")))


def pixels(figure: Figure) -> np.ndarray:
    """The figure as an RGB array."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()
