"""Programs and tuning files as TpuGraphs graphs."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tpuml.core.errors import InputError, located
from tpuml.core.hlo import reading
from tpuml.core.io import files
from tpuml.core.settings import check_naturals
from tpuml.ranking import configs as packing
from tpuml.ranking import schema
from tpuml.ranking.programs import encoding, space
from tpuml.ranking.settings import TILE
from tpuml.ranking.types import Graph

DEFAULT_CONFIGS = 1000


def convert(
    program: files.PathLike | Callable[..., Any], *arguments: Any, configs: int | None = None, seed: int = 0
) -> list[Graph]:
    """A program as a graph with layout configs; or one graph for each module of a tuning file.

    Args:
        program: A function, or `FILE.py:NAME`, where `NAME()` returns one and its example arguments; or a `.pb`
            file, or HLO text.
        arguments: Examples of the function's arguments.
        configs: Draw so many. By default, a tuning file's measured ones, or else 1,000.
        seed: Seed of the draw.
    """
    check_naturals(seed=seed)
    if callable(program) or files.function_in(program):
        from tpuml.ranking.programs.calls import Call
        from tpuml.ranking.programs.tracing import Traced

        return [_with_drawn(Traced(Call(program, arguments)).graph, configs, seed)]
    programs = reading.read(program)
    stem = files.stem(Path(program))
    graphs = []
    for index, found in enumerate(programs):
        name = f"{stem}_{index:02}" if len(programs) > 1 else stem
        with located(program):
            if found.runs and (configs is None or not found.configurable):
                graphs.append(_measured(found, name))
            else:
                graphs.append(_with_drawn(space.default_graph(found.module, name), configs, seed))
    return graphs


def _with_drawn(graph: Graph, count: int | None, seed: int) -> Graph:
    choice = space.draw(graph.configs, DEFAULT_CONFIGS if count is None else count, seed)
    return replace(graph, configs=graph.configs._replace(choice=choice))


def _measured(program: reading.Program, name: str) -> Graph:
    """Without the details, so that it is like the dataset's graphs."""
    arrays = {**encoding.graph_arrays(program.module), "details": {}}
    runtime = np.array([run.profile.compute_time_ns for run in program.runs])
    nodes = np.array(program.configurable, int)
    if not len(nodes):
        default = next((time for run, time in zip(program.runs, runtime, strict=True) if run.is_default), runtime[0])
        bounds = (
            (t.kernel_bounds, t.output_bounds, t.input_bounds) for t in (run.op_config.tiles for run in program.runs)
        )
        values = [[x * bool(own) for own in three for x in encoding.summarised(own)] for three in bounds]
        packed = packing.pack_tiles(np.array(values, float))
        normaliser = np.full(len(runtime), default)
        return Graph(name, TILE, configurable=nodes, configs=packed, runtime=runtime, normaliser=normaliser, **arrays)
    settings = [run.module_config.layouts.nodes for run in program.runs]
    if {len(own) for own in settings} != {len(set(nodes))} or not 0 <= nodes.min() <= nodes.max() < len(
        arrays["opcode"]
    ):
        raise InputError("has configs that do not match its configurable nodes; fetch it again")

    def values_of(node: Any) -> list[list[int]]:
        tensors = [*(tensor.dims for tensor in node.tensors), *[()] * schema.SLOTS][: schema.SLOTS]
        return [encoding.padded(dims, filler=schema.COMPILERS_CHOICE) for dims in tensors]

    rows = (np.array([values_of(node) for node in own], np.float32).reshape(1, len(nodes), -1) for own in settings)
    return Graph(name, None, configurable=nodes, configs=packing.pack(rows, len(nodes)), runtime=runtime, **arrays)
