"""The end of a product: rows of sums go from a small block, through the epilogue, to the output.

This is a loop over rows, where an epilogue applied in the tile's registers would be written out for every vector of
every height of tile. It compiles several times sooner, and runs while the next tile multiplies.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from upcreek.backends.cpu.kernel import KernelCode
from upcreek.backends.cpu.kernels.formula import Epilogue
from upcreek.backends.cpu.kernels.matrix import Matrix, RowFinder
from upcreek.backends.cpu.kernels.streams import LINE
from upcreek.backends.cpu.native.terms import Index, Pointer, Span
from upcreek.ir import same


class Outlet:
    def __init__(
        self, k: KernelCode, output: Matrix, epilogue: Epilogue, finder: Callable[[Matrix], RowFinder]
    ) -> None:
        self._k, self._output, self._epilogue = k, output, epilogue
        self._finders = {matrix: finder(matrix) for matrix in (output, *epilogue.operands)}

    def prefetch(self, first: Index, count: Index, column: Index, width: int) -> None:
        """Ask for the memory that `finish` will touch."""
        large = [matrix for matrix in self._finders if matrix.is_large and same(matrix.step, 1)]
        for row in self._k.range(first, first + count):
            for matrix in large:
                start = self._finders[matrix](row) + column
                for offset in range(0, width, LINE // start.dtype.itemsize):
                    (start + offset).prefetch()

    def finish(
        self, sums: Pointer, width: int, first: Index, count: Index, column: Index, spans: Sequence[Span]
    ) -> None:
        """`sums` holds `count` rows of `width`, which are the output's from row `first` and from `column` on."""
        k, lanes = self._k, self._k.target.lanes
        finishers = [self._epilogue.for_column(k, column + j * lanes, span) for j, span in enumerate(spans)]
        for row in k.range(count):
            output, *operands = (self._finders[m](first + row) for m in (self._output, *self._epilogue.operands))
            vectors = [(sums + row * width + j * lanes).load(Span(span.lanes)) for j, span in enumerate(spans)]
            results = [finish(vector, operands) for finish, vector in zip(finishers, vectors)]
            for j, (span, result) in enumerate(zip(spans, results)):
                self._output.store(k, output, column + j * lanes, span, result)
