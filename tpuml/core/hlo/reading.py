"""One reader for JAX functions, serialized HLO modules, HLO text and TpuGraphs' tuning files."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError

from tpuml.core.errors import InputError, located
from tpuml.core.hlo import sources
from tpuml.core.hlo.schema import Message, message
from tpuml.core.io import files, tables
from tpuml.core.runtime import process

MAX_INSTRUCTIONS = 2_000_000
_ADVICE = "save `jax.jit(f).lower(*arguments).as_text('hlo')`, or name FILE.py:NAME"


class Program(NamedTuple):
    module: Message
    runs: Sequence[Message] = ()
    """A tuning file's configs, with their measurements."""
    configurable: Sequence[int] = ()
    """The nodes that those configs set, by their position among all instructions."""


def read(source: files.PathLike) -> list[Program]:
    """The programs in a file. Only a tuning file holds more than one."""
    if files.function_in(source) or files.suffix(Path(source)) == ".py":
        function, arguments = sources.load(source)
        with sources.users_code(source):
            return [Program(from_function(function, *arguments))]
    with located(source):
        is_binary = files.suffix(Path(source)) == ".pb"
        programs = _from_bytes(files.read_bytes(source)) if is_binary else [Program(from_text(files.read_text(source)))]
        for program in programs:
            _check(program.module)
    return programs


def from_function(function: Callable[..., Any], *arguments: Any) -> Message:
    """Before optimisation. Every array among the arguments is a parameter, used or not."""
    import jax

    process.refuse_if_forked()
    lowered = jax.jit(function, keep_unused=True).lower(*arguments)
    return _parsed("Module", lowered.compiler_ir("hlo").as_serialized_hlo_module_proto())  # type: ignore[union-attr]


def from_text(text: str) -> Message:
    from jaxlib import xla_client

    if not sources.is_hlo_text(text):
        kind = "StableHLO, not HLO" if "func.func" in text else "not HLO text, which starts with `HloModule`"
        raise InputError(f"is {kind}; {_ADVICE}")
    text = re.sub(r"(?m)^\s*#.*", "", tables.without_title(text, "HloModule"))
    try:
        return _parsed("Module", xla_client.hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto())
    except RuntimeError as error:
        cause = " ".join(str(error).split("\n")[:2])[:300]
        raise InputError(f"is not valid HLO text ({cause}); save it again, whole") from None


def _parsed(kind: str, data: bytes) -> Message | None:
    try:
        return message(kind).FromString(data)
    except DecodeError:
        return None


def _has_code(module: Message) -> bool:
    return any(instruction.opcode for computation in module.computations for instruction in computation.instructions)


def _succeeded(run: Message) -> bool:
    return run.profile.compute_time_ns > 0 and not run.error


def _from_bytes(data: bytes) -> list[Program]:
    if (module := _parsed("Module", data)) and _has_code(module):
        return [Program(module)]
    several = _parsed("TuningData", data)
    candidates: list[Sequence[Message]] = [[_parsed("Tuned", data)], several.modules if several else []]
    for tuned in candidates:
        if tuned and all(own and _has_code(own.module) for own in tuned):
            return [Program(own.module, list(filter(_succeeded, own.runs)), own.config_index_to_node) for own in tuned]
    if (wrapped := _parsed("Wrapped", data)) and _has_code(wrapped.module):
        return [Program(wrapped.module)]
    raise InputError(f"is {_other_kind(data)}, not an HLO module or a tuning file; {_ADVICE}")


def _other_kind(data: bytes) -> str:
    graph = _parsed("GraphDef", data)
    versioned = _parsed("Versioned", data)
    if data.startswith(b"ML\xefR"):
        return "StableHLO bytecode"
    if graph and graph.nodes and all(node.op for node in graph.nodes):
        return "a TensorFlow GraphDef"
    if versioned and versioned.version and (versioned.graph or versioned.second):
        return "an ONNX model" if versioned.graph else "a TensorFlow SavedModel"
    return "another kind of protobuf" if data and versioned else "empty, cut short or no protobuf at all"


def _check(module: Message) -> None:
    """Operands and callees come before their users, as XLA writes them, so there is no cycle."""
    if sum(len(computation.instructions) for computation in module.computations) > MAX_INSTRUCTIONS:
        raise InputError(f"has more than the limit of {MAX_INSTRUCTIONS:,} instructions; split the program")
    callees: set[int] = set()
    for computation in module.computations:
        earlier: set[int] = set()
        for instruction in computation.instructions:
            if not (
                earlier.issuperset(instruction.operand_ids) and callees.issuperset(instruction.called_computation_ids)
            ):
                raise InputError(
                    f"{instruction.name!r} uses something that is not defined before it; save the module again"
                )
            earlier.add(instruction.id)
        if computation.root_id not in earlier or computation.id in callees:
            raise InputError(
                f"the computation {computation.name!r} has no root, or another's id; save the module again"
            )
        callees.add(computation.id)
    if module.entry_computation_id not in callees:
        raise InputError("has no entry computation; save the module again")
