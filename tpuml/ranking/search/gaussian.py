"""A Gaussian process with a Matérn kernel, whose features each have a fitted importance."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize, special

_LEVEL = 1.0
_SLOPE = 0.3
"""The variances of the common level, and of the factor on the hints."""
_NOISE = 0.01
_MARGIN = 0.8
"""A smaller gain does not count, or the search would try every value of a parameter that does nothing."""
_FITTING_STEPS = 10
_FARTHEST = 6
"""The logarithm of each fitted number is drawn to its first value with a deviation of 1, and stays this near it."""


class Points(NamedTuple):
    features: np.ndarray
    hints: np.ndarray
    """Guesses at the values, a column each. The process starts from their mean, and learns how far to trust each."""

    def take(self, indices: np.ndarray) -> "Points":
        return Points(self.features[indices], self.hints[indices])


class Process:
    def __init__(self, widths: list[int], importance: list[float]) -> None:
        """Features come in blocks of these widths. A block's columns share their importance."""
        self._block = np.repeat(np.arange(len(widths)), widths).astype(int)
        self._first = np.log([*importance, 1, _NOISE])
        self._logarithms = self._first
        """Of each block's importance, of the kernel's variance, and of the noise's."""

    def fit(self, seen: Points, values: np.ndarray) -> None:
        """A few steps towards the likeliest numbers, from where the last fit ended."""
        features = seen.features.astype(float)
        linear = _linear(seen.hints.astype(float), seen.hints)
        rest = _rest(seen, values)

        def cost(logarithms: np.ndarray) -> tuple[float, np.ndarray]:
            numbers = np.exp(logarithms)
            *_, variance, noise = numbers
            reach = _reach(features, features, numbers[self._block])
            decay = np.exp(-reach)
            root = _inverse_root(variance * (1 + reach) * decay + linear + noise * np.eye(len(rest)))
            inverse = root.T @ root
            pull = inverse @ rest
            by_kernel = (inverse - np.outer(pull, pull)) / 2
            by_square = -1.5 * variance * by_kernel * decay
            by_column = 2 * (by_square.sum(axis=0) @ features**2 - np.sum(features * (by_square @ features), axis=0))
            by_block = np.bincount(self._block, by_column, len(numbers) - 2)
            slope = np.r_[by_block, np.sum(by_kernel * (1 + reach) * decay), np.trace(by_kernel)] * numbers
            moved = logarithms - self._first
            return rest @ pull / 2 - np.log(root.diagonal()).sum() + moved @ moved / 2, slope + moved

        bounds = optimize.Bounds(self._first - _FARTHEST, self._first + _FARTHEST)
        self._logarithms = optimize.minimize(
            cost, self._logarithms, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": _FITTING_STEPS}
        ).x

    def improvement(self, seen: Points, values: np.ndarray, others: Points) -> np.ndarray:
        """By how much each of the others is expected to exceed the greatest value."""
        best = self.predict(seen, values, seen)[0].max() + _MARGIN
        mean, deviation = self.predict(seen, values, others)
        lead = (mean - best) / deviation
        return deviation * (lead * special.ndtr(lead) + np.exp(-(lead**2) / 2) / np.sqrt(2 * np.pi))

    def predict(self, seen: Points, values: np.ndarray, others: Points) -> tuple[np.ndarray, np.ndarray]:
        """The mean of each of the others, up to a common constant, and its deviation."""
        numbers = np.exp(self._logarithms).astype(np.float32)
        *_, variance, noise = numbers

        def kernel(left: Points, right: Points) -> np.ndarray:
            reach = _reach(left.features, right.features, numbers[self._block])
            return variance * (1 + reach) * np.exp(-reach) + _linear(left.hints, right.hints)

        exact = Points(*(own.astype(float) for own in seen))
        root = _inverse_root(kernel(exact, exact) + noise * np.eye(len(values)))
        whitened = root @ _rest(seen, values)
        explained = root.astype(np.float32) @ kernel(seen, others)
        mean = whitened.astype(np.float32) @ explained + others.hints.mean(axis=1)
        whole = variance + _LEVEL + _SLOPE * np.mean(others.hints**2, axis=1)
        return mean, np.sqrt(np.maximum(whole - np.einsum("ij,ij->j", explained, explained), 1e-9))


def _rest(seen: Points, values: np.ndarray) -> np.ndarray:
    rest = values - seen.hints.mean(axis=1)
    return rest - rest.mean()


def _linear(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return _LEVEL + _SLOPE / left.shape[1] * left @ right.T


def _reach(left: np.ndarray, right: np.ndarray, importance: np.ndarray) -> np.ndarray:
    """The weighted distances, times the root of 3."""
    squares = (left**2 @ importance)[:, None] + right**2 @ importance - 2 * (left * importance) @ right.T
    return np.sqrt(3 * np.maximum(squares, 0))


def _inverse_root(kernel: np.ndarray) -> np.ndarray:
    return linalg.lapack.dtrtri(np.linalg.cholesky(kernel), lower=True)[0]
