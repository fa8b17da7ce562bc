"""Rows scaled to length one, on which cosine distance is half the squared Euclidean distance."""

import numpy as np
from numpy.typing import DTypeLike

from fastml._engines.matrix import frozen, row_length
from fastml._kernels.rows import Array, Csr, Matrix, values
from fastml._kernels.unit_rows import scale_to_unit
from fastml._runtime.pool import map_blocks


def unit_rows(X: Matrix, dtype: DTypeLike | None = None) -> tuple[Matrix, Array]:
    """A scaled copy of X, and the rows' former lengths. A zero row stays zero."""
    out, lengths = np.empty_like(values(X), dtype), np.empty(X.shape[0])
    map_blocks(lambda a, b: scale_to_unit(X, out, lengths, a, b), len(lengths), 10 + row_length(X))
    return X._replace(data=frozen(out)) if isinstance(X, Csr) else frozen(out), lengths
