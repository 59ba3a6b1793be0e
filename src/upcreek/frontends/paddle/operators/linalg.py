"""Inverses, linear systems and decompositions of the matrices in the last two axes. NumPy computes most of them.

The sign of a singular vector or an eigenvector is LAPACK's choice, which differs between its builds.
"""

from __future__ import annotations

from typing import Literal

import numpy as np

from upcreek.frontends.common.values import Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.operators.diagonals import eye, triangle
from upcreek.frontends.paddle.operators.reductions import at_least_vector
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import DType, Shape, Size
from upcreek.ir.sizes import minimum
from upcreek.ops import linalg
from upcreek.ops.builder import Operand


def _matrices(g: Lowering, x: Tensor) -> tuple[Shape, Size, Size]:
    """The leading sizes, the rows and the columns."""
    g.require(x.dtype.char in "fdFD", "it takes float32, float64 or complex numbers, not {}", x.dtype)
    g.require(x.rank >= 2, "it takes matrices, not {}", x.shape)
    return x.shape[:-2], x.shape[-2], x.shape[-1]


def _require_square(g: Lowering, x: Tensor) -> None:
    _, rows, columns = _matrices(g, x)
    g.require(rows == columns, "it takes square matrices, not {}", x.shape)


def _real(x: Tensor) -> DType:
    return np.finfo(x.dtype).dtype


