"""Ruling features out for a classification stump, so that the exact search sees only contenders."""

import numpy as np

from fastml._engines.matrix import frozen
from fastml._engines.tree_columns import EncodedColumns
from fastml._engines.tree_growth import Plan
from fastml._ext.tree_growth import Screen
from fastml._kernels.rows import Array
from fastml._runtime.pool import row_blocks, run_tasks

_ABREAST = 8  # as in growth_screen.pxi
_MOST_CLASSES = 64
_WORTH_A_SCREEN = 50_000  # cells


def _in_groups(features: Array) -> Array:
    """The last group is filled up with repeats."""
    return np.append(features, features[-1:].repeat(-len(features) % _ABREAST))


class StumpScreen:
    def __init__(self, encoded: EncodedColumns, labels: Array, features: Array) -> None:
        levels, n_listed = encoded.columns.few_valued()
        features = features[np.lexsort((n_listed[features], levels[features]))]
        listed = n_listed[features] >= 0
        padded = np.append(_in_groups(features[~listed]), _in_groups(features[listed]))
        groups, counts = frozen(padded.reshape(-1, _ABREAST), np.int32), np.bincount(labels)
        cells = np.where(n_listed < 0, len(labels) / 2, 2 * n_listed) + len(counts) * levels
        costs = cells[groups].sum(axis=1)
        n_parts = len(row_blocks(len(groups), costs.mean()))
        parts: list[list[Array]] = [[] for _ in range(n_parts)]
        loads = np.zeros(n_parts)
        for group in np.argsort(-costs):
            parts[loads.argmin()].append(groups[group])
            loads[loads.argmin()] += costs[group]
        self._parts = [frozen(part, np.int32) for part in parts]
        self._features = np.concatenate(self._parts)
        self._n_features = encoded.n_features
        # Far above the rounding of sums over all rows, and the gap within which gains tie.
        self._slack = 2.0**-30 + len(labels) * 2.0**-46
        self._screen = Screen(
            encoded.columns, frozen(labels, np.int32),
            frozen(labels.argsort(kind="stable"), np.int32),
            frozen(np.append(0, counts.cumsum()), np.int32),
        )  # fmt: skip

    def outdone(self, weights: Array) -> Array:
        """For each feature, whether another is sure to have a better cut under these weights."""
        outdone = np.zeros(self._n_features, bool)
        with np.errstate(over="ignore"):
            whole = weights.sum()
        if 0 < whole < np.inf:
            self._screen.weigh(weights, whole)
            purities = np.concatenate(run_tasks(self._screen.purities, self._parts))
            outdone[self._features] = purities < purities.max() - self._slack
        return outdone


def stump_screen(encoded: EncodedColumns, labels: Array, plan: Plan) -> StumpScreen | None:
    """None unless the plan takes the best Gini cut of all, and enough columns have few values."""
    n_classes = int(labels.max()) + 1
    if (
        (plan.max_depth, plan.criterion, plan.min_samples_leaf) != (1, "gini", 1)
        or plan.random
        or plan.min_weight_fraction_leaf
        or plan.monotonic is not None
        or plan.max_features < encoded.n_features
        or n_classes > _MOST_CLASSES
    ):
        return None
    levels, _ = encoded.columns.few_valued()
    features = np.flatnonzero((levels > 0) & (levels * n_classes <= 2 * len(labels)))
    if len(features) < _ABREAST // 2 or len(features) * len(labels) < _WORTH_A_SCREEN:
        return None
    return StumpScreen(encoded, labels, features)
