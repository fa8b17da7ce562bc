"""TF-IDF over blocks of documents."""

import operator
from functools import partial

import numpy as np

from fastml._engines.matrix import row_length
from fastml._kernels.rows import Array, Csr, Matrix
from fastml._kernels.tfidf import count_documents, weigh_terms
from fastml._kernels.unit_rows import NORMS
from fastml._runtime.pool import map_blocks, reduce_blocks

_SUBLINEAR = np.append(0, 1 + np.log(np.arange(1, 256)))


def document_frequencies(X: Matrix) -> tuple[Array, bool]:
    """The rows that hold each term, and whether X is finite."""

    def count(start: int, stop: int) -> Array:
        counts = np.zeros(X.shape[1] + 1, np.int32)
        counts[-1] = not count_documents(X, counts, start, stop)
        return counts

    cost = 3 + row_length(X) * (1 if isinstance(X, Csr) else 0.3)
    # Each block pays for a whole vocabulary, so blocks are kept long beside it.
    counts = reduce_blocks(count, operator.iadd, X.shape[0], cost, 1 + int(4 * X.shape[1] / cost))
    return counts[:-1], not counts[-1]


def weighted_terms(X: Csr, idf: Array, sublinear: bool, norm: str | None) -> Array:
    """New stored values. With `sublinear`, none may be negative."""
    out, table = np.empty_like(X.data), _SUBLINEAR if sublinear else _SUBLINEAR[:0]
    work = partial(weigh_terms, X, idf, table, NORMS[norm] if norm else -1, out)
    map_blocks(work, X.shape[0], 20 + 2 * row_length(X))
    return out
