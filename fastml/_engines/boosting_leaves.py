"""Constants that minimise a loss: the model's baseline, and the leaves of quantile losses."""

import numpy as np

from fastml._engines.binning import Sample
from fastml._engines.tree import Tree
from fastml._kernels.losses import ABSOLUTE, LOG, POISSON, QUANTILE, SOFTMAX, Loss
from fastml._kernels.rows import Array

_LEAST_SHARE = 10 * np.finfo(float).eps  # keeps the score of a class without weight finite


def quantile_of(loss: Loss) -> float | None:
    return {ABSOLUTE: 0.5, QUANTILE: loss.threshold}.get(loss.kind)


def _quantile(values: Array, weights: Array | None, level: float) -> float:
    """As scikit-learn takes it: interpolated without weights, and the lower value with them."""
    if weights is not None:
        order = values.argsort()
        running = weights[order].cumsum()
        return float(values[order[running.searchsorted(level * running[-1])]])
    below, fraction = divmod(level * (len(values) - 1), 1)
    parted = np.partition(values, int(below))
    low = float(parted[int(below)])
    return low + fraction * (float(parted[int(below) + 1 :].min()) - low) if fraction else low


def baseline(loss: Loss, sample: Sample, n_outputs: int) -> Array:
    """The best constant scores. A classifier's y holds class codes."""
    _, _, y, weights = sample
    if loss.kind in (LOG, SOFTMAX):
        mass = np.bincount(y, weights, max(n_outputs, 2))
        logs = np.log(np.maximum(mass / mass.sum(), _LEAST_SHARE))
        return np.diff(logs) if loss.kind == LOG else logs - logs.mean()
    if (level := quantile_of(loss)) is not None:
        return np.array([_quantile(y, weights, level)])
    mean = np.average(y, weights=weights, keepdims=True)
    return np.log(mean) if loss.kind >= POISSON else mean


def leaf_quantiles(
    tree: Tree, rows: Array, residuals: Array, weights: Array | None, level: float
) -> Array:
    """The quantile of each leaf's residuals; `rows` lists one leaf after another."""
    leaves = np.split(rows, tree.leaf_samples.cumsum()[:-1])
    values = np.empty(len(leaves))
    for leaf, own in enumerate(leaves):
        values[leaf] = _quantile(residuals[own], None if weights is None else weights[own], level)
    return values


def make_monotonic(tree: Tree, values: Array, directions: Array) -> None:
    """Clip leaf values, from the root down, to either side of each constrained split's middle."""
    right, counts = tree.children_right.tolist(), tree.leaf_samples
    leaves_before = np.append(0, np.cumsum(tree.children_right < 0))
    ends = {0: tree.n_leaves}
    for node in np.flatnonzero(tree.children_right >= 0).tolist():
        middle = leaves_before[right[node]]
        ends[node + 1], ends[right[node]] = middle, ends[node]
        if direction := directions[tree.feature[node]]:
            sides = slice(leaves_before[node], middle), slice(middle, ends[node])
            low, high = sides[::direction]
            # The bound stays among the node's values, so the bounds of its ancestors still hold.
            bound = sum(np.average(values[side], weights=counts[side]) for side in sides) / 2
            below = values[leaves_before[node] : ends[node]]
            bound = min(max(bound, below.min()), below.max())
            values[low], values[high] = values[low].clip(max=bound), values[high].clip(min=bound)
