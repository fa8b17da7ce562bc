"""Linear support vector machines by coordinate descent on the dual (Hsieh et al., 2008).

The last coefficient belongs to a constant column that the caller appends, so it is penalised too.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def objective(
    X: Array, y: Array, costs: Array, coef: Array, loss: str, epsilon: float = 0.0
) -> float:
    """Classes are -1 and +1."""
    scores = X @ coef
    excess = 1 - y * scores if "hinge" in loss else np.abs(scores - y) - epsilon
    return float(coef @ coef / 2 + costs @ np.maximum(excess, 0) ** (2 if "squared" in loss else 1))


def linear_svm(
    X: Array, y: Array, costs: Array, loss: str, epsilon: float = 0.0, max_sweeps: int = 2000
) -> Array:
    """The coefficients, ``duals @ X``."""
    duals, coef = np.zeros(len(X)), np.zeros(X.shape[1])
    for _ in range(max_sweeps):
        before = duals.copy()
        for i in np.flatnonzero((costs > 0) & X.any(axis=1)):
            limit, ridge = (np.inf, 1 / (2 * costs[i])) if "squared" in loss else (costs[i], 0)
            lower, upper = sorted([0, y[i] * limit]) if "hinge" in loss else (-limit, limit)
            coef -= duals[i] * X[i]
            pull = y[i] - X[i] @ coef
            best = np.sign(pull) * max(abs(pull) - epsilon, 0) / (X[i] @ X[i] + ridge)
            duals[i] = min(max(best, lower), upper)
            coef += duals[i] * X[i]
        if np.abs(duals - before).max() <= 1e-11:
            break
    return coef
