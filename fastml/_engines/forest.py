"""Bootstrap samples, many trees on one encoding of X, and out-of-bag predictions."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fastml._engines.tree import Tree
from fastml._engines.tree_growth import Grower
from fastml._engines.tree_predictor import Predictor
from fastml._ext import resampling
from fastml._kernels.rows import Array, Matrix
from fastml._runtime.config import thread_count
from fastml._runtime.pool import run_tasks
from fastml._runtime.progress import Progress


def cumulative_shares(weights: Array) -> Array:
    """Running sums that end at exactly 1, as `resampling.rows_at` needs them."""
    running = np.cumsum(weights / weights.max())
    return running / running[-1]


class Bootstrap(NamedTuple):
    n_rows: int
    n_draws: int
    cumulative: Array | None  # None draws all rows alike

    def rows(self, seed: int) -> Array:
        shares = self.cumulative
        if shares is not None:  # this is fitted state, which may come from a file
            shares = np.ascontiguousarray(shares, np.float64)
            if shares.shape != (self.n_rows,) or shares[-1] != 1 or not shares.min() >= 0:
                raise ValueError("The stored bootstrap weights are not cumulative shares.")
        # Seeds of trees are below 2**32, so draws never share their stream.
        draws = resampling.fractions(seed + 2**32, self.n_draws)
        return resampling.rows_at(draws, shares, self.n_rows)

    def counts(self, seed: int) -> Array:
        return resampling.count_rows(self.rows(seed), self.n_rows)


def grow_forest(
    new_grower: Callable[[bool], Grower],
    weights_for: Callable[[int], Array],
    seeds: Sequence[int],
    report: Callable[[int], None] | None = None,
) -> list[Tree]:
    """A tree for each seed. `new_grower` is told whether to spread each tree over the pool."""
    idle: list[Grower] = []
    shared = len(seeds) < thread_count()

    def grow(index: int) -> Tree:
        if report:
            report(index)
        try:
            grower = idle.pop()
        except IndexError:
            grower = new_grower(shared)
        tree = grower.grow(weights_for(seeds[index]), seeds[index])
        idle.append(grower)
        progress.advance()
        return tree

    with Progress("Growing a forest", len(seeds), "tree") as progress:
        return run_tasks(grow, range(len(seeds)))


def out_of_bag(
    predictor: Predictor, X: Matrix, bootstrap: Bootstrap, seeds: Sequence[int]
) -> tuple[Array, Array]:
    """Each row's mean over the trees that did not draw it, and their number."""
    sums, votes = np.zeros((X.shape[0], predictor.width)), np.zeros(X.shape[0], int)
    for index, seed in enumerate(seeds):
        unseen = bootstrap.counts(seed) == 0
        predictor.add(X, sums, index, index + 1, np.flatnonzero(unseen).astype(np.int32))
        votes += unseen
    return sums / np.maximum(votes, 1)[:, None], votes
