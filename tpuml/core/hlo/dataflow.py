"""The operations that a module runs, with calls, loops and tuples seen through."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tpuml.core.errors import InputError
from tpuml.core.hlo.schema import Message

MAX_OPERATIONS = 1_000_000
_MAX_DEPTH = 200
_PASSING = ("opt-barrier", "domain", "add-dependency")


class Operation(NamedTuple):
    """An instruction, once for each place that its computation is called from."""

    instruction: Message
    position: int
    """Among all the module's instructions."""
    shapes: list[Message]
    """Of its operands."""
    sources: list[list[int]]
    """For each operand, the earlier operations that make it."""
    runs: int
    """How often it runs: the product of the enclosing loops' trip counts, where those are constant."""


_Value = int | list["_Value"]
"""An operation, or a tuple."""


def operations(module: Message) -> list[Operation]:
    """A loop's body is there once, and so is each branch of a conditional. Fusions and reducers are not entered."""
    walker = _Walker(module)
    walker.enter(module.entry_computation_id, None, 1, 0)
    return walker.found


def _leaves(value: _Value) -> Iterator[int]:
    if isinstance(value, int):
        yield value
    else:
        for element in value:
            yield from _leaves(element)


class _Walker:
    def __init__(self, module: Message) -> None:
        self.found: list[Operation] = []
        self._computations = {}
        self._visits = 0
        first = 0
        for computation in module.computations:
            self._computations[computation.id] = computation, first
            first += len(computation.instructions)

    def enter(self, identifier: int, arguments: Sequence[_Value] | None, runs: int, depth: int) -> _Value:
        computation, first = self._computations[identifier]
        values: dict[int, _Value] = {}
        shapes: dict[int, Message] = {}
        self._visits += len(computation.instructions)
        if self._visits > MAX_OPERATIONS or depth > _MAX_DEPTH:
            raise InputError(
                f"runs more than {MAX_OPERATIONS:,} operations, or nests over {_MAX_DEPTH} calls; split it"
            )
        for position, instruction in enumerate(computation.instructions, first):
            operands = [values[operand] for operand in instruction.operand_ids]
            value = self._seen_through(instruction, operands, arguments, runs, depth + 1)
            if value is None:
                value = len(self.found)
                sources = [list(_leaves(operand)) for operand in operands]
                self.found.append(
                    Operation(instruction, position, [shapes[i] for i in instruction.operand_ids], sources, runs)
                )
            values[instruction.id] = value
            shapes[instruction.id] = instruction.shape
        return values[computation.root_id]

    def _seen_through(
        self, instruction: Message, operands: list[_Value], arguments: Sequence[_Value] | None, runs: int, depth: int
    ) -> _Value | None:
        opcode = instruction.opcode
        called = instruction.called_computation_ids
        if opcode == "parameter" and arguments and 0 <= instruction.parameter_number < len(arguments):
            return arguments[instruction.parameter_number]
        if opcode == "tuple":
            return operands
        if opcode in (*_PASSING, "get-tuple-element") and operands:
            whole = operands[0]
            index = instruction.tuple_index
            return (
                whole[index]
                if opcode not in _PASSING and isinstance(whole, list) and 0 <= index < len(whole)
                else whole
            )
        if opcode == "call" and called:
            return self.enter(called[0], operands, runs, depth)
        if opcode == "while" and len(called) == 2:
            return self.enter(called[0], operands, min(2**62, runs * self._trips(called[1], operands, depth)), depth)
        if opcode == "conditional" and len(called) == len(operands) - 1:
            before = len(self.found)
            results = []
            for branch, argument in zip(called, operands[1:], strict=True):
                results.append(self.enter(branch, [argument], runs, depth))
            for operation in self.found[before:]:
                operation.sources.append(list(_leaves(operands[0])))
            operands[1:] = results
        return None

    def _trips(self, condition: int, operands: list[_Value], depth: int) -> int:
        """Of a loop that counts from one constant up to another, as `scan` does; or else 1."""
        before = len(self.found)
        test = self.enter(condition, operands, 1, depth)
        bounds = []
        if isinstance(test, int) and self.found[test].instruction.comparison_direction == "LT":
            literals = (self.found[source].instruction.literal for own in self.found[test].sources for source in own)
            bounds = [number for literal in literals for number in (*literal.s32s, *literal.s64s, *literal.u32s)]
        del self.found[before:]
        return max(1, bounds[1] - bounds[0]) if len(bounds) == 2 else 1
