"""Gaussian densities and their statistics, for mixtures, hidden Markov models and naive Bayes.

A spread (covariance, precision or factor) is (components, features) if diagonal, and otherwise
(components, features, features), or (1, features, features) if all components share it.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np
from scipy.linalg.lapack import dtrtri

from fastml._engines.matrix import frozen
from fastml._engines.moments import Moments
from fastml._engines.pairwise import panel_width
from fastml._kernels.gaussian import (
    BATCH_PANELS,
    TILE,
    Gaussians,
    add_deviations,
    add_narrow_deviations,
    best_in_lanes,
    diagonal_log_densities,
    fill_panels,
    full_log_densities,
    normalise_lanes,
    spill_panels,
)
from fastml._kernels.rows import Array
from fastml._runtime.pool import checkpoint, map_blocks
from fastml._runtime.simd import aligned_zeros

WIDTH = panel_width(np.float64)
LOG_TWO_PI = math.log(2 * math.pi)
_CHUNK_VALUES = 2**17
_WORTH_A_KERNEL = 2**14  # values; fewer do not repay its compilation
_NARROW = 32
_FAR = 1e6  # squared deviations between centre and mean at which a variance has lost six digits


def precision_factors(covariances: Array) -> Array:
    """Upper triangular U with ``U @ U.T`` the precision. Raises LinAlgError if there is none."""
    if not np.isfinite(covariances).all() or (covariances.ndim == 2 and covariances.min() <= 0):
        raise np.linalg.LinAlgError("A covariance is not finite and positive.")
    if covariances.ndim == 2:
        return 1 / np.sqrt(covariances)
    return np.array([dtrtri(lower.T)[0] for lower in np.linalg.cholesky(covariances)])


def precisions(factors: Array) -> Array:
    return factors**2 if factors.ndim == 2 else factors @ factors.mT


def factors_of_precisions(inverses: Array) -> Array:
    """`precision_factors`, from the precisions themselves."""
    if inverses.ndim == 2:
        return np.sqrt(inverses)
    return np.linalg.cholesky(inverses[:, ::-1, ::-1])[:, ::-1, ::-1]


def tiled(matrices: Array) -> Array:
    """The columns of each matrix in tiles, padded with zeros: (matrices, tiles, rows, TILE)."""
    count, depth, columns = matrices.shape
    tiles = -(-columns // TILE)
    padded = np.zeros((count, depth, tiles * TILE))
    padded[:, :, :columns] = matrices
    return frozen(padded.reshape(count, depth, tiles, TILE).swapaxes(1, 2))


def gaussians(means: Array, factors: Array, weights: Array | None = None) -> Gaussians:
    """Weighted densities in the layout that kernels read."""
    d = means.shape[1]
    diagonal = factors if factors.ndim == 2 else factors.diagonal(0, 1, 2)
    constants = np.zeros(len(means)) + (np.log(diagonal).sum(1) - d * LOG_TWO_PI / 2)
    if weights is not None:
        with np.errstate(divide="ignore"):
            constants += np.log(weights)
    factors = frozen(factors, np.float64) if factors.ndim == 2 else tiled(factors)
    return Gaussians(frozen(means, np.float64), factors, frozen(constants))


def density_cost(model: Gaussians) -> float:
    k, d = model.means.shape
    return 3 + d / 2 + k * (1.5 + d / 8 + (d * d / 40 if model.factors.ndim > 2 else 0))


def to_rows(scores: Array, out: Array) -> None:
    """Write scores by panel into an ordinary matrix, as far as both have columns."""
    if scores.size > _WORTH_A_KERNEL:
        spill_panels(scores, WIDTH, 1, out)
    else:
        k = min(scores.shape[1], out.shape[1])
        out[:, :k] = scores.swapaxes(1, 2).reshape(-1, scores.shape[1])[: len(out), :k]


def to_panels(rows: Array) -> Array:
    """An ordinary matrix by panel; lanes past the last row are zero."""
    padded = np.zeros((-(-len(rows) // WIDTH) * WIDTH, rows.shape[1]))
    padded[: len(rows)] = rows
    return np.ascontiguousarray(padded.reshape(-1, WIDTH, rows.shape[1]).swapaxes(1, 2))


def lane_rows(start: int, stop: int) -> Array:
    """These row numbers, and the last one again to fill its panel."""
    rows = np.arange(start, stop + (start - stop) % WIDTH, dtype=np.int32)
    rows[stop - start :] = stop - 1
    rows.setflags(write=False)
    return rows


class Stage:
    """One thread's room for up to `n_panels` panels of X, in either order, and their scores."""

    def __init__(self, X: Array, n_components: int, n_panels: int) -> None:
        self.X, d = X, X.shape[1]
        self._source: tuple[Array, int, int] = (
            (X.ravel(), d, 1) if X.flags.c_contiguous else (X.T.ravel(), 1, len(X))
        )
        middle = (n_panels + 1) * d
        end = middle + n_panels * n_components
        space = aligned_zeros((end + n_panels, WIDTH), np.float64)
        self._centred, self._panels = space[:d], space[d:middle].reshape(-1, d, WIDTH)
        self._scores = space[middle:end].reshape(-1, n_components, WIDTH)
        self._flat = space[end:].ravel()

    def load(self, rows: Array) -> None:
        """Take these read-only int32 rows, which fill whole panels."""
        count = len(rows) // WIDTH
        self.rows, self.panels, self.scores = rows, self._panels[:count], self._scores[:count]
        fill_panels(*self._source, rows, self.panels)

    def log_densities(self, model: Gaussians, out: Array | None = None) -> Array:
        out = self.scores if out is None else out
        if model.factors.ndim == 2:
            diagonal_log_densities(self.panels, model, out)
        else:
            full_log_densities(self.panels, model, self._centred, out)
        return out

    def posteriors(self, model: Gaussians) -> tuple[Array, Array]:
        """The components' shares by panel, and the flat log of their total density."""
        normalise_lanes(self.log_densities(model), self._flat)
        return self.scores, self._flat


