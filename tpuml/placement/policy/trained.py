"""Opening a trained placer."""

from functools import cache
from pathlib import Path

from tpuml.core.errors import InputError
from tpuml.core.io import files
from tpuml.core.store import model_file
from tpuml.core.store.model_file import Model
from tpuml.placement.settings import TASK, Network

SHIPPED = Path(__file__).parents[1] / "weights" / "placer.safetensors"
Source = Model | files.PathLike | None


def load(source: Source) -> tuple[Model, Network]:
    """A model, by default the shipped one, and its network's settings."""
    model = _shipped() if source is None else model_file.load(source, TASK)
    if "policy" not in model.weights:
        raise InputError(f"{model.source}: holds only a circuit token; train the policy too")
    return model, model.parsed(Network, model.settings.get("network"))


@cache
def _shipped() -> Model:
    return model_file.load(SHIPPED, TASK)
