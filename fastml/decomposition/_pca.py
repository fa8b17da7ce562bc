"""Principal component analysis."""

import numbers
from typing import Any, ClassVar, Self

import numpy as np

from fastml._api.base import fits
from fastml._api.dask_inputs import is_dask
from fastml._api.inputs import check_X
from fastml._api.moments import check_moments
from fastml._api.params import BOOLEAN, NONE, RANDOM_STATE, Rule, integer, one_of, real
from fastml._api.partitions import measure_products, read_blocks
from fastml._api.seeds import as_random_state
from fastml._engines import pca
from fastml._engines.centred import Design
from fastml._engines.moments import Moments, cross_moments, merge, moments
from fastml._engines.partitioned_least_squares import centred_triangle
from fastml._engines.pca import Axes
from fastml._engines.scatter import (
    SINGLE_CONDITION,
    WORTH_SINGLE,
    axes_of_root,
    least_share,
    with_positive_peaks,
)
from fastml._kernels.rows import Array, Csr, Matrix
from fastml.decomposition._pca_model import PrincipalComponents


class PCA(PrincipalComponents):
    """The orthogonal directions of greatest variance, of dense or sparse data.

    Each component's entry of largest size is positive, as in scikit-learn.

    Parameters
    ----------
    n_components : int, float or "mle", default=None
        How many to keep: a count, the fewest that exceed a share of the variance, or Minka's
        estimate. None is ``min(n_samples, n_features)``.
    copy : bool, default=True
        Accepted for compatibility: X is never changed.
    whiten : bool, default=False
        Scale each output to variance one. A component with no variance gives zeros.
    svd_solver : {"auto", "full", "covariance_eigh", "arpack", "randomized"}, default="auto"
        The method is left to fastml. "auto" and "randomized" allow a fixed number of Krylov
        passes, for a few components of dense data that is large both ways. The others solve to
        rounding, and "full" also resolves axes below 1e-5 of their columns' spread.
    tol : float, default=0.0
        The relative residual at which an iteration stops; zero is close to rounding.
    iterated_power : int or "auto", default="auto"
        The most Krylov passes after the first; "auto" is five.
    n_oversamples : int, default=10
        Extra vectors in each Krylov block.
    power_iteration_normalizer : {"auto", "QR", "LU", "none"}, default="auto"
        Left to fastml.
    random_state : int or RandomState, default=None
        Seeds the start of an iteration.

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features)
    explained_variance_, explained_variance_ratio_, singular_values_ : ndarray of shape \\
            (n_components_,)
    mean_ : ndarray of shape (n_features,)
    noise_variance_ : float
        The mean variance of the axes that were left out.
    n_components_, n_samples_, n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> from fastml.decomposition import PCA
    >>> model = PCA(n_components=1).fit([[0, 0], [3, 4], [6, 8]])
    >>> model.components_, model.transform([[6, 8]])
    (array([[0.6, 0.8]]), array([[5.]]))
    """

    _trains_on_dask = True
    _rules: ClassVar[dict[str, Rule]] = {
        "n_components": NONE | integer(0) | real(0, 1, "()") | one_of("mle"),
        "copy": BOOLEAN,
        "whiten": BOOLEAN,
        "svd_solver": one_of("auto", "full", "covariance_eigh", "arpack", "randomized"),
        "tol": real(0),
        "iterated_power": one_of("auto") | integer(0),
        "n_oversamples": integer(1),
        "power_iteration_normalizer": one_of("auto", "QR", "LU", "none"),
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        n_components: Any = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: Any = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.copy = copy
        self.whiten = whiten
        self.svd_solver = svd_solver
        self.tol = tol
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state

    @fits
    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the components of X; y is ignored."""
        if is_dask(X):
            return self._fit_blocks(X)
        X = check_X(self, X, reset=True, finite=False, keep_fortran=True)
        count = self._count_for(X.shape)
        iterates = self._iterates(X, count)
        if iterates or X.shape[0] < X.shape[1]:
            check_moments(found := moments(X), X)
            design = Design(X, None, found.mean)
            axes = self._iterate(design, count) if iterates and found.squares.any() else None
            if axes is None and X.shape[0] < X.shape[1]:
                axes = pca.axes_of_rows(design, count)
            if axes is not None:
                return self._keep(found, axes, X.dtype)
        return self._keep(*self._solve_tall(X, count), X.dtype)

    def _read_blocks(self, X: Any, reset: bool) -> Any:
        return read_blocks(self, X, reset=reset, many_passes=False, finite=False, keep_fortran=True)

    def _fit_blocks(self, X: Any) -> Self:
        data = self._read_blocks(X, reset=True)
        found = measure_products(data).moments
        axes = pca.axes_of_moments(found, self._count_for(data.shape), min(data.shape))
        if self.svd_solver == "full" and least_share(*axes, found.squares) < 1e-10:
            axes = Axes(*axes_of_root(centred_triangle(data, found.mean), len(axes.squares)))
        return self._keep(found, axes, data.dtype)

    @fits
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add a batch of any size. The result is that of one `fit` on all rows so far."""
        before: Moments | None = getattr(self, "_moments", None)
        if before is not None and before.scatter is None:
            raise ValueError(
                "partial_fit cannot continue a fit of wide or very large data, which keeps no "
                "scatter matrix. Use partial_fit from the first batch."
            )
        if is_dask(X):
            X = self._read_blocks(X, reset=before is None)
            found = measure_products(X, exact=True).moments
        else:
            X = check_X(self, X, reset=before is None, finite=False, keep_fortran=True)
            check_moments(found := cross_moments(X), X)
        count = self._count(X.shape[1], "n_features")
        found = found if before is None else merge(before, found)
        most = min(int(found.weight[0]), X.shape[1])
        count = count if self._is_counted else most
        return self._keep(found, pca.axes_of_moments(found, count, most), X.dtype)

    @property
    def _is_counted(self) -> bool:
        return isinstance(self.n_components, numbers.Integral)

    def _count(self, most: int, bound: str) -> int:
        """How many axes to find."""
        if self._is_counted and self.n_components > most:
            raise ValueError(
                f"n_components={self.n_components} must be between 0 and {bound}={most}."
            )
        return int(self.n_components) if self._is_counted else most

    def _count_for(self, shape: tuple[int, ...]) -> int:
        if self.n_components == "mle" and shape[0] < shape[1]:
            raise ValueError("n_components='mle' is only supported if n_samples >= n_features.")
        return self._count(min(shape), "min(n_samples, n_features)")

    def _iterates(self, X: Matrix, count: int) -> bool:
        if not count or self.svd_solver in ("full", "covariance_eigh"):
            return False
        if isinstance(X, Csr):
            return pca.lanczos_pays(X, count)
        return self.svd_solver != "arpack" and pca.krylov_pays(X.shape, count + self.n_oversamples)

    def _iterate(self, design: Design, count: int) -> Axes | None:
        rng = as_random_state(self.random_state)
        if isinstance(design.X, Csr):
            return pca.axes_by_lanczos(design, count, self.tol, rng)
        passes = 6 if self.iterated_power == "auto" else 1 + self.iterated_power
        return pca.axes_by_krylov(design, count, self.n_oversamples, passes, self.tol, rng)

    def _solve_tall(self, X: Matrix, count: int) -> tuple[Moments, Axes]:
        (n_rows, d), dense = X.shape, not isinstance(X, Csr)
        if dense and X.dtype == np.float32 and n_rows * d**2 > WORTH_SINGLE:
            check_moments(found := cross_moments(X, single=True), X)
            axes = pca.axes_of_moments(found, count, d)
            kept = self._kept(axes.squares, n_rows, found.squares.sum())
            if (
                least_share(axes.squares[:kept], axes.vectors[:kept], found.squares)
                > 1 / SINGLE_CONDITION
            ):
                return found, axes
        check_moments(found := cross_moments(X), X)
        axes = pca.axes_of_moments(found, count, d)
        if (self.svd_solver == "full" or (dense and n_rows < 10 * d)) and (
            least_share(*axes, found.squares) < 1e-10
        ):
            axes = pca.axes_by_qr(Design(X, None, found.mean), len(axes.squares))
        return found, axes

    def _kept(self, squares: Array, n_rows: int, total: float) -> int:
        if self.n_components == "mle":
            return pca.likeliest_dimension(squares / max(n_rows - 1, 1), n_rows)
        if self.n_components is None or self._is_counted:
            return len(squares) if self.n_components is None else int(self.n_components)
        short = np.searchsorted(squares.cumsum(), self.n_components * total, "right")
        return min(int(short) + 1, len(squares))

    def _keep(self, found: Moments, axes: Axes, dtype: np.dtype[Any]) -> Self:
        """Set the fitted state from the moments of all rows and from their axes."""
        n_rows, total = int(found.weight[0]), found.squares.sum()
        most, freedom = min(n_rows, len(found.squares)), max(n_rows - 1, 1)
        kept = self._kept(axes.squares, n_rows, total)
        squares = axes.squares[:kept]
        left = axes.squares[kept:].sum() if len(axes.squares) >= most else total - squares.sum()
        self._moments, self.n_samples_, self.n_components_ = found, n_rows, kept
        self.mean_ = found.mean.astype(dtype)
        self.components_ = with_positive_peaks(axes.vectors[:kept]).astype(dtype, "C", copy=False)
        self.explained_variance_ = (squares / freedom).astype(dtype)
        self.explained_variance_ratio_ = (squares / (total or 1)).astype(dtype)
        self.singular_values_ = np.sqrt(squares).astype(dtype)
        self.noise_variance_ = float(max(left, 0) / freedom / (most - kept)) if kept < most else 0.0
        return self
