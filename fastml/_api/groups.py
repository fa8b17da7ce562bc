"""Labellings whose names do not matter: clusters, and samples of a discrete variable."""

import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastml._api.dask_inputs import refuse_dask
from fastml._api.distributions import require_non_negative
from fastml._api.inputs import check_matrix, require_finite
from fastml._api.targets import check_labels, encode_labels
from fastml._engines.contingency import Table, cross_tabulate
from fastml._engines.matrix import to_scipy
from fastml._kernels.rows import Array


def encode_groups(labels: Any, name: str, n_rows: int | None = None) -> tuple[Array, Array]:
    """Distinct values and each row's position among them. Fractions are accepted with a warning."""
    refuse_dask(labels, name)
    array = np.asarray(labels)
    if array.ndim != 1:
        raise ValueError(f"{name} must be 1D: shape is {array.shape}")
    if n_rows not in (None, len(array)):
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: [{n_rows}, {len(array)}]."
        )
    if array.dtype.kind == "f" and (array != np.rint(array)).any():
        require_finite(array.astype(np.float64), name)
        message = f"Expected discrete values, but {name} looks continuous; each value is a group."
        warnings.warn(message, UserWarning, stacklevel=4)
        return np.unique(array, return_inverse=True)
    may_hide_gaps = array.dtype.kind == "U" or np.ma.isMaskedArray(labels)
    return encode_labels(check_labels(labels if may_hide_gaps else array, None, name=name), name)


def tabulate_groups(a: Any, b: Any, names: tuple[str, str]) -> Table:
    rows, row_codes = encode_groups(a, names[0])
    columns, column_codes = encode_groups(b, names[1], len(row_codes))
    return cross_tabulate(row_codes, column_codes, (len(rows), len(columns)), None)


def check_table(table: Any, name: str) -> Table:
    """A dense or sparse matrix of counts or probabilities."""
    matrix = check_matrix(table, name)
    require_non_negative(matrix, name)
    rows, columns, counts = sp.find(to_scipy(matrix))
    if not len(counts):
        raise ValueError(f"Every entry of {name} is zero, so it is no distribution.")
    return Table(rows, columns, counts.astype(np.float64), matrix.shape)
