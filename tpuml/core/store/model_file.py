"""A trained model as one safetensors file: weights, and a header with settings and fitted statistics."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors.numpy

from tpuml.core import settings
from tpuml.core.errors import InputError
from tpuml.core.io import buckets, files
from tpuml.core.store import headers

FORMAT_VERSION = 1
NAME_IN_RUN = "model.safetensors"
T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Model:
    """All that inference needs. `weights` is a nested dictionary of arrays."""

    task: str
    settings: dict[str, Any]
    weights: dict[str, Any] = field(repr=False)
    statistics: dict[str, Any] = field(default_factory=dict, repr=False)
    source: str = "the model"
    """Where it was read from, for messages."""
    features_version: int = 1
    """Of the feature columns that its weights were trained on."""

    def parsed(self, kind: type[T], values: Any) -> T:
        """A part of the header, checked. Not every file has a checksum of it."""
        try:
            return settings.parse(kind, values)
        except InputError as error:
            raise InputError(f"{self.source}: its header is damaged ({error}); copy it again") from None


ModelLike = Model | files.PathLike
"""A trained model, its file, or the folder of its run."""


@dataclass
class Models:
    """The models that one task can use."""

    task: str
    features_version: int
    shipped_file: Path

    def load(self, source: ModelLike | None = None) -> Model:
        """A model of this task, by default the shipped one."""
        model = self._shipped if source is None else load(source, self.task)
        headers.check_features(model.source, model.features_version, self.features_version)
        return model

    @cached_property
    def _shipped(self) -> Model:
        return load(self.shipped_file, self.task)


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


def _header_checksum(model: Model) -> str:
    shapes = {name: (array.dtype.str, array.shape) for name, array in flatten(model.weights).items()}
    return hashlib.sha256(json.dumps([model.task, model.settings, model.statistics, shapes]).encode()).hexdigest()


def save(model: Model, path: files.PathLike) -> None:
    content = {
        "task": model.task,
        "features_version": model.features_version,
        "settings": model.settings,
        "statistics": model.statistics,
    }
    checksums = {"weights_sha256": fingerprint(model.weights), "header_sha256": _header_checksum(model)}
    header = headers.dump("model", FORMAT_VERSION, {**content, **checksums})
    files.write_bytes(path, safetensors.numpy.save(flatten(model.weights), metadata={"tpuml": header}))


def paths(source: files.PathLike | None) -> list[Path]:
    """Where the model that a user names may be on this machine."""
    path = buckets.locate(source) if source else None
    return [path, path / NAME_IN_RUN] if isinstance(path, Path) else []


def load(source: ModelLike, task: str | None = None) -> Model:
    """The model in a file, or a run's best."""
    if isinstance(source, Model):
        if task and source.task != task:
            raise InputError(f"{source.source}: was made for `tpuml {source.task}`, not `tpuml {task}`; pass another")
        return source
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"a {type(source).__name__} is no model; pass a run's folder, a model file or a trained model")
    path = buckets.locate(source)
    if path.is_dir():
        path /= NAME_IN_RUN
        if not path.exists():
            raise InputError(f"{source}: holds no trained model; name a run that has reached a checkpoint")
    try:
        with buckets.fetched(path) as local, safetensors.safe_open(files.existing(local), "numpy") as file:
            header = headers.load((file.metadata() or {}).get("tpuml", ""), path, "model", FORMAT_VERSION, task)
            flat = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        weights = unflatten(flat)
    except (safetensors.SafetensorError, TypeError, IndexError):  # the last two for damaged types and names of arrays
        raise InputError(f"{path}: is not a tpuml model; name a run folder or its {NAME_IN_RUN}") from None
    if fingerprint(weights) != header["weights_sha256"]:
        raise InputError(f"{path}: its weights are damaged; copy it again")
    model = Model(
        header["task"], header["settings"], weights, header["statistics"], str(path), header["features_version"]
    )
    if header.get("header_sha256", checksum := _header_checksum(model)) != checksum:
        raise InputError(f"{path}: its header is damaged; copy it again")
    return model
