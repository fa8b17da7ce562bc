"""Each fit gives a distribution of the data ("ml", "map", "predictive") or of its parameters."""

from typing import Any

import numpy as np
from scipy import stats

from fastml._api import params
from fastml._api.distributions import check_shaped, refuse_first, require_non_negative
from fastml._api.inputs import check_weights
from fastml._kernels.rows import Array

_METHOD = params.one_of("ml", "map", "posterior", "predictive")


def _check_method(method: str, prior: Any, owner: str) -> None:
    _METHOD.check("method", method, owner)
    if method == "ml" and prior is not None:
        raise ValueError('method="ml" uses no prior: choose "map", "posterior" or "predictive".')


def _counts(data: Any, name: str, shape: tuple[int | None, ...]) -> Array:
    counts = check_shaped(data, name, shape)
    require_non_negative(counts, name)
    refuse_first(counts, counts % 1 != 0, name, "Counts must be whole numbers")
    return counts


def _arguments(prior: Any, family: Any, names: tuple[str, ...]) -> Any:
    """The shape parameters of a frozen univariate distribution; anything else as it is."""
    if not hasattr(prior, "dist"):
        return prior
    if not isinstance(prior.dist, type(family)):
        raise ValueError(f"prior must be a {family.name} distribution, not {prior.dist.name}.")
    given = dict(zip((*names, "loc", "scale"), prior.args, strict=False)) | prior.kwds
    return {"loc": 0, "scale": 1} | given


def _concentrations(prior: Any, size: int) -> Array:
    if prior is None or np.isscalar(prior):
        prior = np.full(size, 1 if prior is None else prior)
    alpha = check_shaped(prior, "prior", (size,))
    refuse_first(alpha, alpha <= 0, "prior", "Concentrations must be positive")
    return alpha


def _mode(counts: Array, alpha: Array) -> Array:
    """Where a concentration stays below 1, the density is greatest at a share of 0."""
    mass = np.maximum(counts + (alpha - 1), 0)
    if not mass.any():
        raise ValueError("The counts are all zero, and no prior makes up for it.")
    return mass / mass.sum()


def _beta_counts(
    data: Any, trials: Any, prior: Any, sample_weight: Any, name: str
) -> tuple[Array, Array]:
    """Weighted successes and failures, and the prior's concentrations."""
    successes = _counts(np.atleast_1d(data), name, (None,))
    trials = _counts(trials, "n", successes.shape if np.ndim(trials) else ())
    refuse_first(successes, successes > trials, name, "There are more successes than trials")
    weights = check_weights(sample_weight, len(successes))
    if isinstance(given := _arguments(prior, stats.beta, ("a", "b")), dict):
        if (given["loc"], given["scale"]) != (0, 1):
            raise ValueError("prior must be a beta distribution on [0, 1].")
        given = given["a"], given["b"]
    return np.array([successes, trials - successes]) @ weights, _concentrations(given, 2)


def fit_bernoulli(
    x: Any, method: str = "ml", *, prior: Any = None, sample_weight: Any = None
) -> Any:
    """Fit zeros and ones.

    Parameters
    ----------
    x : array of shape (n_samples,)
    method : {"ml", "map", "posterior", "predictive"}, default="ml"
    prior : (a, b) or frozen scipy.stats.beta, default=(1, 1)
    sample_weight : array of shape (n_samples,), optional

    Returns
    -------
    A frozen `scipy.stats.beta` for "posterior", and otherwise a frozen `bernoulli`.

    Examples
    --------
    >>> from fastml.probability import fit_bernoulli
    >>> float(fit_bernoulli([1, 1, 1], "predictive").mean())
    0.8
    """
    _check_method(method, prior, "fit_bernoulli")
    counts, alpha = _beta_counts(x, 1, prior, sample_weight, "x")
    if method == "posterior":
        return stats.beta(*(counts + alpha))
    return stats.bernoulli(_mode(counts, alpha + (method == "predictive"))[0])


def fit_binomial(
    successes: Any, n: Any, method: str = "ml", *, prior: Any = None, sample_weight: Any = None
) -> Any:
    """Fit counts of successes in `n` trials.

    Parameters
    ----------
    successes : int or array of shape (n_samples,)
    n : int or array of shape (n_samples,)
        With an array, the result is a batch of distributions, one for each number of trials.
    method, prior, sample_weight
        As for `fit_bernoulli`.

    Returns
    -------
    A frozen `scipy.stats.binom`; `beta` for "posterior", and `betabinom` for "predictive".

    Examples
    --------
    >>> from fastml.probability import fit_binomial
    >>> float(fit_binomial([3, 5], 10, "posterior", prior=(2, 3)).mean())
    0.4
    """
    _check_method(method, prior, "fit_binomial")
    counts, alpha = _beta_counts(successes, n, prior, sample_weight, "successes")
    if method == "posterior":
        return stats.beta(*(counts + alpha))
    if method == "predictive":
        return stats.betabinom(n, *(counts + alpha))
    return stats.binom(n, _mode(counts, alpha)[0])


