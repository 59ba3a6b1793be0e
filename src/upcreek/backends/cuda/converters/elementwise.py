"""Scalar expressions, alone and as the epilogues of other kernels."""

from __future__ import annotations

from collections.abc import Sequence

from upcreek.backends.codegen.table import PostOps
from upcreek.backends.cuda.converters.table import converts
from upcreek.backends.cuda.emitter import Emitter
from upcreek.backends.cuda.kernels.expression import Epilogue, Map, supports
from upcreek.ir import Node, Size
from upcreek.ops import Cast, Elementwise
from upcreek.passes.fusion import Fused
from upcreek.runtime.views import View


def _lacks_function(node: Node) -> str | None:
    name, dtype = node.op.name, node.inputs[-1].dtype
    return None if isinstance(node.op, Cast) or supports(name, dtype) else f"it has no {name} for {dtype}"


@converts(Fused, Elementwise, Cast, unless=[_lacks_function])
def expression(e: Emitter, op: Fused, node: Node) -> View:
    epilogue, output = prepare(e, PostOps(op.expression, node.inputs, node.output))
    e.call(Map(epilogue, output))
    return output


def epilogue_of(e: Emitter, post_ops: PostOps, shape: Sequence[Size]) -> Epilogue:
    return Epilogue(post_ops.expression, tuple(e.operand(value, shape) for value in post_ops.operands))


def prepare(e: Emitter, post_ops: PostOps) -> tuple[Epilogue, View]:
    """A kernel's epilogue, and its destination."""
    return epilogue_of(e, post_ops, post_ops.output.shape), e.output(post_ops.output, strided=True)


def reshaped(e: Emitter, view: View, shape: Sequence[Size]) -> View:
    """A view to read from. It is a copy if no strides give this shape."""
    if same_elements := view.reshaped(shape):
        return same_elements
    copy = e.dense(view)
    return View.dense(copy.address, shape, copy.buffer)
