"""AdaBoost as its papers give it: SAMME (Zhu, Zou, Rosset and Hastie) and R2 (Drucker)."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

Row = Sequence[float]
Model = Callable[[Row], Any]
Learner = Callable[[list[float]], Model]  # fits the training rows under the given weights

LOSSES: dict[str, Callable[[float], float]] = {
    "linear": lambda ratio: ratio,
    "square": lambda ratio: ratio**2,
    "exponential": lambda ratio: 1 - math.exp(-ratio),
}


class Round(NamedTuple):
    model: Model
    weight: float
    error: float


def normalised(weights: Sequence[float]) -> list[float]:
    total = math.fsum(weights)
    return [weight / total for weight in weights]


def samme(
    learn: Learner,
    X: Sequence[Row],
    y: Sequence[Any],
    weights: Sequence[float],
    n_rounds: int,
    learning_rate: float = 1.0,
) -> list[Round]:
    rounds: list[Round] = []
    n_classes = len(set(y))
    for _ in range(n_rounds):
        weights = normalised(weights)
        model = learn(weights)
        wrong = [model(x) != label for x, label in zip(X, y, strict=True)]
        error = math.fsum(w * miss for w, miss in zip(weights, wrong, strict=True))
        if error == 0:
            return [*rounds, Round(model, 1, 0)]
        if error >= 1 - 1 / n_classes:
            break
        alpha = learning_rate * (math.log((1 - error) / error) + math.log(n_classes - 1))
        rounds.append(Round(model, alpha, error))
        weights = [w * math.exp(alpha * miss) for w, miss in zip(weights, wrong, strict=True)]
    return rounds


def vote(rounds: Sequence[Round], x: Row) -> Any:
    votes = defaultdict[Any, float](float)
    for model, weight, _ in rounds:
        votes[model(x)] += weight
    return max(sorted(votes), key=votes.__getitem__)


def r2(
    learn: Learner,
    X: Sequence[Row],
    y: Sequence[float],
    weights: Sequence[float],
    n_rounds: int,
    learning_rate: float = 1.0,
    loss: str = "linear",
) -> list[Round]:
    """`learn` is expected to fit a sample drawn by the weights, which must be positive."""
    rounds: list[Round] = []
    for _ in range(n_rounds):
        weights = normalised(weights)
        model = learn(weights)
        errors = [abs(model(x) - target) for x, target in zip(X, y, strict=True)]
        if max(errors) == 0:
            return [*rounds, Round(model, 1, 0)]
        losses = [LOSSES[loss](own / max(errors)) for own in errors]
        error = math.fsum(w * own for w, own in zip(weights, losses, strict=True))
        if error >= 0.5:
            return rounds or [Round(model, 0, 1)]
        beta = error / (1 - error)
        rounds.append(Round(model, learning_rate * math.log(1 / beta), error))
        weights = [
            w * beta ** (learning_rate * (1 - own)) for w, own in zip(weights, losses, strict=True)
        ]
    return rounds


def weighted_median(rounds: Sequence[Round], x: Row) -> float:
    predictions = [(model(x), weight) for model, weight, _ in rounds]
    half = math.fsum(weight for _, weight in predictions) / 2
    return min(p for p, _ in predictions if math.fsum(w for q, w in predictions if q <= p) >= half)
