"""What the population asks of a local search."""

from abc import ABC, abstractmethod

import numpy as np

from tpuml.core.runtime.supervisor import Flag
from tpuml.scheduling.engine.instance import Plan


class Method(ABC):
    walk: int
    """The most iterations of one child's walk."""
    breadth: float
    """The population's size over the square root of all the walks that the budget allows."""
    nanoseconds: float
    """Roughly what an iteration takes. It only sizes the search."""

    @abstractmethod
    def improve(
        self, order: np.ndarray, mode: np.ndarray, stream: np.ndarray, iterations: int, goal: float, halt: Flag
    ) -> Plan:
        """The best schedule met on a walk from this topological order in these modes. Its starts may be infinite if it
        is halted."""
