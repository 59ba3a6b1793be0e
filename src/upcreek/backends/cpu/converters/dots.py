"""Products with one column."""

from __future__ import annotations

from collections.abc import Sequence

from upcreek.backends.codegen.table import PostOps
from upcreek.backends.cpu.converters.elementwise import as_matrix, finish_separately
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
    sums = (
        e.temporary(column.dtype, post_ops.output.shape) if post_ops.expression.functions else e.output(post_ops.output)
    )
    lines = Lines(prod(rows), column.shape[0], 1, e.target.lanes)
    e.call(DotRows(op.expression, matrices, lines, e.dense(column).address, sums.address))
    return finish_separately(e, sums, post_ops)
