"""Class covariances, their shrinkage, and Fisher's discriminant directions."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastml._engines.chunks import fold_chunks
from fastml._engines.gaussian import tiled
from fastml._engines.matrix import frozen
from fastml._engines.moments import Moments
from fastml._engines.scatter import (
    cholesky,
    decompose,
    leading_eigenpairs,
    unit_diagonal,
    with_positive_peaks,
)
from fastml._engines.tiled import inverse_triangle
from fastml._kernels.gaussian import Gaussians
from fastml._kernels.rows import Array
from fastml._runtime.pool import reduce_blocks
from fastml._runtime.progress import Progress

_SHORTEST_RESOLVED = 1e-7  # standard deviation that cross-products can tell from zero


def shrunk(covariance: Array, amount: float) -> Array:
    """Moved towards a sphere of the same total variance."""
    result: Array = (1 - amount) * covariance
    result.flat[:: len(result) + 1] += amount * covariance.trace() / len(result)
    return result


def fourth_powers(X: Array, rows: Array, found: Moments) -> float:
    """The sum of the fourth powers of some rows' lengths, once standardised by `found`."""
    mean, factor = found.mean, 1 / np.where(found.variance > 0, found.variance, 1)

    def of_chunk(chunk: slice) -> float:
        deviations = X[rows[chunk]] - mean
        deviations *= deviations
        norms = deviations @ factor
        return float(norms @ norms)

    return fold_chunks(of_chunk, np.add, (len(rows), len(mean)), 2)


def ledoit_wolf(found: Moments, fourth: float) -> Array:
    """The covariance, with correlations shrunk by Ledoit and Wolf's rule; see `fourth_powers`."""
    (correlation, scale), n_rows = unit_diagonal(found.covariance), found.weight[0]
    squares = np.vdot(correlation, correlation)
    noise = (fourth / n_rows - squares) / n_rows
    gap = squares - correlation.trace() ** 2 / len(scale)
    amount = min(max(noise / gap, 0), 1) if gap > 0 else 0.0
    return shrunk(correlation, amount) * np.outer(scale, scale)


def pool(
    of_class: Callable[[int], tuple[Moments, Array]], shares: Array, shape: tuple[int, ...]
) -> tuple[Moments, Array]:
    """The classes' moments without scatter, and the sum of their matrices times `shares`.

    Only a few matrices are alive at once, however many classes there are.
    """
    Part = tuple[list[Moments], Array]

    def block(start: int, stop: int) -> Part:
        parts, total = [], np.zeros((shape[1], shape[1]))
        for code in range(start, stop):
            found, matrix = of_class(code)
            parts.append(found._replace(scatter=None))
            with np.errstate(invalid="ignore", over="ignore"):
                total += shares[code] * matrix
            progress.advance()
        return parts, total

    def join(a: Part, b: Part) -> Part:
        with np.errstate(invalid="ignore", over="ignore"):
            return a[0] + b[0], a[1] + b[1]

    with Progress("Classes", len(shares), "class") as progress:
        cost = shape[0] / len(shares) * shape[1] ** 2 / 50
        parts, total = reduce_blocks(block, join, len(shares), cost)
    return Moments(*map(np.array, zip(*(part[:4] for part in parts), strict=True))), total


def gaps_from_centre(classes: Moments, shares: Array) -> tuple[Array, Array]:
    """Each class's mean less the centre, and that centre. Large offsets cost no digits."""
    means = (classes.origin - classes.origin[0]) + classes.offset
    return means - shares @ means, classes.origin[0] + shares @ means


class Whitening(NamedTuple):
    matrix: Array  # features x directions, each of variance one within the classes
    least_variance: float  # of a combination of standardised columns that vary; an estimate


def _largest_square(matrix: Array) -> float:
    """The squared spectral norm, roughly: one power step from the longest row."""
    row = matrix[np.einsum("ij,ij->i", matrix, matrix).argmax()]
    image = matrix @ row
    return float(image @ image / (row @ row))


