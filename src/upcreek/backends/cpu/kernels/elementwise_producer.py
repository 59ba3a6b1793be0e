"""An expression as the source of a product: a squeeze-excite gate, or a normalisation that comes before its layer."""

from __future__ import annotations

from dataclasses import dataclass

from upcreek.backends.cpu.kernel import KernelCode, Work
from upcreek.backends.cpu.kernels.expression import evaluate, flops
from upcreek.backends.cpu.kernels.gemm import AProducer
from upcreek.backends.cpu.kernels.matrix import Matrix
from upcreek.backends.cpu.native.values import Index, Pointer
from upcreek.ir import Size
from upcreek.passes.fusion import ScalarExpression


@dataclass(frozen=True, eq=False)
class MappedRows(AProducer):
    expression: ScalarExpression
    operands: tuple[Matrix, ...]
    columns: int

    @property
    def title(self) -> str:
        return f"map {' '.join(self.expression.functions)}"

    def work(self, rows: Size) -> Work:
        return Work(0, rows * self.columns * flops(self.expression), 4 * rows * self.columns)

    def fill(self, k: KernelCode, first: Index, count: Index, block: Pointer) -> None:
        for row in k.range(count):
            starts = [operand.row(k, first + row) for operand in self.operands]
            for column, span in k.vectors(self.columns):
                vectors = [operand.load(k, start, column, span) for operand, start in zip(self.operands, starts)]
                (block + row * self.columns + column).store(evaluate(k, self.expression, vectors, span), span)

    def reads(self, k: KernelCode, first: Index) -> tuple[Pointer, int] | None:
        return next(filter(None, (operand.reads(k, first) for operand in self.operands)), None)
