"""A model as one .tflite file, which must itself do what a partition leaves to the host: sizes and checks."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from operator import add, mul

from upcreek.backends.litert.converters import declines, translate
from upcreek.backends.litert.converters.table import TABLE, needs
from upcreek.backends.litert.operators import INT32, Stop, emit
from upcreek.backends.litert.writer import Template
from upcreek.backends.registry import refuse_declined
from upcreek.ir import Bindings, Graph, Node, Size, Type, Value
from upcreek.ir.sizes import Atom, Call, as_symbol, bind, bounds, margin, terms_of
from upcreek.ops import Builder, Check, Sizes
from upcreek.passes.rewrite import Rewriter, rewrite
from upcreek.runtime import Options


def serialize(graph: Graph, inputs: Sequence[str], outputs: Sequence[str], options: Options) -> bytes:
    """The file's inputs start out with their usual shapes, or else with free sizes of 1."""
    refuse_declined(graph.nodes, declines, "LiteRT cannot express")
    graph, bindings = translate(graph, options.keeps_fp32), Bindings()
    usual = {name: shape for name, (_, shape, _) in (options.shapes or {}).items()}
    for name, value in zip(inputs, graph.inputs):
        bind(value.shape, usual.get(name, [1] * value.rank), bindings)

    def sizes(g: Rewriter, node: Node) -> Value:
        assert isinstance(node.op, Sizes)
        vector = g.concat([_size(g, graph.inputs, size) for size in node.op.elements], 0)
        return g.cast(g.reshape(vector, node.op.shape), node.op.dtype)

    def check(g: Rewriter, node: Node) -> Sequence[Value]:
        assert isinstance(node.op, Check)
        return g.emit_all(Stop(node.op.message), g.cast(_size(g, graph.inputs, margin(node.op.condition)) < 0, INT32))

    rewrite(graph, {**TABLE.converter_rules, Sizes: [sizes], Check: [check]})
    _compute_outputs(graph)
    graph.nodes = [_out_of_bounds(node) if isinstance(node.op, Stop) else node for node in graph.nodes]
    return Template(graph, inputs, outputs, resizable=True).fill(bindings)


def _compute_outputs(graph: Graph) -> None:
    """Each output has a name, so its tensor cannot also be an input, a constant or another output."""
    g, outputs = Builder(), list[Value]()
    for value in graph.outputs:
        if value.producer and value not in outputs:
            outputs.append(value)
        else:
            outputs.append(emit(g, "CAST", value.type, value))
    graph.nodes, graph.outputs = graph.nodes + g.nodes, tuple(outputs)


def _size(g: Builder, inputs: Sequence[Value], size: Size) -> Value:
    """An int32[1], computed from the shapes of the inputs."""
    terms = []
    for atoms, coefficient in terms_of(size) or [((), 0)]:
        needs(abs(coefficient) < 2**31, f"the size {size} does not fit in 32 bits")
        factors = [_atom(g, inputs, atom) for atom in atoms]
        terms.append(
            reduce(mul, factors if coefficient == 1 and atoms else [*factors, g.constant([coefficient], INT32)])
        )
    return reduce(add, terms)


def _atom(g: Builder, inputs: Sequence[Value], atom: Atom) -> Value:
    if not isinstance(atom, Call):
        x, axis = next((x, axis) for x in inputs for axis, size in enumerate(x.shape) if as_symbol(size) is atom)
        return g.part(emit(g, "SHAPE", Type(INT32, (x.rank,)), x, outType="INT32"), 0, axis, 1)
    a, b, *rest = (_size(g, inputs, operand) for operand in atom.operands)
    if atom.function == "choose":
        return g.where(a >= 0, b, *rest)
    if atom.function != "floordiv":
        return g.minimum(a, b) if atom.function == "min" else g.maximum(a, b)
    if bounds(atom.operands[1])[0] > 0:
        return a // b
    return g.where(g.equal(b, 0), 0, a // g.where(g.equal(b, 0), 1, b))


def _out_of_bounds(stop: Node) -> Node:
    """LiteRT has no assertion, but it runs every node, and fails where a gather reads past the end."""
    g = Builder()
    g.origins = stop.origins
    emit(g, "GATHER", Type(INT32, (1,)), g.constant([0], INT32), *stop.inputs)
    return g.nodes[0]
