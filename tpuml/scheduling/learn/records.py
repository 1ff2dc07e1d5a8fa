"""A problem as a record of the shards. The keys here are the stored format, whatever `Problem` calls its fields."""

from tpuml.core.store.shards import Item, Record, Shards
from tpuml.scheduling.types import Problem


def of_problem(problem: Problem) -> Record:
    return {
        "duration": problem.duration,
        "edges": problem.edges,
        "capacity": problem.capacity,
        "needs": problem.needs,
        "amount": problem.amount,
    }


def read_problem(shards: Shards, item: Item) -> Problem:
    """Its tasks and resources have no names."""
    record = shards.read(item)
    return Problem(
        name=item.name,
        ids=(),
        duration=record["duration"],
        edges=record["edges"],
        resources=(),
        capacity=record["capacity"],
        needs=record["needs"],
        amount=record["amount"],
    )
