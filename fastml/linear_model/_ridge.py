"""Least squares with a penalty on the squared coefficients."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.model_selection import check_cv

from fastml._api.base import fits
from fastml._api.params import (
    ARRAY_LIKE,
    BOOLEAN,
    CALLABLE,
    NONE,
    POSITIVE,
    RANDOM_STATE,
    Rule,
    has_methods,
    instance_of,
    integer,
    one_of,
    real,
)
from fastml._api.scores import RegressorMixin
from fastml._engines.least_squares import Problem, solve
from fastml._engines.matrix import take_rows, to_scipy
from fastml._engines.ridge_left_out import left_out
from fastml._engines.ridge_spectrum import ridge_coef, spectrum
from fastml._engines.ridge_validation import Folds, r_squared
from fastml._kernels.rows import Array, Matrix
from fastml._runtime.progress import Progress
from fastml.linear_model._least_squares_base import LeastSquaresModel
from fastml.metrics._scorers import get_scorer

_WIDEST_SPARSE = 512  # columns that are still factored
_DEFAULT_TOL = 1e-4


def _penalties(values: Any, name: str, rule: Rule, owner: str) -> Array:
    listed = np.atleast_1d(np.asarray(values, object))
    if listed.ndim != 1 or not len(listed):
        raise ValueError(f"{name} must be a number or a list of numbers, got {values!r}.")
    for value in listed:
        rule.check(name, value, owner)
    return listed.astype(np.float64)


class _RidgeModel(LeastSquaresModel):
    def _keep_targets(self, problem: Problem, coef: Array, y: Array) -> None:
        """As in scikit-learn, a y of one column gives a flat `coef_` but an array of intercepts."""
        self._keep(problem, coef, y.ndim == 1)
        if coef.shape[1] == 1:
            self.coef_ = self.coef_.ravel()


class Ridge(_RidgeModel):
    """Minimise ``|y - X @ coef - intercept|² + alpha * |coef|²``.

    Parameters
    ----------
    alpha : float or array-like of shape (n_targets,), default=1.0
        The strength of the penalty. Zero gives `LinearRegression`'s coefficients.
    fit_intercept : bool, default=True
        Whether the model has a constant term, which is not penalised.
    copy_X : bool, default=True
        Accepted for compatibility: X is neither copied nor changed.
    max_iter : int, default=None
        The most iterations for large sparse data. Other data is solved directly.
    tol : float, default=1e-4
        Iteration stops once the gradient by scaled columns has fallen to this share.
    solver : str, default="auto"
        Any of scikit-learn's names; the choice is left to fastml.
    positive : bool, default=False
        Keep every coefficient at zero or above.
    random_state : int or RandomState, default=None
        Accepted for compatibility: no solver draws random numbers.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    n_iter_ : ndarray of shape (n_targets,) or None
        None after a direct solution.
    solver_ : str
        The method that was used.
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> from fastml.linear_model import Ridge
    >>> Ridge(alpha=2.0).fit([[0], [1], [2]], [0, 1, 2]).coef_
    array([0.5])
    """

    _trains_on_dask = True
    _rules: ClassVar[dict[str, Rule]] = {
        "alpha": real(0) | ARRAY_LIKE,
        "fit_intercept": BOOLEAN,
        "copy_X": BOOLEAN,
        "max_iter": NONE | integer(1),
        "tol": real(0),
        "solver": one_of("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"),
        "positive": BOOLEAN,
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = _DEFAULT_TOL,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.positive = positive
        self.random_state = random_state

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit dense or sparse X to one target or several."""
        self._solve(*self._problem(X, y, sample_weight, _WIDEST_SPARSE))
        return self

    def _solve(self, problem: Problem, y: Array) -> None:
        alphas, n_targets = _penalties(self.alpha, "alpha", real(0), "Ridge"), y[0].size
        if len(alphas) not in (1, n_targets):
            raise ValueError(f"alpha has {len(alphas)} penalties, but y has {n_targets} targets.")
        coef, n_iter = np.empty((problem.X.shape[1], n_targets)), np.zeros(n_targets, np.int32)
        for alpha in sorted(set(alphas.tolist())):
            shared = len(alphas) == 1
            targets: Any = slice(None) if shared else np.flatnonzero(alphas == alpha)
            solution = solve(
                problem if shared else problem.of_targets(targets), alpha,
                positive=self.positive, tol=self.tol, max_iter=self.max_iter,
            )  # fmt: skip
            self._warn_unless_converged(solution)
            coef[:, targets] = solution.coef
            n_iter[targets] = 0 if solution.n_iter is None else solution.n_iter
        self._keep_targets(problem, coef, y)
        self.n_iter_ = None if solution.n_iter is None else n_iter
        self.solver_ = solution.method


