"""An ONNX model as it is stored, in plain Python."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from upcreek.formats.original import Original


class Declared(NamedTuple):
    """An input or an output. None means that the file does not say."""

    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[int | str | None, ...] | None
    """A size that is not fixed may have a name."""


Expansion: TypeAlias = Callable[[Sequence[Declared | None]], "Graph"]
"""Gives the body of a function, for the types of its inputs. One that is left out is None."""


@dataclass(eq=False)
class Node:
    type: str
    """With its domain, unless that is ONNX's own: `com.microsoft.QLinearAdd`."""
    inputs: list[str]
    outputs: list[str]
    """An empty name is an input or an output that is left out."""
    name: str = ""
    version: int | None = None
    """The opset that last changed the operator, or None if the onnx package does not know it."""
    attributes: dict[str, Any] = field(default_factory=dict)
    """With the defaults."""
    changed: list[str] = field(default_factory=list)
    """The attributes that differ from their defaults."""
    expand: Expansion | None = None
    """Set if ONNX defines the operator as a function."""

    @property
    def graphs(self) -> list[Graph]:
        return [value for value in self.attributes.values() if isinstance(value, Graph)]


@dataclass(eq=False)
class Graph:
    inputs: list[Declared]
    outputs: list[Declared]
    weights: dict[str, NDArray[Any]]
    nodes: list[Node]
    """In an order in which they can run."""

    def walk(self) -> Iterator[Node]:
        """Every node, those of subgraphs too."""
        for node in self.nodes:
            yield node
            for graph in node.graphs:
                yield from graph.walk()


@dataclass(eq=False)
class OnnxModel:
    path: Path
    graph: Graph
    opset: int
    metadata: dict[str, str]
    header: dict[str, Any]
    """What else it says of itself, under the names that ONNX Runtime gives those facts."""
    original: Original
    """Its weights are the files of external data by their locations, if there are any."""
