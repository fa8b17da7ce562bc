"""What SVC, SVR and OneClassSVM share: from input to a kernel matrix, and from solutions back."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import _safe_indexing

from fastml._api import params
from fastml._api.base import Estimator
from fastml._api.inputs import check_matrix, check_X, require_finite
from fastml._engines.matrix import to_scipy
from fastml._engines.smo import Settings, Status
from fastml._engines.svm import Machine
from fastml._engines.svm_expansion import Expansion
from fastml._engines.svm_gram import Gram
from fastml._engines.svm_predict import LinearPredictor, Predictor, predictor_for
from fastml._engines.svm_sources import FunctionSource, KernelFunction, TableSource
from fastml._engines.svm_space import Points, Space
from fastml._kernels.rows import Array, Csr

PENALTY = params.real(0, brackets="(]")


class Training(NamedTuple):
    X: Any
    gram: Gram
    centred_on: Points | None  # where a linear kernel saw the rows less their centre


def _row_count(X: Any) -> int:
    return int(X.shape[0] if hasattr(X, "shape") else len(X))


def _call_kernel(kernel: Callable[[Any, Any], Any], A: Any, B: Any) -> Array:
    result = kernel(A, B)
    values = np.asarray(result.toarray() if sp.issparse(result) else result, np.float64)
    if values.shape != (wanted := (_row_count(A), _row_count(B))):
        raise ValueError(
            f"kernel(A, B) must return one value for each pair of rows, of shape {wanted}, but "
            f"its result has shape {values.shape}."
        )
    if not np.isfinite(values).all():
        raise ValueError("kernel(A, B) returned NaN or infinity.")
    return values


class KernelMachine(Estimator):
    _rules: ClassVar[dict[str, params.Rule]] = {
        "kernel": params.one_of("linear", "poly", "rbf", "sigmoid", "precomputed")
        | params.CALLABLE,
        "degree": params.integer(0, 2**31 - 1),
        "gamma": params.one_of("scale", "auto") | params.real(0),
        "coef0": params.real(),
        "tol": params.POSITIVE,
        "shrinking": params.BOOLEAN,
        "cache_size": params.POSITIVE,
        "verbose": params.VERBOSE,
        "max_iter": params.integer(-1),
    }
    _balanced = True  # whether each machine's coefficients sum to zero

    kernel: Any
    degree: int
    gamma: Any
    coef0: float
    tol: float
    shrinking: bool
    cache_size: float
    verbose: int
    max_iter: int

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    # Fitting

    def _read(self, X: Any, kernel: str, reset: bool) -> tuple[Any, int]:
        """Checked rows and their number. A callable kernel's rows may be any objects."""
        if kernel != "callable":
            X = check_X(self, X, reset=reset, sparse=kernel != "precomputed")
            return X, X.shape[0]
        if reset:
            for stale in ("n_features_in_", "feature_names_in_"):
                self.__dict__.pop(stale, None)
        if not _row_count(X):
            raise ValueError("Input X has 0 samples, while a minimum of 1 is required.")
        return X.tocsr() if sp.issparse(X) else X, _row_count(X)

    def _training_rows(self, X: Any) -> tuple[Any, int]:
        X, n_rows = self._read(X, "callable" if callable(self.kernel) else self.kernel, reset=True)
        if self.kernel == "precomputed" and X.shape[1] != n_rows:
            raise ValueError(
                f"With kernel='precomputed', X must be a square matrix, but it is {n_rows} x "
                f"{X.shape[1]}."
            )
        self.shape_fit_ = getattr(X, "shape", (n_rows,))
        return X, n_rows

    def _prepare(self, X: Any, groups: Sequence[Array]) -> Training:
        """The kernel among the rows of `groups`, on which any number of problems can be solved."""
        centred_on = None
        if callable(self.kernel):
            self._kernel, space = KernelFunction("callable", 0.0), self._callable_space(X)
        elif self.kernel == "precomputed":
            self._kernel, space = KernelFunction("precomputed", 0.0), Space(TableSource(X))
        else:
            points = Points(X, np.sort(np.concatenate(groups)))
            self._kernel = KernelFunction(
                self.kernel, self._choose_gamma(points), int(self.degree), float(self.coef0)
            )
            centred_on = points if self.kernel == "linear" and self._balanced else None
            space = points.space(self._kernel, self.kernel == "rbf" or centred_on is not None)
        return Training(X, Gram(space, groups, int(self.cache_size * 2**20)), centred_on)

    def _callable_space(self, X: Any) -> Space:
        return Space(FunctionSource(X, partial(_call_kernel, self.kernel), _safe_indexing))

    def _choose_gamma(self, points: Points) -> float:
        if self.gamma == "scale":
            variance = points.variance()
            return 1 / (points.n_features * variance) if variance else 1.0
        return 1 / points.n_features if self.gamma == "auto" else float(self.gamma)

    @property
    def _gamma(self) -> float:
        return self._kernel.gamma

    def _settings(self) -> Settings:
        return Settings(float(self.tol), int(self.max_iter), bool(self.shrinking))

    def _keep(
        self, training: Training, support: Array, counts: Array, coefficients: Array,
        intercepts: Array,
    ) -> None:  # fmt: skip
        X = training.X
        if not (np.isfinite(coefficients).all() and np.isfinite(intercepts).all()):
            raise ValueError(
                "The dual coefficients or intercepts are not finite. X holds large values: scale "
                "it, with StandardScaler for example."
            )
        self.support_, self.n_support_ = support.astype(np.int32), counts.astype(np.int32)
        self.dual_coef_: Any = coefficients
        self.support_vectors_: Any = np.empty((0, 0))
        self._support_objects = _safe_indexing(X, support) if callable(self.kernel) else None
        if self._kernel.name not in ("callable", "precomputed"):
            sparse = isinstance(X, Csr)
            self.support_vectors_ = to_scipy(X)[support] if sparse else X.take(support, axis=0)
            if sparse:
                self.dual_coef_ = sp.csr_array(coefficients)
        self.intercept_ = intercepts
        if training.centred_on is not None:
            self.intercept_ = intercepts - training.centred_on.products_with_centre(self.coef_)

    def _keep_one(self, training: Training, machine: Machine) -> None:
        self._report([machine])
        counts, intercepts = np.array([len(machine.support)]), np.array([machine.intercept])
        self._keep(training, machine.support, counts, machine.beta[None], intercepts)
        self.n_iter_: Any = machine.n_iter

    def _report(self, machines: Sequence[Machine]) -> None:
        for machine in machines if self.verbose else ():
            print(
                f"{machine.n_iter} steps, KKT gap {machine.gap:.3g}, {len(machine.support)} "
                f"support vectors, intercept {machine.intercept:.6g}"
            )
        unfinished = [machine for machine in machines if machine.status is not Status.CONVERGED]
        self.fit_status_ = int(bool(unfinished))
        if not unfinished:
            return
        worst = max(unfinished, key=lambda machine: machine.gap)
        if worst.status is Status.OUT_OF_STEPS:
            cause = f"Solver terminated early (max_iter={self.max_iter})"
        else:
            cause = "The solver stalled, as it does when features are badly scaled or C is huge,"
        warnings.warn(
            f"{cause} with a KKT gap of {worst.gap:.3g} (tol={self.tol}). Scale X, with "
            "StandardScaler for example.",
            ConvergenceWarning,
            stacklevel=4 if hasattr(self, "classes_") else 5,
        )

    # Predicting

    def _n_classes(self) -> int:
        """One more than the rows of `dual_coef_`."""
        return 2

    def _expansion(self, n_vectors: int) -> Expansion:
        n_classes, given = self._n_classes(), self.dual_coef_
        coefficients = np.array(given.toarray() if sp.issparse(given) else given, np.float64)
        if coefficients.shape != (wanted := (n_classes - 1, n_vectors)):
            raise ValueError(
                f"dual_coef_ has shape {coefficients.shape}, but the model needs {wanted}."
            )
        require_finite(coefficients, "dual_coef_")
        counts = self._fitted_array("n_support_", (n_classes if n_classes > 2 else None,), np.intp)
        if counts.min() < 0 or counts.sum() != n_vectors:
            raise ValueError(f"n_support_ does not divide the {n_vectors} support vectors.")
        n_pairs = n_classes * (n_classes - 1) // 2
        return Expansion(coefficients, counts, self._fitted_array("intercept_", (n_pairs,), float))

    def _vectors(self) -> Any:
        vectors = check_matrix(self.support_vectors_, "support_vectors_", min_rows=0)
        if vectors.shape[1] != self.n_features_in_:
            raise ValueError(
                f"support_vectors_ has {vectors.shape[1]} features, but the model needs "
                f"{self.n_features_in_}."
            )
        return vectors

    def _build_predictor(self) -> Predictor | LinearPredictor:
        if self._kernel.name == "callable":
            support = np.arange(_row_count(self._support_objects))
            space = self._callable_space(self._support_objects)
            return Predictor(self._expansion(len(support)), space, support)
        if self._kernel.name == "precomputed":
            support = np.array(self.support_, np.intp).ravel()
            if ((support < 0) | (support >= self.n_features_in_)).any():
                raise ValueError("support_ holds an index that is not a training row.")
            return Predictor(self._expansion(len(support)), Space(TableSource(None)), support)
        vectors = self._vectors()
        expansion = self._expansion(vectors.shape[0])
        return predictor_for(expansion, vectors, self._kernel, self._balanced)

    def _query(self, X: Any) -> tuple[Predictor | LinearPredictor, Any, int]:
        """The predictor, and checked rows with their number."""
        self._require_fitted()
        X, n_rows = self._read(X, self._kernel.name, reset=False)
        sources = (
            self.support_, self.support_vectors_, self.n_support_, self.dual_coef_,
            self.intercept_, self._kernel, self.__dict__.get("n_features_in_"),
            self.__dict__.get("classes_"),
        )  # fmt: skip
        return self._derived("predictor", sources, self._build_predictor), X, n_rows

    @property
    def coef_(self) -> Any:
        """The read-only weights of a linear kernel's features, one row for each machine."""
        if self.kernel != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        self._require_fitted()
        vectors = self._vectors()
        weights = self._expansion(vectors.shape[0]).primal_weights(vectors, self._balanced)
        (weights.data if sp.issparse(weights) else weights).flags.writeable = False
        return weights
