"""The rounds of SAMME (Zhu, Zou, Rosset and Hastie) and AdaBoost.R2 (Drucker), for any learner."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastml._engines.forest import cumulative_shares
from fastml._engines.matrix import frozen
from fastml._ext import resampling
from fastml._kernels.rows import Array
from fastml._runtime.progress import Progress

LOSS_POWERS = {"linear": 1, "square": 2, "exponential": 0}


class Rounds(NamedTuple):
    learners: list[Any]
    weights: Array  # 0 for rounds not played
    errors: Array  # 1 for rounds not played

    def record(self, learner: Any, weight: float, error: float) -> None:
        self.weights[len(self.learners)], self.errors[len(self.learners)] = weight, error
        self.learners.append(learner)


def _first_weights(given: Array) -> Array:
    weights = given / given.max()
    weights /= weights.sum()
    return np.where(given > 0, weights.clip(np.finfo(float).eps), 0)


def samme(
    learn: Callable[[Array], tuple[Any, Array]],
    given: Array,
    n_classes: int,
    n_rounds: int,
    learning_rate: float,
) -> Rounds:
    """`learn` takes row weights, and returns a classifier and which rows it gets wrong."""
    rounds, weights = Rounds([], np.zeros(n_rounds), np.ones(n_rounds)), _first_weights(given)
    with Progress("AdaBoost", n_rounds, "round") as progress:
        for _ in range(n_rounds):
            learner, mistakes = learn(weights)
            mistakes = frozen(mistakes, bool).reshape(len(weights))
            hit, missed = resampling.weigh_mistakes(weights, mistakes)
            error = missed / (hit + missed)
            if error <= 0:
                rounds.record(learner, 1, 0)
                break
            if error >= 1 - 1 / n_classes:
                break
            alpha = learning_rate * (math.log(hit / missed) + math.log(n_classes - 1))
            if alpha <= 0:  # as good as chance, but for rounding
                break
            rounds.record(learner, alpha, error)
            resampling.boost_mistakes(weights, given, mistakes, hit, missed, alpha)
            progress.advance(error=error)
    return rounds


def r2(
    learn: Callable[[Callable[[], Array]], tuple[Any, Array]],
    given: Array,
    random: np.random.RandomState,
    loss: str,
    n_rounds: int,
    learning_rate: float,
) -> Rounds:
    """`learn` takes a function that draws rows, and returns a regressor and all its residuals."""
    rounds, weights = Rounds([], np.zeros(n_rounds), np.ones(n_rounds)), _first_weights(given)
    n_draws = np.count_nonzero(given)

    def draw() -> Array:
        fractions = random.random_sample(n_draws)
        return resampling.rows_at(fractions, cumulative_shares(weights), len(weights))

    with Progress("AdaBoost", n_rounds, "round") as progress:
        for _ in range(n_rounds):
            learner, residuals = learn(draw)
            losses = np.array(residuals, np.float64).reshape(len(weights))
            error = resampling.relative_losses(weights, losses, LOSS_POWERS[loss])
            if math.isnan(error):
                raise ValueError("The estimator predicted NaN or infinity for a training row.")
            if error <= 0:
                rounds.record(learner, 1, 0)
                break
            if error >= 0.5:
                if not rounds.learners:
                    rounds.record(learner, 0, 1)
                break
            alpha = learning_rate * math.log((1 - error) / error)
            rounds.record(learner, alpha, error)
            resampling.boost_losses(weights, given, losses, alpha)
            progress.advance(error=error)
    return rounds


def weighted_medians(predictions: Array, weights: Array) -> Array:
    """For each row, the lowest prediction with at least half of the weight at or below it."""
    order = np.argsort(predictions, axis=1)
    running = weights[order].cumsum(axis=1)
    rows, middle = np.arange(len(order)), np.argmax(running >= running[:, -1:] / 2, axis=1)
    medians: Array = predictions[rows, order[rows, middle]]
    return medians
