"""The verdict on a schedule: its faults, its makespan, and how far that may be from the best."""

from dataclasses import dataclass

from tpuml.scheduling.checking import find_faults
from tpuml.scheduling.engine import bounds, instance
from tpuml.scheduling.types import Schedule


@dataclass(frozen=True)
class Score:
    """The verdict on a schedule."""

    makespan: float
    lower_bound: float
    """No schedule of the problem ends earlier."""
    faults: list[str]
    """What makes the schedule illegal, one kind of fault an entry."""

    @property
    def legal(self) -> bool:
        return not self.faults

    @property
    def optimal(self) -> bool:
        return self.legal and self.makespan <= self.lower_bound


def score(schedule: Schedule) -> Score:
    """Judge anyone's schedule.

    Args:
        schedule: From `solve` or `read_schedule`. A lower bound is worked out unless it carries one.
    """
    faults = find_faults(schedule)
    makespan = schedule.makespan
    bound = schedule.lower_bound or bounds.lower_bound(instance.build(schedule.problem))
    meets_bound = not faults and makespan <= bound + schedule.tolerance
    return Score(makespan=makespan, lower_bound=makespan if meets_bound else bound, faults=faults)
