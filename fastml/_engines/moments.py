"""Weighted means with variances or cross-products, in one pass and in float64.

X is a `Csr`, or a read-only dense matrix in C or Fortran order; weights are read-only float64, or
None for ones. X need not be known to be finite: NaN and infinity show in `Moments.is_finite`.
The moments of separate rows `merge` into those of their union.
"""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from fastml._engines.matrix import frozen, row_length, row_major, take_rows
from fastml._kernels.moments import sparse_products, stage_rows, sum_cells, sum_rows
from fastml._kernels.rows import Array, Csr, Matrix
from fastml._runtime.pool import reduce_blocks

_ONES, _ONE_GROUP = frozen(np.empty(0)), frozen(np.empty(0, np.int32))
_CHUNK_VALUES = 2**15
_FAR = 1e5  # squared deviations between origin and mean at which a block is summed again


class Moments(NamedTuple):
    """Moments of columns. By class, every field has a leading axis of classes.

    The mean is kept as ``origin + offset``, so merging rounds to the data's spread, not its size.
    """

    weight: Array  # shape (1,); (features,) if NaN was skipped
    origin: Array
    offset: Array
    squares: Array  # weighted sums of squared deviations from the mean
    scatter: Array | None = None  # the same for every pair of columns

    @property
    def mean(self) -> Array:
        mean: Array = self.origin + self.offset
        return mean

    @property
    def variance(self) -> Array:
        return _ratio(self.squares, self.weight)

    @property
    def covariance(self) -> Array:
        assert self.scatter is not None
        return _ratio(self.scatter, self.weight[..., None])

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.squares).all())

    def of_class(self, code: int) -> "Moments":
        return Moments(*(field if field is None else field[code] for field in self))  # type: ignore[arg-type]

    def overall(self) -> "Moments":
        """The moments of all classes together."""
        return reduce(merge, map(self.of_class, range(len(self.weight))))


def _ratio(sums: Array, weight: Array) -> Array:
    ratio: Array = sums / np.where(weight > 0, weight, 1.0)
    return ratio


@np.errstate(invalid="ignore", over="ignore")
def merge(a: Moments, b: Moments) -> Moments:
    """The moments of the rows of both (Chan, Golub and LeVeque). Either may have no weight."""
    weight, heavier = a.weight + b.weight, a.weight >= b.weight
    gap = (b.origin - a.origin) + (b.offset - a.offset)
    share_a, share_b = _ratio(a.weight, weight), _ratio(b.weight, weight)
    offset = np.where(heavier, a.offset + share_b * gap, b.offset - share_a * gap)
    spread = np.sqrt(a.weight * share_b) * gap
    scatter = None
    if a.scatter is not None and b.scatter is not None:
        # A pooled scatter has no axis of classes.
        pooled = a.scatter.ndim == spread.ndim
        scatter = spread.T @ spread if pooled else spread[..., None] * spread[..., None, :]
        scatter += a.scatter
        scatter += b.scatter
    squares = a.squares + b.squares + spread * spread
    return Moments(weight, np.where(heavier, a.origin, b.origin), offset, squares, scatter)


@np.errstate(invalid="ignore", over="ignore")
def _about_mean(measure: Callable[[Array | None], Moments], origin: Array | None = None) -> Moments:
    """``measure(origin)``, once more from the mean if the first origin was too far from it."""
    found = measure(origin)
    if (found.weight * found.offset**2 > _FAR * found.squares).any():
        return measure(found.mean)
    return found


def _chunks(X: Array, start: int, stop: int, size: int) -> Iterator[tuple[slice, Array]]:
    for first in range(start, stop, size):
        rows = slice(first, min(first + size, stop))
        yield rows, row_major(X[rows], X.dtype)


