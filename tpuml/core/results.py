"""What the results of all tasks have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

from tpuml.core.runtime.clock import Stopwatch


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Result(ABC):
    """It knows its figures and its time. It prints as one line, and a notebook shows it as a picture."""

    seconds: float | None = None
    """How long it took to find, compilation aside. None for one that was read from a file."""
    cpu_seconds: float | None = None
    """The same, summed over all cores."""

    @abstractmethod
    def _headline(self) -> dict[str, Any]:
        """Its name and its main figures."""

    @abstractmethod
    def _picture(self) -> Any:
        """A figure from `figures.drawing`."""

    def timed(self, watch: Stopwatch) -> Self:
        """The result with the time that this watch shows."""
        return replace(self, seconds=watch.seconds, cpu_seconds=watch.cpu_seconds)

    def __repr__(self) -> str:
        figures = {**self._headline(), "seconds": self.seconds and round(self.seconds, 3)}
        shown = (f"{name}={value!r}" for name, value in figures.items() if value is not None)
        return f"{type(self).__name__}({', '.join(shown)})"

    def _repr_png_(self) -> bytes:
        return self._picture()._repr_png_()
