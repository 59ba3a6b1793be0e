"""Rows of nodes that run as one kernel: attention, and the small layers after a global mean."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

import numpy as np

from upcreek.backends.codegen.table import take_apart
from upcreek.backends.cuda.converters.convolution import is_pointwise
from upcreek.backends.cuda.converters.elementwise import epilogue_of, prepare
from upcreek.backends.cuda.converters.products import batched
from upcreek.backends.cuda.converters.reduction import MOST_PARTS, lines_of, partial_totals
from upcreek.backends.cuda.converters.table import converts
from upcreek.backends.cuda.emitter import Emitter
from upcreek.backends.cuda.kernels.attention import WIDEST_HEAD, Attention
from upcreek.backends.cuda.kernels.gate import MOST_CHANNELS, MOST_WEIGHTS, Gate, padded
from upcreek.ir import Graph, Node, Op
from upcreek.ops import Conv, MatMul, Reduce, Softmax
from upcreek.passes.fusion import Fused
from upcreek.passes.producer_consumer import ProducerConsumer, chain
from upcreek.runtime.views import View


def join(graph: Graph) -> Graph:
    """Chain, in place, the nodes of a fused graph that have a kernel together."""
    uses = Counter([*graph.outputs, *(value for node in graph.nodes for value in node.inputs)])

    def feeder(node: Node | None) -> Node | None:
        return node.inputs[0].producer if node and node.inputs and uses[node.inputs[0]] == 1 else None

    attending: set[Node] = set()
    for node in graph.nodes:
        if (softmax := feeder(node)) and (scores := feeder(softmax)) and _is_attention(scores, softmax, node):
            # Of two in a row, the second's scores would be the first's result.
            attending.update(() if scores in attending else (softmax, node))
    return chain(graph, lambda first, node: node in attending or _extends_gate(links(first)[0], node))


def links(node: Node) -> list[Node]:
    if not isinstance(node.op, ProducerConsumer):
        return [node]
    first, second = node.op.links(node)
    return [*links(first), second]


def anchor(node: Node) -> Op | None:
    return node.op.anchor if isinstance(node.op, Fused) else node.op


def _is_attention(scores: Node, softmax: Node, result: Node) -> bool:
    if not (isinstance(anchor(scores), MatMul) and isinstance(anchor(result), MatMul)):
        return False
    narrow = all((x.shape[-1] <= WIDEST_HEAD) is True for x in (scores.inputs[0], result.output))
    computed = scores.inputs[1].constant is None and result.inputs[1].constant is None
    return narrow and computed and softmax.op == Softmax(softmax.output.rank - 1)


def _extends_gate(head: Node, node: Node) -> bool:
    op = anchor(node)
    if not (isinstance(op, Conv) and is_pointwise(op, node.inputs[1])):
        return False
    outputs, channels = node.inputs[1].shape[:2]
    small = (outputs <= MOST_CHANNELS) is (channels <= MOST_CHANNELS) is True
    is_mean = head.op == Reduce("mean", tuple(range(1, node.output.rank - 1)))
    return is_mean and small and padded(outputs) * padded(channels) <= MOST_WEIGHTS


@converts(ProducerConsumer)
def chained(e: Emitter, op: ProducerConsumer, node: Node) -> View:
    first, *rest = links(node)
    return (_gate if isinstance(first.op, Reduce) else _attention)(e, first, rest, node)


def _attention(e: Emitter, first: Node, rest: list[Node], node: Node) -> View:
    (_, (queries, keys), scoring), (_, (_, values), post_ops) = take_apart(first), take_apart(rest[-1])
    *batch, rows, _ = node.output.shape
    q, k, v = (batched(e.view(x), batch) for x in (queries, keys, values))
    epilogue, output = prepare(e, replace(post_ops, output=node.output))
    scores = epilogue_of(e, scoring, [*batch, rows, keys.shape[-1]])
    e.call(Attention(q, k, scores, v, epilogue, output, e.multiplied_type()))
    return output


def _gate(e: Emitter, mean: Node, rest: list[Node], node: Node) -> View:
    def by_image(view: View) -> View:
        return view.transposed([0, -1])

    pixels, layers = lines_of(e.view(mean.inputs[0]), range(1, node.output.rank - 1)), []
    for layer in rest:
        _, (_, filter_), post_ops = take_apart(layer)
        assert filter_.constant is not None
        matrix = filter_.constant.reshape(len(filter_.constant), -1)
        matrix = np.pad(matrix, [(0, 0), (0, -matrix[0].size % padded(matrix[0].size))])
        epilogue = epilogue_of(e, post_ops, layer.output.shape).changed(by_image)
        layers.append((e.constant(matrix.astype(e.multiplied_type(matrix))), epilogue))
    sums, output = partial_totals(e, pixels, "sum"), e.output(node.output, strided=True)
    e.call(Gate(sums, MOST_PARTS, pixels.length, tuple(layers), by_image(output)))
    return output
