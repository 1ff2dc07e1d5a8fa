"""What is installed, and what a stored file or folder holds. Each branch imports only what it needs."""

import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

from tpuml.core import model_file, storage
from tpuml.core.errors import InputError

_PACKAGES = ("tpuml", "jax", "flax", "optax", "jraph", "orbax-checkpoint", "grain", "numba", "numpy")


def versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: version(name) for name in _PACKAGES}}


def installation() -> dict[str, Any]:
    import jax

    return {**versions(), "devices": [f"{device.device_kind}:{device.id}" for device in jax.devices()]}


def describe(path: Path) -> dict[str, Any]:
    from tpuml.core import shards

    path = storage.locate(path)
    if not path.is_dir():
        model = model_file.load(path)
        return {
            "format": "tpuml model",
            "task": model.task,
            "parameters": sum(array.size for array in model_file.flatten(model.weights).values()),
            "weights_sha256": model_file.fingerprint(model.weights),
            "settings": model.settings,
        }
    if (path / shards.MANIFEST).exists():
        manifest = shards.Shards(path).manifest
        return {key: manifest[key] for key in ("format", "format_version", "task", "counts", "sha256")}
    from tpuml.core import run

    if (path / run.SETTINGS).exists():
        return run.describe(path)
    raise InputError(f"{path}: holds neither shards nor a run; name what `prepare` or `train` wrote")
