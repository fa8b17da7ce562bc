"""k-means on lists of numbers: k-means++ seeding, Lloyd's algorithm and its mini-batch form."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate

Point = Sequence[float]


def squared_distance(a: Point, b: Point) -> float:
    return math.fsum((x - y) ** 2 for x, y in zip(a, b, strict=True))


def nearest(point: Point, centres: Sequence[Point]) -> int:
    """The index of the closest centre; of equals, the first."""
    return min(range(len(centres)), key=lambda j: squared_distance(point, centres[j]))


def inertia(points: Sequence[Point], weights: Sequence[float], centres: Sequence[Point]) -> float:
    return math.fsum(_contributions(points, weights, centres))


def _contributions(
    points: Sequence[Point], weights: Sequence[float], centres: Sequence[Point]
) -> list[float]:
    return [
        weight * min(squared_distance(point, centre) for centre in centres)
        for point, weight in zip(points, weights, strict=True)
    ]


def _draw(masses: Sequence[float], uniform: float) -> int:
    cumulative = list(accumulate(masses))
    return bisect_right(cumulative, uniform * cumulative[-1])


def kmeans_plusplus(
    points: Sequence[Point],
    weights: Sequence[float],
    k: int,
    trials: int,
    uniforms: Iterable[float],
) -> list[int]:
    """Rows to start from. Each after the first is the best of `trials` draws by D² weighting."""
    draws = iter(uniforms)
    chosen = [_draw(weights, next(draws))]
    while len(chosen) < k:
        centres = [points[i] for i in chosen]
        masses = _contributions(points, weights, centres)
        candidates = [_draw(masses, next(draws)) for _ in range(trials)]
        inertias = [inertia(points, weights, [*centres, points[i]]) for i in candidates]
        chosen.append(candidates[inertias.index(min(inertias))])
    return chosen


def unit(point: Point) -> list[float]:
    length = math.hypot(*point)
    return [x / length for x in point]


def _mean(members: Sequence[tuple[Point, float]]) -> list[float]:
    total = math.fsum(weight for _, weight in members)
    return [
        math.fsum(weight * point[f] for point, weight in members) / total
        for f in range(len(members[0][0]))
    ]


def lloyd(
    points: Sequence[Point],
    weights: Sequence[float],
    start: Sequence[Point],
    max_iter: int = 300,
    cosine: bool = False,
) -> tuple[list[Point], list[int]]:
    """Centres and labels. Empty clusters take the points farthest from their centres.

    >>> lloyd([[0], [2], [9]], [1, 1, 1], start=[[0], [2]])
    ([[1.0], [9.0]], [0, 0, 1])
    """
    centres = list(start)
    if cosine:
        points, centres = [unit(point) for point in points], [unit(centre) for centre in centres]
    counted = [i for i, weight in enumerate(weights) if weight > 0]
    for _ in range(max_iter):
        labels = {i: nearest(points[i], centres) for i in counted}
        gaps = {i: squared_distance(points[i], centres[labels[i]]) for i in counted}
        farthest = sorted((i for i in counted if gaps[i] > 0), key=gaps.__getitem__, reverse=True)
        empty = [j for j in range(len(centres)) if j not in labels.values()]
        labels.update(zip(farthest, empty, strict=False))

        previous = list(centres)
        for j in set(labels.values()):
            mean = _mean([(points[i], weights[i]) for i in counted if labels[i] == j])
            centres[j] = unit(mean) if cosine else mean
        if centres == previous:
            break
    return centres, [nearest(point, centres) for point in points]


def minibatch(batches: Iterable[Sequence[Point]], start: Sequence[Point]) -> list[Point]:
    """Sculley's update: label a whole batch, then move each centre by 1 / its count per point."""
    centres, counts = list(start), [0] * len(start)
    for batch in batches:
        for point, j in [(point, nearest(point, centres)) for point in batch]:
            counts[j] += 1
            centres[j] = [c + (x - c) / counts[j] for c, x in zip(centres[j], point, strict=True)]
    return centres
