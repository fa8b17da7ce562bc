"""From the name of a metric and its options to what the engines compute."""

import math
from typing import Any

from fastml._api import params
from fastml._engines.distances import BOOLEAN_METRICS, Metric
from fastml._kernels.distances import COSINE
from fastml._kernels.rows import Csr, Matrix

MINKOWSKI_ORDERS = {
    **dict.fromkeys(("euclidean", "l2"), 2.0),
    **dict.fromkeys(("manhattan", "cityblock", "l1"), 1.0),
    **dict.fromkeys(("chebyshev", "infinity"), math.inf),
}
_OWN = {name: Metric(p) for name, p in MINKOWSKI_ORDERS.items()}
_OWN |= {"cosine": Metric(COSINE), "sqeuclidean": Metric(2.0, squared=True)}
_SCIPY = ("braycurtis", "canberra", "correlation", "hamming", *BOOLEAN_METRICS)
_NEEDED_OPTIONS = {"seuclidean": "V", "mahalanobis": "VI"}

ORDER = params.real(0, math.inf, "(]")
METRIC = (
    params.one_of(*_OWN, "minkowski", "precomputed", *_SCIPY, *_NEEDED_OPTIONS) | params.CALLABLE
)


def resolve_metric(metric: Any, options: dict[str, Any], *matrices: Matrix) -> Metric:
    """Any `METRIC` but "precomputed", checked for use on these matrices."""
    if callable(metric):
        return Metric(None, other=metric, options=options)
    given = {name: value for name, value in options.items() if value is not None}
    own = _OWN.get(metric)
    if metric == "minkowski":
        ORDER.check("p", given.get("p", 2), "the Minkowski metric")
        own = None if "w" in given else Metric(float(given.pop("p", 2)))
    if own is not None:
        if own.p == 2 and given.get("squared") in (True, False):
            own = own._replace(squared=bool(given.pop("squared")))
        if given:
            raise TypeError(f"The metric {metric!r} has no parameter {next(iter(given))!r}.")
        return own
    if metric in _NEEDED_OPTIONS and _NEEDED_OPTIONS[metric] not in given:
        raise ValueError(f"The metric {metric!r} needs the parameter {_NEEDED_OPTIONS[metric]!r}.")
    if any(isinstance(X, Csr) for X in matrices):
        weighted = " with weights" if "w" in given else ""
        raise ValueError(f"The metric {metric!r}{weighted} is not valid for sparse input.")
    return Metric(None, other=metric, options=given)
