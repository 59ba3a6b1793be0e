"""Formulas that follow no other kernel."""

from __future__ import annotations

from collections.abc import Sequence

from upcreek.backends.codegen.table import Finish
from upcreek.backends.cpu.converters.table import converts
from upcreek.backends.cpu.emitter import Emitter
from upcreek.backends.cpu.kernels.formula import Epilogue, supports
from upcreek.backends.cpu.kernels.matrix import Matrix
from upcreek.ir import Node, Shape, Value, same_shape
from upcreek.ops import Cast, Elementwise
from upcreek.passes.fusion import Fused
from upcreek.runtime.views import View


def _lacks_function(node: Node) -> str | None:
    op, dtype = node.op, node.inputs[-1].dtype
    return f"it has no {op.name} for {dtype}" if isinstance(op, Elementwise) and not supports(op.name, dtype) else None


@converts(Fused, Elementwise, Cast, unless=[_lacks_function])
def formula(e: Emitter, op: Fused, node: Node) -> View:
    operands = [e.view(value) for value in node.inputs]
    return e.map(op.formula, operands, destination(e, node.output, operands))


def destination(e: Emitter, output: Value, operands: list[View], inputs: tuple[View, ...] = ()) -> View:
    """Where to write a formula's result: over an operand that nothing else needs, if it has no better place.

    That memory is already in the cache. `inputs` are read at other places than the one being written.
    """
    if e.home(output) is None:
        for view in operands:
            others = [*inputs, *(other for other in operands if other is not view)]
            if view.dtype == output.dtype and same_shape(view.shape, output.shape) and e.may_overwrite(view, others):
                return view
    return e.output(output, strided=True)


def as_matrix(e: Emitter, view: View) -> Matrix:
    """A view whose last axis is the columns and whose other axes are the rows, copied if that axis is several runs."""
    return Matrix.of(e.dense(view) if view.axes and len(view.axes[-1]) > 1 else view)


def as_matrices(e: Emitter, values: Sequence[Value], shape: Shape) -> tuple[Matrix, ...]:
    return tuple(as_matrix(e, e.view(value).broadcast(shape)) for value in values)


def prepare(e: Emitter, finish: Finish, *inputs: View) -> tuple[Epilogue, View]:
    """The epilogue of a kernel that reads `inputs`, and where the kernel writes."""
    epilogue = Epilogue(finish.formula, as_matrices(e, finish.operands, finish.output.shape))
    return epilogue, destination(e, finish.output, [e.view(value) for value in finish.operands], inputs)


def finish_separately(e: Emitter, result: View, finish: Finish) -> View:
    """Apply an epilogue that the kernel could not."""
    if not finish.formula.functions:
        return result
    operands = [result, *map(e.view, finish.operands)]
    return e.map(finish.formula, operands, destination(e, finish.output, operands))
