"""What happens between rounds of boosting: scores, early stopping and reports."""

import copy
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import _safe_indexing, resample

from fastml._engines.binning import Sample
from fastml._engines.boosting import Booster
from fastml._engines.tree import Tree
from fastml._runtime.progress import Progress

_SCORED_TRAINING_ROWS = 10_000
_SMALL_LOSS = 0.01


def hold_out(model: Any, sample: Sample, seed: int) -> tuple[Sample, Sample]:
    """scikit-learn's split for the seed, with the rows of each part left in their order."""
    from sklearn.model_selection import ShuffleSplit, StratifiedShuffleSplit

    splitter = StratifiedShuffleSplit if is_classifier(model) else ShuffleSplit
    splits = splitter(1, test_size=model.validation_fraction, random_state=seed)
    kept, held = next(splits.split(sample.y, sample.y))
    return sample.take(np.sort(kept)), sample.take(np.sort(held))


class Scorer:
    """Calls the user's scorer on rows as the user gave them, and spares it walking the trees."""

    def __init__(self, model: Any, X: Any, sample: Sample, part: int, seed: int) -> None:
        from fastml.metrics._scorers import get_scorer

        self._model, self._scorer, self._part = model, get_scorer(model.scoring, model), part
        self._chosen = np.arange(len(sample.y))
        if part == 0 and len(sample.y) > _SCORED_TRAINING_ROWS:
            self._chosen = resample(
                self._chosen, n_samples=_SCORED_TRAINING_ROWS, replace=False, random_state=seed,
                stratify=sample.y if is_classifier(model) else None,
            )  # fmt: skip
        _, rows, y, weights = sample.take(self._chosen)
        self._X = _safe_indexing(X if hasattr(X, "columns") else np.asanyarray(X), rows)
        self._y = model.classes_[y] if is_classifier(model) else y
        self._options = {} if weights is None else {"sample_weight": weights}

    def __call__(self, booster: Booster, trees: list[Tree]) -> float:
        so_far, known = copy.copy(self._model), booster.scores(self._part)[self._chosen]
        so_far._keep_trees(trees)
        so_far._scores = lambda X: known.copy() if X is self._X else type(so_far)._scores(so_far, X)
        return float(self._scorer(so_far, self._X, self._y, **self._options))


class Watch:
    """The `stops` of `Booster.run`. `histories` has the training scores, then the held ones."""

    def __init__(
        self, model: Any, booster: Booster, trees: list[Tree], scorers: list[Scorer],
        histories: list[list[float]], progress: Progress,
    ) -> None:  # fmt: skip
        self._model, self._booster, self._trees, self._scorers = model, booster, trees, scorers
        self._histories, self._progress, self._started = histories, progress, False

    def __call__(self, losses: list[float]) -> bool:
        started, self._started = self._started, True
        scores = [scorer(self._booster, self._trees) for scorer in self._scorers]
        scores = scores or [-loss for loss in losses]
        for history, score in zip(self._histories, scores, strict=False):
            if started or not history:
                history.append(score)
        if not started:
            return False
        figures = dict(zip(("train", "validation"), scores, strict=False))
        self._progress.advance(**figures)
        if self._model.verbose >= 2:
            self._report(figures)
        return bool(scores) and self._has_stalled(self._histories[len(scores) - 1])

    def _has_stalled(self, history: list[float]) -> bool:
        patience = self._model.n_iter_no_change
        if len(history) <= patience:
            return False
        if not (self._scorers or 1e-300 < abs(history[-1]) < np.inf):
            return self._trees[-1].n_leaves == 1  # the loss is beyond float64, or truly 0
        # A loss is in the units of y, and a tiny y must not look like a finished fit.
        unit = 1 if self._scorers else min(1, abs(history[0]) / _SMALL_LOSS)
        bar = history[-patience - 1] + self._model.tol * unit
        return not any(score > bar for score in history[-patience:])

    def _report(self, figures: dict[str, float]) -> None:
        size = self._model.n_trees_per_iteration_
        leaves = sum(tree.n_leaves for tree in self._trees[-size:])
        shown = "".join(f", {name} score {score:.5f}" for name, score in figures.items())
        print(f"[{len(self._trees) // size}/{self._model.max_iter}] {leaves} leaves{shown}")
