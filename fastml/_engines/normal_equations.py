"""Penalised least squares from moments alone, and from a QR triangle where they fall short.

Columns are scaled to length one before any decision, so rank does not depend on their units.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from fastml._engines.moments import Moments
from fastml._engines.scatter import EPS, cholesky, decompose, thin_svd
from fastml._engines.tiled import inverse_triangle
from fastml._kernels.rows import Array

# Cross-products square the condition number. Up to this one they still give seven digits, and a
# step of refinement gives the rest.
MAX_CONDITION = 1e9
_QR_ROUNDING = 128 * EPS
_MOST_DATA_ROUNDING = 1e-5


class Factor(NamedTuple):
    """A factored problem, with ``G = X'X + penalty * I`` for the centred, weighted X."""

    whitener: Array  # W, features x rank, with W'GW = I; WW' is the pseudo-inverse of G
    root: Array  # R, with R'R = G
    rotated: Array  # W'X'y, rank x targets
    residual: Array  # the least value of the objective, for each target
    condition: float  # the factor by which the rounding of the moments grew

    @property
    def coef(self) -> Array:
        return self.whitener @ self.rotated


class Columns(NamedTuple):
    """The columns that vary by more than their own rounding."""

    live: Array  # their numbers
    scale: Array  # their lengths, with the penalty
    rounding: Array  # a bound on the rounding of their values, as a share of the length
    n_features: int

    def embed(self, rows: Array) -> Array:
        """One row for each live column, with rows of zeros added for the others."""
        if len(rows) == self.n_features:
            return rows
        full = np.zeros((self.n_features, rows.shape[1]))
        full[self.live] = rows
        return full

    def rounding_along(self, directions: Array) -> Array:
        """How long the rounding of the data can make each unit combination of scaled columns."""
        return np.sqrt(self.rounding**2 @ directions**2)


def live_columns(moments: Moments, d: int, intercept: bool, penalty: float, eps: float) -> Columns:
    """`eps` is the precision in which the first d columns of the data were stored."""
    squares = moments.squares[:d]
    about_zero = squares + moments.weight * moments.mean[:d] ** 2
    lengths = squares if intercept else about_zero
    (live,) = (lengths > EPS**2 * about_zero).nonzero()
    scale = np.sqrt(lengths[live] + penalty)
    # With a penalty the answer is unique, and no direction may be written off.
    rounding = (0 if penalty else 2 * eps) * np.sqrt(about_zero[live]) / scale
    return Columns(live, scale, np.minimum(rounding, _MOST_DATA_ROUNDING), d)


def products_of(moments: Moments, intercept: bool) -> Array:
    """The cross-products of [X, y], about their means or about zero."""
    assert moments.scatter is not None
    if intercept:
        return moments.scatter
    products: Array = moments.scatter + moments.weight * np.outer(moments.mean, moments.mean)
    return products


def _shortest(whitener: Array, null: Array, columns: Columns) -> Array:
    """Unscale in place, and remove the part in the null space, which changes only the norm.

    Unscaling would magnify the noise of a null vector in columns that it does not involve. So the
    basis is first brought to echelon form, where that noise can be told apart and removed.
    """
    whitener /= columns.scale[:, None]
    if not null.size:
        return whitener
    free = linalg.qr(null.T, mode="r", pivoting=True)[1][: null.shape[1]]
    echelon = np.linalg.solve(null[free].T, null.T).T
    echelon[np.abs(echelon) < np.maximum(1e-9, columns.rounding_along(echelon))] = 0
    basis = linalg.lu(echelon / columns.scale[:, None], permute_l=True)[0]
    shortest: Array = whitener - basis @ np.linalg.solve(basis.T @ basis, basis.T @ whitener)
    return shortest


def _scaled_gram(products: Array, columns: Columns, penalty: float) -> Array:
    live, scale, d = columns.live, columns.scale, columns.n_features
    gram: Array = (products[:d, :d] if len(live) == d else products[np.ix_(live, live)]) / scale
    gram /= scale[:, None]
    gram.flat[:: len(gram) + 1] += penalty / scale**2
    return gram


