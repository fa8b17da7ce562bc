"""Sparse results, in the SciPy class that scikit-learn's `sparse_interface` setting asks for."""

from typing import Any

import scipy.sparse as sp
from sklearn import get_config


def csr_result(*args: Any) -> Any:
    matrix = sp.csr_array if get_config()["sparse_interface"] == "sparray" else sp.csr_matrix
    return matrix(*args)
