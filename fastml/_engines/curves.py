"""ROC and precision-recall curves. The two classes are sorted apart, side by side, then merged."""

from typing import NamedTuple

import numpy as np

from fastml._engines.matrix import frozen
from fastml._kernels.curves import select, sweep
from fastml._kernels.rows import Array
from fastml._runtime.pool import map_blocks


class Sweep(NamedTuple):
    negatives: float  # total weights
    positives: float
    area: float  # under the ROC curve, times both totals
    precisions: float  # average precision, times the positives
    curve: Array  # rows of false positives, true positives and falling thresholds, if asked for


def sweep_thresholds(
    positive: Array, scores: Array, weights: Array | None, with_curve: bool = False
) -> Sweep:
    """For a boolean array and finite scores. Rows of weight zero are dropped."""
    if weights is not None and not (kept := weights > 0).all():
        positive, scores, weights = positive[kept], scores[kept], weights[kept]
    flags, n_positive = frozen(positive).view(np.uint8), int(np.count_nonzero(positive))
    runs, masses = np.empty(len(scores) + 3), np.empty(0 if weights is None else len(scores) + 3)
    sides = slice(1, n_positive + 2), slice(n_positive + 2, None)  # each ends in a spare place
    scores = frozen(scores, np.float64)

    def sort(first: int, stop: int) -> None:
        for side in range(first, stop):
            run, mass = runs[sides[side]], masses[sides[side]]
            select(flags, side == 0, scores, run)
            if weights is None:
                run[:-1].sort()
            else:
                select(flags, side == 0, frozen(weights, np.float64), mass)
                order = run[:-1].argsort()
                run[:-1], mass[:-1] = run[order], mass[order]

    map_blocks(sort, 2, 4 * len(scores))
    runs[0] = runs[n_positive + 1] = -np.inf
    curve = np.empty((3, len(scores) * with_curve))
    steps, negatives, positives, area, precisions = sweep(runs[:-1], masses, n_positive, curve)
    return Sweep(negatives, positives, area, precisions, curve[:, :steps])
