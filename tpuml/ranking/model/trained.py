"""Opening a trained ranker, and the device that a ranker is for."""

from pathlib import Path
from typing import Annotated

import msgspec

from tpuml.core.errors import InputError
from tpuml.core.store.model_file import Model, ModelLike, Models
from tpuml.ranking import schema
from tpuml.ranking.model import linear
from tpuml.ranking.settings import FEATURES_VERSION, TASK, TILE, Settings

_MODELS = Models(TASK, FEATURES_VERSION, Path(__file__).parents[1] / "weights" / "cpu-ranker.safetensors")
DATASET_DEVICE = "TPU v3"


class _Origin(msgspec.Struct):
    collection: str | None
    devices: list[str]


def load(source: ModelLike | None = None) -> Model:
    """A model, by default the shipped one, with its header checked."""
    model = _MODELS.load(source)
    prefix = "log_" * model.parsed(Settings, model.settings).network.logarithms
    is_tile = model.parsed(_Origin, model.statistics).collection == TILE
    for name, count in {"nodes": schema.SCALED, **({"configs": schema.TILE_VALUES} if is_tile else {})}.items():
        column = Annotated[list[float], msgspec.Meta(min_length=count, max_length=count)]
        moments = msgspec.defstruct(prefix + name, [("mean", column), ("variance", column)])
        model.parsed(moments, model.statistics.get(prefix + name))
    if (own := linear_part(model)) and len(own.weights) != linear.width(is_tile):
        raise InputError(f"{model.source}: its header is damaged; copy it again")
    return model


def linear_part(model: Model) -> linear.Linear | None:
    return model.parsed(linear.Linear, model.statistics["linear"]) if "linear" in model.statistics else None


def device_mismatch(model: Model, device: str | None) -> str | None:
    """A warning, unless the model has seen runtimes from this kind of device. None stands for the dataset's."""
    known = model.statistics["devices"]
    device = device or DATASET_DEVICE
    if device in known:
        return None
    return f"the ranker was trained on runtimes from {' and '.join(known)}, and may rank poorly for {device}"
