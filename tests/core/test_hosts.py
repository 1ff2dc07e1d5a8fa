"""What `joined` asks of JAX. No process is joined here; `tests/cli/test_processes.py` does that, over loopback."""

import jax
import pytest

from tpuml.core import hosts
from tpuml.core.runtime import process
from tpuml.core.settings import Hosts


@pytest.mark.parametrize(
    ("coordinator", "bound"),
    [("first-host:1234", None), ("10.0.0.2:1234", None), ("127.0.0.1:1234", "127.0.0.1:1234"), ("[::1]:1", "[::1]:1")],
)
def test_the_coordinator_listens_on_all_interfaces_unless_it_is_named_by_loopback(monkeypatch, coordinator, bound):
    asked = {}
    monkeypatch.setattr(jax.distributed, "initialize", asked.update)
    with hosts.joined(Hosts(coordinator=coordinator)):
        assert (asked["coordinator_bind_address"], asked["cluster_detection_method"]) == (bound, "deactivate")


def test_a_cache_that_the_user_gave_to_jax_stays(monkeypatch):
    monkeypatch.setattr(process, "STATE", process._State(configured=True))
    given = jax.config.values["jax_compilation_cache_dir"]
    process.leave_disk_cache()
    assert given is not None
    assert jax.config.values["jax_compilation_cache_dir"] == given
