"""Decision rules for one posterior, as their definitions read."""

import math
from collections.abc import Sequence

Numbers = Sequence[float]


def _normalised(weights: Numbers) -> list[float]:
    return [weight / sum(weights) for weight in weights]


def minimum_loss(posterior: Numbers, loss: Sequence[Numbers]) -> int:
    """``loss[truth][decision]``."""

    def risk(decision: int) -> float:
        return sum(p * row[decision] for p, row in zip(posterior, loss, strict=True))

    return min(range(len(loss[0])), key=risk)


def reject(posterior: Numbers, threshold: float) -> int:
    return list(posterior).index(max(posterior)) if max(posterior) >= threshold else -1


def coverage_and_error(
    truths: Sequence[int], posteriors: Sequence[Numbers], threshold: float
) -> tuple[float, float]:
    answers = zip(truths, (reject(posterior, threshold) for posterior in posteriors), strict=True)
    wrong = [answer != truth for truth, answer in answers if answer >= 0]
    return len(wrong) / len(truths), sum(wrong) / len(wrong)


def correct_priors(posterior: Numbers, trained: Numbers, priors: Numbers) -> list[float]:
    return _normalised(
        [p / old * new for p, old, new in zip(posterior, trained, priors, strict=True)]
    )


def combine(posteriors: Sequence[Numbers], priors: Numbers) -> list[float]:
    """P(class | a, b, ...) is in proportion to P(class | a) P(class | b) ... / P(class)^(n - 1)."""
    return _normalised(
        [
            math.prod(posterior[k] for posterior in posteriors) / prior ** (len(posteriors) - 1)
            for k, prior in enumerate(priors)
        ]
    )


def is_novel(log_density: float, ordinary: Numbers, contamination: float) -> bool:
    """Whether no more than that share of ordinary cases are as improbable."""
    return sum(other <= log_density for other in ordinary) <= contamination * len(ordinary)


def minkowski_loss(estimate: float, values: Numbers, posterior: Numbers, q: float) -> float:
    return float(sum(p * abs(estimate - v) ** q for v, p in zip(values, posterior, strict=True)))
