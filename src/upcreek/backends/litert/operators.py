"""LiteRT's operators as nodes of our graphs, so that converters can mix them with core operators."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from upcreek.ir import Node, Op, Require, Size, Type, Value
from upcreek.ops import Builder

INT32, FLOAT32 = np.dtype(np.int32), np.dtype(np.float32)


@dataclass(frozen=True)
class Builtin(Op):
    """A member of the schema's `BuiltinOperator`. The converter that adds it says what type it gives."""

    kind: str
    settings: tuple[tuple[str, Any], ...]
    """Fields of its table of options. A string names a member of an enumeration."""
    type: Type = field(repr=False)
    scale: float | None = None
    """What one level of an int8 output stands for."""
    constant_scales: tuple[tuple[int, tuple[float, ...]], ...] = field(default=(), repr=False)
    """For the weights and the bias of an int8 layer, an axis and a scale for each of its entries."""

    @property
    def name(self) -> str:
        return self.kind

    def infer(self, require: Require, *inputs: Value) -> Type:
        return self.type


@dataclass(frozen=True)
class Stop(Op):
    """Fails the run if its operand, an int32[1], is 1 and not 0. Later nodes must be harmless even then."""

    message: str

    has_effect = True

    def infer(self, require: Require, failed: Value) -> list[Type]:
        return []


def emit(g: Builder, kind: str, type_: Type, *inputs: Value, **settings: Any) -> Value:
    return emit_op(g, Builtin(kind, tuple(settings.items()), type_), *inputs)


def emit_op(g: Builder, op: Builtin, *inputs: Value) -> Value:
    node = Node(op, inputs, (Value(*op.type),), g.origins)
    g.nodes.append(node)
    return node.output


def reemit(g: Builder, node: Node, *inputs: Value, **settings: Any) -> Value:
    """A node's `Builtin` again, with other inputs and some settings changed."""
    assert isinstance(node.op, Builtin)
    return emit(g, node.op.kind, node.op.type, *inputs, **dict(node.op.settings) | settings)


def numbers(g: Builder, sizes: Size | Sequence[Size]) -> Value:
    """An operand that holds sizes or axes."""
    return g.sizes(sizes, INT32)


def stop_unless(g: Builder, valid: Value, message: str) -> None:
    failed = g.reshape(g.reduce("max", g.cast(~g.flatten(valid), INT32), keep=True), [1])
    if failed.constant is None or failed.constant.item() > 0:
        g.emit_all(Stop(message), failed)
