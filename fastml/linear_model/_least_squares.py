"""Ordinary and weighted least squares."""

from typing import Any, ClassVar, Self

from fastml._api.base import fits
from fastml._api.params import BOOLEAN, N_JOBS, Rule, real
from fastml._engines.least_squares import Problem, solve
from fastml._engines.regression_statistics import Statistics, statistics
from fastml._kernels.rows import Array
from fastml.linear_model._least_squares_base import LeastSquaresModel
from fastml.linear_model._summary import summarise

_DEFAULT_TOL = 1e-6
_WIDEST_SPARSE = 2048  # columns that are still factored


def _statistic(name: str, terms: slice | int | None = None) -> Any:
    """A fitted attribute that is worked out when it is read: one per target, or per term too."""

    def read(model: "LinearRegression") -> Any:
        value = getattr(model._inference(), name)
        value = value if terms is None else value[:, terms]
        return value[0] if model.coef_.ndim == 1 else value

    return property(read)


class LinearRegression(LeastSquaresModel):
    """Least squares, with the classical statistics of the fit.

    When columns are collinear or outnumber the rows, `coef_` is the shortest of the best fits.
    Rank is judged on columns scaled to length one, so it does not depend on their units.

    Parameters
    ----------
    fit_intercept : bool, default=True
        Whether the model has a constant term.
    copy_X : bool, default=True
        Accepted for compatibility: X is neither copied nor changed.
    tol : float, default=1e-6
        The precision of the iterative solver for large sparse data. Other data is solved to
        rounding; there a value above the default drops the singular values of the scaled columns
        below that share of the largest.
    n_jobs : int, default=None
        The most threads to use; None is all.
    positive : bool, default=False
        Keep every coefficient at zero or above.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    rank_ : int
        Of the centred X. This and the statistics below are absent with `positive`, and for
        sparse data that was solved by iteration.
    singular_ : ndarray of shape (min(n_samples, n_features),)
        The singular values of the centred X.
    condition_number_ : float
        Of the centred columns scaled to length one; infinite if they are collinear.
    standard_errors_, t_values_, p_values_ : ndarray shaped like coef_
        The p values are two-sided. All are NaN unless the rows outnumber the columns.
    intercept_standard_error_, intercept_t_value_, intercept_p_value_ : like intercept_
    degrees_of_freedom_ : int
        Rows of positive weight, less the rank and the intercept.
    residual_std_, log_likelihood_, aic_, bic_ : float or ndarray of shape (n_targets,)
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> from fastml.linear_model import LinearRegression
    >>> model = LinearRegression().fit([[0], [1], [2], [3]], [1.0, 3.1, 4.9, 7.0])
    >>> model.coef_.round(2), model.standard_errors_.round(3)
    (array([1.98]), array([0.042]))
    """

    _trains_on_dask = True
    _rules: ClassVar[dict[str, Rule]] = {
        "fit_intercept": BOOLEAN,
        "copy_X": BOOLEAN,
        "tol": real(0),
        "n_jobs": N_JOBS,
        "positive": BOOLEAN,
    }

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = _DEFAULT_TOL,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit dense or sparse X to one target or several. Statistics read weights as precisions."""
        self._solve(*self._problem(X, y, sample_weight, _WIDEST_SPARSE))
        return self

    def _solve(self, problem: Problem, y: Array) -> None:
        cutoff = self.tol if self.tol > _DEFAULT_TOL else 0.0
        solution = solve(problem, positive=self.positive, cutoff=cutoff, tol=self.tol)
        self._warn_unless_converged(solution)
        self._keep(problem, solution.coef, y.ndim == 1)
        self._statistics = statistics(problem, solution)

    def _inference(self) -> Statistics:
        self._require_fitted()
        found: Statistics | None = getattr(self, "_statistics", None)
        if found is None:
            raise AttributeError(
                "This fit has no statistics: there are none with positive=True, or for sparse data "
                f"that is wide or has over {_WIDEST_SPARSE} columns."
            )
        return found

    @property
    def rank_(self) -> int:
        return self._inference().rank

    @property
    def singular_(self) -> Array:
        return self._inference().singular_values

    @property
    def condition_number_(self) -> float:
        return self._inference().condition_number

    @property
    def degrees_of_freedom_(self) -> int:
        return self._inference().degrees_of_freedom

    standard_errors_ = _statistic("standard_errors", slice(-1))
    t_values_ = _statistic("t_values", slice(-1))
    p_values_ = _statistic("p_values", slice(-1))
    intercept_standard_error_ = _statistic("standard_errors", -1)
    intercept_t_value_ = _statistic("t_values", -1)
    intercept_p_value_ = _statistic("p_values", -1)
    residual_std_ = _statistic("residual_std")
    log_likelihood_ = _statistic("log_likelihood")
    aic_ = _statistic("aic")
    bic_ = _statistic("bic")

    def summary(self, level: float = 0.95) -> str:
        """A table of the fit and of each term, with confidence intervals at `level`."""
        real(0, 1, "()").check("level", level, "summary")
        found = self._inference()
        unnamed = [f"x{column}" for column in range(self.n_features_in_)]
        return summarise(found, list(getattr(self, "feature_names_in_", unnamed)), level)