class _Predictions(RegressorMixin, BaseEstimator):
    """Lets a scorer judge predictions that are already made: they are passed as X."""

    def predict(self, X: Array) -> Array:
        return X

    decision_function = predict


class RidgeCV(_RidgeModel):
    """Ridge that picks its penalty by cross-validation; by default leave-one-out, in closed form.

    Parameters
    ----------
    alphas : array-like of shape (n_alphas,), default=(0.1, 1.0, 10.0)
        The penalties to try. Leave-one-out needs positive ones. Of equal scores the first wins.
    fit_intercept : bool, default=True
        Whether the model has a constant term, which is not penalised.
    scoring : str or callable, default=None
        A scorer. None is the negative mean squared error for leave-one-out, and else R².
    cv : int, splitter or iterable of splits, default=None
        None is leave-one-out.
    gcv_mode : {"auto", "svd", "eigen"}, default=None
        The choice is left to fastml.
    store_cv_results : bool, default=False
        Keep `cv_results_`. For leave-one-out only.
    alpha_per_target : bool, default=False
        Pick a penalty for each target. For leave-one-out only.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    alpha_, best_score_ : float or ndarray of shape (n_targets,)
    cv_results_ : ndarray of shape (n_samples, n_alphas) or (n_samples, n_targets, n_alphas)
        Each row's weighted squared error when left out or, with `scoring`, its prediction, which
        is NaN for a row without weight.
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> from fastml.linear_model import RidgeCV
    >>> RidgeCV(alphas=[0.01, 1, 100]).fit([[0], [1], [2], [3]], [0, 1.1, 1.9, 3]).alpha_
    0.01
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "alphas": POSITIVE | ARRAY_LIKE,
        "fit_intercept": BOOLEAN,
        "scoring": NONE | instance_of(str) | CALLABLE,
        "cv": NONE | integer(2) | has_methods("split") | has_methods("__iter__"),
        "gcv_mode": NONE | one_of("auto", "svd", "eigen"),
        "store_cv_results": BOOLEAN,
        "alpha_per_target": BOOLEAN,
    }

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.gcv_mode = gcv_mode
        self.store_cv_results = store_cv_results
        self.alpha_per_target = alpha_per_target

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit dense or sparse X to one target or several. `groups` goes to the splitter."""
        alphas = _penalties(
            self.alphas, "alphas", POSITIVE if self.cv is None else real(0), "RidgeCV"
        )
        for name in ("store_cv_results", "alpha_per_target"):
            if self.cv is not None and getattr(self, name):
                raise ValueError(f"cv!=None and {name}=True are incompatible.")
        if self.cv is None and groups is not None:
            raise ValueError("groups needs a splitter in cv; leave-one-out cannot use them.")
        X, y, weights = self._read(X, y, sample_weight)
        self.__dict__.pop("cv_results_", None)
        if self.cv is None:
            problem = self._pose(X, y, weights)
            found = left_out(problem, alphas)
            results, scores = self._score_left_out(problem, found.errors, y)
            self._pick(alphas, scores)
            if self.store_cv_results:
                self._keep_results(
                    results**2 if self.scoring is None else results, y, weights, X.dtype
                )
            coef = found.coef(self.alpha_)
        else:
            problem = self._pose(X, y, weights, _WIDEST_SPARSE)
            splits = list(check_cv(self.cv).split(to_scipy(X), y, groups))
            self._pick(alphas, np.mean(list(self._score_splits(X, y, weights, splits, alphas)), 0))
            coef = solve(problem, self.alpha_, tol=_DEFAULT_TOL).coef
        self._keep_targets(problem, coef, y)
        return self

    def _pick(self, alphas: Array, scores: Array) -> None:
        """`scores` has one for each penalty, or a row of those for each target."""
        best = np.where(np.isnan(scores), -np.inf, scores).argmax(axis=-1)
        self.alpha_: Any = alphas[best] if scores.ndim > 1 else float(alphas[best])
        self.best_score_ = scores[np.arange(len(scores)), best] if scores.ndim > 1 else scores[best]

    def _score_left_out(self, problem: Problem, errors: Array, y: Array) -> tuple[Array, Array]:
        """The errors or, for a scorer, the predictions; and the scores that `_pick` takes."""
        n_targets = errors.shape[1]
        separately = self.alpha_per_target and n_targets > 1
        if self.scoring is None:
            scores = -np.einsum("ita,ita->ta", errors, errors) / problem.n_rows
            return errors, scores if separately else scores.mean(axis=0)
        roots, scorer = problem.design.roots[:, None, None], get_scorer(self.scoring)
        predictions = problem.Y[..., None] - errors / np.where(roots > 0, roots, np.inf)
        extra = {} if problem.weights is None else {"sample_weight": problem.weights}

        def score(targets: int | slice) -> list[float]:
            guesses = np.moveaxis(predictions[:, targets], -1, 0)
            return [scorer(_Predictions(), g, problem.Y[:, targets], **extra) for g in guesses]

        if separately:
            return predictions, np.array([score(target) for target in range(n_targets)])
        return predictions, np.array(score(0 if y.ndim == 1 else slice(None)))

    def _keep_results(self, results: Array, y: Array, weights: Array | None, dtype: Any) -> None:
        weighted = np.ones(len(y), bool) if weights is None else weights > 0
        stored = np.full((len(y), *results.shape[1:]), 0 if self.scoring is None else np.nan, dtype)
        stored[weighted] = results[weighted] if len(results) == len(y) else results
        self.cv_results_ = stored.reshape(*y.shape, -1)

    def _score_splits(
        self, X: Matrix, y: Array, weights: Array | None, splits: list[Any], alphas: Array
    ) -> Iterator[list[float]]:
        Y, model = y.reshape(len(y), -1), Ridge(fit_intercept=self.fit_intercept)
        scorer = None if self.scoring is None else get_scorer(self.scoring)
        model.n_features_in_ = X.shape[1]
        splits = [tuple(np.arange(len(y))[rows] for rows in split) for split in splits]
        folds = Folds(X, Y, weights, bool(self.fit_intercept), splits, _WIDEST_SPARSE)
        with Progress("RidgeCV", len(splits), "fold") as progress:
            for number, (_, test) in enumerate(splits):
                problem = folds.problem(number)
                X_test, own = take_rows(X, test), None if weights is None else weights[test]
                if problem.needs_iteration:
                    coefs = [solve(problem, alpha, tol=_DEFAULT_TOL).coef for alpha in alphas]
                else:
                    found = spectrum(problem)
                    coefs = [ridge_coef(problem, found, alpha) for alpha in alphas]
                if scorer is None:
                    yield r_squared(problem, coefs, X_test, Y[test], own)
                else:
                    extra, scores = {} if own is None else {"sample_weight": own}, []
                    for model.alpha, coef in zip(alphas, coefs, strict=True):
                        model._keep_targets(problem, coef, y)
                        scores.append(scorer(model, to_scipy(X_test), y[test], **extra))
                    yield scores
                progress.advance()
