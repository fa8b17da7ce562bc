"""Rounds of gradient boosting: derivatives of the loss, a tree for each score, and new scores."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace
from operator import truediv
from typing import NamedTuple

import numpy as np

from fastml._engines.binning import Sample, bin_table, padded
from fastml._engines.boosting_leaves import leaf_quantiles, make_monotonic, quantile_of
from fastml._engines.matrix import frozen
from fastml._engines.memory import require_memory
from fastml._engines.tree import Tree
from fastml._ext.boosting import Grower
from fastml._kernels.boosting import SIGNATURE, derive_single, derive_softmax
from fastml._kernels.losses import LOG, POISSON, SOFTMAX, Loss
from fastml._kernels.rows import Array
from fastml._runtime.callback import c_address
from fastml._runtime.config import thread_count
from fastml._runtime.pool import checkpoint, row_blocks, run_tasks
from fastml._runtime.simd import aligned_zeros

MAX_ROWS = 2**27 - 1  # a count and a sum of curvatures share 63 bits
_MIN_CURVATURE = 1e-3  # of a leaf
_ROWS_FOR_A_THREAD = 8192  # beyond two; each thread has bins of its own to merge
_NAP_SECONDS = 1e-4
_ONE_OUTPUT = frozen([1], np.intp)


class Plan(NamedTuple):
    loss: Loss
    learning_rate: float
    max_leaves: int | None
    max_depth: int | None
    min_rows: int
    l2: float
    max_bins: int
    n_categories: Array  # for each feature; 0 for numbers
    monotonic: Array  # for each feature
    feature_share: float
    groups: Array  # (groups, features) of bool: which features may meet in one branch
    max_interacting: int  # features in one branch, where there are no groups
    seed: int


def _min_curvature(loss: Loss, sample: Sample) -> float:
    """scikit-learn's limit, scaled down where the units of the weights or of y are small."""
    unit = 1.0 if sample.weights is None else min(1.0, sample.weights.mean())
    if loss.kind == POISSON:
        unit *= min(1.0, sample.y.sum() / np.count_nonzero(sample.y))
    return _MIN_CURVATURE * unit


class Booster:
    """Boosts from given scores, of shape (rows, trees in a round), for training and held rows."""

    def __init__(
        self, plan: Plan, training: Sample, held: Sample | None, start: Callable[[Sample], Array]
    ) -> None:
        n_rows, n_features = len(training.y), training.X.shape[1]
        if n_rows > MAX_ROWS:
            raise ValueError(f"X has {n_rows} rows; the limit for gradient boosting is {MAX_ROWS}.")
        self._plan, self._training = plan, training
        self._samples = [training] if held is None else [training, held]
        self._spans = [
            slice(first, first + len(sample.y))
            for first, sample in zip((0, padded(n_rows)), self._samples, strict=False)
        ]
        table = bin_table(training, held, plan.n_categories, plan.max_bins, plan.seed)
        max_leaves = max(1, min(n_rows // plan.min_rows, plan.max_leaves or n_rows))
        max_leaves = min(max_leaves, 2 ** min(plan.max_depth or 31, 31))
        n_histograms = max_leaves if plan.max_leaves else min(max_leaves, n_rows.bit_length() + 2)
        require_memory(19 * table.n_bins * n_histograms, "The histograms for max_leaf_nodes")
        self._n_shares = 1
        if len(row_blocks(n_rows, 3 * len(table.bundles) + 10)) > 1:
            self._n_shares = min(thread_count(), max(2, n_rows // _ROWS_FOR_A_THREAD))
        self._grower = Grower(
            table, plan, _min_curvature(plan.loss, training), max_leaves, n_histograms,
            table.divided(self._n_shares),
        )  # fmt: skip
        self._n_features = n_features
        self._lay_out([start(sample) for sample in self._samples])

    def _lay_out(self, starts: list[Array]) -> None:
        """Training rows, then held ones, each padded with rows of no weight to whole vectors."""
        loss, n_outputs, length = self._plan.loss, starts[0].shape[1], padded(self._spans[-1].stop)
        require_memory(24 * n_outputs * length, "A score for each row and class")
        data, self._scores = (
            aligned_zeros((2, length), float),
            aligned_zeros((n_outputs, length), float),
        )
        self._y, weights = data
        for span, sample, scores in zip(self._spans, self._samples, starts, strict=True):
            self._y[span] = 2 * sample.y - 1 if loss.kind == LOG else sample.y
            weights[span] = 1 if sample.weights is None else sample.weights
            self._scores[:, span] = scores.T
        self._total_weights = [float(weights[span].sum()) for span in self._spans]
        sums = aligned_zeros((n_outputs, length, 2), np.int64)
        derive = derive_softmax if loss.kind == SOFTMAX else derive_single
        self._grower.set_objective(c_address(derive, SIGNATURE), loss, data, self._scores, sums)

    def scores(self, part: int) -> Array:
        """The current scores of the training rows (0) or the held ones (1)."""
        return self._scores[:, self._spans[part]].T

    def _with_helpers(self, work: Callable[[], None]) -> None:
        """Do `work` on this thread, while the pool's threads stand by for the grower's jobs."""
        leader, shares, todo = threading.get_ident(), iter(range(1, self._n_shares)), [work]

        def take_part(_: int) -> None:
            # Helpers stay until they are dismissed, so one task is always left for the leader.
            if threading.get_ident() != leader:
                share = next(shares)
                while self._grower.assist(share):
                    checkpoint()
                    time.sleep(_NAP_SECONDS)
            elif todo:
                try:
                    todo.pop()()
                finally:
                    self._grower.dismiss()

        run_tasks(take_part, range(self._n_shares))

    def _with_quantiles(self, tree: Tree, scores: Array, level: float) -> Tree:
        plan, rows = self._plan, self._grower.rows_by_leaf()
        values = leaf_quantiles(tree, rows, self._y - scores, self._training.weights, level)
        if plan.monotonic.any():
            make_monotonic(tree, values, plan.monotonic)
        return replace(tree, leaf_value=plan.learning_rate * values[:, None])

    def _grow_round(self, trees: list[Tree], level: float | None) -> None:
        plan, grower = self._plan, self._grower
        for k in range(len(self._scores)):
            grower.plant(k, plan.seed << 32 | len(trees))
            while grower.grow():
                checkpoint()
            tree = Tree.grown(self._n_features, _ONE_OUTPUT, grower.export(plan.learning_rate))
            if level is not None:
                tree = self._with_quantiles(tree, self._scores[k], level)
            grower.add_outputs(tree.leaf_value)
            trees.append(tree)

    def run(
        self, trees: list[Tree], n_rounds: int, with_losses: bool,
        stops: Callable[[list[float]], bool],
    ) -> None:  # fmt: skip
        """Append up to `n_rounds` rounds to `trees`. Before the first and after each, `stops` gets
        the mean loss of the training rows and of any held ones; or none, unless `with_losses`."""

        def boost() -> None:
            level = quantile_of(self._plan.loss)
            for done in range(n_rounds + 1):
                finite, losses = self._grower.derive(with_losses)
                if not finite:
                    raise ValueError(
                        f"The gradients overflowed after {len(trees)} trees. Lower learning_rate, "
                        "raise l2_regularization, or scale y and sample_weight down."
                    )
                if stops(list(map(truediv, losses, self._total_weights))) or done == n_rounds:
                    return
                self._grow_round(trees, level)

        self._with_helpers(boost)
