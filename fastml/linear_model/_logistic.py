import math
from typing import Any, Self

import numpy as np
from sklearn.callback import CallbackSupportMixin, with_callbacks

from fastml._api import params
from fastml._api.base import fits
from fastml._api.callbacks import has_callbacks
from fastml._api.convex import checked_start, naming_bad_values, warn_unconverged
from fastml._api.dask_inputs import is_dask
from fastml._api.linear import SoftmaxClassifier, Sparsifiable
from fastml._engines.coordinate_descent import Penalty
from fastml._engines.quasi_newton import Stopping
from fastml._kernels.rows import Array
from fastml.linear_model._logistic_rows import LocalRows, PartitionedRows, n_outputs


def _attributes(theta: Array, dtype: Any) -> dict[str, Array]:
    return {"coef_": theta[:-1].T.astype(dtype, order="C"), "intercept_": theta[-1].astype(dtype)}


class LogisticRegression(CallbackSupportMixin, SoftmaxClassifier, Sparsifiable):
    """Logistic regression for two classes, and softmax regression for more.

    Minimises ``C * sum(log loss) + l1_ratio * |w|₁ + (1 - l1_ratio) * |w|² / 2``. Columns need no
    scaling to converge.

    Parameters
    ----------
    C : float, default=1.0
        Smaller values regularise more; ``np.inf`` means no penalty.
    l1_ratio : float, default=0.0
        The share of L1 in the penalty.
    dual : bool, default=False
        Left to fastml.
    tol : float, default=1e-4
        Stop once no slope of the mean loss plus penalty exceeds this, and a further step would gain
        less than this share of it.
    fit_intercept : bool, default=True
        Whether the model has a constant term.
    intercept_scaling : float, default=1
        With ``solver="liblinear"`` and two classes, the intercept is penalised like the coefficient
        of a constant column of this height. Otherwise it is free.
    class_weight : dict, "balanced" or None
        Factors on the rows' weights; "balanced" gives each class the same total.
    random_state : int, RandomState or None
        Without effect: the result is the same for every seed.
    solver : {"lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga"}, default="lbfgs"
        Left to fastml. Each allows every penalty.
    max_iter : int, default=100
        The most Newton or quasi-Newton steps.
    verbose : int, default=0
        Print the objective at each iteration.
    warm_start : bool, default=False
        Start from the last fit's coefficients.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    n_iter_ : ndarray of shape (1,)
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> from fastml.linear_model import LogisticRegression
    >>> model = LogisticRegression().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
    >>> model.predict_proba([[1.5], [3]]).round(2)
    array([[0.5 , 0.5 ],
           [0.19, 0.81]])
    """

    _trains_on_dask = True
    _rules = {  # noqa: RUF012
        "C": params.real(0, math.inf, "(]"),
        "l1_ratio": params.real(0, 1),
        "dual": params.BOOLEAN,
        "tol": params.real(0),
        "fit_intercept": params.BOOLEAN,
        "intercept_scaling": params.POSITIVE,
        "class_weight": params.CLASS_WEIGHT,
        "random_state": params.RANDOM_STATE,
        "solver": params.one_of(
            "lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga"
        ),
        "max_iter": params.integer(0),
        "verbose": params.VERBOSE,
        "warm_start": params.BOOLEAN,
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        l1_ratio: float = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "lbfgs",
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
    ) -> None:
        self.C = C
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start

    @fits
    @with_callbacks
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X, dense or sparse."""
        task = {"estimator": self, "X": X, "y": y}
        task["metadata"] = None if sample_weight is None else {"sample_weight": sample_weight}
        read = PartitionedRows if is_dask(X) else LocalRows
        rows = read(self, X, y, sample_weight, self.class_weight)
        self.classes_, X = rows.classes, rows.X
        count, strength = n_outputs(self.classes_), 1 / (float(self.C) * rows.mass)
        penalty = Penalty(strength * float(self.l1_ratio), strength * (1 - float(self.l1_ratio)))
        penalised = count == 1 and self.solver == "liblinear"
        bias = float(self.intercept_scaling) if penalised else math.inf
        start = None
        if self.warm_start and hasattr(self, "coef_"):
            coef = checked_start(self.coef_, (count, X.shape[1]), "coef_")
            start = np.vstack([coef.T, checked_start(self.intercept_, (count,), "intercept_")])
        context = self._init_callback_context(max_subtasks=max(self.max_iter, 1))
        context.call_on_fit_task_begin(**task)

        def observe(iteration: int, objective: float, theta: Array) -> bool:
            if self.verbose:
                print(f"Iteration {iteration}, objective {objective}.")
            step = context.subcontext(task_name="iteration")
            step.call_on_fit_task_begin(**task)
            attributes = _attributes(theta, X.dtype)
            return bool(step.call_on_fit_task_end(**task, reconstruction_attributes=attributes))

        watched = self.verbose or has_callbacks(self)
        stopping = Stopping(float(self.tol), self.max_iter, observe if watched else None)
        with naming_bad_values(X):
            found = rows.solve(bias if self.fit_intercept else 0.0, penalty, stopping, start)
        if not found.converged:
            warn_unconverged("LogisticRegression", self.max_iter)
        self.coef_, self.intercept_ = _attributes(found.theta, X.dtype).values()
        self.n_iter_ = np.array([found.n_iter], np.int32)
        context.call_on_fit_task_end(**task, reconstruction_attributes={})
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
