"""Block coordinate descent for least squares whose targets select features together."""

import math

from fastml._kernels.rows import Array
from fastml._runtime.jit import kernel
from fastml._runtime.simd import peek, poke


@kernel
def sweep_features(gram: Array, coef: Array, slopes: Array, l1: float, l2: float) -> float:
    """Minimise in each feature's coefficients in turn, keeping `slopes` downhill at `coef`.

    Both are targets x features. Returns the largest squared effect of a move on the fit.
    """
    (n_targets, width), largest = coef.shape, 0.0
    for j in range(width):
        curvature, squares, moved = peek(gram, j * width + j), 0.0, 0.0
        for at in range(j, coef.size, width):
            squares += (peek(slopes, at) + curvature * peek(coef, at)) ** 2
        length = math.sqrt(squares)
        factor = (1 - l1 / length) / (curvature + l2) if length > l1 and curvature > 0 else 0.0
        for t in range(n_targets):
            old = peek(coef, t * width + j)
            new = factor * (peek(slopes, t * width + j) + curvature * old)
            if new != old:
                poke(coef, t * width + j, new)
                moved += (new - old) ** 2
                for k in range(width):
                    change = (new - old) * peek(gram, j * width + k)
                    poke(slopes, t * width + k, peek(slopes, t * width + k) - change)
        largest = max(largest, curvature * moved)
    return largest
