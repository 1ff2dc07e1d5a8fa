"""The verdict on a placement: the checker's faults and wirelengths, and the estimates of congestion."""

from dataclasses import dataclass

from tpuml.core.runtime.clock import start_up
from tpuml.placement.checking import find_faults
from tpuml.placement.types import Placement


@dataclass(frozen=True)
class Score:
    """The verdict on a placement."""

    macro_hpwl: float
    """Over the pins of macros, and with `count_fixed` of fixed nodes."""
    full_hpwl: float
    """Over every pin that has a position."""
    placement: Placement
    faults: list[str]
    """What makes the placement illegal, one kind of fault an entry."""

    @property
    def legal(self) -> bool:
        return not self.faults

    @property
    def congestion(self) -> float:
        """The peak of the RUDY estimate."""
        return self.placement.congestion

    @property
    def proxy_costs(self) -> dict[str, float]:
        """Circuit Training's three costs and their weighted sum; empty for other formats."""
        if self.placement.design.routing is None:
            return {}
        with start_up():
            from tpuml.placement.metrics import proxy  # needs Numba, which other formats are scored without

        return proxy.costs(self.placement, self.full_hpwl)._asdict()


def score(placement: Placement) -> Score:
    """Judge anyone's placement.

    Args:
        placement: From `solve`, `read_placement` or `Placement.given`.
    """
    return Score(
        macro_hpwl=placement.macro_hpwl,
        full_hpwl=placement.full_hpwl,
        placement=placement,
        faults=find_faults(placement),
    )
