"""The list scheduler, on large problems too. Work is counted, never timed."""

import numpy as np
import pytest

from tpuml.core.runtime.supervisor import Supervisor
from tpuml.scheduling import Problem, Task
from tpuml.scheduling.engine import ready_tree, simulator
from tpuml.scheduling.engine.instance import build
from tpuml.scheduling.search import justification


def shared_pools(count, pools, each, links=0, seed=0):
    """Each task needs `each` of the pools, and every tenth takes no time."""
    random = np.random.default_rng(seed)
    tasks = [
        Task(
            str(index),
            int(random.integers(1, 30)) * bool(index % 10),
            {f"r{pool}": int(random.integers(1, 9)) for pool in random.choice(pools, each, replace=False)},
            [str(before) for before in random.integers(index, size=links)] if index else [],
        )
        for index in range(count)
    ]
    return build(Problem.from_tasks(tasks, {f"r{pool}": 16 for pool in range(pools)}))


def follow(instance, reach=None):
    orders = np.random.default_rng(0).random((2, len(instance.duration))).argsort()
    return simulator.follow_orders(instance, orders, reach).start


@pytest.mark.parametrize(
    ("pools", "each", "links"), [(1, 1, 0), (2, 2, 0), (3, 2, 2), (2, 1, 1), (9, 8, 1), (30, 3, 0)]
)
def test_the_tree_starts_the_tasks_that_reading_them_all_would(pools, each, links):
    instance = shared_pools(5000, pools, each, links)
    np.testing.assert_array_equal(follow(instance), follow(instance, reach=5000))


@pytest.mark.parametrize(("pools", "each", "links"), [(1, 1, 2), (5, 1, 1), (3, 2, 2), (4, 0, 2)])
def test_looking_ahead_changes_no_rules_schedule(pools, each, links):
    instance = shared_pools(700, pools, each, links)
    np.testing.assert_array_equal(follow(instance), follow(instance, reach=700))


def test_a_search_of_shared_pools_visits_few_nodes(monkeypatch):
    instance = shared_pools(20_000, 2, 2)
    exact = follow(instance, reach=20_000)
    monkeypatch.setattr(ready_tree, "_ALL_VISITS", 0)
    monkeypatch.setattr(ready_tree, "_FEWEST_VISITS", 400)
    np.testing.assert_array_equal(follow(instance), exact)
    monkeypatch.setattr(ready_tree, "_FEWEST_VISITS", 40)  # too few for the same schedule, but every task starts
    hasty = follow(instance)
    assert not np.array_equal(hasty, exact)
    assert (hasty + instance.duration).max() < 2 * (exact + instance.duration).max()


def test_sampling_and_packing_stop_in_the_middle():
    instance, supervisor = shared_pools(100, 2, 2), Supervisor(None, 1e-9)
    assert np.isinf(simulator.follow_orders(instance, instance.order[None], supervisor=supervisor).cost).all()
    stream = np.zeros(1, np.uint64)
    found = justification.Justification(instance).improve(
        instance.order, instance.usual, stream, 1, 0.0, supervisor.halt
    )
    assert np.isinf(found.start).all()
