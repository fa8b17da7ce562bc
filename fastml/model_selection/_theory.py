"""Judging models without held-out rows: information criteria, and the PAC and VC bounds."""

import bisect
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from fastml._api import params
from fastml._kernels.rows import Array
from fastml.metrics import log_loss, mean_squared_error

_PROBABILITY = params.real(0, 1, "()")


class Choice(NamedTuple):
    """See `choose_by_criterion`.

    Attributes
    ----------
    best_index : int
    best_estimator : estimator
    values, weights : ndarray of shape (n_models,)
    """

    best_index: int
    best_estimator: Any
    values: Array
    weights: Array


def _likelihood_and_size(model: Any, X: Any, y: Any) -> tuple[float, int]:
    """The non-zero coefficients are a lasso's degrees of freedom (Zou, Hastie and Tibshirani)."""
    from fastml.linear_model import LogisticRegression  # slow to import

    size = np.atleast_2d(model.coef_) != 0
    if isinstance(model, LogisticRegression):
        # Adding one vector to every class's coefficients changes no probability.
        free = int(size.sum()) - int(size.all(axis=0).sum()) * (len(size) > 1)
        intercepts = model.fit_intercept * (len(model.classes_) - 1)
        return -log_loss(y, model.predict_proba(X), normalize=False), free + intercepts
    errors = mean_squared_error(y, model.predict(X), multioutput="raw_values")
    with np.errstate(divide="ignore"):
        likelihood = -len(y) / 2 * float((np.log(2 * np.pi * errors) + 1).sum())
    return likelihood, int(size.sum()) + model.fit_intercept * len(size)


def _criterion_of(model: Any, name: str, X: Any, y: Any, fit_params: dict[str, Any]) -> float:
    from fastml.linear_model import Lasso, LogisticRegression  # slow to import

    while isinstance(model, Pipeline):
        X, model = model[:-1].transform(X) if len(model) > 1 else X, model[-1]
    if hasattr(model, f"{name}_"):
        return float(np.sum(getattr(model, f"{name}_")))
    if hasattr(model, name):
        return float(getattr(model, name)(X, **fit_params))
    if not isinstance(model, Lasso | LogisticRegression) or fit_params:
        raise TypeError(
            f"{type(model).__name__} has neither an attribute {name}_ nor a method {name}(X), and "
            "is not a Lasso or LogisticRegression without fit_params."
        )
    likelihood, size = _likelihood_and_size(model, X, y)
    return (2 if name == "aic" else math.log(len(y))) * size - 2 * likelihood


def choose_by_criterion(
    estimators: Iterable[Any], X: Any, y: Any = None, *, criterion: str = "bic", **fit_params: Any
) -> Choice:
    """Fit each estimator on all rows, and choose the one with the least AIC or BIC.

    Parameters
    ----------
    estimators : iterable of estimators
        Models of the same data: those with `aic_` and `bic_` (`LinearRegression`) or with such
        methods (`GaussianMixture`, the HMMs); `Lasso` and `LogisticRegression`, whose parameters
        are their non-zero coefficients; and pipelines that end in one of these.
    X, y : array-like
    criterion : {"bic", "aic"}, default="bic"
    **fit_params
        For `fit`, and for the criterion if that is a method: an HMM's `lengths`, for example.

    Returns
    -------
    Choice
        `best_index` and the fitted `best_estimator`; each model's criterion in `values`; and
        `weights`, proportional to ``exp(-values / 2)``, which for BIC approximate the posterior.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.mixture import GaussianMixture
    >>> from fastml.model_selection import choose_by_criterion
    >>> X = np.random.default_rng(0).normal([[0], [9]] * 100)
    >>> models = [GaussianMixture(k, random_state=0) for k in (1, 2, 3)]
    >>> choose_by_criterion(models, X).best_estimator.n_components
    2
    """
    params.one_of("aic", "bic").check("criterion", criterion, "choose_by_criterion")
    found: list[float] = []
    best, targets = None, () if y is None else (y,)
    for estimator in estimators:
        model = clone(estimator).fit(X, *targets, **fit_params)
        if math.isnan(value := _criterion_of(model, criterion, X, y, fit_params)):
            raise ValueError(f"The {criterion} of {model} is NaN.")
        best = model if not found or value < min(found) else best
        found.append(value)
    if not found:
        raise ValueError("estimators is empty.")
    values, least = np.array(found), min(found)
    odds = np.exp([0 if value == least else (least - value) / 2 for value in found])
    return Choice(found.index(least), best, values, odds / odds.sum())


