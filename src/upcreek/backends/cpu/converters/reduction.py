"""Operators that work along axes: reductions, running sums, softmax and normalisation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from upcreek.backends.codegen.table import PostOps
from upcreek.backends.cpu.converters.elementwise import destination, prepare
from upcreek.backends.cpu.converters.table import converts
from upcreek.backends.cpu.emitter import Emitter
from upcreek.backends.cpu.kernels.lines import CHAINS, Lines
from upcreek.backends.cpu.kernels.matrix import Matrix, unbounded
from upcreek.backends.cpu.kernels.normalization import NormalizeRows, SoftmaxLines
from upcreek.backends.cpu.kernels.reduction import WIDEST, ExtremePosition, RunningSum, Totals
from upcreek.ir import DType, Node, Shape, Size, Value, prod
from upcreek.ir.sizes import ceil_divide, choose, maximum
from upcreek.ops import ArgReduce, Cumsum, Normalize, Reduce, Softmax
from upcreek.passes.fusion import ScalarExpression, Step
from upcreek.runtime.views import Address, Dimension, View, is_contiguous

_PART_ELEMENTS, _LEAST_PART_LENGTH = 16384, 64
"""How much of a long line, with those beside it, one thread reduces at a time."""
_TYPICAL_SIZE = 64


def along(view: View, axes: range) -> Matrix | None:
    """A view as [outer, length, inner], if the length has one stride and vectors are contiguous."""
    length, inner = view.dimensions(axes.start, axes.stop), view.dimensions(axes.stop)
    if len(length) > 1 or not is_contiguous(inner or length):
        return None
    return Matrix(view.address, unbounded(view.dimensions(0, axes.start)), length[0].stride if length else 1)


def _dense_lines(address: Address, lines: Lines) -> Matrix:
    return Matrix(address, unbounded((Dimension(lines.outer, lines.length * lines.inner),)), lines.inner)


def _lines(e: Emitter, view: View, axes: range, lanes: int) -> tuple[Lines, Matrix]:
    shape = view.shape
    lines = Lines(prod(shape[: axes.start]), prod(shape[axes.start : axes.stop]), prod(shape[axes.stop :]), lanes)
    return lines, along(view, axes) or _dense_lines(e.dense(view).address, lines)


def _only(axis: int) -> range:
    return range(axis, axis + 1)


def _in_place(e: Emitter, x: View, output: Value) -> View:
    """A dense place for the result of a kernel that reads each element for the last time before writing it."""
    return e.dense(x) if e.destination(output) is None and e.may_overwrite(x, []) else e.output(output)


@converts(Reduce)
def reduce(e: Emitter, op: Reduce, node: Node) -> View:
    return _reduce(e, op.kind, e.view(node.inputs[0]), op.axes, e.output(node.output))


def _groups(shape: Shape, axes: Sequence[int]) -> list[range]:
    """The runs of neighbouring axes, with the one that likely has the most elements first."""
    runs = [[axis for _, axis in run] for _, run in groupby(enumerate(axes), lambda pair: pair[1] - pair[0])]
    runs.sort(key=lambda run: -prod(n if isinstance(n := shape[axis], int) else _TYPICAL_SIZE for axis in run))
    return [range(run[0], run[-1] + 1) for run in runs] or [range(len(shape), len(shape))]


def _without(shape: Shape, axes: Sequence[int]) -> Shape:
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape))


def _reduce(e: Emitter, kind: str, x: View, axes: Sequence[int], output: View, centre: Address | None = None) -> View:
    """`centre` has the shape that the first of the `_groups` leaves."""
    count = prod(x.shape[axis] for axis in axes) if kind == "mean" else None
    kind, groups = "sum" if kind == "mean" else kind, _groups(x.shape, axes)
    for group in groups:
        last = group is groups[-1]
        result = output if last else e.temporary(x.dtype, _without(x.shape, group))
        lines, source = _lines(e, x, group, WIDEST)
        _share_lines(e, Totals(kind, lines, 1, 0, source, result.address, count if last else None, centre))
        x, centre = result, None
    return output


def _share_lines(e: Emitter, totals: Totals) -> None:
    """Reduce long lines in parts, and then the parts. Their length is fixed, so threads do not change the result."""
    lines = totals.lines
    most = maximum(_PART_ELEMENTS // maximum(lines.inner, 1), _LEAST_PART_LENGTH)
    if totals.kind == "prod" or (lines.length <= most) is True:
        e.call(_generic(e, replace(totals, part_length=lines.length)))
        return
    parts = maximum(ceil_divide(lines.length, most), 1)
    single, partial = parts <= 1, e.temporary(totals.output.dtype, [lines.outer, parts, lines.inner]).address
    first = replace(
        totals,
        parts=parts,
        part_length=most,
        output=Address(partial.dtype, choose(single, totals.output.byte, partial.byte)),
        divisor=None if totals.divisor is None else choose(single, totals.divisor, 1),
    )
    rest = replace(lines, outer=choose(single, 0, lines.outer), length=parts)
    second = replace(totals, lines=rest, part_length=parts, source=_dense_lines(partial, rest), centre=None)
    for kernel in (first, second):
        e.call(_generic(e, kernel))


def _generic(e: Emitter, totals: Totals) -> Totals:
    """With every size an argument of its own, so that all the image pools of a network are one function."""
    lines, source = totals.lines, totals.source
    if not lines.across or (lines.inner < e.target.lanes // 2) is True:
        return totals

    def own(size: Size) -> Size:
        return size + e.program.known(0)

    return replace(
        totals,
        lines=Lines(own(lines.outer), own(lines.length), own(lines.inner), lines.lanes),
        parts=own(totals.parts),
        part_length=own(totals.part_length),
        source=Matrix(
            source.address, tuple(Dimension(run.extent, own(run.stride)) for run in source.rows), own(source.step)
        ),
        divisor=None if totals.divisor is None else own(totals.divisor),
    )


@converts(ArgReduce)
def arg_reduce(e: Emitter, op: ArgReduce, node: Node) -> View:
    lines, source = _lines(e, e.view(node.inputs[0]), _only(op.axis), e.target.lanes)
    output = e.output(node.output)
    e.call(ExtremePosition(op.kind, lines, source, output.address))
    return output


@converts(Cumsum)
def cumsum(e: Emitter, op: Cumsum, node: Node) -> View:
    x = e.view(node.inputs[0])
    (lines, source), output = _lines(e, x, _only(op.axis), CHAINS * e.target.lanes), _in_place(e, x, node.output)
    e.call(RunningSum(lines, source, _dense_lines(output.address, lines), op.exclusive, op.reverse))
    return output


@converts(Softmax)
def softmax(e: Emitter, op: Softmax, node: Node) -> View:
    x = e.view(node.inputs[0])
    (lines, source), output = _lines(e, x, _only(op.axis), e.target.lanes), _in_place(e, x, node.output)
    e.call(SoftmaxLines(lines, source, _dense_lines(output.address, lines), op.log))
    return output


@converts(Normalize, takes_epilogue=True)
def normalize(e: Emitter, op: Normalize, inputs: Sequence[Value], post_ops: PostOps) -> View:
    x = e.view(inputs[0])
    if op.axes == (len(x.shape) - 1,):
        lines, source = _lines(e, x, _only(op.axes[0]), e.target.lanes)
        epilogue, output = prepare(e, post_ops, x)
        e.call(NormalizeRows(lines, source, Matrix.of(output), op.epsilon, epilogue))
        return output
    # The statistics are splat over all but the largest group of axes, so that the last pass has long rows.
    dtype, least, splat = x.dtype, _without(x.shape, op.axes), _without(x.shape, _groups(x.shape, op.axes)[0])
    mean = e.dense(_reduce(e, "mean", x, op.axes, e.temporary(dtype, least)).broadcast(splat))
    variance = _reduce(e, "mean", x, op.axes, e.temporary(dtype, least), mean.address)
    scale = e.map(_inverse_deviation(dtype, op.epsilon), [variance], e.temporary(dtype, splat))
    operands = [x, *map(e.view, post_ops.operands)]
    expression = _after_normalizing(post_ops.expression, dtype, len(operands))
    return e.map(expression, [*operands, mean, scale], destination(e, post_ops.output, operands))


def _inverse_deviation(dtype: DType, epsilon: float) -> ScalarExpression:
    numbers = Step("operand", dtype), Step("literal", dtype, number=epsilon), Step("literal", dtype, number=1)
    return ScalarExpression(
        (*numbers, Step("add", dtype, (0, 1)), Step("sqrt", dtype, (3,)), Step("divide", dtype, (2, 4)))
    )


def _after_normalizing(expression: ScalarExpression, dtype: DType, count: int) -> ScalarExpression:
    """The expression of `(operand 0 - mean) * scale`, where those two follow its `count` operands."""
    steps = [Step("operand", dtype, number=number) for number in (0, count, count + 1)]
    steps += [Step("subtract", dtype, (0, 1)), Step("multiply", dtype, (3, 2))]
    normalized, places = len(steps) - 1, []
    for step in expression.steps:
        if step.function == "operand" and step.number == 0:
            places.append(normalized)
        else:
            steps.append(step._replace(arguments=tuple(places[argument] for argument in step.arguments)))
            places.append(len(steps) - 1)
    return ScalarExpression(tuple(steps))
