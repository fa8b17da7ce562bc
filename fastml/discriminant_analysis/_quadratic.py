"""Quadratic discriminant analysis."""

from typing import Any, ClassVar, Self

import numpy as np

from fastml._api.base import fits
from fastml._api.editable import derived_from_values
from fastml._api.inputs import check_X
from fastml._api.params import Rule, one_of, real
from fastml._api.scores import ClassifierMixin
from fastml._engines import gaussian
from fastml._engines.discriminant import class_densities
from fastml._engines.memory import require_memory
from fastml._engines.scatter import SINGLE_CONDITION, least_share, principal_axes
from fastml._engines.softmax import log_softmax
from fastml._kernels.gaussian import Gaussians
from fastml._kernels.rows import Array
from fastml._runtime.pool import map_blocks
from fastml._runtime.progress import Progress
from fastml.discriminant_analysis._base import Discriminant


class QuadraticDiscriminantAnalysis(ClassifierMixin, Discriminant):
    """Normal classes, each with a covariance of its own.

    Parameters
    ----------
    solver : {"svd", "eigen"}, default="svd"
        The method is left to fastml, and each allows every kind of regularisation.
    shrinkage : "auto" or float, default=None
        How far to move each covariance towards a sphere; "auto" is Ledoit and Wolf's rule on
        standardised columns.
    priors : array-like of shape (n_classes,), default=None
        None is the classes' shares of the rows.
    reg_param : float, default=0.0
        Each covariance C becomes ``(1 - reg_param) * C + reg_param * I``.
    store_covariance : bool, default=False
        Keep `covariance_`.
    tol : float, default=1e-4
        A class is refused as collinear if a variance along its axes is no more than this, both as
        it stands and as a share of the variance of the axis's columns.
    covariance_estimator : estimator, default=None
        Estimates each class's `covariance_`, in place of `shrinkage`.

    Attributes
    ----------
    means_ : ndarray of shape (n_classes, n_features)
    priors_, classes_ : ndarray of shape (n_classes,)
    rotations_ : list of ndarray of shape (n_features, n_features)
        Each class's principal axes, as columns.
    scalings_ : list of ndarray of shape (n_features,)
        The variances along them.
    covariance_ : list of ndarray of shape (n_features, n_features)
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> from fastml.discriminant_analysis import QuadraticDiscriminantAnalysis
    >>> model = QuadraticDiscriminantAnalysis().fit([[-1], [1], [-9], [9]], [0, 0, 1, 1])
    >>> model.predict([[-5], [0], [5]])
    array([1, 0, 1])
    """

    _rules: ClassVar[dict[str, Rule]] = {
        **Discriminant._rules,
        "solver": one_of("svd", "eigen"),
        "reg_param": real(0, 1),
    }

    def __init__(
        self,
        *,
        solver: str = "svd",
        shrinkage: Any = None,
        priors: Any = None,
        reg_param: float = 0.0,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: Any = None,
    ) -> None:
        self.solver = solver
        self.shrinkage = shrinkage
        self.priors = priors
        self.reg_param = reg_param
        self.store_covariance = store_covariance
        self.tol = tol
        self.covariance_estimator = covariance_estimator

    @classmethod
    def _warmup_example(cls) -> Self:
        return cls(reg_param=0.1)

    @fits
    def fit(self, X: Any, y: Any) -> Self:
        """Estimate the classes of dense X."""
        X, rows, *_ = self._read(X, y)
        d = X.shape[1]
        require_memory(3 * 8 * len(rows) * d**2, f"The covariances of {len(rows)} classes")

        def block(start: int, stop: int) -> list[tuple[Array, ...]]:
            fitted = [self._fit_class(X, rows[k], self.classes_[k]) for k in range(start, stop)]
            progress.advance(stop - start)
            return fitted

        with Progress("Classes", len(rows), "class") as progress:
            blocks = map_blocks(block, len(rows), d**2 * (len(X) / len(rows) / 50 + d / 5))
        means, scalings, rotations, covariances = zip(*(c for b in blocks for c in b), strict=True)
        self.means_, self.scalings_, self.rotations_ = np.array(means), [*scalings], [*rotations]
        if self.store_covariance:
            self.covariance_ = list(covariances)
        return self

    def _fit_class(self, X: Array, rows: Array, label: Any) -> tuple[Array, ...]:
        if len(rows) == 1:
            raise ValueError(f"y has only 1 sample in class {label}, covariance is ill defined.")
        d = X.shape[1]
        for single in self._precisions(X):
            found, covariance = self._covariance(X, rows, single)
            covariance *= 1 - self.reg_param
            covariance.flat[:: d + 1] += self.reg_param
            variances, axes = principal_axes(covariance, d)
            if (
                share := least_share(variances, axes, covariance.diagonal())
            ) > 1 / SINGLE_CONDITION:
                break
        if not variances[-1] or max(variances[-1], share) <= self.tol:
            raise np.linalg.LinAlgError(
                f"The covariance matrix of class {label} ({len(rows)} rows, {d} features) is not "
                "full rank. Set or raise reg_param or shrinkage."
            )
        return tuple(
            part.astype(X.dtype, "C") for part in (found.mean, variances, axes.T, covariance)
        )

    def _densities(self) -> Gaussians:
        k, d = len(self.classes_), self.n_features_in_
        shapes = {"means_": (k, d), "scalings_": (k, d), "rotations_": (k, d, d), "priors_": (k,)}
        return class_densities(*(self._fitted_array(*item, np.float64) for item in shapes.items()))

    def _query(self, X: Any) -> tuple[Array, Gaussians]:
        X = check_X(self, X, reset=False, sparse=False, keep_fortran=True)
        sources = self.means_, self.priors_, *self.scalings_, *self.rotations_
        shape = len(self.classes_), X.shape[1]
        return X, derived_from_values(self, "densities", sources, self._densities, shape)

    def decision_function(self, X: Any) -> Array:
        """Each class's log posterior up to a constant; for two classes, their difference."""
        X, model = self._query(X)
        scores = gaussian.log_densities(X, model)
        scores = scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores
        return scores.astype(X.dtype, copy=False)

    def predict(self, X: Any) -> Array:
        """The most probable class of each row."""
        best = gaussian.most_probable(*self._query(X))
        return np.asarray(self.classes_).take(best)

    def predict_proba(self, X: Any) -> Array:
        """The posterior probability of each class, for each row."""
        X, model = self._query(X)
        return gaussian.posteriors(X, model, X.dtype)

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`, which stays accurate where that underflows."""
        X, model = self._query(X)
        return log_softmax(gaussian.log_densities(X, model)).astype(X.dtype, copy=False)
