"""From any SciPy sparse matrix, however it is stored, to valid and canonical CSR."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike

from fastml._engines.matrix import from_scipy, frozen
from fastml._kernels.rows import Csr, rows_are_canonical
from fastml._runtime.pool import map_blocks


def _is_canonical(X: Any, shape: tuple[int, int], any_order: bool = False) -> bool:
    """SciPy caches its own answer, which is wrong once a user has edited the arrays."""
    n_rows, n_columns = shape  # of the transpose, for CSC
    indptr, indices = X.indptr, X.indices
    if not (
        indices.dtype in (np.int32, np.int64)
        and indptr.dtype in (np.int32, np.int64)
        and indptr.shape == (n_rows + 1,)
        and indices.shape == X.data.shape == (indptr[-1],)
        and indptr[0] == 0
        and (n_rows == 1 or (indptr[1:] >= indptr[:-1]).all())
    ):
        return False
    if any_order:  # read as unsigned, a negative index is too large
        return bool(indices.view(f"u{indices.itemsize}").max(initial=0) < n_columns)
    indices, indptr = frozen(indices), frozen(indptr, np.int64)
    return all(
        map_blocks(
            lambda start, stop: rows_are_canonical(indices, indptr, n_columns, start, stop),
            n_rows,
            row_cost=3 + len(indices) / max(n_rows, 1) / 3,
        )
    )


def _validated(X: Any) -> Any:
    """A new object on the same arrays. SciPy's conversions trust indices, so they come after."""
    if X.format == "coo":
        return sp.coo_array((X.data, X.coords), X.shape)
    if X.format not in ("csr", "csc", "bsr"):
        return X
    fresh = type(X)((X.data, X.indices, X.indptr), X.shape)
    fresh.check_format(full_check=True)
    if (np.diff(fresh.indptr) < 0).any():
        raise ValueError("indptr must not decrease")
    return fresh


def canonical_csr(X: Any, dtype: DTypeLike, name: str, any_order: bool = False) -> Csr:
    """Repeated entries are summed, as SciPy means them. The caller's arrays never change.

    With `any_order`, a valid CSR matrix keeps its unsorted and repeated entries.
    """
    if X.format == "csr" and _is_canonical(X, X.shape, any_order):
        wrapped = from_scipy(X)
        return wrapped._replace(data=frozen(wrapped.data, dtype))
    if X.format == "csc" and _is_canonical(X, X.shape[::-1]):
        return from_scipy(X.astype(dtype, copy=False).tocsr())
    try:
        valid = _validated(X)
    except ValueError as error:
        raise ValueError(f"Input {name} is a malformed sparse matrix: {error}") from None
    # Casting first, so that repeated entries of a small integer type cannot wrap around.
    copy = valid.astype(dtype, copy=False).tocsr(copy=True)
    copy.sum_duplicates()
    return from_scipy(copy)
