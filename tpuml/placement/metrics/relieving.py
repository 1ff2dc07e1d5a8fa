"""Placing again and again, until the congestion is within a limit."""

from collections.abc import Callable

from tpuml.core.runtime.clock import Stopwatch
from tpuml.core.runtime.supervisor import Overdue, Supervisor
from tpuml.placement.metrics import congestion
from tpuml.placement.types import NoRoom, Placement

_ROUNDS = 6
_LEAST_SHARE = 0.4
"""Of the time left, for one round."""


def within(
    limit: float, attempt: Callable[[Placement | None], Placement], supervisor: Supervisor, needed: float | None = None
) -> Placement:
    """The first placement within the limit, or else the least congested. Each attempt is given the one before it.

    Another starts only if `needed` seconds are left: by default, as many as the last took.
    """
    tried: list[tuple[float, Placement]] = []
    for done in range(_ROUNDS):
        watch = Stopwatch()
        try:
            with supervisor.share(max(_LEAST_SHARE, 1 / (_ROUNDS - done))):
                placement = attempt(tried[-1][1] if tried else None)
        except (NoRoom, Overdue):
            if not tried:
                raise
            break  # inflated, the nodes no longer fit, or not in time
        supervisor.has_answer = True
        tried.append((congestion.of(placement), placement))
        is_late = supervisor.remaining < (watch.seconds if needed is None else needed)
        if tried[-1][0] <= limit or supervisor.interrupted or is_late:
            break
    return min(tried, key=lambda entry: entry[0])[1]
