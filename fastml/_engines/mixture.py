"""Expectation-maximisation for Gaussian mixtures. One pass takes densities and statistics."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastml._engines import gaussian, moments
from fastml._engines.gaussian import WIDTH, Deviations, Stage
from fastml._engines.moments import Moments
from fastml._kernels.rows import Array
from fastml._runtime.pool import reduce_blocks

_LEAST_WEIGHT = 10 * np.finfo(np.float64).eps  # rows; keeps an empty component's log finite

# For a loaded stage of the rows from first to last: responsibilities by panel, and log-likelihood.
Weigh = Callable[[Stage, int, int], tuple[Array, float]]


class Mixture(NamedTuple):
    """Spreads have the shapes of `gaussian`."""

    weights: Array
    means: Array
    covariances: Array
    factors: Array


class Statistics(NamedTuple):
    log_likelihood: float  # summed over the rows
    moments: Moments  # of each component


def merge(a: Statistics, b: Statistics) -> Statistics:
    """The statistics of the rows of both."""
    return Statistics(a.log_likelihood + b.log_likelihood, moments.merge(a.moments, b.moments))


def _sweep(X: Array, centres: Array, products: bool, weigh: Weigh) -> Statistics:
    k, d = centres.shape

    def block(start: int, stop: int) -> tuple[float, Array]:
        deviations, log_likelihood = Deviations(centres, products), 0.0
        for stage, first, last in gaussian.staged(X, k, start, stop):
            responsibilities, part = weigh(stage, first, last)
            deviations.add(X, stage.rows, stage.panels, responsibilities)
            log_likelihood += part
        return log_likelihood, deviations.totals

    # A block must be worth its scratch space, so the cost is understated.
    cost = (3 + d / 2 + k * (2 + d / 5 + products * d * d / 30)) / 12
    log_likelihood, totals = reduce_blocks(
        block, lambda a, b: (a[0] + b[0], a[1] + b[1]), len(X), cost, WIDTH
    )
    return Statistics(log_likelihood, gaussian.to_moments(totals, centres))


def _about_means(
    X: Array, centres: Array, products: bool, reg_covar: float, weigh: Weigh
) -> Statistics:
    found = _sweep(X, centres, products, weigh)
    if gaussian.too_far(found.moments, reg_covar):
        return _sweep(X, found.moments.mean, products, weigh)
    return found


def statistics(X: Array, mixture: Mixture, reg_covar: float) -> Statistics:
    """The E step on some rows. Those of several blocks `merge`, and `maximise` takes the result."""
    model = gaussian.gaussians(mixture.means, mixture.factors, mixture.weights)

    def weigh(stage: Stage, first: int, last: int) -> tuple[Array, float]:
        responsibilities, log_densities = stage.posteriors(model)
        responsibilities[-1, :, (last - first - 1) % WIDTH + 1 :] = 0
        return responsibilities, float(log_densities[: last - first].sum())

    return _about_means(X, mixture.means, mixture.factors.ndim == 3, reg_covar, weigh)


def moments_of_shares(X: Array, shares: Array, products: bool, reg_covar: float) -> Moments:
    """Each component's moments, where `shares` holds a row of responsibilities for each of X."""

    def weigh(_: Stage, first: int, last: int) -> tuple[Array, float]:
        return gaussian.to_panels(shares[first:last]), 0.0

    centres = X[shares.argmax(0)].astype(np.float64)
    return _about_means(X, centres, products, reg_covar, weigh).moments


def moments_at_random(
    X: Array, k: int, random: np.random.RandomState, products: bool, reg_covar: float
) -> Moments:
    shares = random.uniform(size=(len(X), k))
    shares /= shares.sum(1, keepdims=True)
    return moments_of_shares(X, shares, products, reg_covar)


def moments_of_labels(
    X: Array, labels: Array, centres: Array, products: bool, reg_covar: float
) -> Moments:
    """Each cluster's moments. `centres` lie near their means."""

    def weigh(stage: Stage, first: int, last: int) -> tuple[Array, float]:
        places = np.arange(last - first)
        stage.scores[:] = 0
        stage.scores[places // WIDTH, labels[first:last], places % WIDTH] = 1
        return stage.scores, 0.0

    return _about_means(X, centres.astype(np.float64), products, reg_covar, weigh).moments


def moments_of_all(X: Array, products: bool) -> Moments:
    """The moments of all rows, from the kernels that a fit compiles anyway."""
    return moments_of_labels(X, np.zeros(len(X), np.int8), X[:1], products, 0.0).of_class(0)


def covariances(found: Moments, covariance_type: str, reg_covar: float) -> Array:
    if found.scatter is None:
        variances = found.variance + reg_covar
        if covariance_type == "spherical":
            variances[:] = variances.mean(1, keepdims=True)
        return variances
    tied = covariance_type == "tied"
    matrices = found.scatter.sum(0)[None] / found.weight.sum() if tied else found.covariance
    return matrices + reg_covar * np.eye(matrices.shape[1])


def maximise(found: Moments, covariance_type: str, reg_covar: float) -> Mixture:
    """The M step."""
    spread, weights = covariances(found, covariance_type, reg_covar), found.weight[:, 0]
    try:
        factors = gaussian.precision_factors(spread)
    except np.linalg.LinAlgError:
        raise ValueError(
            "A component has an ill-defined empirical covariance: its rows coincide, lie in a "
            "subspace, or are too large to square. Raise reg_covar, lower n_components or scale X."
        ) from None
    return Mixture((weights + _LEAST_WEIGHT) / weights.sum(), found.mean, spread, factors)