def _system(g: Lowering, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """The two sides of `a @ x = b`, with their leading axes broadcast."""
    g.require(a.dtype == b.dtype, "it cannot mix {} and {}", a.dtype, b.dtype)
    g.require(_matrices(g, a)[1] == _matrices(g, b)[1], "{} and {} differ in their rows", a.shape, b.shape)
    a, b = g.align([a, b], skip=2)
    batch = g.broadcast(*(g.full(side.shape[:-2], False, bool) for side in (a, b)))[0].shape
    return g.expand(a, (*batch, *a.shape[-2:])), g.expand(b, (*batch, *b.shape[-2:]))


@operator("inverse", inputs=["Input"], outputs=["Output"], pir="inverse", offsets="x")
def inverse(g: Lowering, x: Tensor) -> Tensor:
    """The inverse of each square matrix in the last two axes. A singular matrix is an error."""
    _require_square(g, x)
    return g.opaque(linalg.inverse, [x], [x.type])[0]


@operator("determinant", inputs=["Input"], pir="det")
def determinant(g: Lowering, x: Tensor) -> Tensor:
    """The determinant of each square matrix in the last two axes."""
    _require_square(g, x)
    return at_least_vector(g, g.opaque(np.linalg.det, [x], [(x.dtype, x.shape[:-2])])[0])


@operator(outputs=["Sign", "Logarithm"], pir="slogdet_v2")
def log_determinant(g: Lowering, x: Tensor) -> tuple[Tensor, ...]:
    """The sign of each determinant, and the logarithm of its magnitude."""
    _require_square(g, x)
    return g.opaque(np.linalg.slogdet, [x], [(x.dtype, x.shape[:-2]), (_real(x), x.shape[:-2])])


@operator("slogdeterminant", inputs=["Input"], pir="slogdet")
def stacked_log_determinant(g: Lowering, x: Tensor) -> Tensor:
    """The sign of each determinant and the logarithm of its magnitude, stacked along a new first axis."""
    return g.stack([at_least_vector(g, g.cast(part, x.dtype)) for part in log_determinant(g, x)], 0)


@operator("matrix_power", pir="matrix_power", offsets="x")
def matrix_power(g: Lowering, x: Tensor, *, n: int) -> Tensor:
    """The product of `n` copies of each square matrix or, if `n` is negative, of its inverse."""
    _require_square(g, x)
    if n == 0:
        return g.expand(eye(g, num_rows=x.shape[-1], dtype=x.dtype), x.shape)
    result = base = inverse(g, x) if n < 0 else x
    for bit in f"{abs(n):b}"[1:]:
        result = g.matmul(result, result)
        if bit == "1":
            result = g.matmul(result, base)
    return result


@operator("solve", inputs=["X", "Y"], pir="solve")
def solve(g: Lowering, a: Tensor, b: Tensor) -> Tensor:
    """The `x` of `a @ x = b`. `b` holds vectors if it has one axis, or the shape of `a` without its last axis."""
    _require_square(g, a)
    if b.rank == 1 or (b.rank == a.rank - 1 and all(g.decide(m == n) for m, n in zip(a.shape, b.shape))):
        a, b = _system(g, a, g.unsqueeze(b, -1))
        return g.squeeze(g.opaque(linalg.solve, [a, b], [b.type])[0], -1)
    a, b = _system(g, a, b)
    return g.opaque(linalg.solve, [a, b], [b.type])[0]


@operator("triangular_solve", inputs=["X", "Y"], pir="triangular_solve")
def triangular_solve(
    g: Lowering, a: Tensor, b: Tensor, *, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> Tensor:
    """The `x` of `a @ x = b`, for one triangle of `a` or its transpose. `unitriangular` takes its diagonal as 1."""
    _require_square(g, a)
    a, b = _system(g, g.move_axis(a, -1, -2) if transpose else a, b)
    return g.opaque(linalg.solve_triangular, [a, b], [b.type], upper != transpose, unitriangular)[0]


@operator("cholesky", pir="cholesky")
def cholesky(g: Lowering, x: Tensor, *, upper: bool = False) -> Tensor:
    """The triangular `L` of `x = L @ L.T`, or with `upper` its transpose. `x` must be positive definite."""
    _require_square(g, x)
    return g.opaque(linalg.cholesky, [x], [x.type], upper)[0]


@operator("cholesky_solve", inputs=["X", "Y"], pir="cholesky_solve")
def cholesky_solve(g: Lowering, b: Tensor, factor: Tensor, *, upper: bool = False) -> Tensor:
    """The `x` of `a @ x = b`, from the factor of `a` that `cholesky` gives."""
    _require_square(g, factor)
    factor, b = _system(g, factor, b)
    return g.opaque(linalg.solve_cholesky, [factor, b], [b.type], upper)[0]


@operator("lu", outputs=["Out", "Pivots", "Infos"], pir="lu", aliases={"pivot": "pivots"})
def lu(g: Lowering, x: Tensor, *, pivot: Literal[True] = True) -> tuple[Tensor, ...]:
    """The factors of `x = P @ L @ U` packed in one matrix, the row swaps, and the place of the first zero pivot.

    Swaps and places are int32 and count from 1.
    """
    batch, rows, columns = _matrices(g, x)
    steps = minimum(rows, columns)
    packed, swaps, places = g.opaque(linalg.lu, [x], [x.type, (np.int32, (*batch, steps)), (np.int32, batch)])
    return packed, swaps, g.with_rank(places, 1) if g.written_before(3) else places


def _pivots_of(g: Lowering, packed: Tensor, pivots: Tensor) -> Tensor:
    batch, rows, columns = _matrices(g, packed)
    return g.expand(g.indices(pivots), (*batch, minimum(rows, columns)))


@operator(
    "lu_unpack",
    inputs=["X", "Pivots"],
    outputs=["Pmat", "L", "U"],
    pir="lu_unpack",
    ignores="unpack_ludata unpack_pivots",
)
def lu_unpack(g: Lowering, packed: Tensor, pivots: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The matrices `P`, `L` and `U`, from what `lu` gives."""
    batch, rows, columns = _matrices(g, packed)
    steps, pivots = minimum(rows, columns), _pivots_of(g, packed, pivots)
    (permutation,) = g.opaque(linalg.permutation_matrix, [pivots], [(packed.dtype, (*batch, rows, rows))], rows)
    below = triangle(g, g.part(packed, -1, 0, steps), diagonal=-1, lower=True)
    lower = below + eye(g, num_rows=rows, num_columns=steps, dtype=packed.dtype)
    return permutation, lower, triangle(g, g.part(packed, -2, 0, steps))


@operator(inputs=["B", "Lu", "Pivots"], pir="lu_solve")
def lu_solve(g: Lowering, b: Tensor, packed: Tensor, pivots: Tensor, *, trans: Literal["N", "T", "C"] = "N") -> Tensor:
    """The `x` of `a @ x = b`, from what `lu` gives for `a`. "T" transposes `a`, and "C" conjugates it too."""
    _require_square(g, packed)
    packed, b = _system(g, packed, b)
    return g.opaque(linalg.solve_lu, [packed, b, _pivots_of(g, packed, pivots)], [b.type], trans)[0]


@operator("qr", outputs=["Q", "R"], pir="qr")
def qr(g: Lowering, x: Tensor, *, mode: Literal["reduced", "complete", "r"] = "reduced") -> tuple[Tensor, ...]:
    """The orthonormal `Q` and the upper triangular `R` of `x = Q @ R`. "complete" makes `Q` square."""
    batch, rows, columns = _matrices(g, x)
    inner = rows if mode == "complete" else minimum(rows, columns)
    types = [(x.dtype, (*batch, rows, inner)), (x.dtype, (*batch, inner, columns))]
    return g.opaque(linalg.qr, [x], types, mode == "complete")


@operator("svd", outputs=["U", "S", "VH"], pir="svd")
def svd(g: Lowering, x: Tensor, *, full_matrices: bool = False) -> tuple[Tensor, ...]:
    """The singular value decomposition `x = U @ diag(S) @ VH`. `full_matrices` makes `U` and `VH` square."""
    batch, rows, columns = _matrices(g, x)
    count = minimum(rows, columns)
    left, right = (rows, columns) if full_matrices else (count, count)
    types = [(x.dtype, (*batch, rows, left)), (_real(x), (*batch, count)), (x.dtype, (*batch, right, columns))]
    return g.opaque(linalg.svd, [x], types, full_matrices)


@operator(pir="svdvals")
def singular_values(g: Lowering, x: Tensor) -> Tensor:
    """The singular values of each matrix, largest first."""
    batch, rows, columns = _matrices(g, x)
    return g.opaque(linalg.singular_values, [x], [(_real(x), (*batch, minimum(rows, columns)))])[0]


@operator("eig", outputs=["Eigenvalues", "Eigenvectors"], pir="eig")
def eig(g: Lowering, x: Tensor) -> tuple[Tensor, ...]:
    """The complex eigenvalues of each square matrix, in no set order, and its eigenvectors as columns."""
    _require_square(g, x)
    dtype = np.promote_types(x.dtype, np.complex64)
    return g.opaque(linalg.eig, [x], [(dtype, x.shape[:-1]), (dtype, x.shape)])


@operator("eigvals", pir="eigvals")
def eigenvalues(g: Lowering, x: Tensor) -> Tensor:
    """The complex eigenvalues of each square matrix, in no set order."""
    return eig(g, x)[0]


@operator(
    "eigh", "eigvalsh", outputs=["Eigenvalues", "Eigenvectors"], pir=["eigh", "eigvalsh"], aliases={"uplo": "UPLO"}
)
def eigh(g: Lowering, x: Tensor, *, uplo: Literal["L", "U"] = "L") -> tuple[Tensor, ...]:
    """The rising eigenvalues, and the eigenvectors as columns, of Hermitian matrices given by one triangle."""
    _require_square(g, x)
    return g.opaque(linalg.eigh, [x], [(_real(x), x.shape[:-1]), x.type], uplo == "U")


@operator(
    "lstsq", inputs=["X", "Y"], outputs=["Solution", "Residuals", "Rank", "SingularValues"], pir="lstsq(a, b, rcond)"
)
def least_squares(
    g: Lowering,
    a: Tensor,
    b: Tensor,
    *,
    rcond: Operand = 0,
    driver: Literal["gels", "gelsy", "gelsd", "gelss"] = "gels",
) -> tuple[Tensor, ...]:
    """The `x` that brings `a @ x` nearest to `b`, the squared residuals, and the rank and singular values of `a`.

    Singular values up to `rcond` times the largest count as 0. The residuals are empty unless `a` is tall.
    From Paddle 3.2 on they are also empty for "gelsy", and for "gelsd" and "gelss" have no rows unless `a` has
    full rank.
    """
    a, b = _system(g, a, b)
    batch, rows, columns = _matrices(g, a)
    solution_type, values_type = (a.dtype, (*batch, columns, b.shape[-1])), (_real(a), (*batch, minimum(rows, columns)))
    cutoff = g.tensor(0 if driver == "gels" else rcond, np.float64)
    x, rank, values = g.opaque(linalg.least_squares, [a, b, cutoff], [solution_type, (np.int32, batch), values_type])
    is_recent = not g.written_before(3, 2)
    if (is_recent and driver == "gelsy") or not g.decide(rows > columns, likely=True):
        return x, g.constant([], a.dtype), rank, values
    errors = g.matmul(a, x) - b
    residuals = g.reduce("sum", errors * errors, [-2])
    if is_recent and driver != "gels":
        (is_full,) = g.sizes_of(g.cast(g.reduce("min", rank) >= columns, np.int64), low=0)
        residuals = g.slice(residuals, 0, 0, residuals.shape[0] * is_full)
    return x, residuals, rank, values


def _rank(g: Lowering, x: Tensor, absolute: Operand, relative: Operand | None, *, hermitian: bool) -> Tensor:
    """With no `relative` tolerance, it is the rounding error of the element type, unless `absolute` is positive."""
    values = g.apply("abs", eigh(g, x)[0]) if hermitian else singular_values(g, x)
    absolute = g.unsqueeze(g.tensor(absolute, values.dtype), -1)
    if relative is None:
        longer = g.maximum(*(g.tensor(size, values.dtype) for size in x.shape[-2:]))
        relative = g.where(absolute > 0, 0, longer * float(np.finfo(x.dtype).eps))
    else:
        relative = g.unsqueeze(g.tensor(relative, values.dtype), -1)
    cutoff = g.maximum(absolute, relative * g.reduce("max", values, [-1], keep=True))
    dtype = np.int32 if g.written_before(3, 1) else np.int64
    return at_least_vector(g, g.reduce("sum", g.cast(values > cutoff, dtype), [-1]))


@operator("matrix_rank", pir=["matrix_rank", "matrix_rank_tol(x, tol)"], aliases={"tol": "TolTensor"})
def matrix_rank(
    g: Lowering, x: Tensor, *, tol: Tensor | None, use_default_tol: bool = True, hermitian: bool = False
) -> Tensor:
    """How many singular values of each matrix exceed `tol`, or by default the rounding error of the largest."""
    if use_default_tol or tol is None:
        return _rank(g, x, 0, None, hermitian=hermitian)
    return _rank(g, x, tol, 0, hermitian=hermitian)


@operator(inputs=["X", "Atol", "Rtol"], pir="matrix_rank_atol_rtol")
def matrix_rank_within(g: Lowering, x: Tensor, atol: Tensor, rtol: Tensor | None, *, hermitian: bool = False) -> Tensor:
    """How many singular values of each matrix exceed both `atol` and `rtol` times the largest."""
    return _rank(g, x, atol, rtol, hermitian=hermitian)
