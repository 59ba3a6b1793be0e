"""Matrix-vector products (GEMV), fused with the scalar expression that computes the matrix."""

from __future__ import annotations

from collections.abc import Sequence

from upcreek.backends.codegen.table import PostOps
from upcreek.backends.cpu.converters.elementwise import apply_post_ops, as_matrix
from upcreek.backends.cpu.converters.table import converts
from upcreek.backends.cpu.emitter import Emitter
from upcreek.backends.cpu.kernels.dots import DotRows
from upcreek.backends.cpu.kernels.lines import Lines
from upcreek.ir import Value, prod
from upcreek.passes.dots import Dot
from upcreek.runtime.views import View


@converts(Dot, takes_epilogue=True)
def dot(e: Emitter, op: Dot, inputs: Sequence[Value], post_ops: PostOps) -> View:
    (column, *operands), rows = inputs, post_ops.output.shape[:-1]
    matrices = tuple(as_matrix(e, e.view(value).broadcast([*rows, column.shape[0]])) for value in operands)
    has_post_ops = bool(post_ops.expression.functions)
    sums = e.temporary(column.dtype, post_ops.output.shape) if has_post_ops else e.output(post_ops.output)
    lines = Lines(prod(rows), column.shape[0], 1, e.target.lanes)
    e.call(DotRows(op.expression, matrices, lines, e.dense(column).address, sums.address))
    return apply_post_ops(e, sums, post_ops)
