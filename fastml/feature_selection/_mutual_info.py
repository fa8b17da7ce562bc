from typing import Any

import numpy as np

from fastml._api import params
from fastml._api.inputs import check_matrix
from fastml._api.seeds import as_random_state
from fastml._api.targets import check_labels, encode_labels
from fastml._engines import feature_information
from fastml._engines.matrix import to_scipy
from fastml._kernels.rows import Array, Csr
from fastml._runtime.config import config_context

_RULES = {
    "discrete_features": params.one_of("auto") | params.BOOLEAN | params.ARRAY_LIKE,
    "n_neighbors": params.integer(1),
    "copy": params.BOOLEAN,
    "random_state": params.RANDOM_STATE,
    "n_jobs": params.N_JOBS,
}


def _discrete_mask(given: Any, n_features: int, sparse: bool) -> Array:
    if np.isscalar(given):
        return np.full(n_features, sparse if given == "auto" else given)
    mask = np.zeros(n_features, bool)
    try:
        mask[np.asarray(given) if len(given) else []] = True
    except IndexError as error:
        raise ValueError(f"discrete_features must index the columns of X: {error}") from None
    return mask


def mutual_info_classif(
    X: Any,
    y: Any,
    *,
    discrete_features: Any = "auto",
    n_neighbors: int = 3,
    copy: bool = True,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> Array:
    """Estimate the information gain of each column about the class, in nats.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
    discrete_features : "auto", bool, mask or indices, default="auto"
        Columns whose values are counted; "auto" is all of a sparse X and none of a dense one.
    n_neighbors : int, default=3
        For the other columns, which are estimated from distances within each class.
    copy : bool, default=True
        Without effect: X never changes.
    random_state : int, RandomState or None
        For the jitter that breaks ties in continuous columns.
    n_jobs : int, optional

    Examples
    --------
    >>> from fastml.feature_selection import mutual_info_classif
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], ["no", "no", "yes", "yes"]
    >>> mutual_info_classif(X, y, discrete_features=True).round(3)
    array([0.693, 0.   ])
    """
    given = discrete_features, n_neighbors, copy, random_state, n_jobs
    for (name, rule), value in zip(_RULES.items(), given, strict=True):
        rule.check(name, value, "mutual_info_classif")
    with config_context(n_threads=n_jobs):
        X = check_matrix(X, keep_fortran=True)
        codes = encode_labels(check_labels(y, X.shape[0]))[1]
        discrete = _discrete_mask(discrete_features, X.shape[1], isinstance(X, Csr))
        if discrete.all():
            return feature_information.of_discrete(to_scipy(X), codes)
        if isinstance(X, Csr):
            raise ValueError("Sparse matrix `X` can't have continuous features.")
        gains, random = np.empty(len(discrete)), as_random_state(random_state)
        if discrete.any():
            gains[discrete] = feature_information.of_discrete(X[:, discrete], codes)
            X = X[:, ~discrete]
        gains[~discrete] = feature_information.of_continuous(X, codes, n_neighbors, random)
        return gains
