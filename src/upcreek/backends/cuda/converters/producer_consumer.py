"""Producer-consumer fusion: attention and squeeze-and-excitation each run as one kernel."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import replace

import numpy as np

from upcreek.backends.codegen.table import take_apart
from upcreek.backends.cuda.converters.convolution import is_pointwise
from upcreek.backends.cuda.converters.elementwise import epilogue_of, prepare
from upcreek.backends.cuda.converters.gemm import batched
from upcreek.backends.cuda.converters.reduction import MOST_PARTS, lines_of, partial_totals
from upcreek.backends.cuda.converters.table import converts
from upcreek.backends.cuda.emitter import Emitter
from upcreek.backends.cuda.kernels.attention import WIDEST_HEAD, Attention
from upcreek.backends.cuda.kernels.squeeze_excite import MOST_CHANNELS, MOST_WEIGHTS, SqueezeExcite, padded
from upcreek.ir import Graph, Node, Value
from upcreek.ops import Conv, Reduce
from upcreek.passes.attention import attention_consumers
from upcreek.passes.fusion import anchor
from upcreek.passes.producer_consumer import ProducerConsumer, fuse_pairs, fused_nodes
from upcreek.runtime.views import View


def fuse_producers(graph: Graph, apart: Set[Value]) -> Graph:
    """Fuse, in place, each series of nodes that has one kernel, unless the output of one is to stay `apart`."""

    def can_attend(scores: Node, result: Node) -> bool:
        narrow = all((x.shape[-1] <= WIDEST_HEAD) is True for x in (scores.inputs[0], result.output))
        return narrow and apart.isdisjoint([scores.output, result.output])

    in_attention = attention_consumers(graph, can_attend)

    def can_fuse(first: Node, node: Node) -> bool:
        return node in in_attention or (
            _extends_squeeze_excite(fused_nodes(first)[0], node) and node.output not in apart
        )

    return fuse_pairs(graph, can_fuse)


def _extends_squeeze_excite(head: Node, node: Node) -> bool:
    op = anchor(node)
    if not (isinstance(op, Conv) and is_pointwise(op, node.inputs[1])):
        return False
    outputs, channels = node.inputs[1].shape[:2]
    small = (outputs <= MOST_CHANNELS) is (channels <= MOST_CHANNELS) is True
    is_mean = head.op == Reduce("mean", tuple(range(1, node.output.rank - 1)))
    return is_mean and small and padded(outputs) * padded(channels) <= MOST_WEIGHTS


@converts(ProducerConsumer)
def producer_consumer(e: Emitter, op: ProducerConsumer, node: Node) -> View:
    first, *rest = fused_nodes(node)
    return (_squeeze_excite if isinstance(first.op, Reduce) else _attention)(e, first, rest, node)


def _attention(e: Emitter, first: Node, rest: list[Node], node: Node) -> View:
    (_, (queries, keys), scoring), (_, (_, values), post_ops) = take_apart(first), take_apart(rest[-1])
    *batch, rows, _ = node.output.shape
    q, k, v = (batched(e.view(x), batch) for x in (queries, keys, values))
    epilogue, output = prepare(e, replace(post_ops, output=node.output))
    scores = epilogue_of(e, scoring, [*batch, rows, keys.shape[-1]])
    e.call(Attention(q, k, scores, v, epilogue, output, e.multiplied_type))
    return output


def _squeeze_excite(e: Emitter, mean: Node, rest: list[Node], node: Node) -> View:
    def by_image(view: View) -> View:
        return view.transposed([0, -1])

    pixels, layers = lines_of(e.view(mean.inputs[0]), range(1, node.output.rank - 1)), []
    for layer in rest:
        _, (_, filter_), post_ops = take_apart(layer)
        assert filter_.constant is not None
        matrix = filter_.constant.reshape(len(filter_.constant), -1)
        matrix = np.pad(matrix, [(0, 0), (0, -matrix[0].size % padded(matrix[0].size))])
        epilogue = epilogue_of(e, post_ops, layer.output.shape).changed(by_image)
        layers.append((e.constant(matrix.astype(e.multiplied_type)), epilogue))
    sums, output = partial_totals(e, pixels, "sum"), e.output(node.output, strided=True)
    e.call(SqueezeExcite(sums, MOST_PARTS, pixels.length, tuple(layers), by_image(output)))
    return output
