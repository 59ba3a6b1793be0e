"""The `reference` back end: each node's NumPy meaning, one after another. Slow, and what the others are tested by."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from upcreek.errors import UpcreekError
from upcreek.ir import Array, Bindings, Graph, Node
from upcreek.ir.op import resolve
from upcreek.ir.sizes import bind
from upcreek.limits import TENSOR_BYTES
from upcreek.runtime import Backend, Executable
from upcreek.runtime.executor import Executor, Step
from upcreek.runtime.size_check import SizeCheck


class ReferenceBackend(Backend):
    name = "reference"

    def connect(self) -> str:
        return f"NumPy {np.__version__}"

    def declines(self, node: Node) -> str | None:
        return "it leaves control flow to the runtime" if node.op.regions else None

    def artifact_key(self, *, is_quantized: bool = False) -> str:
        return self.name

    def load(self, graph: Graph) -> Executable:
        return Executor(graph, [Step(node.inputs, node.outputs, _interpret(node)) for node in graph.nodes])


def _interpret(node: Node) -> Executable:
    # Not at the top, since every `cpu` model opens this back end and few use it.
    from upcreek.ir.builder import compute
    from upcreek.ops import ReadSizes

    types = [value.type for value in node.outputs]
    size_check, bound = SizeCheck([node], node.needs), TENSOR_BYTES.read()
    size_check.check_fixed(bound)

    def run(inputs: Sequence[Array], bindings: Bindings) -> list[Array]:
        size_check.check(bindings, bound)
        try:
            outputs = compute(node.op.resolved(bindings), inputs, types)
        except UpcreekError as error:
            raise type(error)(f"{node.origin}: {error}") from None
        if isinstance(node.op, ReadSizes):
            bindings.update(zip(node.op.targets, inputs[0].tolist()))
        for value, array in zip(node.outputs, outputs):
            if node.op.defines:
                bind(value.shape, array.shape, bindings)
            # Native code downstream trusts the type rule, so an output of another shape must stop here.
            if resolve(value.shape, bindings) != array.shape:
                raise UpcreekError(f"{node.origin} gave the shape {list(array.shape)}, not {list(value.shape)}")
        return outputs

    return run
