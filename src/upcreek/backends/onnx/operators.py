"""ONNX's operators as nodes of our graphs, so that converters can mix them with core operators."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from upcreek.ir import Graph, Node, Op, Require, Size, Symbol, Type, Value
from upcreek.ops import Builder
from upcreek.ops.captures import enclose
from upcreek.ops.indexing import INT64

OPSET = 18


@dataclass(frozen=True)
class Onnx(Op):
    """One operator of `OPSET`. The converter that adds it says what types it gives."""

    kind: str
    settings: tuple[tuple[str, Any], ...]
    types: tuple[Type, ...] = field(repr=False)
    absent: tuple[int, ...] = ()
    """The positions of optional inputs that are left out."""
    fresh: tuple[Symbol, ...] = ()

    folds = False

    @property
    def defines(self) -> tuple[Symbol, ...]:
        return self.fresh

    def infer(self, require: Require, *inputs: Value) -> list[Type]:
        return list(self.types)


def emit_all(
    g: Builder, kind: str, types: Sequence[Type], *inputs: Value | None, fresh: tuple[Symbol, ...] = (), **settings: Any
) -> tuple[Value, ...]:
    """Add an ONNX operator. None is an input that is left out, and a list among the settings is a tuple."""
    absent = tuple(position for position, value in enumerate(inputs) if value is None)
    op = Onnx(kind, tuple(settings.items()), tuple(types), absent, fresh)
    node = Node(op, tuple(filter(None, inputs)), tuple(Value(*type_) for type_ in types), g.origins)
    g.nodes.append(node)
    return node.outputs


def emit(g: Builder, kind: str, type_: Type, *inputs: Value | None, **settings: Any) -> Value:
    return emit_all(g, kind, [type_], *inputs, **settings)[0]


def is_onnx(node: Node, *kinds: str) -> bool:
    return isinstance(node.op, Onnx) and node.op.kind in kinds


@dataclass(frozen=True)
class History(Op):
    """A loop of `trips` (at least one) that gives what each carried value was after every trip: [trips, ...].

    Inputs: the carried values, then the captures. The body takes the trip's number before them.
    """

    trips: Size
    body: Graph

    def infer(self, require: Require, *inputs: Value) -> list[Type]:
        return [Type(value.dtype, (self.trips, *value.shape)) for value in inputs[: len(self.body.outputs)]]


def history(g: Builder, trips: Size, starts: Sequence[Value], step: Callable[..., Sequence[Value]]) -> Sequence[Value]:
    """Add a `History` of `step(trip, *carried)`, which may use any value around it."""
    inputs = (Value(INT64, ()), *(Value(*start.type) for start in starts))
    with g.nested() as nodes:
        body = Graph(inputs, nodes, tuple(step(*inputs)))
    captures = enclose(body)
    return g.emit_all(History(trips, body), *starts, *captures)
