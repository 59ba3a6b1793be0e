"""The table of converters, which is also the answer to what the back end supports."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from upcreek.ir import Node, Op, Value
from upcreek.passes.fusion import Formula, Fused
from upcreek.runtime.views import View

if TYPE_CHECKING:
    from upcreek.backends.cpu.emitter import Emitter

Function = TypeVar("Function", bound=Callable[..., View | Sequence[View]])
Objection = Callable[[Node], str | None]

_DTYPES = frozenset(["bool", "int8", "uint8", "int16", "int32", "int64", "float32", "float64"])


@dataclass(frozen=True)
class Finish:
    """What is still to be done to an operator's result: a formula of it and of `operands`, which gives `output`."""

    formula: Formula
    operands: Sequence[Value]
    output: Value


@dataclass(frozen=True)
class Converter:
    function: Callable[..., View | Sequence[View]]
    objections: Sequence[Objection]
    takes_epilogue: bool

    def convert(self, e: Emitter, node: Node) -> View | Sequence[View]:
        if not self.takes_epilogue:
            return self.function(e, node.op, node)
        return self.function(e, *take_apart(node))


def take_apart(node: Node) -> tuple[Op, Sequence[Value], Finish]:
    """The operator of a node with one output, its inputs, and what is done to its result."""
    if isinstance(op := node.op, Fused) and op.anchor:
        return op.anchor, node.inputs[: op.arity], Finish(op.formula, node.inputs[op.arity :], node.output)
    return op, node.inputs, Finish(Formula.identity(node.output.dtype), (), node.output)


_converters: dict[type[Op], Converter] = {}


def converts(
    *ops: type[Op], unless: Sequence[Objection] = (), takes_epilogue: bool = False
) -> Callable[[Function], Function]:
    """Register `function(e, op, node)`, which gives a view of each output. Each of `unless` may decline a node.

    With `takes_epilogue` it is `function(e, op, inputs, finish)`, and applies the elementwise operators after it.
    """

    def register(function: Function) -> Function:
        _converters.update(dict.fromkeys(ops, Converter(function, unless, takes_epilogue)))
        return function

    return register


@cache
def converters() -> Mapping[type[Op], Converter]:
    package: Any = importlib.import_module(__package__)
    for module in pkgutil.iter_modules(package.__path__, f"{__package__}."):
        importlib.import_module(module.name)
    return _converters


def converter_for(op: Op) -> Converter:
    return converters()[type(op.anchor if isinstance(op, Fused) and op.anchor else op)]


def takes_epilogue(node: Node) -> bool:
    return not isinstance(node.op, Fused) and converter_for(node.op).takes_epilogue


def declines(node: Node) -> str | None:
    if type(node.op) not in converters():
        return f"it has no kernel for {node.op.name}"
    for value in (*node.inputs, *node.outputs):
        if value.dtype.name not in _DTYPES:
            return f"it has no kernels for {value.dtype}"
    for region in node.op.regions:
        for inner in region.nodes:
            if reason := declines(inner):
                return f"{reason} ({inner.origin}, inside it)"
    return next(filter(None, (objection(node) for objection in converter_for(node.op).objections)), None)


def not_float32(node: Node) -> str | None:
    dtype = node.inputs[0].dtype
    return None if dtype == "float32" else f"its {node.op.name} takes float32, not {dtype}"
