from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MultiOutputMixin
from sklearn.utils.metadata_routing import UNUSED

from fastml._api import params
from fastml._api.base import fits
from fastml._api.convex import checked_start, naming_bad_values, warn_unconverged
from fastml._api.dask_inputs import is_dask
from fastml._api.inputs import check_matrix, check_weights, check_X
from fastml._api.linear import LinearRegressor
from fastml._api.partitions import TARGETS, measure_products, read_blocks
from fastml._api.sparse_results import csr_result
from fastml._api.targets import check_targets
from fastml._engines.coordinate_descent import Penalty
from fastml._engines.lasso import MomentsProblem, Outcome, Problem, follow_path, problems
from fastml._engines.multi_task import MultiTaskProblem
from fastml._kernels.rows import Array
from fastml._runtime.blas import serial_blas

SOLVER_RULES = {
    "precompute": params.BOOLEAN | params.one_of("auto") | params.ARRAY_LIKE,
    "max_iter": params.integer(1),
    "copy_X": params.BOOLEAN,
    "tol": params.real(0),
    "positive": params.BOOLEAN,
    "random_state": params.RANDOM_STATE,
    "selection": params.one_of("cyclic", "random"),
}
GRID_RULES = {
    "eps": params.POSITIVE,
    "alphas": params.integer(1) | params.ARRAY_LIKE,
    "verbose": params.VERBOSE,
}
_PATH_RULES = SOLVER_RULES | GRID_RULES | {"l1_ratio": params.real(0, 1)}


def elastic_net(alpha: float, l1_ratio: float, positive: bool) -> Penalty:
    return Penalty(float(alpha * l1_ratio), float(alpha * (1 - l1_ratio)), bool(positive))


def alpha_grid(alphas: Any, eps: float, slopes: Array, l1_ratio: float, positive: bool) -> Array:
    """The given alphas, falling; or so many of them, down from the least that selects nothing."""
    if not isinstance(alphas, Integral):
        if np.asarray(alphas).dtype.kind in "SU":
            raise TypeError(f"alphas must be numbers, not strings: {alphas!r}.")
        given = np.asarray(alphas, np.float64)
        if given.ndim != 1 or not len(given) or not (np.isfinite(given) & (given >= 0)).all():
            raise ValueError(f"alphas must be a list of finite numbers, none negative: {alphas!r}.")
        return np.sort(given)[::-1].copy()
    if l1_ratio == 0:
        raise ValueError(
            "With l1_ratio=0 no alpha zeroes every coefficient; pass alphas as a list."
        )
    largest = (slopes if positive else np.abs(slopes)).max() / l1_ratio
    if largest <= 0:
        return np.full(int(alphas), np.finfo(np.float64).resolution)
    return np.geomspace(largest, largest * eps, int(alphas))


def report(name: str, outcomes: Sequence[Outcome], max_iter: int) -> None:
    if gaps := [outcome.gap for outcome in outcomes if not outcome.converged]:
        warn_unconverged(name, max_iter, f" (duality gap {max(gaps):.3g})")


def enet_path(
    X: Any,
    y: Any,
    *,
    l1_ratio: float = 0.5,
    eps: float = 1e-3,
    alphas: Any = 100,
    precompute: Any = "auto",
    Xy: Any = None,
    copy_X: bool = True,
    coef_init: Any = None,
    verbose: int = False,
    return_n_iter: bool = False,
    positive: bool = False,
    check_input: bool = True,
    sample_weight: Any = None,
    tol: float = 1e-4,
    max_iter: int = 1000,
    random_state: Any = None,
    selection: str = "cyclic",
) -> tuple[Any, ...]:
    """`lasso_path` for the elastic net, whose `l1_ratio` is as in `ElasticNet`."""
    given = locals()
    for name, rule in _PATH_RULES.items():
        rule.check(name, given[name], "the path")
    X = check_matrix(X, finite=False, keep_fortran=np.ndim(y) == 1)
    y = check_targets(y, X.shape[0], multi_output=True)
    if y.ndim == 2 and positive:
        raise ValueError("positive=True is not allowed for multi-output y.")
    weights, shape = check_weights(sample_weight, len(y)), (y[0].size, X.shape[1])
    zero = np.zeros(shape)
    start = zero if coef_init is None else checked_start(coef_init, shape, "coef_init")
    many = isinstance(alphas, Integral) or np.size(alphas) > 2

    def pose(coef: Array) -> Problem:
        if y.ndim == 2:
            return MultiTaskProblem(X, y, weights, coef)
        return next(problems(X, y[:, None], weights, False, coef, many))

    with serial_blas, naming_bad_values(X):
        problem = pose(zero)
        slopes = np.linalg.norm(problem.slopes, axis=0) if y.ndim == 2 else problem.slopes
        grid = alpha_grid(alphas, eps, slopes, l1_ratio, positive)
        if start.any():
            problem = pose(start)
        penalties = [elastic_net(alpha, l1_ratio, positive) for alpha in grid.tolist()]
        path = follow_path(problem, penalties, float(tol), max_iter)
    report("The path", path.outcomes, max_iter)
    gaps, iterations, _ = zip(*path.outcomes, strict=True)
    if verbose:
        for alpha, gap, count in zip(grid, gaps, iterations, strict=True):
            print(f"alpha {alpha:.6g}: {count} iterations, duality gap {gap:.3g}.")
    result = grid, np.moveaxis(path.coefs, 0, -1).astype(X.dtype), np.array(gaps)
    return (*result, list(iterations)) if return_n_iter else result


