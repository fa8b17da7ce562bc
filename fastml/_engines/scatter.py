"""Factors of symmetric positive semidefinite matrices that do not depend on the columns' units."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from fastml._kernels.rows import Array
from fastml._runtime.interrupts import interruptible

EPS = float(np.finfo(np.float64).eps)
# Up to this condition number of the correlations, float32 products give about four digits in the
# worst direction, and seven in a typical one.
SINGLE_CONDITION = 1e3
WORTH_SINGLE = 1e8  # products
_LARGEST_LOCKED = 2500  # SciPy's LAPACK holds the GIL, and beyond this size for too long


def decompose(routine: Callable[..., Any], matrix: Array, *args: Any, **options: Any) -> Any:
    """A dense factorisation that releases the GIL, such as NumPy's, and so can hear Ctrl-C."""
    return interruptible(matrix.size * min(matrix.shape) / 2, routine, matrix, *args, **options)


def thin_svd(matrix: Array) -> tuple[Array, Array, Array]:
    left, singular, right = decompose(np.linalg.svd, matrix, full_matrices=False)
    return left, singular, right


def unit_diagonal(matrix: Array) -> tuple[Array, Array]:
    """A scaled copy, and the roots of the former diagonal. A zero row stays zero."""
    scale = np.sqrt(np.maximum(matrix.diagonal(), 0))
    scale[scale == 0] = 1
    scaled = matrix / scale
    scaled /= scale[:, None]
    return scaled, scale


def cholesky(matrix: Array, floor: float = 0.0, enough: float = 0.0) -> tuple[Array, float]:
    """Upper triangular R with ``R.T @ R = matrix``, and an estimate of the condition number.

    That is infinite, and R useless, if the matrix is not positive definite. If a `floor` under
    the eigenvalues bounds it below `enough`, that bound is given and the estimate is spared.
    """
    if not len(matrix):
        return matrix, 1.0
    if len(matrix) <= _LARGEST_LOCKED:
        root, failed = lapack.dpotrf(matrix.T)
    else:
        try:
            root, failed = decompose(np.linalg.cholesky, matrix).T, False
        except np.linalg.LinAlgError:
            root, failed = np.zeros(matrix.shape), True
    if failed:
        return root, np.inf
    norm = lapack.dlange("1", matrix.T)
    inverse = floor / norm if norm < enough * floor else lapack.dpocon(root, norm)[0]
    return root, 1 / inverse if inverse > 0 else np.inf


def leading_eigenpairs(matrix: Array, count: int) -> tuple[Array, Array]:
    """The largest eigenvalues, falling, and their vectors as rows. Rounding noise becomes zero."""
    size = len(matrix)
    if size > 100 and 0 < count < size / 4:
        values, vectors = linalg.eigh(
            matrix.T, subset_by_index=(size - count, size - 1), check_finite=False
        )
    else:
        values, vectors = decompose(np.linalg.eigh, matrix)
    values[values < 4 * EPS * np.sqrt(size) * values[-1]] = 0
    return values[::-1][:count], vectors.T[::-1][:count]


def _graded_svd(tall: Array, units: Array) -> tuple[Array, Array, Array]:
    """The thin SVD of a matrix whose rows or columns, sorted, have lengths like `units`.

    Bidiagonalising errs by the rounding of the longest, so beside a nanosecond timestamp it loses
    every other axis. Jacobi's method (Drmač and Veselić) is slower, but keeps them.
    """
    if units.max(initial=0) > 1e8 * units[units > 0].min(initial=np.inf):
        singular, left, right, work, _, failed = lapack.dgejsv(tall, joba=2, jobr=0, jobp=0)
        if not failed:
            return left, singular * (work[0] / work[1]), right.T
    return thin_svd(tall)


def axes_of_root(root: Array, count: int) -> tuple[Array, Array]:
    """`leading_eigenpairs` of ``root.T @ root``, with twice the digits in the small ones."""
    # With its longest columns first, a triangle is graded, and the SVD keeps small values.
    triangle, order = decompose(linalg.qr, root, mode="r", pivoting=True, check_finite=False)
    lengths, missing = np.linalg.norm(root, axis=0), max(len(order) - len(root), 0)
    _, singular, rotated = _graded_svd(np.pad(triangle, ((0, missing), (0, 0))), lengths)
    vectors = np.empty(rotated.shape)
    vectors[:, order] = rotated
    values = np.where(singular > 64 * EPS * (np.abs(vectors) @ lengths), singular**2, 0)
    return values[:count], vectors[:count]


def axes_of_wide(Z: Array) -> tuple[Array, Array, Array]:
    """Squared singular values of a wide matrix, and its right and left vectors as rows."""
    lengths = np.linalg.norm(Z, axis=0)
    order = np.argsort(-lengths, kind="stable")  # graded, as in `axes_of_root`
    right, singular, left = _graded_svd(Z.T[order], lengths)
    right = right[np.argsort(order)].T
    return np.where(singular > 64 * EPS * (np.abs(right) @ lengths), singular**2, 0), right, left


def principal_axes(scatter: Array, count: int) -> tuple[Array, Array]:
    """`leading_eigenpairs`, which stay accurate when the columns' units lie far apart."""
    values, vectors = leading_eigenpairs(scatter, count)
    diagonal = scatter.diagonal()
    graded = ((diagonal > 0) & (diagonal < 1e-8 * diagonal.max())).any()
    if not graded or not count or values[-1] > 1e-9 * values[0]:
        return values, vectors
    scaled, scale = unit_diagonal(scatter)
    triangle, order, rank, _ = lapack.dpstrf(scaled, tol=16 * EPS * len(scaled))
    root = np.empty((rank, len(scaled)))
    root[:, order - 1] = np.triu(triangle[:rank])
    return axes_of_root(root * scale, count)


def least_share(values: Array, vectors: Array, diagonal: Array) -> float:
    """The least ratio of an eigenvalue to the variance of its columns, on which rounding acts."""
    of_columns = vectors**2 @ diagonal
    varying = of_columns > EPS * diagonal[diagonal > 0].min(initial=np.inf)
    return float((values[varying] / of_columns[varying]).min(initial=1))


def with_positive_peaks(vectors: Array) -> Array:
    """Rows, each with the sign that makes its entry of largest size positive."""
    peaks = vectors[np.arange(len(vectors)), np.abs(vectors).argmax(axis=1)]
    signed: Array = vectors * np.where(peaks < 0, -1.0, 1.0)[:, None]
    return signed