def fit_multinomial(
    counts: Any,
    method: str = "ml",
    *,
    prior: Any = None,
    n: int | None = None,
    sample_weight: Any = None,
) -> Any:
    """Fit counts of categories.

    Parameters
    ----------
    counts : array of shape (n_categories,) or (n_samples, n_categories)
    method : {"ml", "map", "posterior", "predictive"}, default="ml"
    prior : float, array of shape (n_categories,) or frozen scipy.stats.dirichlet, default=1
    n : int, optional
        The trials of the returned distribution; by default, the total that all rows share.
    sample_weight : array of shape (n_samples,), optional

    Returns
    -------
    A frozen `scipy.stats.multinomial`; `dirichlet` for "posterior", and `dirichlet_multinomial`
    for "predictive".

    Examples
    --------
    >>> from fastml.probability import fit_multinomial
    >>> fit_multinomial([5, 2, 0], "map", prior=2).p
    array([0.6, 0.3, 0.1])
    """
    _check_method(method, prior, "fit_multinomial")
    (params.NONE | params.integer(1)).check("n", n, "fit_multinomial")
    rows = _counts(np.atleast_2d(counts), "counts", (None, None))
    totals = check_weights(sample_weight, len(rows)) @ rows
    alpha = _concentrations(getattr(prior, "alpha", prior), len(totals))
    if method == "posterior":
        return stats.dirichlet(totals + alpha)
    if n is None and np.ptp(rows.sum(1)):
        raise ValueError("The rows of counts have different totals, so n must be given.")
    n = n or int(rows[0].sum())
    if method == "predictive":
        return stats.dirichlet_multinomial(totals + alpha, n)
    return stats.multinomial(n, _mode(totals, alpha))


def _fit_mean(mean: float, weight: float, variance: float, method: str, prior: Any) -> Any:
    """Known variance: the conjugate prior is normal, and by default flat."""
    precision = weight / variance
    if prior is not None:
        if isinstance(given := _arguments(prior, stats.norm, ()), dict):
            given = given["loc"], given["scale"]
        centre, spread = check_shaped(given, "prior", (2,))
        params.POSITIVE.check("prior's standard deviation", spread, "fit_gaussian")
        precision += spread**-2
        mean += (centre - mean) * spread**-2 / precision
    variances = {"posterior": 1 / precision, "predictive": variance + 1 / precision}
    return stats.norm(mean, np.sqrt(variances.get(method, variance)))


def _normal_inverse_gamma_parameters(prior: Any) -> Any:
    """SciPy does not show them, but its moments give them away where they exist."""
    if not isinstance(prior, type(stats.normal_inverse_gamma())):
        return prior
    if hasattr(prior, "parameters"):  # an earlier posterior
        return prior.parameters
    with np.errstate(divide="ignore"):
        (mu, variance), (spread_of_mu, spread_of_variance) = prior.mean(), prior.var()
    if not np.isfinite(spread_of_variance):
        raise ValueError("Pass a prior whose a is at most 2 as its (mu, lmbda, a, b).")
    a = 2 + variance**2 / spread_of_variance
    return mu, variance / spread_of_mu, a, variance * (a - 1)


def _fit_mean_and_variance(
    mean: float, weight: float, squares: float, method: str, prior: Any
) -> Any:
    """The conjugate prior is normal-inverse-gamma; by default its limit, 1 / variance."""
    centre, strength, a, b = mean, 0.0, -0.5, 0.0
    if prior is not None:
        centre, strength, a, b = check_shaped(
            _normal_inverse_gamma_parameters(prior), "prior", (4,)
        )
        params.POSITIVE.check("prior's lmbda, a and b", min(strength, a, b), "fit_gaussian")
    lmbda, gap = strength + weight, centre - mean
    mu = mean + gap * strength / lmbda
    a, b = a + weight / 2, b + (squares + strength * weight / lmbda * gap**2) / 2
    if b <= 0 or (a <= 0 and method != "ml"):
        raise ValueError("x does not vary, or is too little to show a variance: give a prior.")
    if method == "posterior":
        posterior = stats.normal_inverse_gamma(mu, lmbda, a, b)
        posterior.parameters = mu, lmbda, a, b
        return posterior
    if method == "predictive":
        return stats.t(2 * a, mu, np.sqrt(b * (lmbda + 1) / (a * lmbda)))
    return stats.norm(mu, np.sqrt(squares / weight if method == "ml" else b / (a + 1.5)))


def fit_gaussian(
    x: Any,
    method: str = "ml",
    *,
    prior: Any = None,
    variance: float | None = None,
    sample_weight: Any = None,
) -> Any:
    """Fit numbers with a normal distribution.

    Parameters
    ----------
    x : array of shape (n_samples,)
    method : {"ml", "map", "posterior", "predictive"}, default="ml"
        "map" is the joint mode of the mean and the variance.
    prior : tuple or frozen distribution, optional
        An earlier posterior, a `scipy.stats.normal_inverse_gamma` with a > 2, or any such
        distribution's (mu, lmbda, a, b). With a known `variance`, a `scipy.stats.norm` over the
        mean or its (loc, scale). By default it is flat in the mean and in the log of the variance.
    variance : float, optional
        The variance of the data, if it is known.
    sample_weight : array of shape (n_samples,), optional

    Returns
    -------
    A frozen `scipy.stats.norm`. If the variance is not known, `normal_inverse_gamma` for
    "posterior", and `t` for "predictive".

    Examples
    --------
    >>> from fastml.probability import fit_gaussian
    >>> posterior = fit_gaussian([1, 2, 3], "posterior", prior=(0, 1), variance=1)
    >>> float(posterior.mean()), float(posterior.std())
    (1.5, 0.5)
    """
    _check_method(method, prior, "fit_gaussian")
    (params.NONE | params.POSITIVE).check("variance", variance, "fit_gaussian")
    x = check_shaped(np.atleast_1d(x), "x", (None,))
    weights = check_weights(sample_weight, len(x))
    weight, origin = float(weights.sum()), x[weights.argmax()]
    offset = weights @ (x - origin) / weight
    if variance is not None:
        return _fit_mean(origin + offset, weight, variance, method, prior)
    squares = weights @ (x - origin - offset) ** 2
    return _fit_mean_and_variance(origin + offset, weight, squares, method, prior)
