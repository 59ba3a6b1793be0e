"""Graphs of operators. Each value is assigned once, and nodes stand in an order in which they can run."""

from __future__ import annotations

import weakref
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from upcreek.ir.arithmetic import Arithmetic
from upcreek.ir.printer import show
from upcreek.ir.sizes import Shape, Size, Symbol, as_symbol, prod, symbols_of

if TYPE_CHECKING:
    from upcreek.ir.op import Op

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]


class Type(NamedTuple):
    dtype: DType
    shape: Shape


class Value(Arithmetic):
    """A tensor: an input of a graph, an output of a node, or a constant, which any graph may use."""

    __slots__ = ("_producer", "constant", "dtype", "name", "shape")

    def __init__(self, dtype: DType, shape: Shape, *, name: str = "", constant: Array | None = None) -> None:
        self.dtype, self.shape, self.name, self.constant = dtype, shape, name, constant
        self._producer: weakref.ref[Node] | None = None

    @property
    def producer(self) -> Node | None:
        """The node that computes it. The reference is weak: a cycle would keep a dropped graph's weights in memory."""
        return self._producer() if self._producer else None

    @property
    def type(self) -> Type:
        return Type(self.dtype, self.shape)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Size:
        """The number of elements."""
        return prod(self.shape)

    @property
    def known(self) -> Array | None:
        """The elements, if lowering knows them: as numbers, or as an object array of symbolic sizes."""
        return producer.op.known if (producer := self.producer) else self.constant

    def __reduce__(self) -> tuple[Any, ...]:
        return Value, (self.dtype, self.shape), (None, {"name": self.name, "constant": self.constant})

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


@dataclass(eq=False)
class Node:
    op: Op
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    origins: tuple[str, ...] = ()
    """The source operators that this node came from, for messages and profiles."""

    def __post_init__(self) -> None:
        for output in self.outputs:
            output._producer = weakref.ref(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Node, (self.op, self.inputs, self.outputs, self.origins)

    @property
    def output(self) -> Value:
        (only,) = self.outputs
        return only

    @property
    def origin(self) -> str:
        return self.origins[0] if self.origins else self.op.name

    @cached_property
    def needs(self) -> frozenset[Symbol]:
        """The symbols that must have values before this node runs."""
        shapes = symbols_of(size for value in (*self.inputs, *self.outputs) for size in value.shape)
        inner = (region.free_symbols for region in self.op.regions)
        return shapes.union(self.op.symbols, *inner).difference(self.op.defines)


@dataclass(eq=False)
class Graph:
    """A model, a partition of one, or a region of a `while` or an `if`.

    A region sees the symbols of the graphs around it, but their values only through its own inputs.
    """

    inputs: tuple[Value, ...]
    nodes: list[Node]
    outputs: tuple[Value, ...]
    defines: tuple[Symbol, ...] = ()
    """Symbols that take their values from the shapes of the inputs, each time that the graph runs."""
    exports: frozenset[Symbol] = frozenset()
    """Symbols that its nodes define and later partitions need, whether or not its outputs do."""

    @staticmethod
    def of(node: Node) -> Graph:
        """One node alone, which the graph shares with its own."""
        return Graph(tuple({x: None for x in node.inputs if x.constant is None}), [node], node.outputs)

    def walk(self) -> Iterator[Node]:
        """Every node, those of regions too."""
        for node in self.nodes:
            yield node
            for region in node.op.regions:
                yield from region.walk()

    def uses(self) -> Counter[Value]:
        """How often each value is an input of a node, or an output of the graph."""
        return Counter([*(value for node in self.nodes for value in node.inputs), *self.outputs])

    @property
    def output_symbols(self) -> frozenset[Symbol]:
        """The symbols that are needed once the graph has run."""
        return symbols_of(size for value in self.outputs for size in value.shape) | self.exports

    @property
    def free_symbols(self) -> frozenset[Symbol]:
        """The symbols that this graph takes from its surroundings."""
        borders = symbols_of(size for value in (*self.inputs, *self.outputs) for size in value.shape)
        needed = borders.union(*(node.needs for node in self.nodes))
        return needed.difference(self.defines, *(node.op.defines for node in self.nodes))

    def copy(self) -> Graph:
        """A graph with new nodes and values but the same constants and symbols, for a pass to change."""
        copies = {value: Value(*value.type, name=value.name) for value in self.inputs}
        nodes = []
        for node in self.nodes:
            copies.update((value, Value(*value.type, name=value.name)) for value in node.outputs)
            inputs, outputs = (tuple(copies.get(v, v) for v in values) for values in (node.inputs, node.outputs))
            nodes.append(Node(node.op.map_regions(Graph.copy), inputs, outputs, node.origins))
        inputs, outputs = (tuple(copies.get(v, v) for v in values) for values in (self.inputs, self.outputs))
        return Graph(inputs, nodes, outputs, self.defines, self.exports)

    def __str__(self) -> str:
        return show(self)


def lone_symbols(*values: Value) -> tuple[Symbol, ...]:
    """The symbols that stand alone as sizes of these values."""
    return tuple(dict.fromkeys(found for value in values for size in value.shape if (found := as_symbol(size))))
