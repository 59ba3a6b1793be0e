"""From core operators to ONNX's, kept to what both ONNX Runtime and OpenVINO run."""

from __future__ import annotations

from upcreek.backends.onnx.converters import elementwise  # noqa: F401 (its widening of types must be tried first)
from upcreek.backends.onnx.converters.table import TABLE
from upcreek.ir import Graph
from upcreek.passes.rewrite import rewrite

declines = TABLE.declines


def translate(graph: Graph) -> Graph:
    """Rewrite, in place, a graph of which no node is declined."""
    return rewrite(rewrite(graph, TABLE.rewrite_rules), TABLE.converter_rules)
