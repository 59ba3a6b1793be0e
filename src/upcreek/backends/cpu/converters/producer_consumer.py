"""GEMMs whose A is computed a block at a time: by a depthwise convolution, a scalar expression or a softmax."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from upcreek.backends.codegen.table import take_apart
from upcreek.backends.cpu.converters.attention import attention, can_run
from upcreek.backends.cpu.converters.convolution import filter_matrix, is_pointwise
from upcreek.backends.cpu.converters.depthwise import depthwise_conv, is_depthwise
from upcreek.backends.cpu.converters.elementwise import as_matrices, epilogue_and_output
from upcreek.backends.cpu.converters.matmul import gemm_with_constant_b
from upcreek.backends.cpu.converters.table import converts
from upcreek.backends.cpu.emitter import Emitter
from upcreek.backends.cpu.kernels.elementwise_producer import ElementwiseProducer
from upcreek.backends.cpu.kernels.expression import Epilogue
from upcreek.backends.cpu.kernels.gemm import AProducer
from upcreek.ir import Array, Graph, Node
from upcreek.ops import Conv, MatMul
from upcreek.passes.attention import attention_consumers
from upcreek.passes.fusion import Fused, anchor
from upcreek.passes.producer_consumer import ProducerConsumer, fuse_pairs, fused_nodes
from upcreek.runtime.views import View


def fuse_producers(graph: Graph) -> Graph:
    in_attention = attention_consumers(graph, can_run)
    return fuse_pairs(graph, lambda producer, consumer: consumer in in_attention or _can_fuse(producer, consumer))


def _can_fuse(producer: Node, consumer: Node) -> bool:
    is_elementwise = isinstance(producer.op, Fused) and not producer.op.anchor
    return _is_convolution(consumer, is_pointwise) and (is_elementwise or _is_convolution(producer, is_depthwise))


def _is_convolution(node: Node, test: Callable[[Conv, Array], bool]) -> bool:
    return isinstance(op := anchor(node), Conv) and test(op, _filter(node))


def _filter(node: Node) -> Array:
    filter_ = node.inputs[1].constant
    assert filter_ is not None
    return filter_


@converts(ProducerConsumer)
def producer_consumer(e: Emitter, op: ProducerConsumer, node: Node) -> View:
    producer, *_, consumer = fused_nodes(node)
    if isinstance(anchor(consumer), MatMul):
        return attention(e, producer, consumer, node.output)
    b = filter_matrix(_filter(consumer))
    post_ops = replace(take_apart(consumer)[2], output=node.output)
    a = _a_producer(e, producer, len(b))
    read = (e.view(value) for value in producer.inputs if value.constant is None)
    epilogue, output = epilogue_and_output(e, post_ops, *read)
    return gemm_with_constant_b(e, a, b, epilogue, output)


def _a_producer(e: Emitter, node: Node, dim_k: int) -> AProducer:
    op, inputs, post_ops = take_apart(node)
    shape = node.output.shape
    if isinstance(op, Fused):
        return ElementwiseProducer(op.expression, as_matrices(e, inputs, shape), dim_k)
    assert isinstance(op, Conv)
    epilogue = Epilogue(post_ops.expression, as_matrices(e, post_ops.operands, shape))
    return depthwise_conv(e, op, e.view(inputs[0]), _filter(node), epilogue, shape[1:-1])
