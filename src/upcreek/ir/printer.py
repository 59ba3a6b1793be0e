"""Graphs as text.

>>> print(graph)
graph(%x: float32[batch, 4]):
  %0: float32[batch, 4] = maximum(%x, 0.0)  # relu
  return %0
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from upcreek.ir.graph import Graph, Value


def show(graph: Graph) -> str:
    return "\n".join(_Printer().lines(graph, "graph"))


class _Printer:
    def __init__(self) -> None:
        self.names: dict[Value, str] = {}
        self.count = 0

    def declare(self, values: Sequence[Value]) -> str:
        for value in values:
            self.names[value] = f"%{value.name or self.count}"
            self.count += not value.name
        return ", ".join(f"{self.names[value]}: {value}" for value in values)

    def use(self, value: Value) -> str:
        if value.constant is None:
            return self.names.get(value, "%undefined")
        return str(value.constant) if value.rank == 0 else f"constant {value}"

    def lines(self, graph: Graph, title: str) -> Iterator[str]:
        yield f"{title}({self.declare(graph.inputs)}):"
        for node in graph.nodes:
            arguments = [self.use(value) for value in node.inputs]
            regions = {name: item for name, item in node.op.attributes.items() if isinstance(item, type(graph))}
            for item in fields(node.op):
                value = getattr(node.op, item.name)
                if item.repr and item.name not in regions and value is not item.default:
                    arguments.append(f"{item.name}={_attribute(value)}")
            results = f"{self.declare(node.outputs)} = " if node.outputs else ""
            comment = f"  # {', '.join(node.origins)}" if node.origins else ""
            yield f"  {results}{node.op.name}({', '.join(arguments)}){comment}"
            for name, region in regions.items():
                yield from ("    " + line for line in self.lines(region, name))
        yield f"  return {', '.join(map(self.use, graph.outputs))}"


def _attribute(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_attribute, value))}]"
    return str(value) if isinstance(value, np.dtype) else getattr(value, "__name__", repr(value))
