"""The end of a product: rows of sums go from a small block, through the epilogue, to the output.

This is a loop over rows, where an epilogue applied in the tile's registers would be written out for every vector of
every height of tile. It compiles several times sooner, and runs while the next tile multiplies.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from upcreek.backends.cpu.kernel import KernelCode
from upcreek.backends.cpu.kernels.expression import Epilogue, evaluate
from upcreek.backends.cpu.kernels.matrix import Matrix, RowFinder
from upcreek.backends.cpu.kernels.prefetcher import LINE
from upcreek.backends.cpu.native.values import FLOAT32, Index, Pointer, TailMask
from upcreek.ir import same
from upcreek.passes.fusion import ScalarExpression


class EpilogueWriter:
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
        self, sums: Pointer, width: int, first: Index, count: Index, column: Index, spans: Sequence[TailMask]
    ) -> None:
        """`sums` holds `count` rows of `width`, which are the output's from row `first` and from `column` on."""
        k, lanes = self._k, self._k.target.lanes
        epilogue = self._epilogue
        plain = all(step.dtype == FLOAT32 for step in epilogue.expression.steps)
        if lanes > width and lanes % width == 0 and plain and not any(operand.rows for operand in epilogue.operands):
            self._apply_across_rows(sums, width, count, column, spans[0])
            epilogue = Epilogue(ScalarExpression.identity(FLOAT32))
        finishers = [epilogue.for_column(k, column + j * lanes, span) for j, span in enumerate(spans)]
        for row in k.range(count):
            output, *operands = (self._finders[m](first + row) for m in (self._output, *epilogue.operands))
            vectors = [(sums + row * width + j * lanes).load(TailMask(span.lanes)) for j, span in enumerate(spans)]
            results = [finish(vector, operands) for finish, vector in zip(finishers, vectors)]
            for j, (span, result) in enumerate(zip(spans, results)):
                self._output.store(k, output, column + j * lanes, span, result)

    def _apply_across_rows(self, sums: Pointer, width: int, count: Index, column: Index, span: TailMask) -> None:
        """Apply the post-ops in place to rows so narrow that several make one vector. It may overrun by a vector."""
        k, whole = self._k, TailMask(self._k.target.lanes)
        loaded = (o.load(k, k.pointer(o.address), column, span).resized(width) for o in self._epilogue.operands)
        operands = [vector.shuffle([lane % width for lane in range(whole.lanes)]) for vector in loaded]
        for offset in k.range(0, count * width, whole.lanes):
            (sums + offset).store(
                evaluate(k, self._epilogue.expression, [(sums + offset).load(whole), *operands], whole)
            )
