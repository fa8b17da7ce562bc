"""Scaling columns to variance one, and rows to length one."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin
from sklearn.callback import CallbackSupportMixin, with_callbacks

from fastml._api.base import fits
from fastml._api.dask_inputs import is_dask
from fastml._api.inputs import check_matrix, check_X, require_finite
from fastml._api.moments import check_moments, optional_weights
from fastml._api.params import BOOLEAN, Rule, one_of
from fastml._api.partitions import check_merged, read_blocks
from fastml._api.sparse_results import with_values
from fastml._engines.matrix import frozen
from fastml._engines.moments import Moments, merge, moments
from fastml._engines.partitions import Block
from fastml._engines.scaling import rescale, standard_deviations
from fastml._engines.unit_rows import unit_values
from fastml._kernels.rows import Array, Csr, Matrix
from fastml.preprocessing._base import Transformer


def _column_moments(X: Matrix, weights: Array | None) -> Moments:
    if not (found := moments(X, weights)).is_finite:
        found = moments(X, weights, skip_nan=True)
    check_moments(found, X, allow_nan=True)
    return found


def _block_moments(block: Block) -> Moments:
    return _column_moments(block.X, block.weights)


class StandardScaler(CallbackSupportMixin, OneToOneFeatureMixin, Transformer):
    """Give each column mean zero and variance one. NaN is skipped in `fit`, and stays NaN.

    Parameters
    ----------
    copy : bool, default=True
        Accepted for compatibility: the result is always new, and X is never changed.
    with_mean : bool, default=True
        Subtract the means. Sparse data needs False.
    with_std : bool, default=True
        Divide by the standard deviations.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,), or None with neither option
    var_, scale_ : ndarray of shape (n_features,), or None without `with_std`
        A constant column has the scale one.
    n_samples_seen_ : number, or ndarray of shape (n_features,) if NaN makes the columns differ
        With weights, their sum.
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> from fastml.preprocessing import StandardScaler
    >>> StandardScaler().fit_transform([[1, 5], [3, 5]])
    array([[-1.,  0.],
           [ 1.,  0.]])
    """

    _trains_on_dask = True
    _rules: ClassVar[dict[str, Rule]] = dict.fromkeys(("copy", "with_mean", "with_std"), BOOLEAN)

    def __init__(self, *, copy: bool = True, with_mean: bool = True, with_std: bool = True) -> None:
        self.copy = copy
        self.with_mean = with_mean
        self.with_std = with_std

    @classmethod
    def _warmup_example(cls) -> Self:
        return cls(with_mean=False)

    @fits
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Measure the columns of X; y is ignored."""
        return self._add(None, X, y, sample_weight)

    @fits
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add a batch. The result is that of one `fit` on all rows so far."""
        return self._add(getattr(self, "_moments", None), X, y, sample_weight)

    @with_callbacks
    def _add(self, before: Moments | None, X: Any, y: Any, sample_weight: Any) -> Self:
        task = {"estimator": self, "X": X, "y": y, "metadata": {"sample_weight": sample_weight}}
        context = self._init_callback_context()
        context.call_on_fit_task_begin(**task)
        found = self._measure(X, sample_weight, reset=before is None)
        self._keep(found if before is None else merge(before, found))
        context.call_on_fit_task_end(**task, reconstruction_attributes={})
        return self

    def _refuse_sparse_centring(self, X: Matrix) -> None:
        if self.with_mean and isinstance(X, Csr):
            raise ValueError(
                "Cannot center sparse matrices without filling them: pass with_mean=False."
            )

    def _measure(self, X: Any, sample_weight: Any, reset: bool) -> Moments:
        options: dict[str, Any] = {"reset": reset, "finite": False, "keep_fortran": True}
        if is_dask(X):
            data = read_blocks(self, X, None, sample_weight, many_passes=False, **options)
            found = check_merged(data.fold(_block_moments, merge), data)
            self._refuse_sparse_centring(data.outline)
            return found
        X = check_X(self, X, **options)
        self._refuse_sparse_centring(X)
        return _column_moments(X, optional_weights(sample_weight, X.shape[0]))

    def _keep(self, found: Moments) -> Self:
        """Set the fitted state from the moments of all rows."""
        seen, mean, variance = found.weight, found.mean, found.variance
        scale = standard_deviations(mean, variance)
        if not seen.all():
            mean[seen == 0] = variance[seen == 0] = scale[seen == 0] = np.nan
        seen = seen.astype(np.int64) if (seen % 1 == 0).all() and seen.max() < 2**53 else seen
        self._moments = found
        self.n_samples_seen_ = seen[0] if (seen == seen[0]).all() else seen
        self.mean_ = mean if self.with_mean or self.with_std else None
        self.var_ = variance if self.with_std else None
        self.scale_ = scale if self.with_std else None
        return self

    def _apply(self, given: Any, X: Matrix, inverse: bool) -> Any:
        self._refuse_sparse_centring(X)
        shape = (X.shape[1],)
        zeros = frozen(np.zeros(shape))
        mean = self._fitted_array("mean_", shape, np.float64) if self.with_mean else zeros
        scale = (
            self._fitted_array("scale_", shape, np.float64) if self.with_std else frozen(zeros + 1)
        )
        steps = (zeros, scale, mean) if inverse else (mean, frozen(1 / scale), zeros)
        stored, infinite = rescale(X, *steps)
        if infinite:
            require_finite(X, allow_nan=True)
        return with_values(given, X, stored)

    def transform(self, X: Any, copy: bool | None = None) -> Any:
        """Standardise dense or sparse X."""
        return self._apply(X, check_X(self, X, reset=False, finite=False, keep_fortran=True), False)

    def inverse_transform(self, X: Any, copy: bool | None = None) -> Any:
        """Undo `transform`."""
        self._require_fitted()
        return self._apply(X, check_matrix(X, finite=False, keep_fortran=True), True)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.input_tags.sparse = True, not self.with_mean
        return tags


class Normalizer(OneToOneFeatureMixin, Transformer):
    """Scale each row to length one. A row of zeros stays so. No `fit` is needed.

    Parameters
    ----------
    norm : {"l1", "l2", "max"}, default="l2"
        How length is measured.
    copy : bool, default=True
        Accepted for compatibility: the result is always new, and X is never changed.

    Attributes
    ----------
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> from fastml.preprocessing import Normalizer
    >>> Normalizer().transform([[3, 4], [0, 0]])
    array([[0.6, 0.8],
           [0. , 0. ]])
    """

    _rules: ClassVar[dict[str, Rule]] = {"norm": one_of("l1", "l2", "max"), "copy": BOOLEAN}

    def __init__(self, norm: str = "l2", *, copy: bool = True) -> None:
        self.norm = norm
        self.copy = copy

    @fits
    def fit(self, X: Any, y: Any = None) -> Self:
        """Check X and record its columns; y is ignored."""
        check_X(self, X, reset=True, keep_fortran=True)
        return self

    def transform(self, X: Any, copy: bool | None = None) -> Any:
        """Scale the rows of dense or sparse X."""
        self._check_params()
        read = (
            partial(check_X, self, reset=False) if hasattr(self, "n_features_in_") else check_matrix
        )
        matrix = read(X, finite=False, keep_fortran=True)
        stored, lengths = unit_values(matrix, self.norm)
        if not np.isfinite(lengths).all():
            require_finite(matrix)
            raise ValueError(f"The length of row {np.isinf(lengths).argmax()} of X overflows.")
        return with_values(X, matrix, stored)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags
