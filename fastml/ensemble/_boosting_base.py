"""What the two gradient boosting models share."""

import time
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from fastml._api import params
from fastml._api.base import Estimator, fits
from fastml._api.categories import CATEGORICAL_FEATURES, check_table
from fastml._api.inputs import check_weights
from fastml._api.seeds import as_random_state
from fastml._engines.binning import Sample
from fastml._engines.boosting import Booster
from fastml._engines.boosting_leaves import baseline
from fastml._engines.tree import Tree
from fastml._engines.tree_predictor import Predictor
from fastml._kernels.losses import Loss
from fastml._kernels.rows import Array
from fastml._runtime.progress import Progress
from fastml.ensemble._boosting_plan import make_plan
from fastml.ensemble._boosting_watch import Scorer, Watch, hold_out
from fastml.tree._model import checked_trees, read_rows
from fastml.tree._training import FRACTION

_AUTO_STOPPING_ROWS = 10_000


def _weighted(X: Array, y: Array, weights: Array | None) -> Sample:
    sample = Sample(X, None, y, weights)
    return sample if weights is None or weights.all() else sample.take(np.flatnonzero(weights))


class BaseHistGradientBoosting(Estimator):
    _rules = {  # noqa: RUF012
        "learning_rate": params.POSITIVE,
        "max_iter": params.integer(1),
        "max_leaf_nodes": params.NONE | params.integer(2),
        "max_depth": params.NONE | params.integer(1),
        "min_samples_leaf": params.integer(1),
        "l2_regularization": params.real(0),
        "max_features": FRACTION,
        "max_bins": params.integer(2, 255),
        "categorical_features": CATEGORICAL_FEATURES,
        "monotonic_cst": params.NONE | params.ARRAY_LIKE | params.instance_of(dict),
        "interaction_cst": params.NONE
        | params.one_of("pairwise", "no_interactions")
        | params.instance_of(list, tuple),
        "warm_start": params.BOOLEAN,
        "early_stopping": params.one_of("auto") | params.BOOLEAN,
        "scoring": params.NONE | params.instance_of(str) | params.CALLABLE,
        "validation_fraction": params.NONE | params.real(0, 1, "()") | params.integer(1),
        "n_iter_no_change": params.integer(1),
        "tol": params.real(0),
        "verbose": params.VERBOSE,
        "random_state": params.RANDOM_STATE,
    }

    max_iter: int
    max_bins: int
    categorical_features: Any
    warm_start: bool
    early_stopping: Any
    scoring: Any
    validation_fraction: Any
    verbose: int
    random_state: Any
    n_features_in_: int
    n_trees_per_iteration_: int
    trees_: tuple[Tree, ...]
    train_score_: Array
    validation_score_: Array
    _seed: int

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _read_targets(self, y: Any, n_rows: int, reset: bool, name: str) -> Array:
        """Checked targets or class codes. With `reset`, sets `n_trees_per_iteration_`."""
        raise NotImplementedError

    def _choose_loss(self, training: Sample, warm: bool) -> Loss:
        raise NotImplementedError

    def _training_weights(self, y: Array, weights: Array | None) -> Array | None:
        return weights

    def _read(
        self, X: Any, y: Any, weights: Any, reset: bool, suffix: str = ""
    ) -> tuple[Array, Array, Array | None]:
        X = check_table(
            self, X, reset=reset, wanted=self.categorical_features, max_categories=self.max_bins,
            name=f"X{suffix}", sparse=False, finite=False, keep_fortran=True, lazy=True,
        )  # fmt: skip
        y = self._read_targets(y, X.shape[0], reset, f"y{suffix}")
        if weights is not None:
            weights = check_weights(weights, X.shape[0], f"sample_weight{suffix}")
        return X, y, weights

    def _validation(self, X_val: Any, y_val: Any, sample_weight_val: Any) -> Sample | None:
        if X_val is None and y_val is None and sample_weight_val is None:
            return None
        if X_val is None or y_val is None or not self.early_stopping:
            raise ValueError(
                "X_val and y_val must be passed together, with early_stopping True or 'auto'."
            )
        return _weighted(*self._read(X_val, y_val, sample_weight_val, False, "_val"))

    def _starting_scores(self, sample: Sample, warm: bool) -> Array:
        if not warm:
            return np.broadcast_to(self.baseline_, (len(sample.y), len(self.baseline_)))
        scores = self._sums(sample.X)
        return scores if sample.rows is None else scores[sample.rows]

    def _keep_trees(self, trees: list[Tree]) -> None:
        self.trees_ = tuple(trees)
        self.n_iter_ = len(trees) // self.n_trees_per_iteration_

    @fits
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, X_val: Any = None, y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:  # fmt: skip
        """Boost on an array or a frame. `X_val` and `y_val` take the place of the rows that early
        stopping would hold out."""
        started, warm = time.perf_counter(), self.warm_start and "trees_" in vars(self)
        if warm and self.max_iter < self.n_iter_:
            raise ValueError(
                f"max_iter={self.max_iter} is below n_iter_={self.n_iter_} of the warm start."
            )
        matrix, targets, weights = self._read(X, y, sample_weight, reset=not warm)
        training = _weighted(matrix, targets, self._training_weights(targets, weights))
        held = self._validation(X_val, y_val, sample_weight_val)
        if not warm:
            self._seed = int(as_random_state(self.random_state).randint(2**32 - 1, dtype="u8"))
        self.do_early_stopping_ = bool(self.early_stopping)
        if self.early_stopping == "auto":
            self.do_early_stopping_ = held is not None or len(training.y) > _AUTO_STOPPING_ROWS
        if self.do_early_stopping_ and held is None and self.validation_fraction is not None:
            (training, held), X_val = hold_out(self, training, self._seed), X

        loss, size = self._choose_loss(training, warm), self.n_trees_per_iteration_
        plan = make_plan(self, loss, size, self._seed)
        if not warm:
            self.baseline_ = baseline(loss, training, size)
            self.train_score_ = self.validation_score_ = np.empty(0)
            self._keep_trees([])
        booster = Booster(plan, training, held, lambda rows: self._starting_scores(rows, warm))
        by_loss, scorers = self.do_early_stopping_ and self.scoring == "loss", []
        if self.do_early_stopping_ and not by_loss:
            scorers.append(Scorer(self, X, training, 0, self._seed))
            if held is not None:
                scorers.append(Scorer(self, X_val, held, 1, self._seed))
        trees, n_rounds = list(self.trees_), self.max_iter - self.n_iter_
        histories = [self.train_score_.tolist(), self.validation_score_.tolist()]
        with Progress(type(self).__name__, n_rounds) as progress:
            watch = Watch(self, booster, trees, scorers, histories, progress)
            booster.run(trees, n_rounds, by_loss, watch)
        self._keep_trees(trees)
        self.train_score_, self.validation_score_ = map(np.array, histories)
        if self.verbose:
            leaves, seconds = sum(tree.n_leaves for tree in trees), time.perf_counter() - started
            print(f"Fitted {len(trees)} trees with {leaves} leaves in {seconds:.3f} s.")
        return self

    def _predictor(self) -> Predictor:
        trees, size = tuple(self.trees_), self.n_trees_per_iteration_

        def build() -> Predictor:
            return Predictor(checked_trees(trees), columns=[k % size for k in range(len(trees))])

        return self._derived("scores", (trees, size), build)

    def _baselines(self, n_rows: int) -> Array:
        scores = np.empty((n_rows, self.n_trees_per_iteration_))
        scores[:] = self.baseline_
        return scores

    def _sums(self, rows: Array) -> Array:
        scores = self._baselines(len(rows))
        if self.trees_:
            self._predictor().add(rows, scores)
        return scores

    def _scores(self, X: Any) -> Array:
        """Of shape (rows, trees in a round)."""
        return self._sums(read_rows(self, X, sparse=False))

    def _staged_scores(self, X: Any) -> Iterator[Array]:
        rows, size = read_rows(self, X, sparse=False), self.n_trees_per_iteration_
        scores = self._baselines(len(rows))
        for first in range(0, len(self.trees_), size):
            self._predictor().add(rows, scores, first, first + size)
            yield scores.copy()

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the gain of all splits."""
        self._require_fitted()
        gains, unit = np.zeros(self.n_features_in_), self.trees_[0].value_unit()
        for tree in self.trees_:
            gains += tree.gains(unit) * tree.leaf_weight.sum()
        return gains / gains.sum() if gains.any() else gains
