"""What the transformers share."""

from typing import Any

import scipy.sparse as sp
from sklearn import get_config
from sklearn.base import TransformerMixin

from fastml._api.base import Estimator
from fastml._kernels.rows import Array, Csr, Matrix


def sparse_result(given: Any, arrays: tuple[Array, ...], shape: tuple[int, int]) -> Any:
    """CSR on fresh arrays: a SciPy array or matrix like `given`, or as configured for None."""
    as_array = (
        get_config()["sparse_interface"] == "sparray"
        if given is None
        else isinstance(given, sp.sparray)
    )
    return (sp.csr_array if as_array else sp.csr_matrix)(arrays, shape)


def with_values(given: Any, X: Matrix, stored: Array) -> Any:
    """The checked form X of the caller's `given`, with new stored values."""
    if not isinstance(X, Csr):
        return stored
    indptr = X.indptr.astype(X.indices.dtype if len(stored) < 2**31 else X.indptr.dtype)
    return sparse_result(given, (stored, X.indices.copy(), indptr), X.shape)


class Transformer(TransformerMixin, Estimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
