"""From core operators to TensorRT's layers, with only those calls that TensorRT 10, 11 and TensorRT-RTX share."""

from __future__ import annotations

from collections.abc import Sequence

from upcreek import ops
from upcreek.backends.tensorrt.converters import elementwise  # noqa: F401 (its widening of types must be tried first)
from upcreek.backends.tensorrt.converters.table import TABLE, write
from upcreek.backends.tensorrt.library import Library
from upcreek.backends.tensorrt.network import Network
from upcreek.backends.tensorrt.safeguards import safeguard
from upcreek.ir import Graph, Node
from upcreek.passes.fp16 import to_fp16
from upcreek.passes.precision import Policy
from upcreek.passes.qdq import to_qdq
from upcreek.passes.rewrite import rewrite
from upcreek.runtime import Options

FAULT = "upcreek.fault"
"""The last output of a network that checks its data. See `Network.fault`."""


def declines(node: Node, library: Library | None) -> str | None:
    """With no library, it answers for TensorRT 10 and 11, which take more than TensorRT-RTX."""

    def has_size_from_data(part: Node) -> str | None:
        return f"{library} builds no layer whose size depends on data" if isinstance(part.op, ops.NonZero) else None

    return TABLE.declines(node, unless=[has_size_from_data] if library and library.is_rtx else [])


def convert(library: Library, graph: Graph, inputs: Sequence[str], outputs: Sequence[str], options: Options) -> Network:
    """The network of a graph of which no node is declined, with these input and output names. The graph changes."""
    # Common subexpressions are merged first, so that the rules count a value's uses as TensorRT's builder will.
    graph = rewrite(to_qdq(safeguard(graph), options.keeps_fp32), {})
    graph = rewrite(graph, TABLE.rewrite_rules)
    if options.precision == "fp16":
        to_fp16(graph, Policy("fp16", options.keeps_fp32))
    with library.trying("make a network"):
        n = Network(library)
        tensors = [n.input(name, *value.type) for name, value in zip(inputs, graph.inputs, strict=True)]
        for name, tensor in zip(outputs, write(n, graph, tensors), strict=True):
            n.output(name, tensor)
        if n.fault is not None:
            n.output(FAULT, n.fault)
    return n
