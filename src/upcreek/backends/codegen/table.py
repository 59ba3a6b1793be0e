"""The converter table of a back end that generates kernels, in which a kernel may apply post-ops to its result."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from upcreek.backends.registry import ConverterTable, Function, Restriction, dtype_outside
from upcreek.ir import Node, Op, Value
from upcreek.ops import Cast, Quantize
from upcreek.passes.fusion import Fused, ScalarExpression, anchor


@dataclass(frozen=True)
class PostOps:
    """The elementwise operators fused after another: `output` is an expression of its result and of `operands`."""

    expression: ScalarExpression
    operands: Sequence[Value]
    output: Value


def take_apart(node: Node) -> tuple[Op, Sequence[Value], PostOps]:
    """The operator of a node with one output, its inputs, and its post-ops."""
    if isinstance(op := node.op, Fused) and op.anchor:
        return op.anchor, node.inputs[: op.arity], PostOps(op.expression, node.inputs[op.arity :], node.output)
    return op, node.inputs, PostOps(ScalarExpression.identity(node.output.dtype), (), node.output)


class KernelTable(ConverterTable):
    """Its converters get an emitter, and give a view of each output. A fused node goes to its anchor's converter."""

    def __init__(
        self, package: str, dtypes: Sequence[str], *, storage_dtypes: Sequence[str] = (), common: Sequence[str] = ()
    ) -> None:
        """The back end computes in `dtypes`, and only converts `storage_dtypes` to and from float32.

        It must run `decompose_quantizers` before it fuses.
        """
        cannot_compute, cannot_convert = dtype_outside(*dtypes), dtype_outside("float32", *storage_dtypes)

        def unsupported_dtype(node: Node) -> str | None:
            return None if isinstance(node.op, Cast) and not cannot_convert(node) else cannot_compute(node)

        super().__init__(package, unless=[unsupported_dtype], unconverted=[Quantize], common=common)
        self._with_epilogue: set[type[Op]] = set()

    def converts(
        self, *ops: type[Op], unless: Sequence[Restriction] = (), takes_epilogue: bool = False
    ) -> Callable[[Function], Function]:
        """With `takes_epilogue`, the converter is `function(e, op, inputs, post_ops)`, and applies the post-ops."""
        if not takes_epilogue:
            return super().converts(*ops, unless=unless)

        def register(function: Function) -> Function:
            self.converts(*ops, unless=unless)(lambda e, _, node: function(e, *take_apart(node)))
            self._with_epilogue.update(ops)
            return function

        return register

    def takes_epilogue(self, node: Node) -> bool:
        return self._supports(type(node.op)) and type(node.op) in self._with_epilogue

    def _kind_of(self, node: Node) -> type[Op]:
        return type(anchor(node) or node.op)


def not_float32(node: Node) -> str | None:
    dtype = node.inputs[0].dtype
    return None if dtype == "float32" else f"its {node.op.name} takes float32, not {dtype}"