def vc_bound(
    n_samples: int, vc_dimension: int, delta: float = 0.05, *, training_error: float = 0.0
) -> float:
    """Vapnik's bound on a classifier's true error, which holds with probability ``1 - delta``.

    It is ``training_error + sqrt((h * (ln(2n / h) + 1) + ln(4 / delta)) / n)`` for n independent
    rows and VC dimension h, and at most 1.

    Parameters
    ----------
    n_samples, vc_dimension : int
    delta : float, default=0.05
    training_error : float, default=0.0

    Examples
    --------
    >>> from fastml.model_selection import vc_bound
    >>> round(vc_bound(10_000, 3, training_error=0.1), 3)
    0.158
    """
    params.integer(1).check("n_samples", n_samples, "vc_bound")
    params.integer(1).check("vc_dimension", vc_dimension, "vc_bound")
    _PROBABILITY.check("delta", delta, "vc_bound")
    params.real(0, 1).check("training_error", training_error, "vc_bound")
    if n_samples <= vc_dimension:
        return 1.0
    growth = vc_dimension * (math.log(2 * n_samples / vc_dimension) + 1)
    return min(training_error + math.sqrt((growth + math.log(4 / delta)) / n_samples), 1.0)


def pac_sample_size(
    epsilon: float, delta: float, *, n_hypotheses: int | None = None,
    vc_dimension: int | None = None, agnostic: bool = False,
) -> int:  # fmt: skip
    """Rows that suffice to be within `epsilon` of the training error, with chance ``1 - delta``.

    Parameters
    ----------
    epsilon, delta : float in (0, 1)
    n_hypotheses, vc_dimension : int
        The size of the class of hypotheses, in exactly one of these two measures.
    agnostic : bool, default=False
        False bounds the hypotheses with no training error: ``ln(n_hypotheses / delta) / epsilon``,
        or ``(4 log2(2 / delta) + 8 vc_dimension log2(13 / epsilon)) / epsilon`` (Blumer et al.).
        True bounds all: ``ln(n_hypotheses / delta) / (2 epsilon²)``, or by `vc_bound`.

    Examples
    --------
    >>> from fastml.model_selection import pac_sample_size
    >>> pac_sample_size(0.1, 0.05, n_hypotheses=3**10)  # conjunctions of ten literals
    140
    """
    owner = "pac_sample_size"
    _PROBABILITY.check("epsilon", epsilon, owner)
    _PROBABILITY.check("delta", delta, owner)
    params.BOOLEAN.check("agnostic", agnostic, owner)
    if n_hypotheses is not None and vc_dimension is None:
        params.integer(1).check("n_hypotheses", n_hypotheses, owner)
        surprise = math.log(n_hypotheses) - math.log(delta)
        return math.ceil(surprise / (2 * epsilon**2 if agnostic else epsilon))
    if vc_dimension is None or n_hypotheses is not None:
        raise ValueError("Give exactly one of n_hypotheses and vc_dimension.")
    params.integer(1).check("vc_dimension", vc_dimension, owner)
    if not agnostic:
        bits = 4 * math.log2(2 / delta) + 8 * vc_dimension * math.log2(13 / epsilon)
        return math.ceil(bits / epsilon)
    sizes = range(1, 2**62)
    at = bisect.bisect(sizes, False, key=lambda n: vc_bound(n, vc_dimension, delta) <= epsilon)
    if at == len(sizes):
        raise ValueError(f"epsilon={epsilon} needs more than 2**62 rows.")
    return sizes[at]
