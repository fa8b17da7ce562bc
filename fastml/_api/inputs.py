"""From whatever a user passes as X to a matrix that kernels may read without checks."""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_array, validate_data

from fastml._api.base import Estimator
from fastml._api.dask_inputs import refuse_dask
from fastml._api.frames import column_names, frame_values
from fastml._api.sparse import canonical_csr
from fastml._engines.matrix import frozen, row_major
from fastml._kernels.rows import Array, Csr, Matrix, values
from fastml._runtime.blas import serial_blas
from fastml._runtime.pool import map_blocks

MAX_ROWS = 2**31 - 1  # kernels index rows and columns in 32 bits
_BLAS_STAYS_SERIAL = 8192


def float_dtype(dtype: np.dtype[Any]) -> type:
    """float32 stays float32, in either byte order; everything else becomes float64."""
    return np.float32 if dtype.char == "f" else np.float64


def _refuse_first_non_number(data: Any, name: str) -> None:
    cells = np.asarray(data, object)
    for index in np.ndindex(cells.shape if cells.ndim in (1, 2) else (0,)):
        if isinstance(cell := cells[index], str):
            try:
                float(cell)
            except ValueError as error:
                place = _place(index)
                raise ValueError(f"Input {name} is not numeric at {place}: {error}") from None


def _place(index: tuple[int, ...]) -> str:
    return ", ".join(f"{axis} {at}" for axis, at in zip(("row", "column"), index, strict=False))


def place_of(X: Matrix, position: int) -> str:
    """The row and column of a stored value, for a message."""
    if isinstance(X, Csr):
        return _place((int(np.searchsorted(X.indptr, position, "right")) - 1, X.indices[position]))
    return _place(tuple(map(int, np.unravel_index(position, X.shape)))) or "row 0"


def to_numbers(data: Any, name: str, ndim: int | None = 2, by_row: bool = False) -> Any:
    """A NumPy array of numbers in any layout, or a SciPy sparse matrix. Gaps become NaN."""
    if type(data) is np.ndarray and data.dtype.kind in "biuf" and ndim in (None, data.ndim):
        return data
    refuse_dask(data, name)
    if isinstance(data, np.ma.MaskedArray):
        data = np.ma.filled(data.astype(float_dtype(data.dtype)), np.nan)
    elif (array := frame_values(data, by_row)) is not None:
        data = array
    plain = type(data) is np.ndarray or sp.issparse(data)
    if plain and data.dtype.kind in "biuf" and ndim in (None, data.ndim):
        return data
    try:
        return check_array(
            data, accept_sparse=True, dtype=[np.float64, np.float32], ensure_all_finite=False,
            ensure_2d=ndim == 2, ensure_min_samples=0, ensure_min_features=0, input_name=name,
        )  # fmt: skip
    except ValueError:
        if not sp.issparse(data):
            _refuse_first_non_number(data, name)
        raise


def _squares_are_finite(flat: Array) -> bool:
    # A dot product runs at memory speed and needs no compiler; NaN and infinity survive it.
    if flat.size <= _BLAS_STAYS_SERIAL:
        return math.isfinite(np.vdot(flat, flat))
    with serial_blas:
        sums = map_blocks(lambda a, b: np.vdot(flat[a:b], flat[a:b]), flat.size, flat.itemsize / 16)
    return all(map(math.isfinite, sums))


def require_finite(X: Matrix, name: str = "X", allow_nan: bool = False) -> None:
    """Refuse the first infinity or NaN of a float array or matrix, by row and column."""
    stored = values(X)
    if _squares_are_finite(stored.ravel("K")):
        return
    bad = np.isinf(stored) if allow_nan else ~np.isfinite(stored)
    if not bad.any():
        return
    first = int(bad.argmax())
    what = "NaN" if np.isnan(stored.flat[first]) else "infinity"
    raise ValueError(f"Input {name} contains {what} at {place_of(X, first)}.")


