"""What SGDClassifier and SGDRegressor share: from parameters to a descent, and back."""

import math
import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning

from fastml._api import params
from fastml._api.inputs import check_weights, require_finite
from fastml._api.linear import Sparsifiable
from fastml._api.seeds import as_random_state
from fastml._engines.matrix import frozen
from fastml._engines.sgd import Descent, Plan, train
from fastml._engines.sgd_order import Samples
from fastml._engines.sgd_outputs import Iterate
from fastml._engines.sgd_scaling import Scaling, unscaled_length
from fastml._kernels import losses, sgd
from fastml._kernels.rows import Array, Matrix, is_dense

REGRESSION_LOSSES = ("squared_error", "huber", "epsilon_insensitive", "squared_epsilon_insensitive")
_SCHEDULES = {
    "constant": sgd.CONSTANT,
    "adaptive": sgd.CONSTANT,
    "optimal": sgd.OPTIMAL,
    "invscaling": sgd.INVERSE_SCALING,
    "pa1": sgd.PASSIVE_AGGRESSIVE_1,
    "pa2": sgd.PASSIVE_AGGRESSIVE_2,
}
# As in scikit-learn: the intercept is in every row, and would outrun the weights of rare columns.
_SPARSE_INTERCEPT_RATE = 0.01
_EQUAL_WEIGHTS = frozen(np.empty(0))


def samples(X: Matrix, targets: Array, weights: Any, name: str = "sample_weight") -> Samples:
    """Checked weights, and the rows whose weight is not zero."""
    if weights is None:
        weights, rows = _EQUAL_WEIGHTS, np.arange(X.shape[0], dtype=np.int32)
    else:
        weights = check_weights(weights, X.shape[0], name)
        rows = np.flatnonzero(weights).astype(np.int32)
    return Samples(X, frozen(targets, np.float64), weights, frozen(rows))


def _is_unweighted(data: Samples, label_weights: Array) -> bool:
    """A limited step is as long for a light row as for a heavy one."""
    equal_rows = not len(data.weights) or not np.ptp(data.weights[data.rows])
    return equal_rows and bool((label_weights == 1).all())


def _print_epoch(epoch: int, objective: float, score: float | None) -> None:
    validation = "" if score is None else f", validation score {score:.6f}"
    print(f"Epoch {epoch}, objective {objective:.6f}{validation}.")


