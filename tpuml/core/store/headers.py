"""The versioned JSON headers of shards, runs, model files and tuned configs."""

import json
import platform
from importlib.metadata import version
from typing import Any

from tpuml.core.errors import InputError

_PACKAGES = ("tpuml", "jax", "flax", "optax", "jraph", "orbax-checkpoint", "grain", "numba", "numpy")
_KEYS: dict[str, dict[str, type]] = {
    "shards": {"counts": dict, "sha256": str, "statistics": dict, "files": dict, "extras": list, "items": list},
    "run": {"data": str, "features_version": int, "settings": dict},
    "model": {"features_version": int, "settings": dict, "statistics": dict, "weights_sha256": str},
}


def dump(kind: str, format_version: int, content: dict[str, Any], indent: int | None = None) -> str:
    return json.dumps({"format": f"tpuml {kind}", "format_version": format_version, **content}, indent=indent) + "\n"


def load(text: str, path: object, kind: str, newest: int, task: str | None = None) -> dict[str, Any]:
    """A header's content, if it is of the kind and task expected, and of a version that this release reads."""
    try:
        header = json.loads(text)
        found = header["format"]
        found_version = int(header["format_version"])
        found_task = header["task"]
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
        found = None
    if found != f"tpuml {kind}":
        raise InputError(f"{path}: is not in tpuml's {kind} format, or is damaged; check the path")
    if found_version > newest:
        raise InputError(f"{path}: has format version {found_version}, newer than this tpuml reads; upgrade tpuml")
    if task and found_task != task:
        raise InputError(f"{path}: was made for `tpuml {found_task}`, not `tpuml {task}`; check the path")
    if "features_version" in _KEYS.get(kind, {}):
        header.setdefault("features_version", 1)  # the first release did not write it
    if not all(isinstance(header.get(key), expected) for key, expected in _KEYS.get(kind, {}).items()):
        raise InputError(f"{path}: its header is damaged; copy it again")
    return header


def check_features(source: object, trained_on: int, computed: int) -> None:
    """Refuse weights that read newer input columns than this release computes."""
    if trained_on > computed:
        raise InputError(
            f"{source}: was trained on version {trained_on} of the features, and this tpuml computes version "
            f"{computed}; use the release that trained it"
        )


def versions() -> dict[str, str]:
    """Of Python and of the packages that a result depends on."""
    return {"python": platform.python_version(), **{name: version(name) for name in _PACKAGES}}
