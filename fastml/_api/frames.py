"""Frames of numbers as matrices, without a detour through Python objects. Gaps become NaN."""

from typing import Any

import numpy as np

from fastml._engines.matrix import row_major_of
from fastml._kernels.rows import Array

_POLARS_NUMBERS = {"Float32", "Float64", "Boolean"} | {
    f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)
}
# pandas takes as long to hand out a column as to copy tens of thousands of its values.
_LONG_PANDAS_COLUMN = 100_000


def _from_pandas(frame: Any, by_row: bool) -> Array | None:
    dtypes = set(frame.dtypes)
    if not all(dtype.kind in "biuf" and not hasattr(dtype, "fill_value") for dtype in dtypes):
        return None
    single = all(dtype.kind == "f" and dtype.itemsize == 4 for dtype in dtypes)
    wanted = np.float32 if single else np.float64
    plain = all(isinstance(dtype, np.dtype) for dtype in dtypes)
    if by_row and plain and len(frame) >= _LONG_PANDAS_COLUMN and frame.shape[1] > 1:
        columns = [column.to_numpy() for _, column in frame.items()]
        if all(column.flags.contiguous for column in columns):  # else it may be row-major already
            return row_major_of(columns, wanted)
    array: Array = frame.to_numpy(wanted, na_value=np.nan)
    return array


def _from_polars(frame: Any, by_row: bool) -> Array | None:
    kinds = {type(dtype).__name__ for dtype in frame.dtypes}
    if not (kinds and kinds <= _POLARS_NUMBERS):
        return None
    if not by_row and kinds in ({"Float32"}, {"Float64"}):
        array: Array = frame.to_numpy()
        return array
    # With gaps, polars gives booleans as objects, among which NumPy reads None as NaN.
    columns = [column.to_numpy() for column in frame.get_columns()]
    wanted = np.float32 if kinds == {"Float32"} else np.float64
    if by_row:
        return row_major_of(columns, wanted)
    return np.concatenate(columns, dtype=wanted, casting="unsafe").reshape(len(columns), -1).T


def frame_values(data: Any, by_row: bool) -> Array | None:
    """None for anything but a frame or series of numbers.

    `by_row` asks for a row-major matrix where that saves a copy.
    """
    if hasattr(data, "get_columns"):
        return _from_polars(data, by_row)
    if hasattr(data, "select_dtypes"):
        return _from_pandas(data, by_row)
    kind = getattr(data, "dtype", None)
    plain = isinstance(kind, np.dtype) and kind.kind in "biuf"
    if hasattr(data, "to_frame") and (plain or type(kind).__name__ in _POLARS_NUMBERS):
        # polars gives short integers with gaps as float32.
        return np.asarray(data.to_numpy(), np.float32 if str(kind).lower() == "float32" else float)
    return None


def column_names(X: Any) -> list[Any] | None:
    names = getattr(X, "columns", None)
    if names is None:
        return None
    return names.tolist() if hasattr(names, "tolist") else list(names)
