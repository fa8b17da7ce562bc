"""TF-IDF over blocks of documents."""

import numpy as np

from fastml._engines.matrix import row_length
from fastml._kernels.rows import Array, Csr
from fastml._kernels.tfidf import count_documents, weigh_terms
from fastml._runtime.pool import map_blocks, reduce_blocks


def document_frequencies(X: Csr) -> Array:
    def count(start: int, stop: int) -> Array:
        counts = np.zeros(X.shape[1], np.int32)
        count_documents(X, counts, start, stop)
        return counts

    # Each block pays for a whole vocabulary, so blocks are kept long beside it.
    step = 1 + int(4 * X.shape[1] / (1 + row_length(X)))
    return reduce_blocks(count, np.add, X.shape[0], row_length(X), step)


def weighted_terms(X: Csr, idf: Array, sublinear: bool, norm: int) -> Array:
    out = np.empty_like(X.data)
    map_blocks(
        lambda start, stop: weigh_terms(X, idf, sublinear, norm, out, start, stop),
        X.shape[0],
        row_cost=20 + 3 * row_length(X),
    )
    return out
