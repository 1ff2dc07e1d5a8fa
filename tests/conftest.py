import json
import os
from pathlib import Path

import jax
import pytest
from hypothesis import HealthCheck, settings

from experiments.training import fake_bucket
from tpuml import configure_process
from tpuml.cli.main import main
from tpuml.core.io import leases, urls

os.environ["JAX_PLATFORMS"] = "cpu"
# The tests' programs are tiny, and compile three times as fast like this. Later versions of JAX lack the second flag.
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0" + " --xla_cpu_use_fusion_emitters=false" * (
    jax.__version_info__ < (0, 11)
)
os.environ["TPUML_CACHE"] = str(Path(__file__).parent.parent / ".pytest_cache" / "jax")
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 4)
configure_process()
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Each task's tests stay in one process, so that its kernels compile once."""
    for item in items:
        is_first = {"placement", "core", "ranking"} & set(item.path.parts) or item.name.endswith("[place]")
        item.add_marker(pytest.mark.xdist_group("first" if is_first else "second"))


@pytest.fixture(scope="session")
def data():
    if "TPUML_DATA" not in os.environ:
        pytest.skip("set TPUML_DATA to test on real data")
    return Path(os.environ["TPUML_DATA"])


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return write


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """The store behind `fake://`, empty. Here and in child processes, leases and outages are short."""
    monkeypatch.setenv(fake_bucket.ROOT, str(tmp_path / "cloud"))
    monkeypatch.setenv("FAKE_BUCKET_PACE", "0.1")
    monkeypatch.setattr(leases, "LEASE_SECONDS", 0.2)
    monkeypatch.setattr(urls, "OUTAGE_SECONDS", 5)
    fake_bucket.create(tmp_path / "cloud")
    yield fake_bucket
    fake_bucket.fail()
    assert not Path("fake:").exists()


@pytest.fixture
def tpuml(capsys):
    """Runs a command, checks its status, and returns its JSON objects, or else its error output."""

    def run(*arguments, status=0):
        found = main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        assert found == status, err + out
        return [json.loads(line) for line in out.splitlines()] if "--json" in arguments else err

    return run
