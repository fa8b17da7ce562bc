"""Linear discriminant analysis."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from fastml._api.base import fits
from fastml._api.dask_inputs import is_dask
from fastml._api.inputs import check_X
from fastml._api.linear import SoftmaxClassifier
from fastml._api.moments import check_moments
from fastml._api.params import NONE, Rule, integer, one_of
from fastml._api.projection import project
from fastml._engines.discriminant import (
    deviations_within,
    fisher_directions,
    gaps_from_centre,
    pool,
    shrunk,
    whiten_wide,
    whiten_within,
)
from fastml._engines.moments import Moments
from fastml._engines.projection import Projection
from fastml._engines.scatter import SINGLE_CONDITION
from fastml._kernels.rows import Array
from fastml.discriminant_analysis._base import Discriminant


class LinearDiscriminantAnalysis(
    ClassNamePrefixFeaturesOutMixin, SoftmaxClassifier, TransformerMixin, Discriminant
):
    """Normal classes with one covariance: a linear classifier, and Fisher's projection.

    A direction in which the classes differ but nothing varies within them separates them
    perfectly, and is kept.

    Parameters
    ----------
    solver : {"svd", "lsqr", "eigen"}, default="svd"
        The method is left to fastml, and each allows shrinkage and `transform`. The name keeps
        scikit-learn's conventions: "svd" pools the classes' covariances by their sizes and the
        others by the priors, and "eigen" projects without centring.
    shrinkage : "auto" or float, default=None
        How far to move each covariance towards a sphere; "auto" is Ledoit and Wolf's rule on
        standardised columns.
    priors : array-like of shape (n_classes,), default=None
        None is the classes' shares of the rows.
    n_components : int, default=None
        The outputs of `transform`; at most, and by default, ``min(n_classes - 1, n_features)``.
    store_covariance : bool, default=False
        Keep `covariance_` with "svd" too.
    tol : float, default=1e-4
        A combination of standardised columns with less spread within the classes has none.
    covariance_estimator : estimator, default=None
        Estimates each class's `covariance_`, in place of `shrinkage`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_classes, n_features), or (1, n_features) for two classes
    intercept_ : ndarray of shape (n_classes,) or (1,)
    covariance_ : ndarray of shape (n_features, n_features)
    means_ : ndarray of shape (n_classes, n_features)
    priors_, classes_ : ndarray of shape (n_classes,)
    xbar_ : ndarray of shape (n_features,)
        The mean of the classes' means, weighted by the priors.
    scalings_ : ndarray of shape (n_features, n_directions)
        Fisher's directions, each with its entry of largest size positive.
    explained_variance_ratio_ : ndarray of shape (n_components,)
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> from fastml.discriminant_analysis import LinearDiscriminantAnalysis
    >>> model = LinearDiscriminantAnalysis().fit([[0], [2], [6], [8]], ["a", "a", "b", "b"])
    >>> model.predict([[3]]), model.transform([[7]])
    (array(['a'], dtype='<U1'), array([[3.]]))
    """

    _rules: ClassVar[dict[str, Rule]] = {
        **Discriminant._rules,
        "solver": one_of("svd", "lsqr", "eigen"),
        "n_components": NONE | integer(1),
    }

    def __init__(
        self,
        solver: str = "svd",
        shrinkage: Any = None,
        priors: Any = None,
        n_components: int | None = None,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: Any = None,
    ) -> None:
        self.solver = solver
        self.shrinkage = shrinkage
        self.priors = priors
        self.n_components = n_components
        self.store_covariance = store_covariance
        self.tol = tol
        self.covariance_estimator = covariance_estimator

    @fits
    def fit(self, X: Any, y: Any) -> Self:
        """Estimate the classes of dense X."""
        partitioned = is_dask(X)
        X, rows, whole, priors = self._read(X, y)
        if len(X) == len(rows):
            raise ValueError("The number of samples must be more than the number of classes.")
        most = min(len(rows) - 1, X.shape[1])
        if (self.n_components or most) > most:
            raise ValueError("n_components cannot be larger than min(n_features, n_classes - 1).")
        sizes = np.array([len(own) / len(X) for own in rows])

        def pooled(shares: Array, single: bool) -> tuple[Moments, Array]:
            return pool(lambda code: self._covariance(X, rows[code], single), shares, X.shape)

        estimates = self.shrinkage or self.covariance_estimator or self.store_covariance
        if len(X) < X.shape[1] and self.solver == "svd" and not (estimates or partitioned):
            classes, Z = deviations_within(X, rows)
            check_moments(classes, X)
            matrix = whiten_wide(classes, Z, gaps_from_centre(classes, priors)[0], self.tol)
            self._keep(classes, priors, matrix, None, X.dtype)
            return self
        for single in self._precisions(X):
            classes, within = pooled(sizes if self.solver == "svd" else priors, single)
            whitening = whiten_within(within, gaps_from_centre(classes, priors)[0], self.tol)
            if not single or whitening.least_variance > 1 / SINGLE_CONDITION:
                break
        between = None
        if self.solver == "eigen":
            if self.priors is None and self.shrinkage != "auto" and not self.covariance_estimator:
                gaps = gaps_from_centre(classes, sizes)[0]
                between = shrunk((gaps.T * sizes) @ gaps, self.shrinkage or 0)
            else:
                between = self._covariance(X, whole, single)[1] - within
        self._keep(classes, priors, whitening.matrix, between, X.dtype)
        if self.solver == "svd" and self.store_covariance and self.priors is not None:
            within = pooled(priors, single)[1]
        if self.solver != "svd" or self.store_covariance:
            self.covariance_ = within.astype(X.dtype)
        return self

    def _keep(
        self, classes: Moments, priors: Array, matrix: Array, between: Array | None,
        dtype: np.dtype[Any],
    ) -> None:  # fmt: skip
        """Set the fitted state from the classes' means and the matrix that whitens them."""
        gaps, centre = gaps_from_centre(classes, priors)
        most = min(len(gaps) - 1, len(centre))
        self._n_features_out = self.n_components or most
        directions, ratios = fisher_directions(matrix, gaps, priors, between, most)
        self.scalings_ = directions.astype(dtype, "C")
        self.explained_variance_ratio_ = ratios[: self._n_features_out].astype(dtype)
        self.means_, self.xbar_ = classes.mean.astype(dtype), centre.astype(dtype)
        # These solvers measure from zero, which adds one term to the scores of all classes. Far
        # from zero it would swamp their differences.
        swamps = np.sum((centre @ matrix) ** 2) > np.finfo(dtype).eps ** -0.5
        if self.solver != "svd" and not swamps:
            gaps, centre = classes.mean, np.zeros_like(centre)
        whitened = gaps @ matrix
        with np.errstate(divide="ignore"):
            coef, constant = whitened @ matrix.T, np.log(priors) - (whitened**2).sum(axis=1) / 2
        if len(coef) == 2:
            coef, constant = coef[1:] - coef[:1], constant[1:] - constant[:1]
        self.coef_ = coef.astype(dtype)
        self.intercept_ = (constant - self.coef_ @ centre).astype(dtype)

    def _projection(self, dtype: np.dtype[Any]) -> Projection:
        d = self.n_features_in_
        centre = self._fitted_array("xbar_", (d,), np.float64) * (self.solver != "eigen")
        directions = self._fitted_array("scalings_", (d, None), np.float64)
        return Projection.of(centre, directions.T[: self._n_features_out], dtype, 1.0)

    def transform(self, X: Any) -> Array:
        """Project rows on the directions that best separate the classes."""
        X = check_X(self, X, reset=False, finite=False, keep_fortran=True)
        return project(self, X, self.solver, (self.xbar_, self.scalings_), self._projection)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