class BaseSGD(Sparsifiable):
    _rules = {  # noqa: RUF012
        "penalty": params.one_of("l2", "l1", "elasticnet") | params.NONE,
        "alpha": params.real(0),
        "l1_ratio": params.real(0, 1) | params.NONE,
        "fit_intercept": params.BOOLEAN,
        "max_iter": params.integer(1),
        "tol": params.real(0) | params.NONE,
        "shuffle": params.BOOLEAN,
        "verbose": params.VERBOSE,
        "epsilon": params.real(0),
        "random_state": params.RANDOM_STATE,
        "learning_rate": params.one_of(*_SCHEDULES),
        "eta0": params.POSITIVE,
        "power_t": params.real(0),
        "early_stopping": params.BOOLEAN,
        "validation_fraction": params.real(0, 1, "()"),
        "n_iter_no_change": params.integer(1),
        "warm_start": params.BOOLEAN,
        "average": params.integer(0) | params.BOOLEAN,
        "batch_size": params.integer(1) | params.NONE,
        "max_norm": params.POSITIVE | params.NONE,
    }
    _iterate: Iterate | None = None  # kept only where `coef_` is not enough to go on from

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _check_params(self) -> None:
        super()._check_params()
        if self.learning_rate == "optimal" and self.alpha == 0:
            raise ValueError("alpha must be > 0 for learning_rate='optimal', which divides by it.")
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("l1_ratio must be set when penalty is 'elasticnet'.")
        if self.learning_rate in ("pa1", "pa2"):
            needed = "hinge" if is_classifier(self) else "epsilon_insensitive"
            if self.loss != needed or self.batch_size != 1:
                raise ValueError(
                    f"Learning rate {self.learning_rate!r} only works with loss {needed!r} and "
                    "batch_size=1."
                )

    def _rule(self, data: Samples, label_weights: Array) -> sgd.Rule:
        n_outputs = len(label_weights)
        name = "log_loss" if self.loss == "softmax" and n_outputs == 1 else self.loss
        loss, schedule = losses.named_loss(name, self.epsilon), _SCHEDULES[self.learning_rate]
        alpha = 0.0 if self.penalty is None else float(self.alpha)
        l1_ratio = self.l1_ratio if self.penalty == "elasticnet" else self.penalty == "l1"
        eta0, time_shape = self.eta0, self.power_t
        if schedule == sgd.OPTIMAL:
            # Bottou's heuristic: the first rate is the size of a typical weight.
            eta0, time_shape = 1 / self.alpha, self.alpha**-0.75 - 1
        can_overshoot = name in REGRESSION_LOSSES or name == "squared_hinge"
        padding = 0.0
        if not can_overshoot and name != "perceptron" and _is_unweighted(data, label_weights):
            # Without it, an empty row would move the intercept beyond the long rows' reach.
            padding = unscaled_length(data) / 100
            can_overshoot = padding > 0
        return sgd.Rule(
            loss,
            schedule,
            float(eta0),
            float(time_shape),
            l2=alpha * (1 - float(l1_ratio)),
            l1=alpha * float(l1_ratio),
            intercept_rate=bool(self.fit_intercept)
            * (1.0 if is_dense(data.X) else _SPARSE_INTERCEPT_RATE),
            limited=can_overshoot and schedule < sgd.PASSIVE_AGGRESSIVE_1,
            padding=padding,
            max_norm=float(self.max_norm or math.inf),
            average_from=float(self.average or math.inf),
            batch_size=int(min(self.batch_size or math.inf, len(data.rows))),
        )

    def _start(self, X: Matrix, n_outputs: int, coef: Any, intercept: Any, suffix: str) -> Iterate:
        """Checked coefficients and intercepts to start from; None is zero."""
        shape = (n_outputs, X.shape[1])
        given = {f"coef{suffix}": (coef, shape), f"intercept{suffix}": (intercept, shape[:1])}
        arrays = []
        for name, (value, wanted) in given.items():
            if value is None:
                arrays.append(np.broadcast_to(X.dtype.type(0), wanted))
                continue
            array = np.asarray(value.toarray() if sp.issparse(value) else value)
            if array.shape != wanted and not (n_outputs == 1 and array.size == wanted[-1]):
                raise ValueError(
                    f"Provided {name} does not match dataset: shape {array.shape}, not {wanted}."
                )
            dtype = X.dtype if suffix == "_init" or array.dtype == X.dtype else np.float64
            arrays.append(frozen(array.reshape(wanted), dtype))
            require_finite(arrays[-1], name)
        return Iterate(*arrays[:2])

    def _split(self, data: Samples) -> tuple[Samples, Samples]:
        from sklearn.model_selection import ShuffleSplit, StratifiedShuffleSplit

        splitter = StratifiedShuffleSplit if is_classifier(self) else ShuffleSplit
        splits = splitter(1, test_size=self.validation_fraction, random_state=self.random_state)
        kept, held = next(splits.split(data.rows, data.targets[data.rows]))
        return (
            data._replace(rows=frozen(data.rows[np.sort(kept)])),
            data._replace(rows=frozen(data.rows[np.sort(held)])),
        )

    def _weighted(self, data: Samples, n_outputs: int) -> tuple[Samples, Array, Array]:
        """The rows to learn from, each output's label, and the weight of that label's rows."""
        return data, np.full(1, np.nan), np.ones(1)

    def _seed(self) -> int | None:
        if not self.shuffle:
            return None
        if isinstance(self.random_state, int | np.integer):
            return int(self.random_state)
        return int(as_random_state(self.random_state).randint(2**31 - 1))

    def _descend(
        self, data: Samples, start: Iterate, t: float, max_epochs: int, held: Samples | None = None
    ) -> Descent:
        data, labels, label_weights = self._weighted(data, len(start.coef))
        if len(data.rows) < data.X.shape[0]:  # the descent checks only the rows that it reads
            require_finite(data.X)
        plan = Plan(
            max_epochs, self.tol, self.n_iter_no_change, self.learning_rate == "adaptive",
            self._seed(), held, _print_epoch if self.verbose else None,
        )  # fmt: skip
        rule = self._rule(data, label_weights)
        try:
            return train(data, rule, plan, start, t, labels, label_weights)
        except FloatingPointError:
            require_finite(data.X)
            raise ValueError(
                "Floating-point under-/overflow occurred: the squares of X, y or the coefficients "
                "are beyond float64. Scale the input."
            ) from None

    def _keep(self, found: Descent) -> None:
        iterate, self.t_, self.loss_curve_, scores = found
        coef, self.intercept_ = iterate.model
        self.coef_ = coef if is_classifier(self) else coef[0]
        self.n_iter_ = len(self.loss_curve_)
        self.validation_scores_ = scores or None
        self._iterate = None if iterate.mean_coef is None and iterate.l1_due is None else iterate

    def _fit(
        self, data: Samples, n_outputs: int, coef: Any, intercept: Any, held: Samples | None
    ) -> None:
        if self.warm_start and hasattr(self, "coef_"):
            coef = self.coef_ if coef is None else coef
            intercept = self.intercept_ if intercept is None else intercept
        start = self._start(data.X, n_outputs, coef, intercept, "_init")
        if self.early_stopping and held is None:
            data, held = self._split(data)
        found = self._descend(data, start, 1.0, self.max_iter, held)
        # Without tol, the user asked for so many epochs of the plain rule.
        alpha = self.alpha if self.penalty else 0.0
        if self.tol is not None and (scaling := Scaling.needed_by(data, self.fit_intercept, alpha)):
            scaled = scaling.of_samples(data)
            if held is not None:
                held = held._replace(X=scaled.X) if held.X is data.X else scaling.of_samples(held)
            other = self._descend(scaled, scaling.of_start(start), 1.0, self.max_iter, held)
            if other.objectives[-1] < found.objectives[-1]:
                found = other._replace(iterate=scaling.undone(other.iterate))
        self._keep(found)
        if self.tol is not None and self.n_iter_ == self.max_iter:
            warnings.warn(
                f"SGD stopped at max_iter={self.max_iter} before it converged. Raise max_iter for "
                "a better fit.",
                ConvergenceWarning,
                stacklevel=4,
            )

    def _wants_validation(self, X_val: Any, y_val: Any, sample_weight_val: Any) -> bool:
        if X_val is None and y_val is None and sample_weight_val is None:
            return False
        if X_val is None or y_val is None or not self.early_stopping:
            raise ValueError("X_val and y_val must be passed together, with early_stopping=True.")
        return True

    def _partial_fit(self, data: Samples, n_outputs: int) -> None:
        if self.early_stopping:
            raise ValueError("early_stopping should be False with partial_fit.")
        coef, intercept = getattr(self, "coef_", None), getattr(self, "intercept_", None)
        start, kept = self._start(data.X, n_outputs, coef, intercept, "_"), self._iterate
        # The kept state belongs to the model that it was saved with, not to one that a user set.
        if kept is not None and all(map(np.array_equal, kept.model, start.model)):
            start = kept
        self._keep(self._descend(data, start, float(getattr(self, "t_", 1.0)), 1))
