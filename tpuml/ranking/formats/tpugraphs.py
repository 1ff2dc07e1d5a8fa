"""The layout files of TpuGraphs."""

from pathlib import Path

import numpy as np

from tpuml.core import arrays, files
from tpuml.core.errors import InputError, located
from tpuml.ranking import configs, schema
from tpuml.ranking.settings import COLLECTIONS
from tpuml.ranking.types import Graph


def read(path: files.PathLike, collection: str | None = None) -> Graph:
    """Read a layout graph. Its configs are packed as they stream in."""
    path = Path(path)
    if collection is not None and collection.lower() not in COLLECTIONS:
        raise InputError(f"there is no collection {collection!r}; choose from {', '.join(COLLECTIONS)}")
    with located(path), arrays.Archive(path) as archive:
        if "config_feat" in archive:
            raise InputError("is a tile graph, and tpuml ranks layout graphs; name a file under npz/layout")
        features, opcode, edges, configurable, runtime = (
            archive.read(key) for key in ("node_feat", "node_opcode", "edge_index", "node_config_ids", "config_runtime")
        )
        nodes = opcode.size
        _check("node_feat", features, (nodes, schema.NODE_FEATURES))
        _check("node_opcode", opcode, (nodes,), 256)
        _check("edge_index", edges, (edges.size // 2, 2), nodes)
        _check("node_config_ids", configurable, (configurable.size,), nodes)
        _check("config_runtime", runtime, (runtime.size,))
        shape = (len(runtime), len(configurable), schema.CONFIG_VALUES)
        if archive.shape("node_config_feat") != shape:
            raise InputError(f"`node_config_feat` has the shape {archive.shape('node_config_feat')}, not {shape}")
        if 0 in shape or len(np.unique(configurable)) < len(configurable):
            raise InputError("needs at least one config, and distinct configurable nodes; leave it out")
        stored = str(archive.read("collection")) if "collection" in archive else None
        return Graph(
            name=path.stem,
            collection=collection.lower() if collection else _collection(stored, path),
            features=features.astype(np.float32),
            opcode=opcode.astype(np.uint8),
            edges=edges.astype(np.int64),
            configurable=configurable.astype(np.int64),
            configs=configs.pack(archive.slices("node_config_feat"), len(configurable)),
            runtime=runtime if runtime.any() else None,
            splits=archive.read("node_splits") if "node_splits" in archive else np.array([[0, nodes]]),
        )


def write(graph: Graph, path: files.PathLike) -> None:
    content = {
        "node_feat": graph.features,
        "node_opcode": graph.opcode,
        "edge_index": graph.edges,
        "node_config_ids": graph.configurable,
        "node_config_feat": graph.configs.unpack(),
        "node_splits": graph.splits,
        "config_runtime": np.zeros(len(graph.configs.choice), np.int64) if graph.runtime is None else graph.runtime,
    }
    arrays.write(path, {**content, "collection": graph.collection} if graph.collection else content)


def _check(key: str, array: np.ndarray, shape: tuple[int, ...], limit: int | None = None) -> None:
    """With a limit, the array holds indices below it."""
    if array.shape != shape:
        raise InputError(f"`{key}` has the shape {array.shape}, not {shape}")
    if array.dtype.kind not in "iuf" or not np.isfinite(array).all():
        raise InputError(f"`{key}` should hold finite numbers")
    if limit is not None and np.any((array < 0) | (array >= limit) | (array % 1 != 0)):
        raise InputError(f"`{key}` should hold whole numbers from 0 to {limit - 1}")


def _collection(stored: str | None, path: Path) -> str | None:
    folders = f":{':'.join(path.absolute().parent.parts).lower()}:"
    return stored if stored in COLLECTIONS else next((name for name in COLLECTIONS if f":{name}:" in folders), None)
