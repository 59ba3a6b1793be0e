"""Graphs as ONNX models.

`converters` rewrite core operators until only ONNX's own are left, and `writer` stores those. Only the writer needs
the onnx package, so a back end that builds on this one can say what it `declines` on any machine.
"""

from __future__ import annotations

from collections.abc import Sequence

from upcreek.backends.onnx.converters import declines, translate
from upcreek.backends.registry import refuse_declined
from upcreek.ir import Graph
from upcreek.passes.fp16 import to_fp16
from upcreek.passes.precision import Policy
from upcreek.passes.qdq import to_qdq
from upcreek.runtime import Options

__all__ = ["declines", "serialize", "translate"]


def serialize(graph: Graph, inputs: Sequence[str], outputs: Sequence[str], options: Options | None = None) -> bytes:
    """A model as a .onnx file, with these distinct names for its inputs and outputs. The graph does not change."""
    from upcreek.backends.onnx.writer import write_model

    refuse_declined((node for node in graph.walk() if not node.op.regions), declines, "ONNX cannot express")
    options = options or Options()
    narrowed = to_qdq(graph.copy(), options.keeps_fp32)
    if options.precision == "fp16":
        to_fp16(narrowed, Policy("fp16", options.keeps_fp32))
    return write_model(translate(narrowed), inputs, outputs).SerializeToString()
