"""The verdict on a schedule: its faults, its cost, and how far that may be from the best."""

from dataclasses import dataclass

from tpuml.scheduling import pressures
from tpuml.scheduling.checking import find_faults
from tpuml.scheduling.engine import bounds, instance
from tpuml.scheduling.types import Schedule


@dataclass(frozen=True)
class Score:
    """The verdict on a schedule."""

    makespan: float
    lower_bound: float
    """No schedule of the problem costs less."""
    faults: list[str]
    """What makes the schedule illegal, one kind of fault an entry."""
    objective: str
    cost: float
    """The objective's value."""
    busiest: dict[str, float]
    """The three busiest resources, each with the share of its capacity that is held until the makespan."""
    latest: dict[str, float]
    """The three latest jobs or tasks, each with its lateness."""

    @property
    def legal(self) -> bool:
        return not self.faults

    @property
    def optimal(self) -> bool:
        return self.legal and self.cost <= self.lower_bound


def score(schedule: Schedule) -> Score:
    """Judge anyone's schedule.

    Args:
        schedule: From `solve` or `read_schedule`. A lower bound is worked out unless it carries one.
    """
    faults = find_faults(schedule)
    problem = schedule.problem
    bound = bounds.lower_bound(instance.build(problem)) if schedule.lower_bound is None else schedule.lower_bound
    weight = 1 if problem.objective == "makespan" else problem.charges()[1].max(initial=0)
    meets_bound = not faults and schedule.cost <= bound + weight * schedule.tolerance
    return Score(
        makespan=schedule.makespan,
        lower_bound=schedule.cost if meets_bound else bound,
        faults=faults,
        objective=problem.objective,
        cost=schedule.cost,
        busiest=pressures.busiest(schedule),
        latest=pressures.latest(schedule),
    )
