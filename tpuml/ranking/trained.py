"""The shipped ranker, and the device that a ranker is for."""

from functools import cache
from pathlib import Path

from tpuml.core import model_file
from tpuml.core.model_file import Model
from tpuml.ranking.settings import TASK

SHIPPED = Path(__file__).parent / "weights" / "cpu-ranker.safetensors"
DATASET_DEVICE = "TPU v3"


@cache
def shipped() -> Model:
    return model_file.load(SHIPPED, TASK)


def device_mismatch(model: Model, device: str | None) -> str | None:
    """A warning, unless the model has seen runtimes from this kind of device. None stands for the dataset's."""
    known, device = model.statistics["devices"], device or DATASET_DEVICE
    if device in known:
        return None
    return f"the ranker was trained on runtimes from {' and '.join(known)}, and may rank poorly for {device}"
