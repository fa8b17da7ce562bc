"""Metrics from their definitions, by counting rows, pairs and orders one at a time."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations, permutations
from statistics import fmean
from typing import Any

Numbers = Sequence[float]
Labels = Sequence[Any]


def mean_error(true: Numbers, predicted: Numbers, weights: Numbers, power: int) -> float:
    return fmean([abs(a - b) ** power for a, b in zip(true, predicted, strict=True)], weights)


def r2(true: Numbers, predicted: Numbers, weights: Numbers) -> float:
    baseline = [fmean(true, weights)] * len(true)
    return 1 - mean_error(true, predicted, weights, 2) / mean_error(true, baseline, weights, 2)


def confusion(true: Labels, predicted: Labels, weights: Numbers) -> list[list[float]]:
    classes = sorted({*true, *predicted})
    matrix = [[0.0] * len(classes) for _ in classes]
    for a, b, weight in zip(true, predicted, weights, strict=True):
        matrix[classes.index(a)][classes.index(b)] += weight
    return matrix


def precision_and_recall(matrix: Sequence[Numbers], positive: int) -> tuple[float, float]:
    hits, predicted = matrix[positive][positive], sum(row[positive] for row in matrix)
    return hits / (predicted or 1), hits / (sum(matrix[positive]) or 1)


def log_loss(true: Sequence[int], chances: Sequence[Numbers], weights: Numbers) -> float:
    return fmean([-math.log(row[code]) for code, row in zip(true, chances, strict=True)], weights)


def hinge_loss(true: Sequence[int], decisions: Sequence[Numbers], weights: Numbers) -> float:
    margins = [
        row[code] - max([*row[:code], *row[code + 1 :]])
        for code, row in zip(true, decisions, strict=True)
    ]
    return fmean([max(0, 1 - margin) for margin in margins], weights)


def roc_auc(positive: Sequence[bool], scores: Numbers, weights: Numbers) -> float:
    """The chance that a positive outscores a negative, with half a point for a tie."""
    rows = range(len(scores))
    pairs = [(i, j) for i in rows if positive[i] for j in rows if not positive[j]]
    wins = [(scores[i] > scores[j]) + (scores[i] == scores[j]) / 2 for i, j in pairs]
    return fmean(wins, [weights[i] * weights[j] for i, j in pairs])


def average_precision(positive: Sequence[bool], scores: Numbers, weights: Numbers) -> float:
    """The mean over positives of the precision with their own score as the threshold."""

    def precision(threshold: float) -> float:
        above = [i for i, score in enumerate(scores) if score >= threshold]
        return fmean([positive[i] for i in above], [weights[i] for i in above])

    rows = [i for i, flag in enumerate(positive) if flag]
    return fmean([precision(scores[i]) for i in rows], [weights[i] for i in rows])


def adjusted_rand(a: Labels, b: Labels) -> float:
    pairs = [(a[i] == a[j], b[i] == b[j]) for i, j in combinations(range(len(a)), 2)]
    first, second = (sum(side) for side in zip(*pairs, strict=True))
    chance, most = first * second / len(pairs), (first + second) / 2
    return float((pairs.count((True, True)) - chance) / (most - chance)) if most > chance else 1.0


def by_chance(measure: Callable[[Labels, Labels], float], a: Labels, b: Labels) -> float:
    """The mean of a measure over every shuffle of one labelling."""
    return fmean(measure(a, shuffled) for shuffled in set(permutations(b)))


def silhouettes(distances: Sequence[Numbers], labels: Labels) -> list[float]:
    result = []
    for i, own in enumerate(labels):
        groups: dict[Any, list[float]] = {label: [] for label in labels}
        for j, label in enumerate(labels):
            if j != i:
                groups[label].append(distances[i][j])
        fellows = groups.pop(own)
        a, b = fmean(fellows or [0]), min(fmean(group) for group in groups.values())
        result.append((b - a) / max(a, b) if fellows and a + b else 0.0)
    return result


def over_orders(
    measure: Callable[[Numbers, int], float], relevance: Numbers, scores: Numbers, k: int
) -> float:
    """The mean of a measure of ranked relevances over every order that the scores allow."""
    falling = sorted(scores, reverse=True)
    orders = (o for o in permutations(range(len(scores))) if [scores[i] for i in o] == falling)
    return fmean(measure([relevance[i] for i in order], k) for order in orders)


def ndcg(ranked: Numbers, k: int) -> float:
    def gain(values: Iterable[float]) -> float:
        return sum(value / math.log2(place + 2) for place, value in enumerate(values))

    return gain(ranked[:k]) / (gain(sorted(ranked, reverse=True)[:k]) or 1)


def hit(ranked: Numbers, k: int) -> float:
    return float(any(ranked[:k]))


def average_precision_at(ranked: Numbers, k: int) -> float:
    places = [place for place, value in enumerate(ranked, 1) if value]
    precisions = [found / place for found, place in enumerate(places, 1) if place <= k]
    return sum(precisions) / (min(k, len(places)) or 1)
