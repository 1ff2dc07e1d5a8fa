"""The plain data in pickle files, which two public sources use. Opcodes are only read: nothing is imported or run."""

import io
import pickletools
from pathlib import Path
from typing import Any

import numpy as np

_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_TUPLES = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3, "STACK_GLOBAL": 2}


class _Call(dict):
    """Stands for what a call would make. It takes items, as a `defaultdict` or an `OrderedDict` would."""

    state: Any = None


def read(path: Path) -> Any:
    """A `.pkl` file's value, or the one object in an `.npy` file."""
    file = io.BytesIO(path.read_bytes())
    is_array = path.suffix == ".npy"
    if is_array:
        np.lib.format.read_magic(file)
        np.lib.format.read_array_header_1_0(file)
    stack: list[Any] = []
    marks = []
    memo = {}

    def popped(count: int | None = None) -> list[Any]:
        first = marks.pop() if count is None else len(stack) - count
        values = stack[first:]
        stack[first:] = []
        return values

    for opcode, argument, _ in pickletools.genops(file):
        name = opcode.name
        if name == "MARK":
            marks.append(len(stack))
        elif name.endswith(("PUT", "MEMOIZE")):
            memo[len(memo) if argument is None else argument] = stack[-1]
        elif name.endswith("GET"):
            stack.append(memo[argument])
        elif name in _CONSTANTS:
            stack.append(_CONSTANTS[name])
        elif name in ("EMPTY_LIST", "EMPTY_DICT"):
            stack.append([] if name == "EMPTY_LIST" else {})
        elif name in _TUPLES or name == "TUPLE":
            stack.append(tuple(popped(_TUPLES.get(name))))
        elif name.startswith("APPEND"):
            values = popped(1 if name == "APPEND" else None)
            stack[-1].extend(values)
        elif name.startswith("SETITEM"):
            values = popped(2 if name == "SETITEM" else None)
            stack[-1].update(zip(values[::2], values[1::2], strict=True))
        elif name == "REDUCE":
            stack[-2:] = [_Call()]
        elif name == "BUILD":
            [stack[-1].state] = popped(1)
        elif argument is None and name != "STOP":
            raise SystemExit(f"{path}: holds more than plain data ({name})")
        elif name not in ("PROTO", "FRAME", "STOP"):
            stack.append(argument)
    return stack[-1].state[-1][0] if is_array else stack[-1]