def plain_solution(
    products: Array, columns: Columns, penalty: float, limit: float
) -> tuple[Array, Array, Array] | None:
    """The coefficients, R in the scaled live columns and each target's explained squares.

    That needs no inverse. None unless the condition is below `limit`.
    """
    floor = penalty and penalty / columns.scale.max(initial=np.sqrt(penalty)) ** 2
    root, condition = cholesky(_scaled_gram(products, columns, penalty), floor, limit)
    if condition >= limit or not len(root):
        return None
    scale = columns.scale[:, None]
    rotated = lapack.dtrtrs(root, products[columns.live, columns.n_features :] / scale, trans=1)[0]
    coef = columns.embed(lapack.dtrtrs(root, rotated)[0] / scale)
    return coef, root, (rotated * rotated).sum(axis=0)


def factor_products(products: Array, columns: Columns, penalty: float) -> tuple[Factor, Array]:
    """The factor, and the directions of scaled columns that it takes to be null.

    Cross-products cannot tell those from directions that are merely short; only the rows can.
    """
    live, scale, d = columns.live, columns.scale, columns.n_features
    gram = _scaled_gram(products, columns, penalty)
    root, condition = cholesky(gram)
    if condition <= MAX_CONDITION:
        whitener, null = inverse_triangle(root), np.empty((len(live), 0))
    else:
        values, vectors = decompose(np.linalg.eigh, gram)
        kept = values > values[-1] / MAX_CONDITION
        lengths, null = np.sqrt(values[kept]), vectors[:, ~kept]
        whitener, root = vectors[:, kept] / lengths, (vectors[:, kept] * lengths).T
        condition = (lengths[-1] / lengths[0]) ** 2
    rotated = whitener.T @ (products[live, d:] / scale[:, None])
    residual = np.maximum(products.diagonal()[d:] - (rotated * rotated).sum(axis=0), 0)
    root *= scale
    whitener, root = columns.embed(_shortest(whitener, null, columns)), columns.embed(root.T)
    return Factor(whitener, root.T, rotated, residual, condition), null


def numerical_rank(singular: Array, directions: Array, columns: Columns, cutoff: float) -> Array:
    """Which singular values of the scaled columns stand above rounding and above `cutoff`."""
    floor = max(cutoff, _QR_ROUNDING) * singular.max(initial=0)
    kept: Array = singular > np.maximum(floor, columns.rounding_along(directions))
    return kept


def penalised_triangle(triangle: Array, columns: Columns, penalty: float) -> tuple[Array, Array]:
    """From R of [X, y], a small problem in the scaled live columns with the same objective."""
    design, targets = triangle[:, columns.live] / columns.scale, triangle[:, columns.n_features :]
    if penalty:
        design = np.concatenate([design, np.diag(np.sqrt(penalty) / columns.scale)])
        targets = np.concatenate([targets, np.zeros((len(columns.live), targets.shape[1]))])
    return design, targets


def factor_triangle(triangle: Array, columns: Columns, penalty: float, cutoff: float) -> Factor:
    """`triangle` is R of [X, y], with no fewer rows than X has live columns."""
    design, targets = penalised_triangle(triangle, columns, penalty)
    left, singular, right = thin_svd(design)
    kept = numerical_rank(singular, right.T, columns, cutoff)
    if kept.all():  # a triangle gives a digit more than the SVD
        left, root = decompose(np.linalg.qr, design)
        whitener = inverse_triangle(root)
    else:
        left, root = left[:, kept], right[kept] * singular[kept, None]
        whitener = right[kept].T / singular[kept]
    rotated = left.T @ targets
    residual = ((targets - left @ rotated) ** 2).sum(axis=0)
    whitener = columns.embed(_shortest(whitener, right[~kept].T, columns))
    return Factor(whitener, columns.embed((root * columns.scale).T).T, rotated, residual, 1.0)
