"""Principal axes: from the scatter matrix, from the rows' products, or by Krylov iteration."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.sparse.linalg import LinearOperator, eigsh

from fastml._engines.centred import Design, may_copy
from fastml._engines.moments import Moments
from fastml._engines.scatter import (
    axes_of_root,
    axes_of_wide,
    leading_eigenpairs,
    principal_axes,
)
from fastml._kernels.rows import Array, Csr
from fastml._runtime.progress import Progress

_ALWAYS_DIRECT = 500  # the shorter side
_KEPT_VALUES = 2**21  # so few are centred once, and not in every pass


class Axes(NamedTuple):
    squares: Array  # the sum of squares along each axis, falling
    vectors: Array  # one unit row for each


def _hides_the_rest(axes: Axes, total: float) -> bool:
    """Whether the variance that the axes leave is lost in the rounding of the total."""
    return bool(total - axes.squares.sum() < 1e-9 * total)


def axes_of_moments(found: Moments, count: int, most: int) -> Axes:
    """At least `count` axes, and `most` if the remainder cannot be had by subtraction."""
    assert found.scatter is not None
    axes = Axes(*principal_axes(found.scatter, count))
    if count < most and _hides_the_rest(axes, found.squares.sum()):
        return Axes(*principal_axes(found.scatter, most))
    return axes


def axes_by_qr(design: Design, count: int) -> Axes:
    return Axes(*axes_of_root(design.triangle(np.empty((design.shape[0], 0))), count))


def _from_left(design: Design, squares: Array, left: Array) -> Axes:
    """Axes from the left singular vectors (rows). Those of no length are any that complete them."""
    rank = np.count_nonzero(squares)
    vectors = design.transposed_times(left[:rank].T / np.sqrt(squares[:rank]))
    if rank < len(squares):
        spare = np.random.default_rng(0).normal(size=(len(vectors), len(squares) - rank))
        for _ in range(2):
            spare = np.linalg.qr(spare - vectors @ (vectors.T @ spare))[0]
        vectors = np.concatenate([vectors, spare], axis=1)
    return Axes(squares, vectors.T)


def axes_of_rows(design: Design, count: int) -> Axes:
    """For wide data. Where the rows' products lose too many digits, the SVD of a centred copy."""
    gram, n_rows = design.row_gram(), design.shape[0]
    axes = Axes(*leading_eigenpairs(gram, count))
    axes.squares[n_rows - 1 :] = 0  # centring takes one dimension
    real = axes.squares[: n_rows - 1]
    lossy = real.min(initial=np.inf) <= 1e-8 * real.max(initial=0)
    if may_copy(design.X) and (
        lossy or (count < n_rows - 1 and _hides_the_rest(axes, gram.trace()))
    ):
        return Axes(*axes_of_wide(design.columns())[:2])
    return _from_left(design, *axes)


def lanczos_pays(X: Csr, count: int) -> bool:
    """By rough costs in nanoseconds; an axis takes about twelve steps."""
    side, stored = min(X.shape), len(X.data)
    direct = stored**2 / max(X.shape) + side**3 / 10
    return side > max(_ALWAYS_DIRECT, 4 * count) and direct > 24 * (count + 5) * stored


def krylov_pays(shape: tuple[int, ...], block: int) -> bool:
    """By rough costs in nanoseconds, with a leaning to the exact method."""
    (n_rows, d), side = shape, min(shape)
    if side <= _ALWAYS_DIRECT or (d <= 1000 and n_rows >= 10 * d):
        return False
    direct = n_rows * d * side / 90 + side**3 / 10
    return direct > 1.5 * (n_rows * d * (3 + block / 3) + 8 * d * block**2)