def staged(X: Array, n_components: int, start: int, stop: int) -> Iterator[tuple[Stage, int, int]]:
    """Chunks of the rows from start to stop, each loaded while it fits the cache."""
    most = max(_CHUNK_VALUES // (WIDTH * (X.shape[1] + n_components)), BATCH_PANELS)
    stage = Stage(X, n_components, min(most, -(-(stop - start) // WIDTH)))
    for first in range(start, stop, most * WIDTH):
        checkpoint()
        last = min(first + most * WIDTH, stop)
        stage.load(lane_rows(first, last))
        yield stage, first, last


def sweep(X: Array, k: int, row_cost: float, visit: Callable[[Stage, int, int], None]) -> None:
    """Visit all rows, on all threads, in stages with room for k scores."""

    def block(start: int, stop: int) -> None:
        for chunk in staged(X, k, start, stop):
            visit(*chunk)

    map_blocks(block, len(X), row_cost, WIDTH)


def _sweep(X: Array, model: Gaussians, visit: Callable[[Stage, int, int], None]) -> None:
    sweep(X, len(model.means), density_cost(model) / 2, visit)


def log_densities(X: Array, model: Gaussians, out: Array | None = None) -> Array:
    """Each row's weighted log density under each component; `out` may have further columns."""
    out = np.empty((len(X), len(model.means))) if out is None else out
    _sweep(X, model, lambda stage, a, b: to_rows(stage.log_densities(model), out[a:b]))
    return out


def posteriors(X: Array, model: Gaussians, dtype: np.typing.DTypeLike) -> Array:
    out = np.empty((len(X), len(model.means)), dtype)
    _sweep(X, model, lambda stage, a, b: to_rows(stage.posteriors(model)[0], out[a:b]))
    return out


def log_total_densities(X: Array, model: Gaussians) -> Array:
    out = np.empty(len(X))

    def visit(stage: Stage, first: int, last: int) -> None:
        out[first:last] = stage.posteriors(model)[1][: last - first]

    _sweep(X, model, visit)
    return out


def most_probable(X: Array, model: Gaussians) -> Array:
    out = np.empty(len(X) + WIDTH, np.intp)
    _sweep(X, model, lambda stage, first, _: best_in_lanes(stage.log_densities(model), out[first:]))
    return out[: len(X)]


class Deviations:
    """One thread's weighted sums about fixed centres. The `totals` of several threads add up."""

    def __init__(self, centres: Array, products: bool) -> None:
        k, d = centres.shape
        strips, batch = -(-d // WIDTH), BATCH_PANELS * WIDTH
        self._centres = np.zeros((k, strips * WIDTH))
        self._centres[:, :d] = centres
        self._narrow = not products and d <= _NARROW
        if not self._narrow:
            self._scratch = aligned_zeros(
                (batch * (1 + 2 * products * strips * WIDTH),), np.float64
            )
            self._chosen = np.empty(batch, np.intp)
        self.totals = np.zeros((k, 3 + products * strips * WIDTH, strips * WIDTH))

    def add(self, X: Array, rows: Array, panels: Array, weights: Array) -> None:
        """`panels` hold these rows of a row-major X."""
        if self._narrow:
            add_narrow_deviations(panels, weights, self._centres, self.totals)
        else:
            scratch = self._scratch, self._chosen
            add_deviations(X, rows, weights, self._centres, *scratch, self.totals)


@np.errstate(invalid="ignore", over="ignore")
def to_moments(totals: Array, centres: Array) -> Moments:
    """Each component's moments, from the totals of `Deviations`."""
    d = centres.shape[1]
    weight, sums = totals[:, 0, :1], totals[:, 1, :d]
    offset, scatter = sums / np.where(weight > 0, weight, 1), None
    if totals.shape[1] > 3:
        upper = totals[:, 3 : 3 + d, :d] - sums[:, :, None] * offset[:, None, :]
        scatter = np.where(np.tri(d, dtype=bool), upper.swapaxes(1, 2), upper)
    squares = np.maximum(totals[:, 2, :d] - sums * offset, 0)
    return Moments(weight, centres, offset, squares, scatter)


def too_far(found: Moments, floor: Array | float) -> bool:
    """Whether the centres were so far from the means that the sums must be made again.

    `floor` is what will be added to the variances, and hides any smaller error.
    """
    return bool((found.offset**2 / _FAR > found.variance + floor).any())
