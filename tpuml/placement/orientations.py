"""The eight ways in which a node can face. An orientation is a sum of the bits here, and an index into `NAMES`."""

import numpy as np
from numpy.typing import ArrayLike

from tpuml.core.errors import InputError

NAMES = ("N", "FN", "FS", "S", "FW", "W", "E", "FE")
UPRIGHT = 0
MIRROR_X = 1
MIRROR_Y = 2
TURN = 4
"""Swaps x and y, before any mirroring."""
ANY = MIRROR_X | MIRROR_Y | TURN

_MIRRORS = np.array([MIRROR_X, MIRROR_Y])


def named(word: str, what: str) -> int:
    """The orientation of this name, in any letter case. An error names `what` as having it."""
    name = str(word).upper()
    if name not in NAMES:
        raise InputError(f"{what} has the orientation {word!r}; write one of {', '.join(NAMES)}")
    return NAMES.index(name)


def of_mirrors(mirrored: np.ndarray) -> np.ndarray:
    """From pairs that say whether a node is mirrored in x and in y."""
    return mirrored @ _MIRRORS


def signs(orientation: ArrayLike) -> np.ndarray:
    """For x and for y: -1 where it is mirrored, and otherwise 1."""
    return np.where(np.expand_dims(orientation, -1) & _MIRRORS, -1.0, 1.0)


def turned(pairs: np.ndarray, orientation: ArrayLike) -> np.ndarray:
    """Widths and heights as they lie."""
    return np.where(np.expand_dims(orientation, -1) & TURN, pairs[..., ::-1], pairs)


def applied(offsets: np.ndarray, orientation: ArrayLike) -> np.ndarray:
    """Offsets that are given for orientation N, as they lie."""
    return turned(offsets, orientation) * signs(orientation)


def allowed_by(symmetry: np.ndarray) -> np.ndarray:
    """The bits that may be set, from rows that allow mirroring in x, mirroring in y, and turning."""
    return np.where(symmetry[:, 2], ANY, of_mirrors(symmetry[:, :2]))
