"""Information measures from their definitions, in nats."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

Samples = Sequence[Hashable]


def frequencies(samples: Samples) -> dict[Hashable, float]:
    return {value: count / len(samples) for value, count in Counter(samples).items()}


def entropy(p: Iterable[float]) -> float:
    return -sum(chance * math.log(chance) for chance in p if chance)


def gini_impurity(p: Iterable[float]) -> float:
    return 1 - sum(chance**2 for chance in p)


def cross_entropy(p: Iterable[float], q: Iterable[float]) -> float:
    return sum(-a * math.log(b) if b else math.inf for a, b in zip(p, q, strict=True) if a)


def sample_entropy(*variables: Samples) -> float:
    """The joint entropy of one or more variables."""
    return entropy(frequencies(list(zip(*variables, strict=True))).values())


def conditional_entropy(x: Samples, y: Samples) -> float:
    """H(Y | X)."""
    return sum(
        share * sample_entropy([b for a, b in zip(x, y, strict=True) if a == value])
        for value, share in frequencies(x).items()
    )


def mutual_information(x: Samples, y: Samples) -> float:
    return sample_entropy(y) - conditional_entropy(x, y)


def differential_entropy(X: Sequence[Sequence[float]], k: int) -> float:
    """Kozachenko and Leonenko's estimate."""
    n, d = len(X), len(X[0])
    radii = [sorted(math.dist(a, b) for b in X)[k] for a in X]
    ball = math.pi ** (d / 2) / math.gamma(1 + d / 2)
    digamma_gap = sum(1 / i for i in range(k, n))
    return digamma_gap + math.log(ball) + d * sum(map(math.log, radii)) / n
