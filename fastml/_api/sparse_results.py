"""Sparse results, in the SciPy class that scikit-learn's `sparse_interface` setting asks for."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import get_config

from fastml._kernels.rows import Array, Csr, Matrix
from fastml._runtime.pool import map_blocks


def csr_result(*args: Any) -> Any:
    matrix = sp.csr_array if get_config()["sparse_interface"] == "sparray" else sp.csr_matrix
    return matrix(*args)


def with_values(given: Any, X: Matrix, stored: Array) -> Any:
    """The checked X with new stored values; if sparse, in the class of `given` or as configured."""
    if not isinstance(X, Csr):
        return stored
    indices = np.empty_like(X.indices)
    map_blocks(lambda a, b: np.copyto(indices[a:b], X.indices[a:b]), len(indices), 0.5)
    arrays = stored, indices, X.indptr.astype(np.int32 if len(stored) < 2**31 else np.int64)
    if given is None:
        return csr_result(arrays, X.shape)
    return (sp.csr_array if isinstance(given, sp.sparray) else sp.csr_matrix)(arrays, X.shape)
