"""The dot product of each row of a formula with one vector."""

from __future__ import annotations

from dataclasses import dataclass

from upcreek.backends.cpu.kernel import Kernel, KernelCode, Work
from upcreek.backends.cpu.kernels.formula import evaluate, flops
from upcreek.backends.cpu.kernels.lines import Line, Lines
from upcreek.backends.cpu.kernels.matrix import Matrix
from upcreek.backends.cpu.native.terms import Index, Span, Term
from upcreek.passes.fusion import Formula
from upcreek.runtime.views import Address


@dataclass(frozen=True, eq=False)
class DotRows(Kernel):
    """A unit is a row."""

    formula: Formula
    operands: tuple[Matrix, ...]
    lines: Lines
    vector: Address
    output: Address

    @property
    def title(self) -> str:
        return " ".join([*self.formula.functions, f"dot {self.lines.length}"])

    @property
    def work(self) -> Work:
        size, moving = self.lines.size, sum(operand.address.dtype.itemsize for operand in self.operands if operand.rows)
        return Work(self.lines.units, size * (2 + flops(self.formula)), size * moving, 0, 8 * self.lines.units)

    def generate(self, k: KernelCode) -> None:
        for line in self.lines.each(k):
            k.pointer(self.output)[line.outer] = self._dot(k, line)

    def _dot(self, k: KernelCode, line: Line) -> Term:
        rows = [operand.row(k, line.outer) for operand in self.operands]

        def product(column: Index, span: Span) -> Term:
            terms = [operand.load(k, row, column, span) for operand, row in zip(self.operands, rows)]
            return evaluate(k, self.formula, terms, span) * (k.pointer(self.vector) + column).load(span)

        return line.sum(product, self.output.dtype)
