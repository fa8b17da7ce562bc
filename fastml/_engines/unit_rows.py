"""Rows scaled to length one, on which cosine distance is half the squared Euclidean distance."""

from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from fastml._engines.matrix import frozen, row_length, row_major
from fastml._kernels.rows import Array, Csr, Matrix, values
from fastml._kernels.unit_rows import NORMS, scale_columns_to_unit, scale_to_unit
from fastml._runtime.pool import map_blocks


def unit_values(X: Matrix, norm: str = "l2", out: Array | None = None) -> tuple[Array, Array]:
    """New stored values for X, and the rows' former lengths. A zero row stays zero."""
    out = np.empty_like(values(X)) if out is None else out
    lengths, code, cost = np.empty(X.shape[0]), NORMS[norm], 10 + row_length(X)
    if not isinstance(X, Csr) and not X.flags.c_contiguous:
        by_column = partial(scale_columns_to_unit, X.T, code, out.T, lengths)
        if all(map_blocks(by_column, len(lengths), cost)):
            return out, lengths
        return unit_values(row_major(X, X.dtype), norm)
    map_blocks(partial(scale_to_unit, X, code, out, lengths), len(lengths), cost)
    return out, lengths


def _with_values(X: Matrix, stored: Array) -> Matrix:
    return X._replace(data=frozen(stored)) if isinstance(X, Csr) else frozen(stored)


def unit_rows(X: Matrix, dtype: DTypeLike | None = None) -> tuple[Matrix, Array]:
    """A scaled, read-only copy of X, in `dtype` if given, and the rows' former lengths."""
    out = None
    if dtype is not None and X.dtype != dtype:
        X = _with_values(X, out := values(X).astype(dtype, order="C"))
    out, lengths = unit_values(X, out=out)
    return _with_values(X, out), lengths
