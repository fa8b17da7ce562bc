"""Counts and scores of naive Bayes. The Gaussian model's statistics are `moments`."""

import operator
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fastml._engines import gaussian
from fastml._engines.linear import apply_linear
from fastml._engines.matrix import frozen, row_length, to_scipy
from fastml._kernels.gaussian import Gaussians
from fastml._kernels.naive_bayes import (
    add_counts,
    complement_logs,
    greatest_in_columns,
    place_categories,
)
from fastml._kernels.rows import Array, Csr, Matrix, values
from fastml._runtime.pool import map_blocks, reduce_blocks

_CHUNK_VALUES = 2**17
_FAR_FROM_ZERO = 1e3  # squared deviations; nearer, expanding the square loses at most three digits

# Turns rows into the features that are counted and scored; None leaves them as they are.
Encode = Callable[[Matrix], Matrix] | None


class BadValue(Exception):
    """X holds a value that the model cannot take. The caller finds it, and says where."""


class Counts(NamedTuple):
    classes: Array
    features: Array  # (classes, features)


def merge(a: Counts, b: Counts) -> Counts:
    """The counts of the rows of both."""
    return Counts(a.classes + b.classes, a.features + b.features)


def binarised(X: Matrix, threshold: float) -> Matrix:
    """Ones where X exceeds a threshold that is not negative."""
    if not np.isfinite(values(X)).all():
        raise BadValue
    ones = frozen(values(X) > threshold, np.float32)
    return X._replace(data=ones) if isinstance(X, Csr) else ones


def count_categories(X: Matrix) -> Array:
    """One more than each column's greatest value, as floats."""

    def block(start: int, stop: int) -> Array:
        greatest = np.zeros(X.shape[1])
        greatest_in_columns(X, greatest, start, stop)
        return greatest

    return (
        reduce_blocks(block, lambda a, b: np.maximum(a, b), X.shape[0], 2 + row_length(X) / 4) + 1
    )


def one_hot(X: Matrix, bounds: Array) -> Csr:
    """A one for each stored category code; see `place_categories`."""
    places, (n_rows, d) = np.empty(values(X).size, np.int32), X.shape
    if not place_categories(X if isinstance(X, Csr) else frozen(X), bounds, places):
        raise BadValue
    indptr = X.indptr if isinstance(X, Csr) else frozen(np.arange(0, (n_rows + 1) * d, d))
    ones = frozen(np.ones(len(places), np.float32))
    return Csr(ones, frozen(places), indptr, (n_rows, int(bounds[-1])))


def _chunks(X: Array, start: int, stop: int, table_size: int) -> Iterator[slice]:
    """Dense rows to encode at once: within the cache, unless the model's table is larger."""
    size = max(_CHUNK_VALUES, 4 * table_size) // X.shape[1] + 1
    return (slice(first, min(first + size, stop)) for first in range(start, stop, size))


def class_counts(
    X: Matrix, codes: Array, n_classes: int, weights: Array, width: int, encode: Encode = None
) -> Counts:
    """Weighted sums, by class, of the `width` features that `encode` makes."""
    if encode and isinstance(X, Csr):
        X, encode = encode(X), None
    n_rows, row_cost = X.shape[0], 3 + row_length(X) * (1 if encode or isinstance(X, Csr) else 0.3)

    def add(counts: Array, low: int, high: int, start: int, stop: int) -> Array:
        if encode and not isinstance(X, Csr):
            valid = all(
                add_counts(encode(X[at]), codes[at], weights[at], counts, low, high, 0, len(X[at]))
                for at in _chunks(X, start, stop, 0)
            )
        else:
            valid = add_counts(X, codes, weights, counts, low, high, start, stop)
        if not valid:
            raise BadValue
        return counts

    shape, rows_per_table = (n_classes, width), int(10 * n_classes * width / row_cost) + 1
    if encode or 4 * rows_per_table < n_rows:
        features = reduce_blocks(
            lambda a, b: add(np.zeros(shape), 0, n_classes, a, b), operator.add, n_rows, row_cost,
            rows_per_table,
        )  # fmt: skip
    else:  # the table is too large to have one for each block, so threads take classes
        features = np.zeros(shape)
        class_cost = n_rows * row_cost / n_classes
        map_blocks(lambda a, b: add(features, a, b, 0, n_rows), n_classes, class_cost)
    return Counts(np.bincount(codes, weights, n_classes), features)


def log_shares(counts: Array, alpha: Array, totals: Array | None = None) -> Array:
    """``log((counts + alpha) / totals)``; totals are by default each row's sum. 0/0 gives -inf."""
    out = np.empty(counts.shape)

    @np.errstate(divide="ignore")
    def block(start: int, stop: int) -> None:
        for row in range(start, stop, step := _CHUNK_VALUES // counts.shape[1] + 1):
            rows = slice(row, min(row + step, stop))
            own = np.add(counts[rows], alpha, out=out[rows])
            whole = own.sum(1, keepdims=True) if totals is None else totals[rows]
            own /= np.where(whole > 0, whole, 1)
            np.log(own, out=own)

    map_blocks(block, len(counts), 6 * counts.shape[1])
    return out


def log_complements(logs: Array) -> Array:
    """``log(1 - exp(logs))``; -inf from a log of 0 up."""
    flat, out = frozen(logs.reshape(-1), np.float64), np.empty(logs.size)
    map_blocks(lambda start, stop: complement_logs(flat, out, start, stop), len(flat), 3, step=16)
    return out.reshape(logs.shape)


class Linear(NamedTuple):
    """Scores are ``features @ coef.T + intercept``, or -inf where those of `veto` are positive."""

    coef: Array
    intercept: Array
    veto: "Linear | None" = None


def linear_form(terms: Callable[..., tuple[Array, Array]], priors: Array, *logs: Array) -> Linear:
    """`terms` makes coefficients and intercepts linearly from tables of logs, which may be -inf."""
    veto = None
    if any(np.isneginf(table.min()) for table in logs):
        coef, intercept = terms(*(np.isneginf(table).astype(float) for table in logs))
        veto = Linear(frozen(coef), intercept)
        logs = tuple(np.where(np.isneginf(table), 0, table) for table in logs)
    coef, intercept = terms(*logs)
    return Linear(frozen(coef), intercept + priors, veto)


@np.errstate(invalid="ignore")
def _second_less_first(form: Linear) -> tuple[Array, Array]:
    return frozen(form.coef[1:] - form.coef[:1]), form.intercept[1:] - form.intercept[:1]


def linear_scores(X: Matrix, form: Linear, encode: Encode, pick: bool) -> tuple[Array, bool]:
    """Joint log probabilities or each row's best class, and whether X was shown to be finite."""
    if encode and isinstance(X, Csr):
        return linear_scores(encode(X), form, None, pick)[0], True
    if encode and not isinstance(X, Csr):

        def block(start: int, stop: int) -> list[Array]:
            chunks = _chunks(X, start, stop, form.coef.size)
            return [linear_scores(encode(X[rows]), form, None, pick)[0] for rows in chunks]

        blocks = map_blocks(block, len(X), X.shape[1] / 4)
        return np.concatenate([part for parts in blocks for part in parts]), True
    if form.veto is None and len(form.coef) > 1:
        many = values(X).size > max(8 * X.shape[1], 4096)
        if pick and len(form.coef) == 2 and many:
            return apply_linear(X, *_second_less_first(form), pick)
        return apply_linear(X, form.coef, form.intercept, pick)
    scores, finite = apply_linear(X, form.coef, form.intercept)
    if form.veto is not None:
        scores[apply_linear(X, form.veto.coef, form.veto.intercept)[0] > 0] = -np.inf
    return scores.argmax(1) if pick else scores, finite


class SparseGaussians:
    """Diagonal Gaussians as two linear forms of a sparse X, in its values and their squares.

    A column whose mean is far from zero would cancel there, so it is taken from differences.
    """

    def __init__(self, model: Gaussians) -> None:
        means, factors, constants = model
        far = ((means * factors) ** 2 > _FAR_FROM_ZERO).any(0)
        precisions, self.far = np.where(far, 0, factors**2), np.flatnonzero(far)
        self.linear, self.quadratic = frozen(means * precisions), frozen(precisions / -2)
        self.at_zero = constants - (means * self.linear).sum(1) / 2
        self.zeros = np.zeros(len(means))
        self.rest = Gaussians(*map(frozen, (means[:, far], factors[:, far], self.zeros)))

    def log_densities(self, X: Csr) -> Array:
        squares = X._replace(data=frozen(np.square(X.data, dtype=np.float64)))
        scores = apply_linear(X, self.linear, self.at_zero)[0]
        scores += apply_linear(squares, self.quadratic, self.zeros)[0]
        if len(self.far):
            columns, size = to_scipy(X)[:, self.far], 8 * _CHUNK_VALUES // len(self.far) + 1
            for first in range(0, X.shape[0], size):
                rows = frozen(columns[first : first + size].toarray())
                scores[first : first + size] += gaussian.log_densities(rows, self.rest)
        return scores
