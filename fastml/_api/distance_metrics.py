"""From the name of a metric and its options to what the engines compute."""

import math
import warnings
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning

from fastml._api import params
from fastml._engines.distance_metrics import (
    BOOLEAN_METRICS,
    Metric,
    has_constant_row,
    less_row_means,
    on_globe,
    stretched,
)
from fastml._engines.pairwise import median_row
from fastml._kernels.distances import COSINE
from fastml._kernels.rows import Array, Csr, Matrix

MINKOWSKI_ORDERS = {
    **dict.fromkeys(("euclidean", "l2"), 2.0),
    **dict.fromkeys(("manhattan", "cityblock", "l1"), 1.0),
    **dict.fromkeys(("chebyshev", "infinity"), math.inf),
}
_OWN = {name: Metric(p) for name, p in MINKOWSKI_ORDERS.items()}
_OWN |= {
    "cosine": Metric(COSINE),
    "sqeuclidean": Metric(2.0, squared=True),
    "haversine": Metric(2.0, embed=on_globe, arcs=True),
    "nan_euclidean": Metric(2.0, skips_nan=True),
}
_SCIPY = ("braycurtis", "canberra", "correlation", "hamming", *BOOLEAN_METRICS)
_NEEDED_OPTIONS = {"seuclidean": "V", "mahalanobis": "VI"}
_NEEDLESS_OPTIONS = ("X_norm_squared", "Y_norm_squared", "copy")

ORDER = params.real(0, math.inf, "(]")
METRIC = (
    params.one_of(*_OWN, "minkowski", "precomputed", *_SCIPY, *_NEEDED_OPTIONS) | params.CALLABLE
)


def with_spread_of(X: Matrix, metric: Any, options: dict[str, Any]) -> dict[str, Any]:
    """The options, with the variances or inverse covariance of X where the metric lacks them."""
    name = None if callable(metric) else _NEEDED_OPTIONS.get(metric)
    if name is None or options.get(name) is not None or isinstance(X, Csr):
        return options
    if name == "V":
        return options | {"V": X.var(0, np.float64, ddof=1)}
    return options | {"VI": np.linalg.inv(np.atleast_2d(np.cov(X.T))).T}


def _own_metric(name: str, own: Metric, given: dict[str, Any], n_features: int) -> Metric:
    if own.arcs and n_features != 2:
        raise ValueError(
            f"The metric 'haversine' needs 2 features, latitude and longitude; X has {n_features}."
        )
    if own.skips_nan and not math.isnan(gap := given.pop("missing_values", math.nan)):
        own = own._replace(embed=lambda X: np.where(gap == X, np.nan, X))
    if own.p == 2 and not own.arcs and given.get("squared") in (True, False):
        own = own._replace(squared=bool(given.pop("squared")))
    if unknown := [option for option in given if option not in _NEEDLESS_OPTIONS]:
        raise TypeError(f"The metric {name!r} has no parameter {unknown[0]!r}.")
    return own


def _stretches(name: str, given: dict[str, Any], n_features: int) -> Array | None:
    """Factors on the features that make the metric a plain Minkowski one, if there are such."""
    if name == "mahalanobis" and np.shape(given["VI"]) == (n_features, n_features):
        inverse = np.asarray(given["VI"], np.float64)
        try:
            return np.linalg.cholesky((inverse + inverse.T) / 2)
        except np.linalg.LinAlgError:
            return None
    weights = np.asarray(given.get("V" if name == "seuclidean" else "w", ()), np.float64)
    if name not in ("seuclidean", "minkowski") or weights.shape != (n_features,):
        return None
    with np.errstate(all="ignore"):
        factors: Array = weights ** (-0.5 if name == "seuclidean" else 1 / given.get("p", 2))
    return factors if (weights > 0).all() else None


def _as_minkowski(name: str, given: dict[str, Any], matrices: Any) -> Metric | None:
    """One of SciPy's metrics as a Minkowski distance between mapped rows, which is much faster."""
    if name == "correlation" and not given and not any(map(has_constant_row, matrices)):
        found = Metric(COSINE, embed=less_row_means)
    else:
        factors = _stretches(name, given, matrices[0].shape[1])
        if factors is None or set(given) - {"p"} != {_NEEDED_OPTIONS.get(name, "w")}:
            return None
        order = float(given.get("p", 2)) if name == "minkowski" else 2.0
        found = Metric(order, embed=partial(stretched, median_row(matrices[0]), factors))
        matrices = *matrices, factors
    return found if all(np.isfinite(X).all() for X in matrices) else None


def resolve_metric(metric: Any, options: dict[str, Any], *matrices: Matrix) -> Metric:
    """Any `METRIC` but "precomputed", checked for use on one or more matrices."""
    if callable(metric):
        return Metric(None, other=metric, options=options)
    given = {name: value for name, value in options.items() if value is not None}
    own = _OWN.get(metric)
    if metric == "minkowski":
        ORDER.check("p", given.get("p", 2), "the Minkowski metric")
        own = None if "w" in given else Metric(float(given.pop("p", 2)))
    if (own is None or own.arcs or own.skips_nan) and any(isinstance(X, Csr) for X in matrices):
        weighted = " with weights" if "w" in given else ""
        raise ValueError(f"The metric {metric!r}{weighted} is not valid for sparse input.")
    if own is not None:
        return _own_metric(metric, own, given, matrices[0].shape[1])
    if metric in _NEEDED_OPTIONS and _NEEDED_OPTIONS[metric] not in given:
        raise ValueError(f"The metric {metric!r} needs the parameter {_NEEDED_OPTIONS[metric]!r}.")
    if metric in BOOLEAN_METRICS and any(np.any((X != 0) & (X != 1)) for X in matrices):
        message = f"Data was converted to boolean for metric {metric}"
        warnings.warn(message, DataConversionWarning, stacklevel=3)
    return _as_minkowski(metric, given, matrices) or Metric(None, other=metric, options=given)
