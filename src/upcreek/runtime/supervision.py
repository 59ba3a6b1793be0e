"""The checks of sizes that the host makes before and after another runtime, such as LiteRT, runs a partition."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from upcreek.errors import DeviceError
from upcreek.ir import Array, Bindings, Graph, Shape
from upcreek.ir.op import Check, resolve
from upcreek.runtime.contract import Executable


def supervised(runtime: str, graph: Graph, compile: Callable[[Graph], Executable]) -> Executable:
    """Compile a graph that defines no symbol, without its `Check` nodes, which the host tests before each run."""
    checks = [(node.origin, node.op) for node in graph.nodes if isinstance(node.op, Check)]
    inner = compile(Graph(graph.inputs, [n for n in graph.nodes if not isinstance(n.op, Check)], graph.outputs))

    def run(inputs: Sequence[Array], bindings: Bindings) -> list[Array]:
        for origin, check in checks:
            if not resolve(check.condition, bindings):
                raise check.failure(bindings, origin)
        outputs = inner(inputs, bindings)
        check_shapes(runtime, [value.shape for value in graph.outputs], outputs, bindings)
        return outputs

    return run


def check_shapes(runtime: str, shapes: Sequence[Shape], outputs: Sequence[Array], bindings: Bindings) -> None:
    """Native code downstream trusts the type rule, so an output of another shape must stop here."""
    for shape, array in zip(shapes, outputs, strict=True):
        if array.shape != (wanted := resolve(shape, bindings)):
            raise DeviceError(f"{runtime} gave the shape {list(array.shape)}, not {list(wanted)}")
