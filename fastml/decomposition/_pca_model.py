"""What fitted principal components can do: project, rebuild, and act as a normal density."""

from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from fastml._api.base import Estimator
from fastml._api.editable import derived_from_values
from fastml._api.inputs import check_matrix, check_X, require_finite
from fastml._api.projection import project
from fastml._engines.matrix import frozen
from fastml._engines.pca_density import LowRankNormal
from fastml._engines.projection import Projection
from fastml._kernels.rows import Array


class PrincipalComponents(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    _score_over_rows = "mean"
    whiten: bool
    components_: Array
    explained_variance_: Array
    mean_: Array
    noise_variance_: float

    @property
    def _sources(self) -> tuple[Array, Array, Array]:
        return self.mean_, self.components_, self.explained_variance_

    def _state(self) -> tuple[Array, Array, Array]:
        """The mean, the components and their variances, in float64."""
        self._require_fitted()
        d, count = self.n_features_in_, len(self.components_)
        shapes = {"mean_": (d,), "components_": (count, d), "explained_variance_": (count,)}
        mean, components, variances = (
            self._fitted_array(name, shape, np.float64) for name, shape in shapes.items()
        )
        return mean, components, variances

    def _projection(self, dtype: np.dtype[Any]) -> Projection:
        mean, components, variances = self._state()
        spread = np.sqrt(variances)
        if self.whiten:
            components = components / np.where(spread > 0, spread, np.inf)[:, None]
        return Projection.of(mean, components, dtype, 1.0 if self.whiten else spread)

    def transform(self, X: Any) -> Array:
        """The coordinates of dense or sparse rows along the components."""
        X = check_X(self, X, reset=False, finite=False, keep_fortran=True)
        return project(self, X, f"down {self.whiten}", self._sources, self._projection)

    def _inverse_projection(self, dtype: np.dtype[Any]) -> Projection:
        mean, components, variances = self._state()
        if self.whiten:
            components = components * np.sqrt(variances)[:, None]
        return Projection(None, frozen(components.T, dtype), mean.copy())

    def inverse_transform(self, X: Any) -> Array:
        """The points of the original space that have these coordinates."""
        self._require_fitted()
        X, count = check_matrix(X, sparse=False, finite=False), len(self.components_)
        if X.shape[1] != count:
            raise ValueError(f"X has {X.shape[1]} columns, but there are {count} components.")
        return project(self, X, f"up {self.whiten}", self._sources, self._inverse_projection)

    def _density(self) -> tuple[Array, Array, Array, float]:
        """`_state` of probabilistic PCA, and its variance beside the components, if it has room."""
        mean, components, variances = self._state()
        noise = float(self.noise_variance_)
        return (
            mean,
            components,
            np.maximum(variances, noise),
            noise if len(variances) < len(mean) else 1.0,
        )

    def _matrix(self, power: int) -> Array:
        mean, components, variances, noise = self._density()
        if power < 0 and not (noise and variances.all()):
            raise np.linalg.LinAlgError("The covariance is singular; keep fewer components.")
        beside = noise**power if len(variances) < len(mean) else 0.0
        matrix = (components.T * (variances**power - beside)) @ components
        matrix.flat[:: len(mean) + 1] += beside
        return matrix.astype(self.components_.dtype, copy=False)

    def get_covariance(self) -> Array:
        """The covariance of probabilistic PCA: the components plus spherical noise."""
        return self._matrix(1)

    def get_precision(self) -> Array:
        """The inverse of `get_covariance`."""
        return self._matrix(-1)

    def _normal(self) -> LowRankNormal | None:
        mean, components, variances, noise = self._density()
        regular = noise and variances.all()
        return LowRankNormal(mean, components, variances, noise) if regular else None

    def _log_densities(self, X: Any) -> tuple[Array, np.dtype[Any]]:
        X = check_X(self, X, reset=False, finite=False, keep_fortran=True)
        normal = derived_from_values(
            self, "density", self._sources, self._normal, self.noise_variance_
        )
        densities = normal.log_densities(X) if normal else np.full(X.shape[0], -np.inf)
        if not np.isfinite(densities).all():
            require_finite(X)
        return densities, X.dtype

    def score_samples(self, X: Any) -> Array:
        """Each row's log density under probabilistic PCA; minus infinity if that is singular."""
        densities, dtype = self._log_densities(X)
        return densities.astype(dtype, copy=False)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`."""
        return float(self._log_densities(X)[0].mean())

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
