"""The end of a GEMM: a tile of C goes from a small buffer in L1, through the post-ops, to the output.

This is one loop over rows. Post-ops applied to the microkernel's registers would be generated again for every vector of
every size of tile. The loop compiles several times faster, and the processor overlaps it with the next tile's FMAs.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from upcreek.backends.cpu.kernel import KernelCode
from upcreek.backends.cpu.kernels.expression import Epilogue, evaluate
from upcreek.backends.cpu.kernels.matrix import Matrix, RowLocator
from upcreek.backends.cpu.kernels.prefetcher import CACHE_LINE
from upcreek.backends.cpu.native.values import FLOAT32, Index, Pointer, SimdValue, TailMask
from upcreek.ir import same
from upcreek.passes.fusion import ScalarExpression


class EpilogueWriter:
    def __init__(
        self, k: KernelCode, output: Matrix, epilogue: Epilogue, row_locator: Callable[[Matrix], RowLocator]
    ) -> None:
        self._k, self._output, self._epilogue = k, output, epilogue
        self._locators = {matrix: row_locator(matrix) for matrix in (output, *epilogue.operands)}

    def prefetch(self, first_row: Index, rows: Index, column: Index, width: int) -> None:
        """Prefetch the memory that `write` will touch. Broadcast operands are in the cache already."""
        streamed = [matrix for matrix in self._locators if matrix.has_distinct_rows and same(matrix.step, 1)]
        for row in self._k.range(first_row, first_row + rows):
            for matrix in streamed:
                start = self._locators[matrix](row) + column
                for offset in range(0, width, CACHE_LINE // start.dtype.itemsize):
                    (start + offset).prefetch()

    def write(
        self,
        c_tile: Pointer,
        width: int,
        first_row: Index,
        rows: Index,
        column: Index,
        masks: Sequence[TailMask],
        rescale: Callable[[SimdValue, Index, int], SimdValue] | None = None,
    ) -> None:
        """`c_tile` is a dense [rows, width], which belongs at `first_row` and `column` of the output.

        `rescale` comes before the post-ops. It takes a vector of the tile, and its row and column there.
        """
        k, lanes, epilogue = self._k, self._k.target.lanes, self._epilogue
        is_narrow = lanes > width and lanes % width == 0 and not rescale
        all_float32 = all(operation.dtype == FLOAT32 for operation in epilogue.expression.operations)
        if is_narrow and all_float32 and not any(operand.rows for operand in epilogue.operands):
            self._apply_to_narrow_rows(c_tile, width, rows, column, masks[0])
            epilogue = Epilogue(ScalarExpression.identity(FLOAT32))
        post_ops = [epilogue.for_column(k, column + j * lanes, mask) for j, mask in enumerate(masks)]
        for row in k.range(rows):
            output_row = self._locators[self._output](first_row + row)
            operand_rows = [self._locators[operand](first_row + row) for operand in epilogue.operands]
            vectors = [(c_tile + row * width + j * lanes).load(TailMask(mask.lanes)) for j, mask in enumerate(masks)]
            if rescale:
                vectors = [rescale(vector, row, j * lanes) for j, vector in enumerate(vectors)]
            results = [apply(vector, operand_rows) for apply, vector in zip(post_ops, vectors)]
            for j, (mask, result) in enumerate(zip(masks, results)):
                self._output.store(k, output_row, column + j * lanes, mask, result)

    def _apply_to_narrow_rows(self, c_tile: Pointer, width: int, rows: Index, column: Index, mask: TailMask) -> None:
        """Apply the post-ops in place to rows so narrow that several make one vector. It may overrun by a vector."""
        k, full = self._k, TailMask(self._k.target.lanes)
        loaded = (o.load(k, k.pointer(o.address), column, mask).resized(width) for o in self._epilogue.operands)
        operands = [vector.shuffle([lane % width for lane in range(full.lanes)]) for vector in loaded]
        for offset in k.range(0, rows * width, full.lanes):
            (c_tile + offset).store(
                evaluate(k, self._epilogue.expression, [(c_tile + offset).load(full), *operands], full)
            )