def _check_size(shape: tuple[int, ...], name: str, min_rows: int) -> None:
    for length, least, unit in zip(shape, (min_rows, 1), ("sample", "feature"), strict=True):
        if length < least:
            raise ValueError(
                f"Input {name} has {length} {unit}(s) (shape={shape}) while a minimum of {least} "
                "is required."
            )
        if length > MAX_ROWS:
            raise ValueError(f"Input {name} has {length} {unit}s; the limit is {MAX_ROWS}.")


def check_matrix(
    X: Any,
    name: str = "X",
    *,
    sparse: bool = True,
    finite: bool = True,
    allow_nan: bool = False,
    min_rows: int = 1,
    keep_fortran: bool = False,
    any_order: bool = False,
) -> Any:
    """A `Csr`, or a read-only C-contiguous array, of float32 or float64.

    With ``finite=False`` the caller notices NaN and infinity in its own pass over the data, and
    then calls `require_finite` for the message. With `keep_fortran`, a column-major array is not
    copied either: the caller gives kernels ``X.T`` where ``X.flags.c_contiguous`` is false.
    With `any_order`, a row of a `Csr` may be unsorted and repeat columns, as a product allows.
    """
    X = to_numbers(X, name, by_row=not keep_fortran)
    _check_size(X.shape, name, min_rows)
    dtype = float_dtype(X.dtype)
    if isinstance(X, np.ndarray):
        by_column = keep_fortran and X.flags.f_contiguous and not X.flags.c_contiguous
        X = row_major(X.T, dtype).T if by_column else row_major(X, dtype)
    elif sparse:
        X = canonical_csr(X, dtype, name, any_order)
    else:
        raise TypeError(
            f"Sparse data was passed for {name}, but dense data is required. Use '.toarray()'."
        )
    if finite:
        require_finite(X, name, allow_nan)
    return X


def check_columns(estimator: Estimator, X: Any, n_features: int, reset: bool) -> None:
    """Record the number and names of X's columns, or hold X to the recorded ones."""
    state = estimator.__dict__
    names, known = column_names(X), state.get("feature_names_in_")
    if reset and names is None:
        state.pop("feature_names_in_", None)
        state["n_features_in_"] = n_features
        return
    if reset and names and set(map(type, names)) == {str} and len(set(names)) == n_features:
        state.update(feature_names_in_=np.array(names, object), n_features_in_=n_features)
        return
    same_names = names is None if known is None else names == known.tolist()
    if not reset and same_names and n_features == state.get("n_features_in_"):
        return
    shaped = X if hasattr(X, "shape") else np.empty((0, n_features))
    # An ellipsis stands in for y, whose presence is checked with its values.
    validate_data(estimator, shaped, ..., reset=reset, skip_check_array=True)


def check_X(estimator: Estimator, X: Any, *, reset: bool, **options: Any) -> Any:
    """`check_matrix` for an estimator: `reset` is true in `fit`, and false once it is fitted."""
    if not reset:
        estimator._require_fitted()
    if hasattr(X, "columns"):
        # Wrong names explain more than the values that they bring along.
        check_columns(estimator, X, len(X.columns), reset)
        return check_matrix(X, **options)
    matrix = check_matrix(X, **options)
    check_columns(estimator, matrix, matrix.shape[1], reset)
    return matrix


def check_weights(
    weights: Any, n_rows: int, name: str = "sample_weight", allow_zero: bool = False
) -> Array:
    """Read-only float64 weights, one per row: finite, not negative, not all zero. None is ones."""
    if weights is None:
        return frozen(np.ones(n_rows))
    if np.isscalar(weights):
        weights = np.full(n_rows, weights)
    weights = to_numbers(weights, name, ndim=None)
    if weights.shape != (n_rows,):
        raise ValueError(f"{name}.shape == {weights.shape}, expected ({n_rows},): one per row.")
    checked = frozen(weights, np.float64)
    require_finite(checked, name)
    if checked.min() < 0:
        row = int(np.argmax(checked < 0))
        raise ValueError(f"Negative values in {name} are not allowed: {checked[row]} at row {row}.")
    if not (allow_zero or checked.any()):
        raise ValueError(f"Every weight in {name} is zero; at least one must be non-zero.")
    return checked
