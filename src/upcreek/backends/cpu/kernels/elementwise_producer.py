"""A scalar expression as the A producer of a GEMM: a squeeze-and-excitation gate, or a normalisation before a layer."""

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
class ElementwiseProducer(AProducer):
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
            for column, mask in k.vectors(self.columns):
                vectors = [operand.load(k, start, column, mask) for operand, start in zip(self.operands, starts)]
                (block + row * self.columns + column).store(evaluate(k, self.expression, vectors, mask), mask)

    def prefetch_range(self, k: KernelCode, first: Index) -> tuple[Pointer, int] | None:
        return next(filter(None, (operand.prefetch_range(k, first) for operand in self.operands)), None)
