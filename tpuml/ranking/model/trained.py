"""Opening a trained ranker, and the device that a ranker is for."""

from functools import cache
from pathlib import Path
from typing import Annotated

import msgspec

from tpuml.core.io import files
from tpuml.core.store import model_file
from tpuml.core.store.model_file import Model
from tpuml.ranking import schema
from tpuml.ranking.settings import TASK, TILE, Settings

SHIPPED = Path(__file__).parents[1] / "weights" / "cpu-ranker.safetensors"
DATASET_DEVICE = "TPU v3"


class _Origin(msgspec.Struct):
    collection: str | None
    devices: list[str]


def load(source: Model | files.PathLike | None) -> Model:
    """A model, by default the shipped one, with its header checked."""
    if source is None:
        return _shipped()
    model = model_file.load(source, TASK)
    prefix = "log_" * model.parsed(Settings, model.settings).network.logarithms
    is_tile = model.parsed(_Origin, model.statistics).collection == TILE
    for name, count in {"nodes": schema.SCALED, **({"configs": schema.TILE_VALUES} if is_tile else {})}.items():
        column = Annotated[list[float], msgspec.Meta(min_length=count, max_length=count)]  # type: ignore[valid-type]
        moments = msgspec.defstruct(prefix + name, [("mean", column), ("variance", column)])
        model.parsed(moments, model.statistics.get(prefix + name))
    return model


@cache
def _shipped() -> Model:
    return model_file.load(SHIPPED, TASK)


def device_mismatch(model: Model, device: str | None) -> str | None:
    """A warning, unless the model has seen runtimes from this kind of device. None stands for the dataset's."""
    known, device = model.statistics["devices"], device or DATASET_DEVICE
    if device in known:
        return None
    return f"the ranker was trained on runtimes from {' and '.join(known)}, and may rank poorly for {device}"