def _dense_variances(
    X: Array, weights: Array, codes: Array, groups: int, start: int, stop: int, given: Array | None
) -> Moments:
    mass, (origin, sums, squares) = np.zeros((groups, 1)), np.zeros((3, groups, X.shape[1]))
    if given is not None:
        origin = given
    size = stop - start if X.flags.c_contiguous else max(64, _CHUNK_VALUES // X.shape[1])
    for rows, chunk in _chunks(X, start, stop, max(size, 1)):
        sum_rows(chunk, weights[rows], codes[rows], given is None, mass, origin, sums, squares)
    offset = _ratio(sums, mass)
    return Moments(mass, origin, offset, np.maximum(squares - sums * offset, 0))


def _cell_variances(
    X: Matrix, weights: Array, codes: Array, groups: int, skip_nan: bool, start: int, stop: int
) -> Moments:
    if not isinstance(X, Csr):
        X, weights, codes = (
            row_major(X[start:stop], X.dtype),
            weights[start:stop],
            codes[start:stop],
        )
        start, stop = 0, stop - start
    mass, cells = np.empty((groups, 1)), np.empty((groups, X.shape[1], 5))
    origin, sums, squares, met, skipped = np.moveaxis(cells, 2, 0)

    def measure(given: Array | None) -> Moments:
        mass[:], cells[:] = 0, 0
        if given is not None:
            origin[:] = given
        sum_cells(X, weights, codes, given is None, skip_nan, mass, cells, start, stop)
        offset = _ratio(sums, met)
        return Moments(met.copy(), origin.copy(), offset, np.maximum(squares - sums * offset, 0))

    stored = _about_mean(measure)
    if not isinstance(X, Csr):
        return stored
    # `mass` and `met` add the same numbers in the same order, so a full column has no zeros.
    absent, zero = mass - met - skipped, np.zeros(met.shape)
    absent[(absent < 1e-13 * mass) & (skipped > 0)] = 0
    found = merge(stored, Moments(absent, zero, zero, zero))
    return found if skip_nan else found._replace(weight=mass)


def _variances(
    X: Matrix, weights: Array, codes: Array, groups: int, skip_nan: bool = False
) -> Moments:
    by_cell = skip_nan or isinstance(X, Csr)

    def block(start: int, stop: int) -> Moments:
        if by_cell or isinstance(X, Csr):
            return _cell_variances(X, weights, codes, groups, skip_nan, start, stop)
        return _about_mean(lambda at: _dense_variances(X, weights, codes, groups, start, stop, at))

    cost = 2 + row_length(X) * (2 if by_cell else 0.3)
    # A block must be worth the arrays that it fills and merges.
    step = int((60_000 + 200 * groups * X.shape[1]) / cost) + 1
    return reduce_blocks(block, merge, X.shape[0], cost, step)


def _from_products(mass: Array, origin: Array, sums: Array, products: Array) -> Moments:
    offset = _ratio(sums, mass)
    spread = np.sqrt(mass) * offset
    products -= spread.T @ spread
    # Pooled squares are shared out by weight: only their total over the classes is known.
    squares = np.maximum(products.diagonal(), 0) * _ratio(mass, mass.sum())
    return Moments(mass, origin, offset, squares, products)


def _dense_products(
    X: Array, Y: Array, weights: Array, codes: Array, groups: int, start: int, stop: int,
    given: Array | None,
) -> Moments:  # fmt: skip
    width = X.shape[1] + Y.shape[1]
    mass, (origin, sums) = np.zeros((groups, 1)), np.zeros((2, groups, width))
    if given is not None:
        origin = given
    size = max(512, _CHUNK_VALUES // width)
    products, buffer = np.zeros((width, width)), np.empty((min(size, stop - start), width))
    for rows, chunk in _chunks(X, start, stop, size):
        staged, adopt = buffer[: len(chunk)], given is None
        stage_rows(chunk, Y[rows], weights[rows], codes[rows], adopt, mass, origin, sums, staged)
        products += staged.T @ staged
    return _from_products(mass, origin, sums, products)


def _sparse_products(X: Csr, Y: Array, weights: Array) -> Moments:
    # Only a column that is mostly stored can lie far from zero, so shifting those fills in little.
    columns = moments(X, weights)
    origin = np.where(columns.mean**2 > columns.variance, columns.mean, 0.0)
    shifted = np.r_[np.flatnonzero(origin), np.arange(Y.shape[1]) + X.shape[1]]
    origin = frozen(np.r_[origin, moments(Y, weights).mean] if Y.size else origin)
    width, slot = len(origin), np.full(len(origin), -1)
    slot[shifted] = np.arange(len(shifted))

    def block(start: int, stop: int) -> Array:
        totals = np.zeros((width + 1, width))
        sparse_products(
            X, Y, weights, origin, slot, np.resize(shifted, width), np.empty(width), len(shifted),
            totals[-1], totals[:-1], start, stop,
        )  # fmt: skip
        return totals

    cost = 10 + (row_length(X) + len(shifted)) ** 2 / 2
    totals = reduce_blocks(block, np.add, X.shape[0], cost, int(20 * width**2 / cost) + 1)
    products = totals[:-1] + totals[:-1].T
    np.fill_diagonal(products, totals.diagonal())
    with np.errstate(invalid="ignore", over="ignore"):
        return _from_products(columns.weight[None], origin[None], totals[-1:].copy(), products)


def _products(X: Matrix, y: Array | None, weights: Array, codes: Array, groups: int) -> Moments:
    n_rows = X.shape[0]
    Y = frozen(np.empty((n_rows, 0)) if y is None else y.reshape(n_rows, -1), np.float64)
    if isinstance(X, Csr):
        return _sparse_products(X, Y, weights)

    def block(start: int, stop: int) -> Moments:
        return _about_mean(
            lambda origin: _dense_products(X, Y, weights, codes, groups, start, stop, origin)
        )

    width = X.shape[1] + Y.shape[1]
    return reduce_blocks(block, merge, n_rows, 5 + width + width**2 / 50, step=2048)


def _or_ones(weights: Array | None) -> Array:
    return _ONES if weights is None else weights


def moments(X: Matrix, weights: Array | None = None, *, skip_nan: bool = False) -> Moments:
    """Each column's mean and variance."""
    return _variances(X, _or_ones(weights), _ONE_GROUP, 1, skip_nan).of_class(0)


def class_moments(X: Matrix, codes: Array, n_classes: int, weights: Array | None = None) -> Moments:
    """`moments` of each class. `codes` are read-only int32; a class may have no rows."""
    return _variances(X, _or_ones(weights), codes, n_classes)


def cross_moments(X: Matrix, weights: Array | None = None, y: Array | None = None) -> Moments:
    """`moments` with the `scatter` matrix. The columns of y, 1-D or 2-D, follow those of X."""
    found = _products(X, y, _or_ones(weights), _ONE_GROUP, 1)
    return found._replace(scatter=None).of_class(0)._replace(scatter=found.scatter)


def class_cross_moments(
    X: Matrix, codes: Array, n_classes: int, weights: Array | None = None, y: Array | None = None
) -> Moments:
    """`cross_moments` of each class, or fold: `scatter` holds one matrix for each."""
    parts = []
    for code in range(n_classes):
        rows = np.flatnonzero(codes == code)
        own = np.ones(len(rows)) if weights is None else weights[rows]
        if not len(rows):
            rows, own = np.zeros(1, int), np.zeros(1)
        parts.append(cross_moments(take_rows(X, rows), frozen(own), y if y is None else y[rows]))
    return Moments(*map(np.stack, zip(*parts, strict=True)))


def pooled_moments(X: Array, codes: Array, n_classes: int, weights: Array | None = None) -> Moments:
    """The means of the classes of a dense matrix, and one `scatter`: the sum of theirs."""
    return _products(X, None, _or_ones(weights), codes, n_classes)