def whiten_within(within: Array, gaps: Array, tol: float) -> Whitening:
    """Directions whose standardised spread is below `tol` count as having none.

    Of those, the ones along which the means differ separate the classes perfectly, and are given
    the spread `tol`; the rest carry nothing, and are dropped.
    """
    floor = max(tol, _SHORTEST_RESOLVED)
    scaled, scale = unit_diagonal(within)
    root, condition = cholesky(scaled)
    if np.isfinite(condition):
        matrix = inverse_triangle(root)
        if np.vdot(matrix, matrix) < floor**-2:  # the sum of the inverse variances
            return Whitening(matrix / scale[:, None], 1 / _largest_square(matrix))
    rigid = within.diagonal() <= 0
    variances, vectors = decompose(np.linalg.eigh, scaled)
    regular = variances > floor**2
    matrix = _whitening(variances[regular], vectors[:, regular], scale, rigid, gaps, floor)
    return Whitening(matrix, float(variances[min(int(rigid.sum()), len(variances) - 1)]))


def _whitening(
    variances: Array, axes: Array, scale: Array, rigid: Array, gaps: Array, floor: float
) -> Array:
    """From the regular axes of standardised columns, and what the gaps hold beside them."""
    between = np.abs(gaps).max(axis=0)
    scale = np.where(rigid & (between > 0), between, scale)
    beside = gaps / scale
    for _ in range(2):
        beside = beside - beside @ axes @ axes.T
    _, lengths, turns = np.linalg.svd(beside, full_matrices=False)
    perfect = turns[lengths > floor].T / floor
    return np.concatenate([axes / np.sqrt(variances), perfect], axis=1) / scale[:, None]


@np.errstate(invalid="ignore", over="ignore")
def deviations_within(X: Array, rows: list[Array]) -> tuple[Moments, Array]:
    """The classes' moments, and each row less the mean of its class, class by class."""
    Z, parts = X[np.concatenate(rows)].astype(np.float64, copy=False), []
    for own in np.split(Z, np.cumsum([len(own) for own in rows[:-1]])):
        own -= (origin := own[0].copy())
        own -= (offset := own.mean(axis=0))
        parts.append(([float(len(own))], origin, offset, np.einsum("ij,ij->j", own, own)))
    return Moments(*map(np.array, zip(*parts, strict=True))), Z


def whiten_wide(classes: Moments, Z: Array, gaps: Array, tol: float) -> Array:
    """`whiten_within` from the products of few rows. It overwrites the `deviations_within`."""
    floor, squares = max(tol, _SHORTEST_RESOLVED), classes.squares.sum(axis=0)
    scale = np.where(squares > 0, np.sqrt(squares / len(Z)), 1)
    Z /= scale * np.sqrt(len(Z))
    variances, left = leading_eigenpairs(Z @ Z.T, len(Z))
    regular = variances > floor**2
    axes = Z.T @ (left[regular].T / np.sqrt(variances[regular]))
    return _whitening(variances[regular], axes, scale, squares <= 0, gaps, floor)


def fisher_directions(
    whitening: Array, gaps: Array, shares: Array, between: Array | None, count: int
) -> tuple[Array, Array]:
    """At least `count` directions as columns, and each one's share of the variance between classes.

    That variance is `between` if given, and else that of the means.
    """
    if between is None:
        weighted = np.sqrt(shares)[:, None] * gaps @ whitening
        _, lengths, turns = np.linalg.svd(weighted, full_matrices=False)
        variances, turns = lengths[: len(gaps) - 1] ** 2, turns[: len(gaps) - 1]
    else:
        variances, vectors = decompose(np.linalg.eigh, whitening.T @ between @ whitening)
        variances, turns = variances[::-1], vectors.T[::-1]
    found = len(turns)
    directions, shares = np.zeros((len(whitening), max(count, found))), np.zeros(max(count, found))
    directions[:, :found] = with_positive_peaks(turns @ whitening.T).T
    shares[:found] = variances / (variances.sum() or 1)
    return directions, shares


def class_densities(means: Array, variances: Array, axes: Array, priors: Array) -> Gaussians:
    """Log posteriors up to a constant, from each class's principal axes, which are columns."""
    # A triangular root of the precision takes half the products. QR is blind to columns' units.
    roots: Any = np.linalg.qr((axes / np.sqrt(variances)[:, None])[:, ::-1].mT, mode="r")
    with np.errstate(divide="ignore"):
        constants = np.log(priors) - np.log(variances).sum(axis=1) / 2
    return Gaussians(frozen(means), tiled(roots.mT[:, ::-1, ::-1]), frozen(constants))
