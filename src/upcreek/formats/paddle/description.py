"""From a program description to a Program.

ProgramDesc and Lite's two encodings store the same tree. Their decoders all give its fields the names in `protos`,
so this one module reads the three.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from upcreek.errors import ModelError, UnsupportedError
from upcreek.formats.paddle.dtypes import declared_dtype, declared_narrow_float
from upcreek.formats.paddle.program import Block, Operation, Program, Reference, Variable, Version
from upcreek.formats.paddle.weights import MAX_LEVELS
from upcreek.limits import NESTING

TENSOR, TENSOR_ARRAY = 7, 13
# Kinds of variable that are saved among the weights, in records of their own design.
_UNREADABLE_KINDS = {8: "a table of selected rows", 27: "a vocabulary", 30: "a sparse tensor", 31: "a sparse tensor"}

# The field that holds an attribute's value, by the number of its type.
ATTRIBUTE_FIELDS = (
    *("int", "float", "string", "ints", "floats", "strings", "bool", "bools", "block", "long", "blocks", "longs"),
    *("doubles", "variable", "variables", "double", "scalar", "scalars"),
)


def text(stored: bytes) -> str:
    return stored.decode(errors="replace")


def declared_shape(sizes: Sequence[int]) -> tuple[int | None, ...]:
    return tuple([size if size >= 0 else None for size in sizes])


def to_program(
    description: Any, path: Path, format: Literal["ProgramDesc", "Lite"], format_version: int | None = None
) -> tuple[Program, dict[str, Variable]]:
    """The program, still without weights, and the declarations of the weights that were saved with it."""
    if not description.blocks:
        raise ModelError("it holds no program: the file is damaged or is not a Paddle model")
    nester = _Nester(description.blocks, shapes_are_optional=format == "Lite")
    block = nester.block(0, depth=0)
    inputs = {variable.name: variable for variable in _detach(block, "feed")}
    outputs = [(variable.name, variable) for variable in _detach(block, "fetch")]
    program = Program(path, format, format_version, _release(description.version.number), block, inputs, outputs, {})

    # Blocks that no operation uses still have their weights saved.
    saved: dict[str, Variable] = {}
    for variables in nester.variables:
        for name, variable in variables.items():
            if variable.persistable and variable.kind == "tensor":
                saved.setdefault(name, variable)
    return program, saved


def _release(number: int) -> Version:
    number = max(number, 0)
    return number // 1_000_000, number // 1000 % 1000, number % 1000


def _detach(block: Block, role: Literal["feed", "fetch"]) -> list[Variable]:
    """Remove the feeds or the fetches from a block, and give their variables in order."""
    columns = {}
    for operation in block.operations:
        if operation.type == role:
            names = operation.outputs.get("Out") if role == "feed" else operation.inputs.get("X")
            column = operation.attributes.get("col")
            if not names or len(names) != 1 or not isinstance(column, int):
                raise ModelError(f"damaged: a {role} operation needs one variable and a whole number `col`")
            columns[column] = block.variables.get(names[0], Variable(names[0]))
    block.operations = [operation for operation in block.operations if operation.type != role]
    return [columns[column] for column in sorted(columns)]


class _Nester:
    """Turns the flat list of blocks, which refer to each other by index, into a tree."""

    def __init__(self, blocks: Sequence[Any], shapes_are_optional: bool) -> None:
        self._blocks = blocks
        self._used: set[int] = set()
        self.variables: list[dict[str, Variable]] = []
        for block in blocks:
            variables = (_variable(stored, shapes_are_optional) for stored in block.variables)
            self.variables.append({variable.name: variable for variable in variables})

    def block(self, index: int, depth: int) -> Block:
        if not 0 <= index < len(self._blocks):
            raise ModelError(f"damaged: an operation refers to block {index}, but there are {len(self._blocks)}")
        if index in self._used:
            raise ModelError(f"damaged: block {index} contains itself or belongs to two operations")
        NESTING.check(depth)
        self._used.add(index)
        operations = [self._operation(stored, depth) for stored in self._blocks[index].operations]
        return Block(operations, self.variables[index])

    def _operation(self, stored: Any, depth: int) -> Operation:
        attributes = {}
        for attribute in stored.attributes:
            name = text(attribute.name)
            # The Python traceback that made the operation means nothing, and is often most of the file.
            if name != "op_callstack":
                attributes[name] = self._attribute(name, attribute, depth)
        return Operation(text(stored.type), _slots(stored.inputs), _slots(stored.outputs), attributes)

    def _attribute(self, name: str, stored: Any, depth: int) -> Any:
        number = stored.type
        field = ATTRIBUTE_FIELDS[number] if 0 <= number < len(ATTRIBUTE_FIELDS) else "unknown"
        value: Any = getattr(stored, field, None)
        if value is None:
            raise ModelError(f"damaged: the attribute {name!r} has the unknown type {number}")
        # Lite keeps the index of a block as a plain integer.
        if field == "block" or (field == "int" and name == "sub_block"):
            return self.block(value, depth + 1)
        match field:
            case "int" | "long" | "bool" | "float" | "double":
                return value
            case "string":
                return text(value)
            case "strings":
                return [text(item) for item in value]
            case "blocks":
                return [self.block(index, depth + 1) for index in value]
            case "variable":
                return Reference((text(value),))
            case "variables":
                return Reference(tuple(map(text, value)))
            case "scalar":
                return _scalar(value)
            case "scalars":
                return [_scalar(item) for item in value]
        return value[:]


def _slots(slots: Sequence[Any]) -> dict[str, tuple[str, ...]]:
    return {text(slot.name): names for slot in slots if (names := tuple(map(text, slot.variables[:])))}


def _scalar(stored: Any) -> complex:
    values = {
        1: stored.bool,
        2: stored.long,
        3: stored.double,
        4: complex(stored.complex.real, stored.complex.imaginary),
    }
    if stored.type not in values:
        raise ModelError(f"damaged: a scalar attribute has the unknown type {stored.type}")
    return values[stored.type]


def _variable(stored: Any, shapes_are_optional: bool) -> Variable:
    name, type_, persistable = text(stored.name), stored.type, stored.persistable
    kind = type_.kind
    if persistable and kind in _UNREADABLE_KINDS:
        raise UnsupportedError(f"the weight {name!r} is {_UNREADABLE_KINDS[kind]}; only dense weights are supported")
    if kind not in (TENSOR, TENSOR_ARRAY):
        return Variable(name, "other", persistable=persistable)
    dense = type_.dense if kind == TENSOR else type_.array
    tensor = dense.tensor
    dtype = declared_dtype(tensor.dtype)
    shape: tuple[int | None, ...] | None = declared_shape(tensor.shape[:])
    # Where Lite did not record a shape and type, their empty fields would read as a scalar of type 0, bool.
    if shapes_are_optional and not shape:
        dtype, shape = (dtype if tensor.dtype else None), None
    levels = min(max(dense.levels, 0), MAX_LEVELS)
    narrow_float = declared_narrow_float(tensor.dtype)
    return Variable(
        name, "tensor" if kind == TENSOR else "tensor_array", dtype, shape, levels, persistable, narrow_float
    )
