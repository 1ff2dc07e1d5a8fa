import json
import os
from pathlib import Path

import jax
import pytest
from hypothesis import HealthCheck, settings

from tpuml.cli.main import main

os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["TPUML_CACHE"] = str(Path(__file__).parent.parent / ".pytest_cache" / "jax")
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 4)
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Each task's tests stay in one process, so that its kernels compile once."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group("placement" if "placement" in item.path.parts else "others"))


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
def tpuml(capsys):
    """Runs a command, checks its status, and returns its JSON objects, or else its error output."""

    def run(*arguments, status=0):
        found = main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        assert found == status, err + out
        return [json.loads(line) for line in out.splitlines()] if "--json" in arguments else err

    return run
