"""The converter table of `tensorrt`. `rewrites` turn core operators into simpler ones, and `converts` add layers.

A converter gets a `Network`, and gives a tensor or a list of them.
"""

from __future__ import annotations

from collections.abc import Sequence

from upcreek import ops
from upcreek.backends.registry import ConverterTable
from upcreek.backends.tensorrt.network import TYPES, Network, Tensor
from upcreek.ir import Graph, Node

_MOST_AXES = 8
_MISSING = {
    ops.ReadSizes: "only the host reads sizes from a tensor",
    ops.NonMaxSuppression: "TensorRT's own NMS ranks and orders boxes by other rules",
}


def _unsupported_dtype(node: Node) -> str | None:
    for value in (*node.inputs, *node.outputs):
        # TensorRT takes uint8 only as an input that is cast to floats.
        casts_image = isinstance(node.op, ops.Cast) and value.producer is None and node.output.dtype.kind == "f"
        if value.dtype.name not in TYPES or (value.dtype.name == "uint8" and not casts_image):
            return f"TensorRT does not compute in {value.dtype}"
    return None


def _too_many_axes(node: Node) -> str | None:
    adds_axis = isinstance(node.op, ops.image.Resampling | ops.SearchSorted | ops.Scatter)  # when it is decomposed
    most = _MOST_AXES - adds_axis
    return f"it has more than {most} axes" if any(x.rank > most for x in (*node.inputs, *node.outputs)) else None


TABLE = ConverterTable(__package__, unless=[_unsupported_dtype, _too_many_axes], missing=_MISSING)
converts, rewrites = TABLE.converts, TABLE.rewrites


def write(n: Network, graph: Graph, inputs: Sequence[Tensor]) -> list[Tensor]:
    """Add the layers of a rewritten graph, and give its outputs."""
    n.bind(graph.inputs, inputs)
    for node in graph.nodes:
        n.origin = node.origin
        results = TABLE.convert(n, node)
        n.bind(node.outputs, results if isinstance(results, list) else [results])
    return [n[value] for value in graph.outputs]
