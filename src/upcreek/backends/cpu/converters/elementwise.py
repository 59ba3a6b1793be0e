"""Scalar expressions, as kernels of their own and as the epilogues of others."""

from __future__ import annotations

from collections.abc import Sequence

from upcreek.backends.codegen.table import PostOps
from upcreek.backends.cpu.converters.table import converts
from upcreek.backends.cpu.emitter import Emitter
from upcreek.backends.cpu.kernels.expression import Epilogue, supports
from upcreek.backends.cpu.kernels.matrix import Matrix
from upcreek.ir import Node, Shape, Value, same_shape
from upcreek.ops import Cast, Elementwise
from upcreek.passes.fusion import Fused
from upcreek.runtime.views import View


def _lacks_function(node: Node) -> str | None:
    op, dtype = node.op, node.inputs[-1].dtype
    return f"it has no {op.name} for {dtype}" if isinstance(op, Elementwise) and not supports(op.name, dtype) else None


@converts(Fused, Elementwise, Cast, unless=[_lacks_function])
def expression(e: Emitter, op: Fused, node: Node) -> View:
    operands = [e.view(value) for value in node.inputs]
    return e.map(op.expression, operands, destination(e, node.output, operands))


def destination(e: Emitter, output: Value, operands: list[View], inputs: tuple[View, ...] = ()) -> View:
    """Where to write an expression's result: over an operand that nothing else needs, if it has no destination.

    That memory is already in the cache. `inputs` are read at other elements than the one being written.
    """
    if e.destination(output) is None:
        for view in operands:
            others = [*inputs, *(other for other in operands if other is not view)]
            if view.dtype == output.dtype and same_shape(view.shape, output.shape) and e.may_overwrite(view, others):
                return view
    return e.output(output, strided=True)


def as_matrix(e: Emitter, view: View) -> Matrix:
    """The last axis gives the columns, and the others the rows. It is copied if the last axis has several strides."""
    return Matrix.of(e.dense(view) if view.axes and len(view.axes[-1]) > 1 else view)


def as_matrices(e: Emitter, values: Sequence[Value], shape: Shape) -> tuple[Matrix, ...]:
    return tuple(as_matrix(e, e.view(value).broadcast(shape)) for value in values)


def epilogue_and_output(e: Emitter, post_ops: PostOps, *inputs: View) -> tuple[Epilogue, View]:
    """The epilogue of a kernel that reads `inputs`, and where the kernel writes."""
    epilogue = Epilogue(post_ops.expression, as_matrices(e, post_ops.operands, post_ops.output.shape))
    return epilogue, destination(e, post_ops.output, [e.view(value) for value in post_ops.operands], inputs)


def apply_post_ops(e: Emitter, result: View, post_ops: PostOps) -> View:
    """Apply post-ops in a kernel of their own, for a kernel that has no epilogue."""
    if not post_ops.expression.functions:
        return result
    operands = [result, *map(e.view, post_ops.operands)]
    return e.map(post_ops.expression, operands, destination(e, post_ops.output, operands))
