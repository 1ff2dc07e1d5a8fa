import pytest

from tpuml.core.runtime import clock
from tpuml.core.runtime.supervisor import Budget, Supervisor


def stages(budget, during=lambda: None):
    found = []
    while budget.remains:
        found.append(budget.progress)
        during()
        budget.advance()
    return found


def test_without_a_limit_a_budget_counts_stages_until_it_is_stopped():
    supervisor = Supervisor()
    assert stages(Budget(supervisor, 4, until=0.5)) == [0, 0.25, 0.5, 0.75]
    assert stages(Budget(supervisor, 4), supervisor.stop) == [0]


def test_with_a_limit_a_budget_spans_the_time_from_now_until_its_share(monkeypatch):
    seconds = []
    monkeypatch.setattr(clock.CLOCK, "read", lambda: (sum(seconds), 0))
    supervisor = Supervisor(limit=16)
    seconds.append(4)
    assert stages(Budget(supervisor, 2, until=0.75), lambda: seconds.append(2)) == pytest.approx([0, 0.25, 0.5, 0.75])
