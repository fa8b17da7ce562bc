"""What fitted principal components can do: project, rebuild, and act as a normal density."""

from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from fastml._api.base import Estimator
from fastml._api.inputs import check_matrix, check_X
from fastml._api.moments import project
from fastml._engines.centred import Design
from fastml._engines.chunks import stack_chunks
from fastml._engines.linear import apply_linear
from fastml._engines.matrix import frozen
from fastml._engines.projection import Projection
from fastml._kernels.rows import Array


class PrincipalComponents(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    whiten: bool
    components_: Array
    explained_variance_: Array
    mean_: Array
    noise_variance_: float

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
        sources = "mean_", "components_", "explained_variance_", "whiten"
        return project(self, X, sources, self._projection)

    def inverse_transform(self, X: Any) -> Array:
        """The points of the original space that have these coordinates."""
        mean, components, variances = self._state()
        X = check_matrix(X, sparse=False, keep_fortran=True)
        if X.shape[1] != len(components):
            raise ValueError(
                f"X has {X.shape[1]} columns, but there are {len(components)} components."
            )
        if self.whiten:
            components = components * np.sqrt(variances)[:, None]
        return apply_linear(X, frozen(components.T, X.dtype), mean.copy())[0]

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

    def score_samples(self, X: Any) -> Array:
        """Each row's log density under probabilistic PCA; minus infinity if that is singular."""
        X = check_X(self, X, reset=False, keep_fortran=True)
        mean, components, variances, noise = self._density()
        if not (noise and variances.all()):
            return np.full(X.shape[0], -np.inf, X.dtype)
        design, spare = Design(X, None, mean), len(mean) - len(variances)
        constant = len(mean) * np.log(2 * np.pi) + np.log(variances).sum() + spare * np.log(noise)

        def log_density(rows: slice) -> Array:
            Z = design.rows(rows)
            along = Z @ components.T
            squares = along**2 @ (1 / variances)
            if spare:
                Z -= along @ components
                squares += np.einsum("ij,ij->i", Z, Z) / noise
            return -(constant + squares) / 2

        return stack_chunks(
            log_density, X.shape, np.empty(X.shape[0], X.dtype), 2 * len(variances) + 1
        )

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`."""
        return float(self.score_samples(X).mean(dtype=np.float64))

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
