"""A tensor seen as rows and columns."""

from __future__ import annotations

from dataclasses import dataclass

from upcreek.backends.cpu.kernel import KernelCode
from upcreek.backends.cpu.native.terms import Index, Pointer, Span, Term
from upcreek.backends.cpu.views import Address, Axis, Run, View
from upcreek.ir import Size, same


@dataclass(frozen=True, eq=False)
class Matrix:
    """The rows may follow any pattern of a view. The columns are `step` elements apart."""

    address: Address
    rows: Axis
    step: Size

    @staticmethod
    def of(view: View) -> Matrix:
        """The last axis, which is one run, gives the columns."""
        if not view.axes:
            return Matrix(view.address, (), 0)
        return Matrix(view.address, unbounded(view.runs(0, -1)), view.stride(-1) if view.axes[-1] else 1)

    def row(self, k: KernelCode, index: Index) -> Pointer:
        return k.pointer(self.address) + k.offset(self.rows, index)

    def consecutive_rows(self, k: KernelCode, first: Index, count: int) -> list[Pointer]:
        if len(self.rows) > 1:
            return [self.row(k, first + i) for i in range(count)]
        start = self.row(k, first)
        return [start + k.offset(self.rows, i) for i in range(count)]

    def load(self, k: KernelCode, row: Pointer, column: Index, span: Span) -> Term:
        return (row + k.dot([column], [self.step])).load(span, k.size(self.step))

    def store(self, k: KernelCode, row: Pointer, column: Index, span: Span, term: Term) -> None:
        (row + k.dot([column], [self.step])).store(term, span, k.size(self.step))


def unbounded(axis: Axis) -> Axis:
    """An axis without its outermost extent, which no offset depends on, so that more kernels are alike."""
    if all(same(run.stride, 0) for run in axis):
        return ()
    return (Run(0, axis[0].stride), *axis[1:])
