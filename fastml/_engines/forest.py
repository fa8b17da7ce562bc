"""Bootstrap samples, many trees on one encoding of X, and out-of-bag predictions."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fastml._engines.matrix import frozen
from fastml._engines.tree import Tree
from fastml._engines.tree_growth import Grower
from fastml._engines.tree_predictor import Predictor
from fastml._ext import resampling
from fastml._kernels.rows import Array, Matrix
from fastml._runtime.config import thread_count
from fastml._runtime.pool import run_tasks
from fastml._runtime.progress import Progress

_OWN_STREAM = 2**32  # above every tree's seed, so that draws and splits never share numbers


def cumulative_shares(weights: Array) -> Array:
    """Running sums that end at exactly 1, as `resampling.rows_at` needs them."""
    running = np.cumsum(weights / weights.max())
    return running / running[-1]


def _are_shares(shares: Array, n_rows: int) -> bool:
    return shares.shape == (n_rows,) and bool(0 <= shares.min() <= shares.max() == shares[-1] == 1)


class Bootstrap(NamedTuple):
    n_rows: int
    n_draws: int
    cumulative: Array | None  # None draws all rows alike

    def rows(self, seed: int) -> Array:
        # This is fitted state, which may come from a file.
        shares = None if self.cumulative is None else frozen(self.cumulative, np.float64)
        if self.n_rows < 1 or not (shares is None or _are_shares(shares, self.n_rows)):
            raise ValueError("The model's record of its bootstrap samples is not valid.")
        draws = resampling.fractions(seed + _OWN_STREAM, self.n_draws)
        return resampling.rows_at(draws, shares, self.n_rows)

    def counts(self, seed: int) -> Array:
        if self.cumulative is None and self.n_rows > 0:
            return resampling.even_counts(seed + _OWN_STREAM, self.n_draws, self.n_rows)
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
    finite = not predictor.add(X, sums, last=0)
    for index, seed in enumerate(seeds):
        unseen = bootstrap.counts(seed) == 0
        predictor.add(X, sums, index, index + 1, np.flatnonzero(unseen).astype(np.int32), finite)
        votes += unseen
    return sums / np.maximum(votes, 1)[:, None], votes
