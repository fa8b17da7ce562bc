"""Nearest neighbours by measuring every pair and sorting."""

import math
from collections.abc import Callable, Sequence
from typing import Any

Row = Sequence[float]
Distance = Callable[[Row, Row], float]
Neighbours = list[tuple[float, int]]  # (distance, index)


def minkowski(a: Row, b: Row, p: float = 2) -> float:
    gaps = [abs(x - y) for x, y in zip(a, b, strict=True)]
    if p == math.inf:
        return max(gaps)
    powers = math.fsum(gap**p for gap in gaps)
    return math.sqrt(powers) if p == 2 else float(powers ** (1 / p))


def dot(a: Row, b: Row) -> float:
    return math.fsum(x * y for x, y in zip(a, b, strict=True))


def cosine(a: Row, b: Row) -> float:
    """One less the cosine of the angle; a zero row is at a right angle to every row."""
    lengths = math.hypot(*a) * math.hypot(*b)
    return 1 - dot(a, b) / lengths if lengths else 1.0


def nearest(X: Sequence[Row], query: Row, k: int, distance: Distance = minkowski) -> Neighbours:
    """Nearest first, and equals by index."""
    return sorted((distance(query, row), index) for index, row in enumerate(X))[:k]


def within(
    X: Sequence[Row], query: Row, radius: float, distance: Distance = minkowski
) -> list[int]:
    return [index for index, row in enumerate(X) if distance(query, row) <= radius]


def _weighted(neighbours: Neighbours, by_distance: bool) -> list[tuple[float, int]]:
    if not by_distance:
        return [(1.0, index) for _, index in neighbours]
    coincident = [(1.0, index) for distance, index in neighbours if distance == 0]
    return coincident or [(1 / distance, index) for distance, index in neighbours]


def vote_shares(neighbours: Neighbours, labels: Sequence[Any], by_distance: bool) -> list[float]:
    """Each sorted class's share of the vote."""
    votes: dict[Any, float] = dict.fromkeys(sorted(set(labels)), 0.0)
    for weight, index in _weighted(neighbours, by_distance):
        votes[labels[index]] += weight
    return [count / sum(votes.values()) for count in votes.values()]


def mean_target(neighbours: Neighbours, targets: Row, by_distance: bool) -> float:
    voters = _weighted(neighbours, by_distance)
    return sum(weight * targets[index] for weight, index in voters) / sum(w for w, _ in voters)