def lasso_path(X: Any, y: Any, **options: Any) -> tuple[Any, ...]:
    """The lasso's coefficients, without an intercept, along falling values of alpha.

    Parameters
    ----------
    X : array or sparse matrix of shape (n_samples, n_features)
    y : array of shape (n_samples,) or (n_samples, n_targets)
        A 2-D y gives the multi-task lasso, which selects each feature for all targets or none.
    alphas : int or array, default=100
        The values, or how many to space evenly on a log scale, from the least that selects nothing.
    eps : float, default=1e-3
        The ratio of the last spaced value to the first.
    coef_init : array of shape (n_features,) or (n_targets, n_features), optional
        Where the first solve starts.
    return_n_iter : bool, default=False
        Also return each solve's iterations.
    verbose : bool or int, default=False
        Print how each solve ended.
    sample_weight, positive, tol, max_iter
        As in `Lasso`.
    precompute, Xy, copy_X, check_input, selection, random_state
        Left to fastml.

    Returns
    -------
    alphas : ndarray of shape (n_alphas,)
    coefs : ndarray of shape (n_features, n_alphas) or (n_targets, n_features, n_alphas)
    dual_gaps : ndarray of shape (n_alphas,)
    n_iters : list of int, only with `return_n_iter`

    Examples
    --------
    >>> from fastml.linear_model import lasso_path
    >>> alphas, coefs, _ = lasso_path([[1, 0], [0, 1]], [4, 1], alphas=[1, 0.25])
    >>> coefs
    array([[2. , 3.5],
           [0. , 0.5]])
    """
    return enet_path(X, y, l1_ratio=1.0, **options)


