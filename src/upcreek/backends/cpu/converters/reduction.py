"""Operators that work along axes: reductions, cumulative sums, softmax and normalisation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from upcreek.backends.codegen.table import PostOps
from upcreek.backends.cpu.converters.elementwise import destination, epilogue_and_output
from upcreek.backends.cpu.converters.table import converts
from upcreek.backends.cpu.emitter import PLACERS, Emitter
from upcreek.backends.cpu.kernels.functions import FLOAT64
from upcreek.backends.cpu.kernels.lines import ACCUMULATORS, Lines
from upcreek.backends.cpu.kernels.matrix import Matrix, without_outer_extent
from upcreek.backends.cpu.kernels.normalization import NormalizeRows, SoftmaxLines
from upcreek.backends.cpu.kernels.reduction import COLUMNS_PER_ITEM, ArgReduceLines, CumsumLines, ReduceLines
from upcreek.ir import DType, Node, Shape, Size, Value, prod
from upcreek.ir.sizes import ceil_divide, choose, maximum
from upcreek.ops import ArgReduce, Cumsum, MatMul, Normalize, Reduce, Softmax
from upcreek.passes.fusion import ScalarExpression, ScalarOp, anchor
from upcreek.runtime.views import Address, Dimension, View, is_contiguous

_PART_ELEMENTS, _MIN_PART_LENGTH = 16384, 64
"""How much of a long line, with those beside it, one thread reduces at a time."""
_TYPICAL_SIZE = 64


def as_lines(view: View, axes: range) -> Matrix | None:
    """A view as [outer, length, inner], if the length has one stride and vectors are contiguous."""
    length, inner = view.dimensions(axes.start, axes.stop), view.dimensions(axes.stop)
    if len(length) > 1 or not is_contiguous(inner or length):
        return None
    return Matrix(view.address, without_outer_extent(view.dimensions(0, axes.start)), length[0].stride if length else 1)


def _dense_lines(address: Address, lines: Lines) -> Matrix:
    return Matrix(address, without_outer_extent((Dimension(lines.outer, lines.length * lines.inner),)), lines.inner)


def _lines(e: Emitter, view: View, axes: range, lanes: int) -> tuple[Lines, Matrix]:
    shape = view.shape
    lines = Lines(prod(shape[: axes.start]), prod(shape[axes.start : axes.stop]), prod(shape[axes.stop :]), lanes)
    return lines, as_lines(view, axes) or _dense_lines(e.dense(view).address, lines)


def _only(axis: int) -> range:
    return range(axis, axis + 1)


def _in_place(e: Emitter, x: View, output: Value) -> View:
    """Dense memory for the result of a kernel that reads each element for the last time before writing it."""
    return e.dense(x) if e.destination(output) is None and e.may_overwrite(x, []) else e.output(output)


@converts(Reduce)
def reduce(e: Emitter, op: Reduce, node: Node) -> View:
    return _reduce(e, op.kind, e.view(node.inputs[0]), op.axes, e.output(node.output))


def _groups(shape: Shape, axes: Sequence[int]) -> list[range]:
    """The groups of adjacent axes, with the one that likely has the most elements first."""
    groups = [[axis for _, axis in group] for _, group in groupby(enumerate(axes), lambda pair: pair[1] - pair[0])]
    groups.sort(key=lambda group: -prod(n if isinstance(n := shape[axis], int) else _TYPICAL_SIZE for axis in group))
    return [range(group[0], group[-1] + 1) for group in groups] or [range(len(shape), len(shape))]


def _without(shape: Shape, axes: Sequence[int]) -> Shape:
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape))


def _reduce(e: Emitter, kind: str, x: View, axes: Sequence[int], output: View, mean: Address | None = None) -> View:
    """With `mean`, which has the shape that the first of the `_groups` leaves, reduce the squared deviations."""
    count = prod(x.shape[axis] for axis in axes) if kind == "mean" else None
    kind, groups = "sum" if kind == "mean" else kind, _groups(x.shape, axes)
    for group in groups:
        last = group is groups[-1]
        result = output if last else e.temporary(output.dtype, _without(x.shape, group))
        lines, source = _lines(e, x, group, COLUMNS_PER_ITEM)
        reduction = ReduceLines(
            kind,
            lines,
            parts=1,
            part_length=0,
            source=source,
            output=result.address,
            divisor=count if last else None,
            mean=mean,
        )
        _reduce_in_parts(e, reduction)
        x, mean = result, None
    return output


def _reduce_in_parts(e: Emitter, reduction: ReduceLines) -> None:
    """Reduce long lines in parts, and then the parts. Their length is fixed, so threads do not change the result."""
    lines = reduction.lines
    part_length = maximum(_PART_ELEMENTS // maximum(lines.inner, 1), _MIN_PART_LENGTH)
    if reduction.kind == "prod" or (lines.length <= part_length) is True:
        e.call(_with_runtime_sizes(e, replace(reduction, part_length=lines.length)))
        return
    parts = maximum(ceil_divide(lines.length, part_length), 1)
    single = parts <= 1
    partial = e.temporary(reduction.output.dtype, [lines.outer, parts, lines.inner]).address
    first = replace(
        reduction,
        parts=parts,
        part_length=part_length,
        output=Address(partial.dtype, choose(single, reduction.output.byte, partial.byte)),
        divisor=None if reduction.divisor is None else choose(single, reduction.divisor, 1),
    )
    rest = replace(lines, outer=choose(single, 0, lines.outer), length=parts)
    second = replace(reduction, lines=rest, part_length=parts, source=_dense_lines(partial, rest), mean=None)
    for kernel in (first, second):
        e.call(_with_runtime_sizes(e, kernel))


def _with_runtime_sizes(e: Emitter, reduction: ReduceLines) -> ReduceLines:
    """With every size an argument of its own, so that all the global pools of a network share one function."""
    lines, source = reduction.lines, reduction.source
    if not lines.vectorizes_inner or (lines.inner < e.target.lanes // 2) is True:
        return reduction

    def argument(size: Size) -> Size:
        return size + e.program.known(0)

    return replace(
        reduction,
        lines=Lines(argument(lines.outer), argument(lines.length), argument(lines.inner), lines.lanes),
        parts=argument(reduction.parts),
        part_length=argument(reduction.part_length),
        source=Matrix(
            source.address,
            tuple(Dimension(dim.extent, argument(dim.stride)) for dim in source.rows),
            argument(source.step),
        ),
        divisor=None if reduction.divisor is None else argument(reduction.divisor),
    )


@converts(ArgReduce)
def arg_reduce(e: Emitter, op: ArgReduce, node: Node) -> View:
    lines, source = _lines(e, e.view(node.inputs[0]), _only(op.axis), e.target.lanes)
    output = e.output(node.output)
    e.call(ArgReduceLines(op.kind, lines, source, output.address))
    return output


@converts(Cumsum)
def cumsum(e: Emitter, op: Cumsum, node: Node) -> View:
    x = e.view(node.inputs[0])
    lines, source = _lines(e, x, _only(op.axis), ACCUMULATORS * e.target.lanes)
    output = _in_place(e, x, node.output)
    e.call(CumsumLines(lines, source, _dense_lines(output.address, lines), op.exclusive, op.reverse))
    return output


@converts(Softmax)
def softmax(e: Emitter, op: Softmax, node: Node) -> View:
    x = e.view(node.inputs[0])
    lines, source = _lines(e, x, _only(op.axis), e.target.lanes)
    output = _in_place(e, x, node.output)
    e.call(SoftmaxLines(lines, source, _dense_lines(output.address, lines), op.log))
    return output


def _in_the_output(e: Emitter, node: Node, readers: list[Node]) -> View | None:
    """A classifier's logits may be its largest tensor, so they go where the probabilities will."""
    source, output = node.inputs[0].producer, e.destinations.get(node.output)
    is_product = source is not None and isinstance(anchor(source), MatMul)
    return output if is_product and len(readers) == 1 and output and not output.buffer else None


