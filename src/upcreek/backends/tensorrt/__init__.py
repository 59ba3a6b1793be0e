"""The `tensorrt` back end, for TensorRT 10, 11 and TensorRT-RTX.

graph ─converters─▶ network ─building─▶ serialized engine ─engine─▶ results

Each partition has one network, and an engine for each optimisation profile that its inputs need.
"""

from __future__ import annotations

from collections.abc import Sequence

from upcreek.backends.nvidia import open_gpu
from upcreek.backends.registry import refuse_declined
from upcreek.backends.tensorrt.building import build
from upcreek.backends.tensorrt.converters import convert, declines
from upcreek.backends.tensorrt.executable import PartitionExecutable
from upcreek.backends.tensorrt.library import Library, open_library
from upcreek.errors import InputError
from upcreek.ir import Graph, Node
from upcreek.ops import Check
from upcreek.passes.precision import Choice, Policy
from upcreek.passes.quantized import quantized_layers
from upcreek.runtime import Backend, Executable, Options
from upcreek.runtime.profiles import Range, given_ranges, profile_for

__all__ = ["TensorRTBackend", "serialize"]


class TensorRTBackend(Backend):
    name = "tensorrt"
    precisions = ("fp32", "fp16")
    smallest_segment = 3

    _library: Library | None = None

    def connect(self) -> str:
        self._library, self._gpu = open_library(), open_gpu(self.options.index)
        return f"{self._library} on {self._gpu}"

    def declines(self, node: Node) -> str | None:
        if isinstance(node.op, Check):
            return "the host checks sizes, before an engine depends on them"
        return declines(node, self._library)

    def explain_precisions(self, graph: Graph) -> list[Choice]:
        quantized = {node.inputs for node in quantized_layers(graph)}
        return Policy(self.options.precision, self.options.keeps_fp32, quantized=quantized).explain(graph)

    def load(self, graph: Graph) -> Executable:
        return PartitionExecutable(open_library(), self._gpu, graph, self.options)


def serialize(graph: Graph, inputs: Sequence[str], outputs: Sequence[str], options: Options) -> bytes:
    """A whole model as one engine, for the ranges in `options.shapes`."""
    library = open_library()
    refuse_declined(graph.nodes, lambda node: declines(node, library), "one engine cannot hold")
    given = given_ranges(options.shapes)
    for name in inputs:
        if ".offsets" in name and (rows := given.get(f"{name.rpartition('.offsets')[0]}.0")):
            given.setdefault(f"{name}.0", Range(2, 2, max(rows.high + 1, 2)))
    if missing := [symbol.name.rpartition(".")[0] for symbol in graph.defines if symbol.name not in given]:
        raise InputError(f"an engine needs a range for free sizes: give shapes={{{missing[0]!r}: (min, opt, max)}}")
    ranges = {symbol: given[symbol.name] for symbol in graph.defines}
    network = convert(library, graph.copy(), inputs, outputs, options)
    return build(network, profile_for(network.inputs, ranges), None)
