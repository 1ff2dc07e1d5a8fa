"""A trained model as one safetensors file: weights, and a header with settings and fitted statistics."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import safetensors.numpy

from tpuml.core import files, storage, stored
from tpuml.core.errors import InputError

FORMAT_VERSION = 1
NAME_IN_RUN = "model.safetensors"


@dataclass(frozen=True, eq=False)
class Model:
    """All that inference needs. `weights` is a nested dictionary of arrays."""

    task: str
    settings: dict[str, Any]
    weights: dict[str, Any]
    statistics: dict[str, Any] = field(default_factory=dict)


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, np.ndarray]:
    """The arrays of a nested dictionary by path, in sorted order."""
    flat = {}
    for key, value in sorted(tree.items()):
        if isinstance(value, Mapping):
            flat.update(flatten(value, f"{prefix}{key}/"))
        else:
            flat[prefix + key] = np.asarray(value, order="C")
    return flat


def unflatten(flat: Mapping[str, np.ndarray]) -> dict[str, Any]:
    weights: dict[str, Any] = {}
    for name, array in flat.items():
        *parents, last = name.split("/")
        branch = weights
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[last] = array
    return weights


def fingerprint(weights: Mapping[str, Any]) -> str:
    """SHA-256 over the weights' names and bytes."""
    digest = hashlib.sha256()
    for name, array in flatten(weights).items():
        digest.update(name.encode() + array.tobytes())
    return digest.hexdigest()


def save(model: Model, path: files.PathLike) -> None:
    content = {"task": model.task, "settings": model.settings, "statistics": model.statistics}
    header = stored.dump_header("model", FORMAT_VERSION, {**content, "weights_sha256": fingerprint(model.weights)})
    files.write_bytes(path, safetensors.numpy.save(flatten(model.weights), metadata={"tpuml": header}))


def load(source: files.PathLike | Model, task: str | None = None) -> Model:
    """The model in a file, or a run's best."""
    if isinstance(source, Model):
        return source
    path = storage.locate(source)
    if path.is_dir():
        path /= NAME_IN_RUN
        if not path.exists():
            raise InputError(f"{source}: holds no trained model; name a run that has reached a checkpoint")
    try:
        with storage.fetched(path) as local, safetensors.safe_open(files.existing(local), "numpy") as file:
            header = stored.load_header((file.metadata() or {}).get("tpuml", ""), path, "model", FORMAT_VERSION, task)
            flat = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError:
        raise InputError(f"{path}: is not a tpuml model; name a run folder or its {NAME_IN_RUN}") from None
    weights = unflatten(flat)
    if fingerprint(weights) != header["weights_sha256"]:
        raise InputError(f"{path}: its weights are damaged; copy it again")
    return Model(header["task"], header["settings"], weights, header["statistics"])
