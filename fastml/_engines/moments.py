"""Weighted means with variances or cross-products, in one pass and in float64.

X is a `Csr`, or a read-only dense matrix in C or Fortran order; weights are read-only float64, or
None for ones. X need not be known to be finite: NaN and infinity show in `Moments.is_finite`.
The moments of separate rows `merge` into those of their union.
"""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from fastml._engines import cross_products
from fastml._engines.matrix import from_scipy, frozen, row_length, row_major, to_scipy
from fastml._engines.tiled import row_products
from fastml._kernels.moments import sum_cells, sum_rows, sum_stored
from fastml._kernels.rows import Array, Csr, Matrix
from fastml._runtime.blas import serial_blas
from fastml._runtime.pool import reduce_blocks

_ONES, _ONE_GROUP = frozen(np.empty(0)), frozen(np.empty(0, np.int32))
_CHUNK_VALUES = 2**15
_SAMPLE = 48
_FEW_VALUES, _SHORT_ROW = 2**15, 100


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
        scatter = spread[..., None] * spread[..., None, :]
        scatter += a.scatter
        scatter += b.scatter
    squares = a.squares + b.squares + spread * spread
    return Moments(weight, np.where(heavier, a.origin, b.origin), offset, squares, scatter)


def _is_far(found: Moments, variances: float) -> bool:
    """Whether expanding the squares about the origin magnified their rounding that many times."""
    return bool((found.weight * found.offset**2 > variances * found.squares).any())


@np.errstate(invalid="ignore", over="ignore")
def _about_mean(measure: Callable[[Array | None], Moments]) -> Moments:
    """`measure` from the first row, and once more from the mean if that row was too far off."""
    found = measure(None)
    return measure(found.mean) if _is_far(found, 1e5) else found


def _dense_variances(
    X: Array, weights: Array, codes: Array, groups: int, start: int, stop: int, given: Array | None
) -> Moments:
    mass, (origin, sums, squares) = np.zeros((groups, 1)), np.zeros((3, groups, X.shape[1]))
    if given is not None:
        origin = given
    size = stop - start if X.flags.c_contiguous else max(64, _CHUNK_VALUES // X.shape[1])
    for first in range(start, stop, max(size, 1)):
        rows = slice(first, min(first + size, stop))
        chunk = frozen(X[rows])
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


@np.errstate(invalid="ignore", over="ignore")
def _sparse_variances(
    X: Csr, weights: Array, codes: Array, groups: int, start: int, stop: int
) -> Moments:
    """About zero, which is near the mean unless a column is nearly full."""
    mass, cells = np.zeros((groups, 1)), np.zeros((groups, X.shape[1], 2))
    sum_stored(X, weights, codes, mass, cells, start, stop)
    offset = _ratio(cells[..., 0], mass)
    squares = np.maximum(cells[..., 1] - cells[..., 0] * offset, 0)
    found = Moments(mass, np.zeros(offset.shape), offset, squares)
    if found.is_finite and not _is_far(found, 100):
        return found
    return _cell_variances(X, weights, codes, groups, False, start, stop)


def _variances(
    X: Matrix, weights: Array, codes: Array, groups: int, skip_nan: bool = False
) -> Moments:
    def block(start: int, stop: int) -> Moments:
        if skip_nan:
            return _cell_variances(X, weights, codes, groups, skip_nan, start, stop)
        if isinstance(X, Csr):
            return _sparse_variances(X, weights, codes, groups, start, stop)
        return _about_mean(lambda at: _dense_variances(X, weights, codes, groups, start, stop, at))

    cost = 2 + row_length(X) * (2 if skip_nan or isinstance(X, Csr) else 0.3)
    # A block must be worth the arrays that it fills and merges.
    step = int((60_000 + 200 * groups * X.shape[1]) / cost) + 1
    return reduce_blocks(block, merge, X.shape[0], cost, step)


def _or_ones(weights: Array | None) -> Array:
    return _ONES if weights is None else weights


def moments(X: Matrix, weights: Array | None = None, *, skip_nan: bool = False) -> Moments:
    """Each column's mean and variance."""
    return _variances(X, _or_ones(weights), _ONE_GROUP, 1, skip_nan).of_class(0)


def class_moments(X: Matrix, codes: Array, n_classes: int, weights: Array | None = None) -> Moments:
    """`moments` of each class. `codes` are read-only int32; a class may have no rows."""
    return _variances(X, _or_ones(weights), codes, n_classes)


def _from_products(weight: float, origin: Array, products: Array) -> Moments:
    offset = products[-1, :-1] / weight
    spread = np.sqrt(weight) * offset
    scatter = np.multiply.outer(spread, -spread)
    scatter += products[:-1, :-1]
    return Moments(np.array([weight]), origin, offset, np.maximum(scatter.diagonal(), 0), scatter)


def _sampled_origin(X: Array, Y: Array, rows: Array) -> Array:
    """Near each column's mean, and exact for a constant. Where zeros are common, they stay."""
    rows = rows[:: 1 + len(rows) // _SAMPLE]
    sample = np.concatenate([X[rows], Y[rows]], axis=1)
    origin: Array = sample[0] + (sample - sample[0]).sum(axis=0) / len(rows)
    origin[8 * (sample == 0).sum(axis=0) > len(rows)] = 0
    return origin


def _dense_cross_moments(
    X: Array, Y: Array, weights: Array, rows: Array, weight: float, single: bool
) -> Moments:
    def measure(precision: type, origin: Array) -> Moments:
        origin[: X.shape[1]] = origin[: X.shape[1]].astype(precision)
        products = cross_products.of_dense(X, Y, weights, rows, frozen(origin), precision)
        return _from_products(weight, origin, products)

    origin = _sampled_origin(X, Y, rows[weights[rows] > 0] if len(weights) else rows)
    if single and X.dtype == np.float32:
        found = measure(np.float32, origin.copy())
        underflow = (found.squares < 1e-24 * len(rows)) & (
            (found.offset != 0) | (found.squares > 0)
        )
        if found.is_finite and not underflow.any() and not _is_far(found, 64):
            return found
    found = measure(np.float64, origin)
    return measure(np.float64, found.mean) if _is_far(found, 1000) else found


def _few_cross_moments(X: Array, Y: Array, weights: Array, weight: float) -> Moments:
    """On a centred copy, which for so few rows costs less than a kernel's partial sums."""
    d, anchor = X.shape[1], weights.argmax() if len(weights) else 0
    origin = np.concatenate([X[anchor], Y[anchor]])
    # NumPy's loops are slow on short rows, and so is a transposing copy of long ones.
    by_row = d > _SHORT_ROW and X.flags.c_contiguous
    columns = np.empty((len(origin), len(X)), order="F" if by_row else "C")
    columns[:d], columns[d:] = X.T, Y.T
    columns -= origin[:, None]
    offset = (columns.dot(weights) if len(weights) else columns.sum(axis=1)) / weight
    columns -= offset[:, None]
    if len(weights):
        columns *= np.sqrt(weights)
    scatter = row_products(columns)
    return Moments(np.array([weight]), origin, offset, scatter.diagonal().copy(), scatter)


def _sparse_cross_moments(X: Csr, Y: Array, weights: Array, weight: float) -> Moments:
    # Only a column that is mostly stored can lie far from zero, so shifting those fills in little.
    columns = moments(X, weights)
    origin = np.where(columns.mean**2 > 4 * columns.variance, columns.mean, 0.0)
    if Y.size:
        heaviest = Y[weights.argmax() if len(weights) else 0]
        gap = np.average(Y - heaviest, axis=0, weights=weights if len(weights) else None)
        origin = np.concatenate([origin, heaviest + gap])
    return _from_products(weight, origin, cross_products.of_sparse(X, Y, weights, frozen(origin)))


@np.errstate(invalid="ignore", over="ignore")
def cross_moments(
    X: Matrix, weights: Array | None = None, y: Array | None = None, *, rows: Array | None = None,
    single: bool = False,
) -> Moments:  # fmt: skip
    """`moments` with the `scatter` matrix. The columns of y, 1-D or 2-D, follow those of X.

    `rows` are valid row numbers, and None is all. With `single`, float32 data may be multiplied
    in float32, which errs by about 1e-7 of the two columns' spreads.
    """
    n_rows, weights = X.shape[0], _or_ones(weights)
    Y = frozen(np.empty((n_rows, 0)) if y is None else y.reshape(n_rows, -1), np.float64)
    own = weights if rows is None or not len(weights) else frozen(weights[rows])
    weight = float(own.sum() if len(weights) else n_rows if rows is None else len(rows))
    width = X.shape[1] + Y.shape[1]
    if weight == 0:
        origin, offset, squares = np.zeros((3, width))
        return Moments(np.zeros(1), origin, offset, squares, np.zeros((width, width)))
    if not isinstance(X, Csr):
        count = n_rows if rows is None else len(rows)
        # The kernel would give so few rows to one thread, or hold as much in partial sums.
        if count * width <= _FEW_VALUES * (16 if count < 600 else 1) or count <= 3 * width:
            cross_products.require_room(width + 1)
            X, Y = (X, Y) if rows is None else (X[rows], Y[rows])
            with serial_blas:
                return _few_cross_moments(X, Y, own, weight)
        rows = frozen(np.arange(n_rows) if rows is None else rows, np.intp)
        return _dense_cross_moments(X, Y, weights, rows, weight, single)
    if rows is not None:
        X, Y = from_scipy(to_scipy(X)[rows]), frozen(Y[rows])
    return _sparse_cross_moments(X, Y, own, weight)


def rows_by_class(codes: Array, n_classes: int) -> list[Array]:
    """The rising row numbers of each class."""
    order = np.argsort(codes.astype(np.min_scalar_type(n_classes)), kind="stable")
    return np.split(order, np.bincount(codes, minlength=n_classes).cumsum()[:-1])


def class_cross_moments(
    X: Matrix, codes: Array, n_classes: int, weights: Array | None = None, y: Array | None = None
) -> Moments:
    """`cross_moments` of each class, or fold: `scatter` holds one matrix for each."""
    parts = [cross_moments(X, weights, y, rows=rows) for rows in rows_by_class(codes, n_classes)]
    return Moments(*map(np.stack, zip(*parts, strict=True)))
