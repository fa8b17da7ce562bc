"""A fitted SVM's coefficients: from kernel values to decisions, and from decisions to votes."""

from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastml._kernels.rows import Array, Csr, Matrix


class Expansion:
    """Coefficients of support vectors in LIBSVM's layout, for one machine or for one-vs-one.

    With one row of coefficients there is one decision. With more, `counts` divides the support
    vectors into classes, and there is one decision for each pair of them.
    """

    def __init__(self, coefficients: Array, counts: Array, intercepts: Array) -> None:
        self.coefficients, self.intercepts = coefficients, intercepts
        self.n_classes = len(coefficients) + 1
        self.first, self.second = np.triu_indices(self.n_classes, 1)
        ends = np.cumsum(counts).tolist()
        self.spans = [slice(*span) for span in pairwise([0, *ends])]

    def combine(self, values: Array, weights: Array) -> Array:
        """``values @ weights`` for each pair of classes; `weights` is like ``coefficients.T``."""
        if self.n_classes == 2:
            return (values @ weights).astype(np.float64, copy=False)
        parts = np.empty((len(values), self.n_classes, self.n_classes - 1), values.dtype)
        for group, span in enumerate(self.spans):
            np.matmul(values[:, span], weights[span], out=parts[:, group])
        return np.add(
            parts[:, self.first, self.second - 1], parts[:, self.second, self.first], dtype=float
        )

    def as_matrix(self) -> Any:
        """The coefficients as a sparse matrix with one row for each decision."""
        if self.n_classes == 2:
            return sp.csr_array(self.coefficients)
        pair = np.zeros((self.n_classes, self.n_classes - 1), np.intp)
        pair[self.first, self.second - 1] = pair[self.second, self.first] = range(len(self.first))
        owner = np.repeat(range(self.n_classes), [span.stop - span.start for span in self.spans])
        other, vector = np.nonzero(self.coefficients)
        entries = self.coefficients[other, vector], (pair[owner[vector], other], vector)
        return sp.csr_array(entries, (len(self.first), len(owner)))

    def tally(self, for_first: Array, for_second: Array) -> Array:
        """For each row and class, the sum of what its pairs award it."""
        size = len(for_first) * self.n_classes
        starts = np.arange(0, size, self.n_classes)[:, None]
        sums = np.bincount((starts + self.first).ravel(), for_first.ravel(), size)
        sums += np.bincount((starts + self.second).ravel(), for_second.ravel(), size)
        return sums.reshape(-1, self.n_classes)

    def winners(self, decisions: Array) -> Array:
        """The class with the most votes; of equals, the first."""
        wins = decisions > 0
        if self.n_classes == 2:
            return (~wins[:, 0]).astype(np.intp)
        return self.tally(wins, ~wins).argmax(axis=1)

    def sure_winners(self, decisions: Array, margins: Array) -> Array:
        """`winners`, but -1 where errors as large as `margins` could change the winner."""
        winners = self.winners(decisions)
        close = np.flatnonzero(~(np.abs(decisions) > margins).all(axis=1))
        if len(close):
            won, lost = decisions[close] > margins, decisions[close] < -margins
            seniority = np.arange(self.n_classes) / self.n_classes
            least, most = self.tally(won, lost) - seniority, self.tally(~lost, ~won) - seniority
            leaders = np.arange(len(close)), winners[close]
            most[leaders] = -np.inf
            winners[close[least[leaders] <= most.max(axis=1)]] = -1
        return winners

    def one_vs_rest(self, decisions: Array) -> Array:
        """Votes, plus summed decisions squeezed into (-1/3, 1/3) to break ties."""
        confidence = self.tally(decisions, -decisions)
        votes = self.tally(decisions >= 0, decisions < 0)
        return votes + confidence / (3 * (np.abs(confidence) + 1))

    def duels(self, group: int) -> tuple[Array, Array, Array]:
        """A class's pairs, its opponent in each, and the signs of decisions in its favour."""
        pairs = np.flatnonzero((self.first == group) | (self.second == group))
        leads = self.first[pairs] == group
        return pairs, np.where(leads, self.second[pairs], self.first[pairs]), 2 * leads - 1

    def primal_weights(self, vectors: Matrix, balanced: bool) -> Any:
        """The weights of linear machines, one row each; sparse if `vectors` is.

        `balanced` coefficients sum to zero in each machine, so an offset may be removed first.
        """
        if not isinstance(vectors, Csr):
            return self.as_matrix() @ (vectors - vectors[:1].astype(np.float64) * balanced)
        # SciPy's product takes memory for every column, so the empty ones are left out.
        used, first, indices, counts = np.unique(vectors.indices, True, True, True)
        offsets = np.where(balanced & (counts == vectors.shape[0]), vectors.data[first], 0)
        arrays = vectors.data.astype(np.float64) - offsets[indices], indices, vectors.indptr
        weights = self.as_matrix() @ sp.csr_array(arrays, (vectors.shape[0], len(used)))
        weights.sort_indices()
        arrays = weights.data, used[weights.indices], weights.indptr
        return sp.csr_array(arrays, (weights.shape[0], vectors.shape[1]))
