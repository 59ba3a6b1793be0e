"""Linear algebra in NumPy, for `Opaque` nodes. Each function takes stacks of matrices in the last two axes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from upcreek.errors import InputError
from upcreek.ir import Array

_SINGULAR = "a matrix is singular, so it has no inverse"
_DIVERGED = "a decomposition does not converge, as happens when a matrix holds NaN or infinity"


@contextmanager
def _failing_with(complaint: str) -> Iterator[None]:
    try:
        yield
    except np.linalg.LinAlgError:
        raise InputError(complaint) from None


def _adjoint(x: Array) -> Array:
    return x.swapaxes(-1, -2).conj()


def inverse(x: Array) -> Array:
    with _failing_with(_SINGULAR):
        return np.linalg.inv(x)


def solve(a: Array, b: Array) -> Array:
    """`b` has the rank of `a`, so that no release of NumPy takes it for a stack of vectors."""
    with _failing_with(_SINGULAR):
        return np.linalg.solve(a, b)


def solve_triangular(a: Array, b: Array, upper: bool, unit_diagonal: bool) -> Array:
    """Substitution, which reads one triangle of `a`. As in BLAS, a zero on the diagonal gives infinity or NaN."""
    x, size = b.copy(), a.shape[-1]
    for row in reversed(range(size)) if upper else range(size):
        solved = slice(row + 1, size) if upper else slice(0, row)
        x[..., row, :] -= (a[..., row : row + 1, solved] @ x[..., solved, :])[..., 0, :]
        if not unit_diagonal:
            x[..., row, :] /= a[..., row, row, None]
    return x


def cholesky(x: Array, upper: bool) -> Array:
    with _failing_with("a matrix is not positive definite, so it has no Cholesky factor"):
        return _adjoint(np.linalg.cholesky(_adjoint(x))) if upper else np.linalg.cholesky(x)


def solve_cholesky(factor: Array, b: Array, upper: bool) -> Array:
    lower = _adjoint(factor) if upper else factor
    halfway = solve_triangular(lower, b, upper=False, unit_diagonal=False)
    return solve_triangular(_adjoint(lower), halfway, upper=True, unit_diagonal=False)


def lu(x: Array) -> tuple[Array, Array, Array]:
    """LAPACK's `getrf`: both factors in one matrix, the row swaps, and the first zero pivot. Both count from 1."""
    packed, steps = x.copy(), min(x.shape[-2:])
    pivots, first_zero = np.zeros((*x.shape[:-2], steps), np.int32), np.zeros(x.shape[:-2], np.int32)
    for item in np.ndindex(x.shape[:-2]):
        a = packed[item]
        for k in range(steps):
            pivot = k + int(np.argmax(np.abs(a[k:, k].real) + np.abs(a[k:, k].imag)))
            a[[k, pivot]] = a[[pivot, k]]
            pivots[item][k] = pivot + 1
            if a[k, k] == 0:
                first_zero[item] = first_zero[item] or k + 1
                continue
            a[k + 1 :, k] /= a[k, k]
            a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return packed, pivots, first_zero


def permutation_matrix(pivots: Array, rows: int) -> Array:
    """The P of `x = P L U`, from the row swaps that `lu` gives."""
    if ((pivots < 1) | (pivots > rows)).any():
        raise InputError(f"a pivot is outside 1 to {rows}")
    matrices = np.tile(np.eye(rows, dtype=bool), (*pivots.shape[:-1], 1, 1))
    for item in np.ndindex(pivots.shape[:-1]):
        for k, pivot in enumerate(pivots[item] - 1):
            matrices[item][:, [k, pivot]] = matrices[item][:, [pivot, k]]
    return matrices


def solve_lu(packed: Array, b: Array, pivots: Array, transform: str) -> Array:
    """`transform` is LAPACK's "N", "T" or "C": solve with the matrix, its transpose or its adjoint."""
    permutation = permutation_matrix(pivots, packed.shape[-1]).astype(b.dtype)
    if transform == "N":
        halfway = solve_triangular(packed, _adjoint(permutation) @ b, upper=False, unit_diagonal=True)
        return solve_triangular(packed, halfway, upper=True, unit_diagonal=False)
    packed = _adjoint(packed) if transform == "C" else packed.swapaxes(-1, -2)
    halfway = solve_triangular(packed, b, upper=False, unit_diagonal=False)
    return permutation @ solve_triangular(packed, halfway, upper=True, unit_diagonal=True)


def qr(x: Array, complete: bool) -> Any:
    return np.linalg.qr(x, "complete" if complete else "reduced")


def svd(x: Array, full_matrices: bool) -> Any:
    _require_finite(x)
    with _failing_with(_DIVERGED):
        return np.linalg.svd(x, full_matrices)


def singular_values(x: Array) -> Array:
    _require_finite(x)
    with _failing_with(_DIVERGED):
        return np.linalg.svd(x, compute_uv=False)


def _require_finite(x: Array) -> None:
    """LAPACK's singular value decomposition may loop for ever on infinity."""
    if not np.isfinite(x).all():
        raise InputError(_DIVERGED)


def eig(x: Array) -> Any:
    with _failing_with(_DIVERGED):
        return np.linalg.eig(x)


def eigh(x: Array, upper: bool) -> Any:
    with _failing_with(_DIVERGED):
        return np.linalg.eigh(x, "U" if upper else "L")


def least_squares(a: Array, b: Array, rcond: Array) -> tuple[Array, Array, Array]:
    """The solution of least norm, the rank and the singular values. Those up to `rcond` of the largest count as 0."""
    u, values, vh = svd(a.astype(np.promote_types(a.dtype, np.float64)), full_matrices=False)
    kept = values > values[..., :1] * (np.finfo(a.dtype).eps if rcond < 0 else rcond)
    scaled = np.where(kept, 1 / values, 0)[..., None] * (_adjoint(u) @ b)
    return _adjoint(vh) @ scaled, kept.sum(axis=-1), values
