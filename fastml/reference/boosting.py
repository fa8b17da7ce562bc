"""Gradient boosting on binned features (Friedman 2001), with Newton steps and leaf-wise growth.

Every candidate split is scored from the rows themselves, with no histogram.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
MIN_CURVATURE = 1e-3
CATEGORY_SUPPORT = 10


def bin_edges(column: Array, weights: Array, max_bins: int) -> list[float]:
    """Midpoints between all values if they are few; otherwise weighted quantiles."""
    values = np.unique(column[~np.isnan(column)])
    if len(values) <= max_bins:
        return list((values[:-1] + values[1:]) / 2)
    running, edges = np.cumsum([weights[column == value].sum() for value in values]), set()
    for k in range(1, max_bins):
        excess = running / running[-1] - k / max_bins
        at = int(np.argmax(excess > -1e-13))
        edges.add(values[at] if excess[at] > 1e-13 else (values[at] + values[at + 1]) / 2)
    return sorted(edges)


def derivatives(loss: str, y: Array, scores: Array, level: float) -> tuple[Array, Array]:
    """Gradient and curvature for each row and score. With `log_loss`, y holds class numbers."""
    y, ones = y[:, None], np.ones(scores.shape)
    if loss == "log_loss":
        several = scores.shape[1] > 1
        odds = np.exp(scores)
        p = odds / (odds.sum(axis=1, keepdims=True) if several else 1 + odds)
        return p - (y == np.arange(scores.shape[1]) if several else y), p * (1 - p)
    if loss == "poisson":
        return np.exp(scores) - y, np.exp(scores)
    if loss == "gamma":
        return 1 - y * np.exp(-scores), y * np.exp(-scores)
    if loss == "absolute_error":
        return np.where(scores > y, 1.0, -1.0), ones
    return ((scores > y) - level if loss == "quantile" else scores - y), ones


@dataclass
class Leaf:
    rows: Array  # a mask
    value: float = 0.0
    bounds: tuple[float, float] = (-np.inf, np.inf)
    path: tuple[int, ...] = ()  # the features of the splits above


@dataclass
class Booster:
    loss: str = "squared_error"
    level: float = 0.5  # of the absolute and quantile losses
    learning_rate: float = 0.1
    max_leaves: float = 31
    max_depth: float = np.inf
    min_rows: int = 20
    l2: float = 0.0
    max_bins: int = 255
    categorical: set[int] = field(default_factory=set)
    monotonic: dict[int, int] = field(default_factory=dict)
    groups: list[set[int]] | None = None  # of features that may meet in one branch

    def value(self, rows: Array, g: Array, h: Array, parent: Leaf) -> float:
        return float(np.clip(-g[rows].sum() / (h[rows].sum() + self.l2), *parent.bounds))

    def cost(self, rows: Array, g: Array, h: Array, value: float) -> float:
        """The loss's change to second order, and the penalty."""
        return float(value * g[rows].sum() + value**2 * (h[rows].sum() + self.l2) / 2)

    def category_sets(self, x: Array, rows: Array, g: Array, h: Array) -> Iterator[Array]:
        """Fisher's order of the well-supported categories, up to half from either end."""
        masks = [rows & (x == code) for code in np.unique(x[~np.isnan(x)])] + [rows & np.isnan(x)]
        least = CATEGORY_SUPPORT * h[rows].mean() * (1 - 1e-9)
        masks = [mask for mask in masks if h[mask].sum() >= least]
        masks.sort(key=lambda mask: g[mask].sum() / (h[mask].sum() + CATEGORY_SUPPORT))
        middle = (len(masks) + 1) // 2
        for half in (masks[:middle], masks[:middle:-1]) if len(masks) > 1 else ():
            yield from np.logical_or.accumulate(half)

    def left_sides(
        self, j: int, x: Array, edges: list[float], rows: Array, g: Array, h: Array
    ) -> Iterator[Array]:
        if j in self.categorical:
            yield from self.category_sets(x, rows, g, h)
            return
        for edge in [*edges, np.inf]:
            yield rows & (x <= edge)
        for edge in reversed(edges):
            yield rows & ~(x > edge)  # missing values too

    def best_split(
        self, leaf: Leaf, X: Array, edges: list[list[float]], g: Array, h: Array
    ) -> tuple[float, list[Leaf]]:
        """The greatest gain and its two leaves, or none."""
        own = self.cost(leaf.rows, g, h, leaf.value)
        best: tuple[float, list[Leaf]] = (1e-11 * abs(own), [])
        for j, x in enumerate(X.T if len(leaf.path) < self.max_depth else ()):
            path, direction = (*leaf.path, j), self.monotonic.get(j, 0)
            if self.groups and not any(group.issuperset(path) for group in self.groups):
                continue
            for left in self.left_sides(j, x, edges[j], leaf.rows, g, h):
                sides = left, leaf.rows & ~left
                if any(s.sum() < self.min_rows or h[s].sum() < MIN_CURVATURE for s in sides):
                    continue
                children = [Leaf(s, self.value(s, g, h, leaf), leaf.bounds, path) for s in sides]
                gain = own - sum(self.cost(child.rows, g, h, child.value) for child in children)
                if gain > best[0] and direction * (children[0].value - children[1].value) <= 0:
                    best = gain, children
                    if direction:
                        low, high = children[::direction]
                        middle = (low.value + high.value) / 2
                        low.bounds, high.bounds = (leaf.bounds[0], middle), (middle, leaf.bounds[1])
        return best

    def grow(self, X: Array, edges: list[list[float]], g: Array, h: Array) -> list[Leaf]:
        leaves = [Leaf(np.ones(len(X), bool))]
        splits = [self.best_split(leaves[0], X, edges, g, h)]
        while len(leaves) < self.max_leaves and any(children for _, children in splits):
            at = int(np.argmax([gain if children else -1 for gain, children in splits]))
            _, children = leaves.pop(at), splits.pop(at)[1]
            leaves += children
            splits += [self.best_split(child, X, edges, g, h) for child in children]
        return leaves

    def quantile(self, values: Array, weights: Array) -> float:
        return float(np.quantile(values, self.level, weights=weights, method="inverted_cdf"))

    def baseline(self, y: Array, weights: Array) -> Array:
        if self.loss == "log_loss":
            logs = np.log(np.bincount(y, weights))
            return np.diff(logs) if len(logs) == 2 else logs - logs.mean()
        if self.loss in ("absolute_error", "quantile"):
            return np.array([self.quantile(y, weights)])
        mean = np.average(y, weights=weights, keepdims=True)
        return mean if self.loss == "squared_error" else np.log(mean)

    def fit(self, X: Array, y: Array, weights: Array, n_rounds: int) -> Array:
        """The scores of the training rows, of shape (rows, trees in a round)."""
        edges = [bin_edges(x, weights, self.max_bins) for x in X.T]
        scores = np.tile(self.baseline(y, weights), (len(y), 1))
        for _ in range(n_rounds):
            gradients, curvatures = derivatives(self.loss, y, scores, self.level)
            for own, g, h in zip(scores.T, gradients.T, curvatures.T, strict=True):
                for leaf in self.grow(X, edges, weights * g, weights * h):
                    if self.loss in ("absolute_error", "quantile"):
                        leaf.value = self.quantile((y - own)[leaf.rows], weights[leaf.rows])
                    own[leaf.rows] += self.learning_rate * leaf.value
        return scores
