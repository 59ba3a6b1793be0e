"""Turns what an operation stores into the arguments of its definition.

An argument may be stored as an attribute, a tensor or a list of tensors. Its annotation says what the definition sees:

| Annotation | It gets |
|---|---|
| `Tensor` | the tensor without offsets; a stored number becomes a constant |
| `Sequences` | the tensor with its offsets, which may be none |
| `Size`, `list[Size]` | integers that may be symbolic: use this wherever the lowering can |
| `int`, `float`, `bool`, and lists of them | plain numbers; ones that come from inputs are pinned by a guard |
| `Operand` | a plain number where it is constant, or else a scalar tensor |
| `str`, `Literal[...]`, `DType` | text, one of the choices, an element type |
| `Any` | the attribute or the variable's content, as it is |
| any other class | the same, which must be an instance: a `Block`, a tensor array |

Each may be `| None`, and all but numbers may be a `list`.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Any, Literal, Union, get_args, get_origin

import numpy as np

from upcreek.errors import InputError, ModelError, UnsupportedError
from upcreek.formats.paddle.dtypes import dtype_of
from upcreek.formats.paddle.program import Operation, Reference
from upcreek.frontends.common.values import Sequences, Variant
from upcreek.frontends.paddle.inert import is_inert
from upcreek.frontends.paddle.registry import REQUIRED, Parameter, Spelling
from upcreek.ir import DType, Size, Value
from upcreek.limits import MAX_RANK
from upcreek.ops.builder import Operand

if TYPE_CHECKING:
    from upcreek.frontends.paddle.lowering import Lowering

_ABSENT = object()


@dataclass(frozen=True)
class _Variables:
    """The contents of the variables in a slot."""

    contents: list[Any]


def input_slots(operation: Operation, spelling: Spelling) -> dict[str, tuple[str, ...]]:
    """The operation's inputs, with PIR's positions turned into the names of parameters."""
    if not spelling.is_pir:
        return operation.inputs
    operands = spelling.operands
    if operands is None:
        operands = tuple(name for name, item in spelling.definition.parameters.items() if item.is_input)
    names = {str(position): name.rstrip("_") for position, name in enumerate(operands)}
    rest = operands[-1] if operands and operands[-1].startswith("*") else None
    slots: dict[str, tuple[str, ...]] = {}
    for slot, variables in operation.inputs.items():
        name = names.get(slot, rest or f"operand {slot}").lstrip("*")
        slots[name] = slots.get(name, ()) + variables
    return slots


def unknown_settings(operation: Operation, spelling: Spelling) -> Iterator[str]:
    """What the operation sets and its definition does not read. Lite stores its fusions that way."""
    definition = spelling.definition
    known = definition.ignores.union(*(parameter.sources for parameter in definition.parameters.values()))
    yield from (f"the input {slot}" for slot in input_slots(operation, spelling) if slot not in known)
    for name, value in operation.attributes.items():
        if value and name not in known and not is_inert(name):
            yield f"the attribute {name}={value!r:.40}"


def bind(g: Lowering, operation: Operation, spelling: Spelling) -> tuple[dict[str, Any], tuple[Value, ...]]:
    """The arguments by name, and the offsets that the first output shares."""
    slots = input_slots(operation, spelling)
    arguments, offsets = {}, ()
    for name, parameter in spelling.definition.parameters.items():
        stored = _find(g, parameter, slots, operation.attributes)
        if stored is not _ABSENT:
            arguments[name] = _convert(g, stored, parameter.annotation, parameter.sources[0])
        elif parameter.default is REQUIRED:
            arguments[name] = _missing(parameter)
        if name == spelling.definition.offsets and isinstance(stored, _Variables):
            offsets = getattr(stored.contents[0], "offsets", ())
    return arguments, offsets


def _find(g: Lowering, parameter: Parameter, slots: dict[str, tuple[str, ...]], attributes: dict[str, Any]) -> Any:
    for source in parameter.sources:
        if source in slots:
            return _Variables([g.read(name) for name in slots[source]])
    stored = [attributes[source] for source in parameter.sources if source in attributes]
    # Writers leave an empty list in the attributes that they do not use.
    chosen = next((value for value in stored if value != []), stored[0] if stored else _ABSENT)
    return _Variables([g.read(name) for name in chosen.names]) if isinstance(chosen, Reference) else chosen


def _missing(parameter: Parameter) -> Any:
    if NoneType in get_args(parameter.annotation):
        return None
    raise ModelError(f"its {'input' if parameter.is_input else 'attribute'} {parameter.sources[0]} is missing")


def _convert(g: Lowering, stored: Any, annotation: Any, name: str) -> Any:
    optional = get_origin(annotation) in (Union, UnionType) and NoneType in get_args(annotation)
    if optional:
        annotation = Union[tuple(kind for kind in get_args(annotation) if kind is not NoneType)]  # noqa: UP007
    if annotation == DType and optional and stored in (-1, "undefined", "Undefined(ALL_DTYPE)", ""):
        return None
    if annotation == list[Operand] and isinstance(stored, _Variables):
        stored = _Variables([element for content in stored.contents for element in _elements(g, content)])
    if get_origin(annotation) is list:
        return _items(g, stored, get_args(annotation)[0], name)
    if annotation is Any and not isinstance(stored, _Variables):
        return stored
    if annotation is Value and isinstance(stored, list):
        return g.constant(stored)
    items = _items(g, stored, annotation, name)
    if not items and optional:
        return None
    if len(items) != 1:
        raise ModelError(f"{name} must be one value, not {len(items)}")
    return items[0]


def _elements(g: Lowering, content: Any) -> list[Any]:
    """A small tensor that is not constant, as one tensor for each element."""
    if not isinstance(content, Sequences) or content.data.constant is not None:
        return [content]
    count = g.pin(content.data.size)
    g.require(count <= MAX_RANK, "a tensor of {} elements is too large to give one for each axis", count)
    return [Sequences(part) for part in g.split(g.reshape(content.data, [count]), 0, [1] * count)]


def _items(g: Lowering, stored: Any, kind: Any, name: str) -> list[Any]:
    if isinstance(stored, _Variables):
        return [item for content in stored.contents for item in _from_variable(g, content, kind, name)]
    return [_from_attribute(g, item, kind, name) for item in (stored if isinstance(stored, list) else [stored])]


def _from_variable(g: Lowering, content: Any, kind: Any, name: str) -> list[Any]:
    if kind is Any or (isinstance(kind, type) and isinstance(content, kind)):
        return [content]
    if isinstance(content, Sequences):
        tensor = content.data
        if kind is Value:
            return [tensor]
        if kind == Size:
            return g.sizes_of(tensor)
        if kind in (int, float, bool):
            numbers = g.pin_elements(tensor)
            if kind is int and not np.isfinite(numbers).all():
                error = InputError if tensor.constant is None else ModelError
                raise error(f"{name} must hold whole numbers, not {numbers.tolist()!r:.40}")
            return [kind(number) for number in numbers.flat]
        if kind == Operand:
            return [g.reshape(tensor, ())] if tensor.constant is None else tensor.constant.ravel().tolist()
    if isinstance(content, Variant):
        raise UnsupportedError(f"the rank or type of {name} depends on the branch that a run takes")
    raise ModelError(f"{name} holds the wrong kind of variable")


def _from_attribute(g: Lowering, item: Any, kind: Any, name: str) -> Any:
    if kind is Any:
        return item
    if get_origin(kind) is Literal:
        if item not in get_args(kind):
            raise UnsupportedError(f"{name} is {item!r}, not one of {', '.join(map(repr, get_args(kind)))}")
        return item
    if kind == DType and isinstance(item, int | str):
        return g.precision.held_as(dtype_of(item))
    if isinstance(item, int | float):
        if kind in (float, bool):
            return kind(item)
        if kind in (int, Size) and np.isfinite(item) and item == int(item):
            return int(item)
        if kind in (Operand, Value):
            return g.constant(item) if kind is Value else item
    elif isinstance(item, complex):
        if kind == Operand:
            return item
        if item.imag:
            raise UnsupportedError(f"{name} is {item}, but only real numbers are supported")
        return _from_attribute(g, item.real, kind, name)
    elif isinstance(kind, type) and isinstance(item, kind):
        return item
    raise ModelError(f"{name} cannot be {item!r:.40}")