PLACERS[Softmax] = _in_the_output


@converts(Normalize, takes_epilogue=True)
def normalize(e: Emitter, op: Normalize, inputs: Sequence[Value], post_ops: PostOps) -> View:
    x = e.view(inputs[0])
    if op.axes == (len(x.shape) - 1,):
        lines, source = _lines(e, x, _only(op.axes[0]), e.target.lanes)
        epilogue, output = epilogue_and_output(e, post_ops, x)
        e.call(NormalizeRows(lines, source, Matrix.of(output), op.epsilon, epilogue))
        return output
    # The statistics are broadcast over all but the largest group of axes, so that the last pass has long rows.
    dtype = x.dtype
    reduced_shape = _without(x.shape, op.axes)
    broadcast_shape = _without(x.shape, _groups(x.shape, op.axes)[0])
    # Summed in float64, a constant channel has exactly its own mean.
    wide_mean = _reduce(e, "mean", x, op.axes, e.temporary(FLOAT64, reduced_shape))
    mean = e.cast(wide_mean, e.temporary(dtype, broadcast_shape))
    variance = _reduce(e, "mean", x, op.axes, e.temporary(dtype, reduced_shape), mean.address)
    scale = e.map(_inverse_deviation(dtype, op.epsilon), [variance], e.temporary(dtype, broadcast_shape))
    operands = [x, *map(e.view, post_ops.operands)]
    expression = _after_normalizing(post_ops.expression, dtype, len(operands))
    return e.map(expression, [*operands, mean, scale], destination(e, post_ops.output, operands))


def _inverse_deviation(dtype: DType, epsilon: float) -> ScalarExpression:
    """`1 / sqrt(operand 0 + epsilon)`."""
    operations = (
        ScalarOp("operand", dtype),
        ScalarOp("literal", dtype, number=epsilon),
        ScalarOp("literal", dtype, number=1),
        ScalarOp("add", dtype, (0, 1)),
        ScalarOp("sqrt", dtype, (3,)),
        ScalarOp("divide", dtype, (2, 4)),
    )
    return ScalarExpression(operations)


def _after_normalizing(expression: ScalarExpression, dtype: DType, count: int) -> ScalarExpression:
    """The expression of `(operand 0 - mean) * scale`, where those two follow its `count` operands."""
    operations = [ScalarOp("operand", dtype, number=number) for number in (0, count, count + 1)]
    operations += [ScalarOp("subtract", dtype, (0, 1)), ScalarOp("multiply", dtype, (3, 2))]
    normalized, indices = len(operations) - 1, []
    for operation in expression.operations:
        if operation.function == "operand" and operation.number == 0:
            indices.append(normalized)
        else:
            operations.append(
                operation._replace(arguments=tuple(indices[argument] for argument in operation.arguments))
            )
            indices.append(len(operations) - 1)
    return ScalarExpression(tuple(operations))
