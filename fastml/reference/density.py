"""Kernel density as a weighted mean of kernels, normalised by numerical integration."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

# Each kernel's height at a distance in bandwidths, and the distance beyond which it is nothing.
KERNELS: dict[str, tuple[Callable[[Any], Any], float]] = {
    "gaussian": (lambda u: np.exp(-(u**2) / 2), 20),
    "exponential": (lambda u: np.exp(-u), 100),
    "tophat": (lambda u: 1.0 * (u < 1), 1),
    "epanechnikov": (lambda u: (1 - u**2) * (u < 1), 1),
    "linear": (lambda u: (1 - u) * (u < 1), 1),
    "cosine": (lambda u: np.cos(np.pi * u / 2) * (u < 1), 1),
}
_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(80)


def density(X: Any, weights: Any, query: Any, kernel: str, bandwidth: float, p: float = 2) -> float:
    height, end = KERNELS[kernel]
    d = len(query)
    radii = (_NODES + 1) * end / 2
    shells = (_NODE_WEIGHTS * end / 2 * height(radii) * d * radii ** (d - 1)).sum()
    ball = (2 * math.gamma(1 + 1 / p)) ** d / math.gamma(1 + d / p)
    distances = np.linalg.norm(np.subtract(X, query), p, axis=1)
    mean_height = np.average(height(distances / bandwidth), weights=weights)
    return float(mean_height / (shells * ball * bandwidth**d))
