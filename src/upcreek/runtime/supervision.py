"""What the host does around a segment that another runtime computes."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from upcreek.errors import DeviceError
from upcreek.ir import Array, Bindings, Graph
from upcreek.ir.op import Check, resolve
from upcreek.runtime.contract import Executable


def supervised(runtime: str, graph: Graph, compile: Callable[[Graph], Executable]) -> Executable:
    """Compile a graph that defines no symbol, less its checks on sizes, which the host makes before each run."""
    checks = [(node.origin, node.op) for node in graph.nodes if isinstance(node.op, Check)]
    inner = compile(Graph(graph.inputs, [n for n in graph.nodes if not isinstance(n.op, Check)], graph.outputs))

    def run(inputs: Sequence[Array], bindings: Bindings) -> list[Array]:
        for origin, check in checks:
            if not resolve(check.condition, bindings):
                raise check.error(f"{origin}: {check.failure(bindings)}")
        outputs = inner(inputs, bindings)
        for value, array in zip(graph.outputs, outputs, strict=True):
            # Native code downstream trusts the type rule.
            if array.shape != (shape := resolve(value.shape, bindings)):
                raise DeviceError(f"{runtime} gave the shape {list(array.shape)}, not {list(shape)}")
        return outputs

    return run
