"""Model selection by the book: every candidate is fitted from nothing on every fold."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import product
from statistics import fmean
from typing import Any

Rows = Sequence[int]


def grid(space: dict[str, Sequence[Any]]) -> list[dict[str, Any]]:
    """Every combination of values; the last name in the alphabet changes fastest."""
    names = sorted(space)
    return [dict(zip(names, values, strict=True)) for values in product(*map(space.get, names))]  # type: ignore[arg-type]


def search(
    make: Callable[..., Any], settings: Sequence[dict[str, Any]], X: Any, y: Any,
    splits: Sequence[tuple[Rows, Rows]], score: Callable[[Any, Any, Any], float],
) -> tuple[list[list[float]], int]:  # fmt: skip
    """Scores by candidate and fold, and the first candidate with the best mean."""
    scores = [
        [score(make(**setting).fit(X[train], y[train]), X[test], y[test]) for train, test in splits]
        for setting in settings
    ]
    means = list(map(fmean, scores))
    return scores, means.index(max(means))


def decompose(
    predictions: Sequence[Sequence[Any]], y: Sequence[Any], optimal: Sequence[Any], squared: bool
) -> tuple[float, float, float, float]:
    """Domingos's loss, bias, variance and noise, from each round's predictions."""

    def loss(a: Any, b: Any) -> float:
        return float((a - b) ** 2 if squared else a != b)

    parts = []
    for guesses, seen, best in zip(zip(*predictions, strict=True), y, optimal, strict=True):
        main = fmean(guesses) if squared else Counter(sorted(guesses)).most_common(1)[0][0]
        expected = fmean(loss(guess, seen) for guess in guesses)
        variance = fmean(loss(guess, main) for guess in guesses)
        parts.append((expected, loss(main, best), variance, loss(seen, best)))
    expected, bias, variance, noise = map(fmean, zip(*parts, strict=True))
    return expected, bias, variance, noise
