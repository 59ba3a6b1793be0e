"""The dot product of each row of an expression with one vector."""

from __future__ import annotations

from dataclasses import dataclass

from upcreek.backends.cpu.kernel import Kernel, KernelCode, Work
from upcreek.backends.cpu.kernels.expression import evaluate, flops
from upcreek.backends.cpu.kernels.lines import Line, Lines
from upcreek.backends.cpu.kernels.matrix import Matrix
from upcreek.backends.cpu.native.values import Index, SimdValue, TailMask
from upcreek.passes.fusion import ScalarExpression
from upcreek.runtime.views import Address


@dataclass(frozen=True, eq=False)
class DotRows(Kernel):
    """A work item is a row."""

    expression: ScalarExpression
    operands: tuple[Matrix, ...]
    lines: Lines
    vector: Address
    output: Address

    @property
    def title(self) -> str:
        return " ".join([*self.expression.functions, f"dot {self.lines.length}"])

    @property
    def work(self) -> Work:
        size, element_bytes = (
            self.lines.size,
            sum(operand.address.dtype.itemsize for operand in self.operands if operand.rows),
        )
        return Work(
            self.lines.items, size * (2 + flops(self.expression)), size * element_bytes, 0, 8 * self.lines.items
        )

    def generate(self, k: KernelCode) -> None:
        for line in self.lines.each(k):
            k.pointer(self.output)[line.outer] = self._dot(k, line)

    def _dot(self, k: KernelCode, line: Line) -> SimdValue:
        rows = [operand.row(k, line.outer) for operand in self.operands]

        def product(column: Index, mask: TailMask) -> SimdValue:
            values = [operand.load(k, row, column, mask) for operand, row in zip(self.operands, rows)]
            return evaluate(k, self.expression, values, mask) * (k.pointer(self.vector) + column).load(mask)

        return line.sum(product, self.output.dtype)
