"""A table of converters, which is also the answer to what a back end supports."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from upcreek.ir import Node, Op, Value
from upcreek.passes.fusion import Fused, ScalarExpression
from upcreek.runtime.views import View

Function = TypeVar("Function", bound=Callable[..., View | Sequence[View]])
Objection = Callable[[Node], str | None]


@dataclass(frozen=True)
class PostOps:
    """What is still to be done to an operator's result: an expression of it and of `operands`, which gives `output`."""

    expression: ScalarExpression
    operands: Sequence[Value]
    output: Value


@dataclass(frozen=True)
class Converter:
    function: Callable[..., View | Sequence[View]]
    objections: Sequence[Objection]
    takes_epilogue: bool

    def convert(self, e: Any, node: Node) -> View | Sequence[View]:
        if not self.takes_epilogue:
            return self.function(e, node.op, node)
        return self.function(e, *take_apart(node))


def take_apart(node: Node) -> tuple[Op, Sequence[Value], PostOps]:
    """The operator of a node with one output, its inputs, and what is done to its result."""
    if isinstance(op := node.op, Fused) and op.anchor:
        return op.anchor, node.inputs[: op.arity], PostOps(op.expression, node.inputs[op.arity :], node.output)
    return op, node.inputs, PostOps(ScalarExpression.identity(node.output.dtype), (), node.output)


class Table:
    """The converters that the modules of a package register, for elements of some types."""

    def __init__(self, package: str, dtypes: Collection[str]) -> None:
        self._package, self._dtypes = package, frozenset(map(np.dtype, dtypes))
        self._registered: dict[type[Op], Converter] = {}

    def converts(
        self, *ops: type[Op], unless: Sequence[Objection] = (), takes_epilogue: bool = False
    ) -> Callable[[Function], Function]:
        """Register `function(e, op, node)`, which gives a view of each output. Each of `unless` may decline a node.

        With `takes_epilogue` it is `function(e, op, inputs, post_ops)`, and applies the elementwise operators after it.
        """

        def register(function: Function) -> Function:
            self._registered.update(dict.fromkeys(ops, Converter(function, unless, takes_epilogue)))
            return function

        return register

    @cached_property
    def converters(self) -> Mapping[type[Op], Converter]:
        for module in pkgutil.iter_modules(importlib.import_module(self._package).__path__, f"{self._package}."):
            importlib.import_module(module.name)
        return self._registered

    def converter_for(self, op: Op) -> Converter:
        return self.converters[type(op.anchor if isinstance(op, Fused) and op.anchor else op)]

    def takes_epilogue(self, node: Node) -> bool:
        return not isinstance(node.op, Fused) and self.converter_for(node.op).takes_epilogue

    def declines(self, node: Node) -> str | None:
        if type(node.op) not in self.converters:
            return f"it has no kernel for {node.op.name}"
        for value in (*node.inputs, *node.outputs):
            if value.dtype not in self._dtypes:
                return f"it has no kernels for {value.dtype}"
        for region in node.op.regions:
            for inner in region.nodes:
                if reason := self.declines(inner):
                    return f"{reason} ({inner.origin}, inside it)"
        return next(filter(None, (objection(node) for objection in self.converter_for(node.op).objections)), None)


def not_float32(node: Node) -> str | None:
    dtype = node.inputs[0].dtype
    return None if dtype == "float32" else f"its {node.op.name} takes float32, not {dtype}"
