"""Reductions, softmax, normalisation and cumsum."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from upcreek.backends.codegen.table import PostOps, not_float32
from upcreek.backends.cuda.converters.elementwise import prepare
from upcreek.backends.cuda.converters.table import converts
from upcreek.backends.cuda.emitter import Emitter
from upcreek.backends.cuda.kernel import computed_type
from upcreek.backends.cuda.kernels import reduction
from upcreek.backends.cuda.kernels.reduction import ArgReduction, Lines, PrefixSum, Reduction
from upcreek.ir import Node, Value
from upcreek.ir.sizes import ceil_divide, maximum, minimum
from upcreek.ops import ArgReduce, Cumsum, Normalize, Reduce, Softmax
from upcreek.runtime.views import View

MOST_PARTS = 64
"""How many thread blocks may share one line."""


def last(view: View, axes: Sequence[int]) -> View:
    return view.transposed([*(axis for axis in range(len(view.axes)) if axis not in axes), *axes])


def lines_of(view: View, axes: Sequence[int]) -> Lines:
    return Lines(last(view, axes), len(axes))


def _is_prod(node: Node) -> str | None:
    return "it has no kernel for the product of many elements" if node.op.attributes["kind"] == "prod" else None


@converts(Reduce, unless=[_is_prod])
def reduce(e: Emitter, op: Reduce, node: Node) -> View:
    source, output = lines_of(e.view(node.inputs[0]), op.axes), e.output(node.output, strided=True)
    kind, divisor = ("sum", source.length) if op.kind == "mean" else (op.kind, None)
    kept = replace(output, axes=((), *last(output, op.axes).axes[: source.outer]))
    if (source.length <= 4 * source.tile[1]) is not True:
        source = lines_of(partial_totals(e, source, kind), [0])
    e.call(Reduction(source, kind, 1, divisor, kept))
    return output


def partial_totals(e: Emitter, source: Lines, kind: str) -> View:
    """[parts, ...]. A global mean has few lines, so each is split among thread blocks to occupy the GPU."""
    parts = maximum(minimum(ceil_divide(source.length, 2 * source.tile[1]), MOST_PARTS), 1)
    totals = e.temporary(computed_type(source.view.dtype), [parts, *source.view.shape[: source.outer]])
    e.call(Reduction(source, kind, parts, None, totals))
    return totals


@converts(ArgReduce)
def arg_reduce(e: Emitter, op: ArgReduce, node: Node) -> View:
    output = e.output(node.output, strided=True)
    kept = replace(output, axes=last(output, [op.axis]).axes[:-1])
    e.call(ArgReduction(lines_of(e.view(node.inputs[0]), [op.axis]), op.kind, kept))
    return output


@converts(Softmax, unless=[not_float32])
def softmax(e: Emitter, op: Softmax, node: Node) -> View:
    output = e.output(node.output, strided=True)
    e.call(reduction.Softmax(lines_of(e.view(node.inputs[0]), [op.axis]), op.log, last(output, [op.axis])))
    return output


@converts(Normalize, unless=[not_float32], takes_epilogue=True)
def normalize(e: Emitter, op: Normalize, inputs: Sequence[Value], post_ops: PostOps) -> View:
    epilogue, output = prepare(e, post_ops)
    epilogue = epilogue.changed(lambda view: last(view, op.axes))
    e.call(reduction.Normalize(lines_of(e.view(inputs[0]), op.axes), op.epsilon, epilogue, last(output, op.axes)))
    return output


@converts(Cumsum)
def cumsum(e: Emitter, op: Cumsum, node: Node) -> View:
    output, length = e.output(node.output, strided=True), node.output.shape[op.axis]
    source, destination = last(e.strided(node.inputs[0]), [op.axis]), last(output, [op.axis])
    if op.reverse:
        source, destination = (view.part(-1, length - 1, length, -1) for view in (source, destination))
    if op.exclusive:
        rest = maximum(length - 1, 0)
        e.fill(destination.part(-1, 0, minimum(length, 1)), 0)
        source, destination = source.part(-1, 0, rest), destination.part(-1, 1, rest)
    e.call(PrefixSum(Lines(source, 1), destination))
    return output
