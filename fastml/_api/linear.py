"""Prediction for every model whose state is `coef_` and `intercept_`.

`coef_` is (outputs, features), or (features,) for one output, and is read in place when it is
C-contiguous. `intercept_` is a number, or one per output.
"""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from fastml._api.base import Estimator
from fastml._api.inputs import check_X, float_dtype, require_finite
from fastml._api.scores import ClassifierMixin, RegressorMixin
from fastml._api.sparse_results import csr_result
from fastml._engines.linear import apply_linear
from fastml._engines.matrix import frozen
from fastml._engines.softmax import (
    log_softmax,
    softmax,
    two_class_log_probabilities,
    two_class_probabilities,
)
from fastml._kernels.rows import Array


class LinearModel(Estimator):
    coef_: Any
    intercept_: Any

    def _coefficients(self, n_features: int) -> tuple[Any, Array]:
        """The fitted attributes, which a user may have replaced, as `apply_linear` takes them."""
        coef = self.coef_
        if type(coef) is np.ndarray or not sp.issparse(coef):
            coef = np.asarray(coef)
            coef = frozen(coef, float_dtype(coef.dtype))
        if coef.ndim == 1:
            coef = coef.reshape(1, -1)
        if coef.ndim != 2 or coef.shape[0] == 0 or coef.shape[1] != n_features:
            raise ValueError(
                f"coef_ has shape {np.shape(self.coef_)}, but X has {n_features} features."
            )
        intercept = np.empty(coef.shape[0])
        try:
            intercept[:] = self.intercept_
        except ValueError:
            raise ValueError(
                f"intercept_ has shape {np.shape(self.intercept_)}, but coef_ has "
                f"{len(intercept)} row(s)."
            ) from None
        return coef, intercept

    def _apply(self, X: Any, pick: bool = False) -> tuple[Array, int]:
        """Check X; give its 2-D scores or its picked classes, and the number of outputs."""
        with self._threads():
            X = check_X(self, X, reset=False, finite=False, keep_fortran=True, any_order=True)
            coef, intercept = self._coefficients(X.shape[1])
            result, finite = apply_linear(X, coef, intercept, pick)
            if not finite:
                require_finite(X)
        return result, len(intercept)


class LinearRegressor(RegressorMixin, LinearModel):
    def predict(self, X: Any) -> Array:
        """``X @ coef_.T + intercept_``, for dense or sparse X."""
        scores, _ = self._apply(X)
        # A sparsified vector of coefficients has become a matrix of one row.
        flat = scores.shape[1] == 1 and (np.ndim(self.coef_) == 1 or sp.issparse(self.coef_))
        return scores.ravel() if flat else scores


class LinearClassifier(ClassifierMixin, LinearModel):
    classes_: Array

    def decision_function(self, X: Any) -> Array:
        """A score for each row and class; with two classes, one score, positive for the second."""
        scores, n_outputs = self._apply(X)
        return scores.ravel() if n_outputs == 1 else scores

    def predict(self, X: Any) -> Array:
        """The class with the greatest score, for each row of dense or sparse X."""
        picks, n_outputs = self._apply(X, pick=True)
        classes = np.asarray(self.classes_)
        if len(classes) != max(n_outputs, 2):
            raise ValueError(
                f"coef_ has {n_outputs} row(s), but there are {len(classes)} classes_."
            )
        return classes.take(picks)


class SoftmaxClassifier(LinearClassifier):
    """Scores are log odds: of the second class, or of each class up to a constant."""

    def predict_proba(self, X: Any) -> Array:
        """Each class's probability, in the order of `classes_`, for each row."""
        scores = self.decision_function(X)
        return two_class_probabilities(scores) if scores.ndim == 1 else softmax(scores)

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`, accurate even where that rounds to 0 or 1."""
        scores = self.decision_function(X)
        return two_class_log_probabilities(scores) if scores.ndim == 1 else log_softmax(scores)


class Sparsifiable(LinearModel):
    def sparsify(self) -> Self:
        """Store `coef_` as a CSR matrix, which saves memory when most of it is zero."""
        self._require_fitted()
        coef = self.coef_
        self.coef_ = csr_result(coef if sp.issparse(coef) else np.atleast_2d(coef))
        return self

    def densify(self) -> Self:
        """Store `coef_` as an ordinary array again."""
        self._require_fitted()
        if sp.issparse(self.coef_):
            dense = self.coef_.toarray()
            self.coef_ = dense[0] if isinstance(self, RegressorMixin) and len(dense) == 1 else dense
        return self
