"""ROC and precision-recall curves. The two classes are sorted apart, side by side, then merged."""

from typing import NamedTuple

import numpy as np

from fastml._engines.matrix import frozen
from fastml._kernels.curves import separate, sweep
from fastml._kernels.rows import Array
from fastml._runtime.pool import map_blocks


class Sweep(NamedTuple):
    negatives: float  # total weights
    positives: float
    area: float  # under the ROC curve, times both totals
    precisions: float  # average precision, times the positives
    curve: Array  # rows of false positives, true positives and falling thresholds, if asked for


def _separated(positive: Array, numbers: Array, n_positive: int) -> Array:
    out = np.empty(len(numbers) + 2)
    out[0] = out[n_positive + 1] = -np.inf
    separate(positive, frozen(numbers, np.float64), out, n_positive)
    return out


def sweep_thresholds(
    positive: Array, scores: Array, weights: Array | None, with_curve: bool = False
) -> Sweep:
    """For a boolean array and finite scores. Rows of weight zero are dropped."""
    if weights is not None and not (kept := weights > 0).all():
        positive, scores, weights = positive[kept], scores[kept], weights[kept]
    flags, n_positive = frozen(positive).view(np.uint8), int(np.count_nonzero(positive))
    runs = _separated(flags, scores, n_positive)
    masses = np.empty(0) if weights is None else _separated(flags, weights, n_positive)
    sides = slice(1, n_positive + 1), slice(n_positive + 2, None)

    def sort(first: int, stop: int) -> None:
        for side in sides[first:stop]:
            if weights is None:
                runs[side].sort()
            else:
                order = runs[side].argsort()
                runs[side], masses[side] = runs[side][order], masses[side][order]

    map_blocks(sort, 2, 4 * len(scores))
    curve = np.empty((3, len(scores) * with_curve))
    steps, negatives, positives, area, precisions = sweep(runs, masses, n_positive, curve)
    return Sweep(negatives, positives, area, precisions, curve[:, :steps])
