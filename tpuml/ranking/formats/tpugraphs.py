"""The layout and tile files of TpuGraphs."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tpuml.core.errors import InputError, located, option
from tpuml.core.io import files, npz, outputs
from tpuml.ranking import configs, schema
from tpuml.ranking.settings import COLLECTIONS, TILE
from tpuml.ranking.types import Graph

_WRITTEN_VALUES = 2**22


def read(path: files.PathLike, collection: str | None = None) -> Graph:
    """Read a graph. Its configs are packed as they stream in.

    Args:
        path: A layout or tile `.npz` file of TpuGraphs, or one that `convert` or `collect` wrote.
        collection: Such as `layout:xla:random`. By default it follows from the path.
    """
    path = Path(path)
    if collection is not None and collection.lower() not in COLLECTIONS:
        raise InputError(f"there is no collection {collection!r}; choose from {', '.join(COLLECTIONS)}")
    with located(path), npz.Archive(path) as archive:
        opcode = _vector(archive, "node_opcode", 256)
        runtime = _vector(archive, "config_runtime")
        nodes = len(opcode)
        is_tile = "config_feat" in archive
        if not nodes or not len(runtime):
            raise InputError("needs at least one node and one config; leave it out")
        if collection and is_tile != (collection.lower() == TILE):
            raise InputError(
                f"is a {'tile' if is_tile else 'layout'} graph, so not of {collection}; drop {option('collection')}"
            )
        told = {key: str(archive.read(key)) for key in ("collection", "device") if key in archive}
        edges = archive.read("edge_index")
        return Graph(
            name=path.stem,
            collection=TILE if is_tile else collection.lower() if collection else _collection(told, path),
            features=_checked("node_feat", archive.read("node_feat"), (nodes, schema.NODE_FEATURES)).astype(np.float32),
            opcode=opcode.astype(np.uint8),
            edges=_checked(
                "edge_index", edges if edges.size else edges.reshape(0, 2), (edges.size // 2, 2), nodes
            ).astype(int),
            runtime=runtime if np.any(runtime > 0) else None,
            splits=archive.read("node_splits") if "node_splits" in archive else np.array([[0, nodes]]),
            details=_details(archive, nodes),
            device=told.get("device"),
            **(_tile_configs(archive, len(runtime)) if is_tile else _layout_configs(archive, len(runtime), nodes)),
        )


def _layout_configs(archive: npz.Archive, count: int, nodes: int) -> dict[str, Any]:
    configurable = _vector(archive, "node_config_ids", nodes).astype(int)
    shape = (count, len(configurable), schema.CONFIG_VALUES)
    if archive.shape("node_config_feat") != shape:
        raise InputError(f"`node_config_feat` has the shape {archive.shape('node_config_feat')}, not {shape}")
    if not len(configurable) or len(np.unique(configurable)) < len(configurable):
        raise InputError("`node_config_ids` should name at least one node, and none twice; leave the file out")
    return {"configurable": configurable, "configs": configs.pack(archive.slices("node_config_feat"), shape[1])}


def _tile_configs(archive: npz.Archive, count: int) -> dict[str, Any]:
    values = _checked("config_feat", archive.read("config_feat"), (count, schema.TILE_VALUES))
    normaliser = _checked("config_runtime_normalizers", archive.read("config_runtime_normalizers"), (count,))
    return {"configurable": np.zeros(0, int), "configs": configs.pack_tiles(values), "normaliser": normaliser}


def _details(archive: npz.Archive, nodes: int) -> dict[str, np.ndarray]:
    if not all(key in archive for key in schema.DETAILS):
        return {}
    found = {key: _checked(key, archive.read(key), (nodes, *shape)) for key, shape in schema.DETAILS.items()}
    _checked(f"{schema.OPERANDS} + 1", found[schema.OPERANDS] + 1, found[schema.OPERANDS].shape, nodes + 1)
    return {key: array.astype(np.int64) for key, array in found.items()}


def write(graph: Graph, path: files.PathLike) -> None:
    """Runtimes that `collect` timed are only replaced by such."""
    is_timed = graph.runtime is not None and graph.device is not None
    outputs.write(path, _ANY if is_timed else _NOT_TIMED, dump(graph))


def conversion_of(graph: Graph) -> outputs.Kind:
    """What a converted program may replace: nothing that holds other measurements than its own."""
    if (runtime := graph.runtime) is None:
        return _kind("a graph without runtimes", lambda _: False)
    return _kind("a graph with these runtimes or none", lambda old: np.array_equal(_runtimes(old), runtime))


def _kind(name: str, is_alike: Callable[[npz.Archive], bool]) -> outputs.Kind:
    """Graphs without runtimes, and those with runtimes that pass the test."""

    def recognises(path: Path) -> bool:
        try:
            with npz.Archive(path) as archive:
                return "node_opcode" in archive and (not np.any(_runtimes(archive) > 0) or is_alike(archive))
        except InputError:
            return False

    return outputs.Kind(name, (".npz",), recognises, is_text=False)


def _runtimes(archive: npz.Archive) -> np.ndarray:
    return _vector(archive, "config_runtime")


_ANY = _kind("a graph", lambda _: True)
TIMED = _kind("a graph that `collect` timed", lambda old: "device" in old)
_NOT_TIMED = _kind("a graph without timings from `collect`", lambda old: "device" not in old)


def dump(graph: Graph, **more: np.ndarray) -> bytes:
    packed = graph.configs
    count = len(graph.configs.choice)
    content: dict[str, Any] = {"node_feat": graph.features, "node_opcode": graph.opcode, "edge_index": graph.edges}
    content["config_runtime"] = np.zeros(count, np.int64) if graph.runtime is None else graph.runtime
    if graph.is_tile:
        content["config_feat"] = packed.unpack()[:, 0]
        content["config_runtime_normalizers"] = (
            np.ones(count, np.int64) if graph.normaliser is None else graph.normaliser
        )
    else:
        shape = (*packed.choice.shape, schema.CONFIG_VALUES)
        content["node_config_feat"] = npz.Sliced(shape, np.float32, _unpacked(packed))
        content |= {"node_config_ids": graph.configurable, "node_splits": graph.splits}
    told = {"collection": None if graph.is_tile else graph.collection, "device": graph.device}
    return npz.dump({**content, **graph.details, **{key: value for key, value in told.items() if value}, **more})


def _unpacked(packed: configs.Configs) -> Iterator[np.ndarray]:
    step = max(1, _WRITTEN_VALUES // (packed.choice.shape[1] * schema.CONFIG_VALUES))
    return (packed.unpack(slice(first, first + step)) for first in range(0, len(packed.choice), step))


def _vector(archive: npz.Archive, key: str, limit: int | None = None) -> np.ndarray:
    array = archive.read(key)
    return _checked(key, array, (array.size,), limit)


def _checked(key: str, array: np.ndarray, shape: tuple[int, ...], limit: int | None = None) -> np.ndarray:
    """With a limit, the array holds indices below it."""
    if array.shape != shape:
        raise InputError(f"`{key}` has the shape {array.shape}, not {shape}")
    if array.dtype.kind not in "iuf" or not np.all(abs(array) <= np.finfo(np.float32).max):
        raise InputError(f"`{key}` should hold finite numbers")
    if limit is not None and np.any((array < 0) | (array >= np.int64(limit)) | (array % 1 != 0)):
        raise InputError(f"`{key}` should hold whole numbers from 0 to {limit - 1}")
    return array


def _collection(told: dict[str, str], path: Path) -> str | None:
    folders = f":{':'.join(path.absolute().parent.parts).lower()}:"
    layouts = COLLECTIONS[:-1]
    stored = told.get("collection")
    return stored if stored in layouts else next((name for name in layouts if f":{name}:" in folders), None)
