"""From core operators to TensorRT's layers, with only those calls that TensorRT 10, 11 and TensorRT-RTX share."""

from __future__ import annotations

from collections.abc import Sequence

from upcreek import ops
from upcreek.backends.tensorrt.converters import (  # noqa: F401 (they fill the tables)
    control,
    elementwise,
    image,
    movement,
    reduction,
    sequences,
)
from upcreek.backends.tensorrt.converters.table import CONVERTERS, LIMITS, REWRITES, write
from upcreek.backends.tensorrt.library import Library
from upcreek.backends.tensorrt.network import TYPES, Network
from upcreek.backends.tensorrt.precision import halve
from upcreek.backends.tensorrt.safeguards import safeguard
from upcreek.ir import Graph, Node
from upcreek.passes.rewrite import rewrite
from upcreek.runtime import Options
from upcreek.runtime.contract import is_named

FAULT = "upcreek.fault"
"""The last output of a network that checks its data. See `Network.fault`."""

_MOST_AXES = 8
_ABSENT = {
    ops.Opaque: "it is computed by NumPy",
    ops.ReadSizes: "only the host reads sizes from a tensor",
    ops.NonMaxSuppression: "TensorRT's own suppression ranks and orders boxes by other rules",
}


def declines(node: Node, library: Library | None) -> str | None:
    """Why TensorRT cannot express the node, or one in its regions. With no library, it answers for TensorRT itself."""
    op, values = node.op, (*node.inputs, *node.outputs)
    if type(op) not in CONVERTERS and type(op) not in REWRITES:
        return _ABSENT.get(type(op), f"TensorRT has no layer for {op.name}")
    for value in values:
        # Bytes serve only to bring an image in.
        is_pixels = isinstance(op, ops.Cast) and value.producer is None and node.output.dtype.kind == "f"
        if value.dtype.name not in TYPES or (value.dtype.name == "uint8" and not is_pixels):
            return f"TensorRT does not compute in {value.dtype}"
    most = _MOST_AXES - isinstance(op, ops.image.Resampling | ops.SearchSorted | ops.Scatter)  # these add one
    if any(value.rank > most for value in values):
        return f"it has more than {most} axes"
    if isinstance(op, ops.NonZero) and library and library.is_rtx:
        return f"{library} builds no layer whose size depends on data"
    if type(op) in LIMITS and (reason := LIMITS[type(op)](op, node)):
        return reason
    inner = (part for region in op.regions for part in region.nodes)
    return next((f"in {part.origin}, {reason}" for part in inner if (reason := declines(part, library))), None)


def convert(library: Library, graph: Graph, inputs: Sequence[str], outputs: Sequence[str], options: Options) -> Network:
    """The network of a graph of which no node is declined, with these names at its borders. The graph changes."""
    graph = rewrite(safeguard(graph), REWRITES)
    if options.precision == "fp16":
        halve(graph, lambda node: is_named(node, options.keep_fp32))
    with library.trying("make a network"):
        n = Network(library)
        tensors = [n.input(name, *value.type) for name, value in zip(inputs, graph.inputs, strict=True)]
        for name, tensor in zip(outputs, write(n, graph, tensors), strict=True):
            n.output(name, tensor)
        if n.fault is not None:
            n.output(FAULT, n.fault)
    return n
