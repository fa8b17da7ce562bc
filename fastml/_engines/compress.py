"""Any matrix as CSR, for the engines that read counts."""

from functools import partial

import numpy as np

from fastml._engines.matrix import frozen
from fastml._kernels.compress import count_stored, gather_stored
from fastml._kernels.rows import Csr, Matrix
from fastml._runtime.pool import map_blocks


def compressed(X: Matrix) -> Csr:
    if isinstance(X, Csr):
        return X
    (n_rows, d), indptr = X.shape, np.zeros(len(X) + 1, np.int64)
    map_blocks(partial(count_stored, X, indptr[1:]), n_rows, 3 + d / 3)
    indptr.cumsum(out=indptr)
    data, indices = np.empty(indptr[-1], X.dtype), np.empty(indptr[-1], np.int32)
    map_blocks(partial(gather_stored, X, indptr, data, indices), n_rows, 5 + d)
    return Csr(frozen(data), frozen(indices), frozen(indptr), (n_rows, d))
