"""`tpuml info`. Each branch imports only what it needs."""

import json as json_module
from collections.abc import Sequence
from typing import Any

from tpuml.cli import flags, output
from tpuml.core.errors import InputError
from tpuml.core.io import buckets, files
from tpuml.core.store import headers, model_file


def info(path: flags.Positional[str | None] = None, json: bool = False) -> None:
    """Show versions and devices, or what shards, a run or a model hold.

    Args:
        path: A folder of shards, a run's folder or a model file.
        json: Print one JSON object.
    """
    found = describe(path) if path else installation()
    if json:
        print(json_module.dumps(found))
        return
    for name, value in found.items():
        print(output.printable(f"{name}: {value if isinstance(value, str) else json_module.dumps(value)}"))


def installation() -> dict[str, Any]:
    import jax

    return {**headers.versions(), "devices": [f"{device.device_kind}:{device.id}" for device in jax.devices()]}


def describe(source: files.PathLike) -> dict[str, Any]:
    from tpuml.core.store import shards

    path = buckets.locate(source)
    if not path.is_dir():
        model = model_file.load(path)
        return {
            "format": "tpuml model",
            "task": model.task,
            "features_version": model.features_version,
            "parameters": sum(array.size for array in model_file.flatten(model.weights).values()),
            "weights_sha256": model_file.fingerprint(model.weights),
            "settings": model.settings,
        }
    if (path / shards.MANIFEST).exists():
        manifest = shards.Shards(path).manifest
        return {key: manifest[key] for key in ("format", "format_version", "task", "counts", "sha256")}
    from tpuml.core.train import run

    if (path / run.SETTINGS).exists():
        return run.describe(path)
    raise InputError(f"{path}: holds neither shards nor a run; name what `prepare` or `train` wrote")


def main(arguments: Sequence[str]) -> None:
    flags.parse(info, "info", arguments)
