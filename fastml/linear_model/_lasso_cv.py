from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from fastml._api import params
from fastml._api.base import fits
from fastml._api.convex import naming_bad_values
from fastml._api.inputs import check_weights, check_X
from fastml._api.targets import check_targets
from fastml._engines.lasso_cv import CrossValidation, Fold
from fastml._engines.matrix import to_scipy
from fastml._kernels.rows import Array
from fastml.linear_model._lasso import (
    GRID_RULES,
    SOLVER_RULES,
    SparseRegressor,
    alpha_grid,
    elastic_net,
    lasso_path,
    report,
)


def _checked_folds(splits: Any, weights: Array) -> list[Fold]:
    numbers = np.arange(len(weights))
    folds = [(numbers[train], numbers[test]) for train, test in splits]
    if not folds:
        raise ValueError("cv gave no folds.")
    for index, fold in enumerate(folds):
        for rows, role in zip(fold, ("training", "test"), strict=True):
            if not weights[rows].any():
                raise ValueError(f"Fold {index} of cv has no {role} row with any sample_weight.")
    return folds


class LassoCV(SparseRegressor):
    """The lasso at the alpha, along a path, with the least cross-validated squared error.

    Parameters
    ----------
    eps : float, default=1e-3
        The ratio of the last spaced alpha to the first.
    alphas : int or array, default=100
        The values, or how many to space evenly on a log scale, from the least that selects nothing.
    cv : int, splitter, iterable of (train, test) or None
        None means five folds.
    verbose : bool or int, default=False
        Print each alpha's mean error.
    n_jobs : int or None
        A limit on threads; None means all cores.
    fit_intercept, precompute, max_iter, tol, copy_X, positive, random_state, selection
        As in `Lasso`.

    Attributes
    ----------
    alpha_ : float
    alphas_ : ndarray of shape (n_alphas,)
    mse_path_ : ndarray of shape (n_alphas, n_folds)
    coef_, intercept_, dual_gap_, n_iter_
        Of the fit to all rows at `alpha_`.
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> from fastml.linear_model import LassoCV
    >>> X = [[x, x % 2] for x in range(20)]
    >>> LassoCV().fit(X, [3 * x for x, _ in X]).coef_.round(1)
    array([3., 0.])
    """

    path = staticmethod(lasso_path)
    _rules = (
        SOLVER_RULES
        | GRID_RULES
        | {
            "fit_intercept": params.BOOLEAN,
            "cv": params.NONE
            | params.integer(2)
            | params.has_methods("split", "get_n_splits")
            | params.has_methods("__iter__"),
            "n_jobs": params.N_JOBS,
        }
    )

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = 1000,
        tol: float = 1e-4,
        copy_X: bool = True,
        cv: Any = None,
        verbose: int = False,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        self.eps = eps
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.tol = tol
        self.copy_X = copy_X
        self.cv = cv
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.positive = positive
        self.random_state = random_state
        self.selection = selection

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose alpha, then fit all rows. With metadata routing, `params` go to the splitter."""
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", sample_weight=sample_weight, **params)
            params = routed.splitter.split
        elif params:
            raise ValueError(f"Passing {sorted(params)} needs enable_metadata_routing=True.")
        X = check_X(self, X, reset=True, finite=False, keep_fortran=True)
        y, weights = check_targets(y, X.shape[0]), check_weights(sample_weight, X.shape[0])
        folds = _checked_folds(check_cv(self.cv).split(to_scipy(X), y, **params), weights)
        stopping = float(self.tol), self.max_iter
        with naming_bad_values(X):
            search = CrossValidation(X, y, weights, self.fit_intercept, folds)
            whole = search.whole
            self.alphas_ = alpha_grid(self.alphas, self.eps, whole.slopes, 1.0, self.positive)
            penalties = [elastic_net(alpha, 1.0, self.positive) for alpha in self.alphas_.tolist()]
            errors, outcomes = search.errors(penalties, *stopping)
            best = int(errors.mean(axis=1).argmin())
            outcome = whole.solve(penalties[best], *stopping)
        report("LassoCV", [*outcomes, outcome], self.max_iter)
        if self.verbose:
            for alpha, error in zip(self.alphas_, errors.mean(axis=1), strict=True):
                print(f"alpha {alpha:.6g}: mean squared error {error:.6g}.")
        self.alpha_, self.mse_path_ = self.alphas_[best], errors.squeeze()
        self.coef_, self.intercept_ = whole.coef.astype(X.dtype), X.dtype.type(whole.intercept)
        self.dual_gap_, self.n_iter_ = outcome.gap, outcome.n_iter
        return self

    def get_metadata_routing(self) -> MetadataRouter:
        """Routes `sample_weight` to this estimator, and other metadata to the splitter."""
        to_split = MethodMapping().add(caller="fit", callee="split")
        router = MetadataRouter(owner=self).add_self_request(self)
        return router.add(splitter=check_cv(self.cv), method_mapping=to_split)
