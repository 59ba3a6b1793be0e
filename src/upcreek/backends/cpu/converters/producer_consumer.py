"""Products whose left rows are computed on the way: by a depthwise convolution, or by an expression."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from upcreek.backends.codegen.table import take_apart
from upcreek.backends.cpu.converters.convolution import filter_matrix, is_pointwise
from upcreek.backends.cpu.converters.depthwise import depthwise, is_depthwise
from upcreek.backends.cpu.converters.elementwise import as_matrices, prepare
from upcreek.backends.cpu.converters.matmul import multiply_weights
from upcreek.backends.cpu.converters.table import converts
from upcreek.backends.cpu.emitter import Emitter
from upcreek.backends.cpu.kernels.elementwise_producer import MappedRows
from upcreek.backends.cpu.kernels.expression import Epilogue
from upcreek.backends.cpu.kernels.gemm import AProducer
from upcreek.ir import Array, Node
from upcreek.ops import Conv
from upcreek.passes.fusion import Fused
from upcreek.passes.producer_consumer import ProducerConsumer
from upcreek.runtime.views import View


def joins(first: Node, second: Node) -> bool:
    is_formula = isinstance(first.op, Fused) and not first.op.anchor
    return _is_convolution(second, is_pointwise) and (is_formula or _is_convolution(first, is_depthwise))


def _is_convolution(node: Node, test: Callable[[Conv, Array], bool]) -> bool:
    op = node.op.anchor if isinstance(node.op, Fused) else node.op
    return isinstance(op, Conv) and test(op, _filter(node))


def _filter(node: Node) -> Array:
    filter_ = node.inputs[1].constant
    assert filter_ is not None
    return filter_


@converts(ProducerConsumer)
def chained(e: Emitter, op: ProducerConsumer, node: Node) -> View:
    first, second = op.links(node)
    weights, post_ops = filter_matrix(_filter(second)), replace(take_apart(second)[2], output=node.output)
    source = _source(e, first, len(weights))
    read = (e.view(value) for value in first.inputs if value.constant is None)
    return multiply_weights(e, source, weights, *prepare(e, post_ops, *read))


def _source(e: Emitter, node: Node, columns: int) -> AProducer:
    (op, inputs, post_ops), shape = take_apart(node), node.output.shape
    if isinstance(op, Fused):
        return MappedRows(op.expression, as_matrices(e, inputs, shape), columns)
    assert isinstance(op, Conv)
    epilogue = Epilogue(post_ops.expression, as_matrices(e, post_ops.operands, shape))
    return depthwise(e, op, e.view(inputs[0]), _filter(node), epilogue, shape[1:-1])