def axes_by_lanczos(design: Design, count: int, tol: float, rng: np.random.RandomState) -> Axes:
    """For sparse data: ARPACK on the shorter side, with products that run on all threads."""
    wide, size = design.shape[0] < design.shape[1], min(design.shape)

    def apply(vector: Array) -> Array:
        progress.advance()
        if wide:
            return design.times(design.transposed_times(vector.reshape(-1, 1)))
        return design.gram_times(vector.ravel())

    with Progress("Lanczos") as progress:
        operator = LinearOperator((size, size), apply, dtype=np.float64)
        squares, vectors = eigsh(
            operator, count, v0=rng.uniform(-1, 1, size), tol=tol or 1e-10, rng=0
        )
    squares, vectors = squares[::-1], vectors.T[::-1]
    squares[squares < 1e-13 * squares[0]] = 0
    return _from_left(design, squares, vectors) if wide else Axes(squares, vectors)


def _scatter_times(design: Design) -> Callable[[Array], Array]:
    centred: dict[int, Array] = {}
    small = design.shape[0] * design.shape[1] <= _KEPT_VALUES

    def apply(block: Array) -> Array:
        narrow = block.astype(design.X.dtype)

        def work(rows: slice) -> Array:
            if (Z := centred.get(rows.start)) is None:
                Z = design.rows(rows, narrow.dtype)
                if small:
                    centred[rows.start] = Z
            return ((Z @ narrow).T @ Z).astype(np.float64, copy=False)

        product: Array = design.fold(work, 2 * block.shape[1])
        return product.T

    return apply


def axes_by_krylov(
    design: Design, count: int, spare: int, steps: int, tol: float, rng: np.random.RandomState
) -> Axes | None:
    """Block Lanczos on dense data (Musco and Musco), until converged or for `steps` passes.

    None if the wanted axes are too short beside the first for the type of the data to resolve.
    """
    apply, d, eps = _scatter_times(design), design.shape[1], np.finfo(design.X.dtype).eps
    block, basis, images = rng.normal(size=(d, count + spare)), np.zeros((d, 0)), np.zeros((d, 0))
    with (
        Progress("Krylov", steps, "pass") as progress,
        np.errstate(over="ignore", invalid="ignore"),
    ):
        for _ in range(max(min(steps, d // block.shape[1]), 1)):
            for _ in range(2):
                block = np.linalg.qr(block - basis @ (basis.T @ block))[0]
            basis, block = np.concatenate([basis, block], axis=1), apply(block)
            images = np.concatenate([images, block], axis=1)
            if not np.isfinite(block).all():
                return None
            squares, mix = leading_eigenpairs(basis.T @ images, count)
            vectors, pushed = mix @ basis.T, mix @ images.T
            errors = np.linalg.norm(pushed - squares[:, None] * vectors, axis=1)
            if (errors <= max(tol, eps**0.5) * squares).all():
                break
            progress.advance()
    return Axes(squares, vectors) if squares[-1] > 1e4 * eps * squares[0] else None


@np.errstate(divide="ignore", invalid="ignore")
def likeliest_dimension(variances: Array, n_rows: int) -> int:
    """Minka's Laplace approximation to the evidence of probabilistic PCA, for all ranks at once."""
    d, rank = len(variances), np.arange(1, len(variances))
    if d == 1 or not variances[0]:
        return 0
    floor = 1e-15 * variances[0]
    noise = np.maximum(variances[::-1].cumsum()[::-1][1:] / (d - rank), floor)
    pairs, free = np.tri(d, k=-1, dtype=bool).T, d * rank - rank * (rank + 1) / 2
    half = (d - rank + 1) / 2
    prior = (special.gammaln(half) - half * np.log(np.pi) - np.log(2)).cumsum()
    fit = -n_rows / 2 * (np.log(variances[:-1]).cumsum() + (d - rank) * np.log(noise))
    gaps = np.log(variances[:, None] - variances).sum(axis=1, where=pairs).cumsum()[:-1]
    inverse = 1 / variances
    gaps += np.log(inverse - inverse[:, None]).sum(axis=0, where=pairs).cumsum()[:-1]
    gaps += (d - rank) * np.log(1 / noise - inverse[:, None]).sum(axis=0, where=pairs[:, 1:])
    evidence = prior + fit + (free + rank) / 2 * np.log(2 * np.pi / n_rows) - gaps / 2
    return 1 + int(
        np.where((variances[:-1] > floor) & ~np.isnan(evidence), evidence, -np.inf).argmax()
    )