class SparseRegressor(LinearRegressor):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class ElasticNet(MultiOutputMixin, SparseRegressor):
    """Least squares with L1 and L2 penalties.

    Minimises ``mean((y - Xw - b)²) / 2 + alpha * (l1_ratio * |w|₁ + (1 - l1_ratio) * |w|² / 2)``.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the penalty.
    l1_ratio : float, default=0.5
        The share of L1 in it.
    fit_intercept : bool, default=True
        Whether the model has a constant term, which is not penalised.
    precompute : bool or array, default=False
        Left to fastml, which forms the products of columns that it needs.
    max_iter : int, default=1000
        An iteration is five sweeps over the working set and one extrapolation.
    copy_X : bool, default=True
        Without effect: X is never changed.
    tol : float, default=1e-4
        Stop once the duality gap is below this share of y's variance, and no coefficient's effect
        moves by more than this share of the largest.
    warm_start : bool, default=False
        Start from the last fit's coefficients.
    positive : bool, default=False
        Allow no negative coefficient.
    random_state : int, RandomState or None
        Without effect.
    selection : {"cyclic", "random"}, default="cyclic"
        Left to fastml, which needs no random numbers.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    sparse_coef_ : sparse matrix of shape (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    dual_gap_ : float or ndarray of shape (n_targets,)
        A bound on how far the objective lies above its minimum.
    n_iter_ : int or list of int
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> from fastml.linear_model import ElasticNet
    >>> ElasticNet(alpha=2).fit([[-1, 5], [1, 5]], [-3, 3]).coef_
    array([1., 0.])
    """

    __metadata_request__fit: ClassVar = {"check_input": UNUSED}
    path = staticmethod(enet_path)
    _trains_on_dask = True
    _rules = SOLVER_RULES | {
        "alpha": params.real(0),
        "l1_ratio": params.real(0, 1),
        "fit_intercept": params.BOOLEAN,
        "warm_start": params.BOOLEAN,
    }

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: Any = False,
        max_iter: int = 1000,
        copy_X: bool = True,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.copy_X = copy_X
        self.tol = tol
        self.warm_start = warm_start
        self.positive = positive
        self.random_state = random_state
        self.selection = selection

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fit each column of y to X, dense or sparse. Input is checked whatever `check_input`."""
        options: dict[str, Any] = {"reset": True, "finite": False, "keep_fortran": True}
        if is_dask(X):
            data = read_blocks(
                self, X, y, sample_weight, check_y=TARGETS, many_passes=False, **options
            )
            found, _, flat = measure_products(data, exact=True)
            starts = enumerate(self._starts(len(found.squares) - data.n_features))
            each = (MomentsProblem(found, k, self.fit_intercept, start) for k, start in starts)
            self._keep(*self._descend(each), data.dtype, flat)
            return self
        X = check_X(self, X, **options)
        y = check_targets(y, X.shape[0], multi_output=True)
        Y, weights = y.reshape(len(y), -1), check_weights(sample_weight, len(y))
        posed = problems(X, Y, weights, self.fit_intercept, self._starts(Y.shape[1]), False)
        with naming_bad_values(X):
            self._keep(*self._descend(posed), X.dtype, y.ndim == 1)
        return self

    def _starts(self, n_targets: int) -> Array:
        shape = n_targets, self.n_features_in_
        if not (self.warm_start and hasattr(self, "coef_")):
            return np.zeros(shape)
        coef = checked_start(self.coef_, shape, "coef_")
        return np.maximum(coef, 0) if self.positive else coef

    def _descend(self, targets: Iterable[Problem]) -> tuple[Array, Array, list[Outcome]]:
        penalty = elastic_net(self.alpha, self.l1_ratio, self.positive)
        outcomes, coefs, intercepts = [], [], []
        for problem in targets:
            outcomes.append(problem.solve(penalty, float(self.tol), self.max_iter))
            coefs.append(problem.coef)
            intercepts.append(problem.intercept)
        return np.array(coefs), np.array(intercepts), outcomes

    def _keep(
        self, coef: Array, intercept: Array, outcomes: list[Outcome], dtype: Any, flat: bool
    ) -> None:
        report(type(self).__name__, outcomes, self.max_iter)
        gaps, iterations, _ = zip(*outcomes, strict=True)
        single = len(coef) == 1
        self.coef_ = (coef[0] if single else coef).astype(dtype)
        self.intercept_ = intercept.astype(dtype)[0 if flat else slice(None)]
        self.dual_gap_ = gaps[0] if single else np.array(gaps)
        self.n_iter_ = iterations[0] if single else list(iterations)

    @property
    def sparse_coef_(self) -> Any:
        """`coef_` as a CSR matrix, with a row for each target."""
        return csr_result(np.atleast_2d(self.coef_))


class Lasso(ElasticNet):
    """Least squares with an L1 penalty: ``mean((y - Xw - b)²) / 2 + alpha * |w|₁``.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the penalty.
    fit_intercept, precompute, copy_X, max_iter, tol, warm_start, positive, random_state, selection
        As in `ElasticNet`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    sparse_coef_ : sparse matrix of shape (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    dual_gap_ : float or ndarray of shape (n_targets,)
        A bound on how far the objective lies above its minimum.
    n_iter_ : int or list of int
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> from fastml.linear_model import Lasso
    >>> model = Lasso(alpha=0.1).fit([[0, 0], [1, 0], [2, 0]], [0, 1, 2])
    >>> model.coef_.round(2), model.intercept_.round(2)
    (array([0.85, 0.  ]), np.float64(0.15))
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: Any = False,
        copy_X: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        super().__init__(
            alpha, l1_ratio=1.0, fit_intercept=fit_intercept, precompute=precompute, copy_X=copy_X,
            max_iter=max_iter, tol=tol, warm_start=warm_start, positive=positive,
            random_state=random_state, selection=selection,
        )  # fmt: skip
