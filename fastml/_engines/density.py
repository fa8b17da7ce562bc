"""Kernel density estimates on a kd-tree."""

import math
from typing import NamedTuple

import numpy as np

from fastml._engines import kd_tree
from fastml._engines.distance_metrics import Metric
from fastml._engines.matrix import frozen
from fastml._kernels.density import SHAPES, Smoother, log_kernel_sums
from fastml._kernels.kd_tree import LEAF_LANES, KdTree
from fastml._kernels.rows import Array
from fastml._runtime.pool import map_blocks
from fastml._runtime.progress import Progress

_LEAF_SIZE = 192
_LEAST_RTOL = 1e-14  # about the rounding of the sum itself


def log_ball_volume(dimensions: int, p: float) -> float:
    """The logarithm of the volume within Minkowski distance one of a point."""
    side = math.log(2) + math.lgamma(1 + 1 / p)
    return dimensions * side - math.lgamma(1 + dimensions / p)


def _log_radial_mass(shape: str, d: int) -> float:
    """The logarithm of the integral of K(r) d r**(d - 1) over r."""
    if shape == "gaussian":
        return d / 2 * math.log(2) + math.lgamma(1 + d / 2)
    if shape == "exponential":
        return math.lgamma(1 + d)
    if shape == "cosine":  # term by term, in the series of sin(π (1 - r) / 2)
        factors = np.cumprod(math.pi / 2 / (d + np.arange(1, 41)))
        return math.log(factors[::4].sum() - factors[2::4].sum())
    return math.log({"tophat": 1, "epanechnikov": 2 / (d + 2), "linear": 1 / (d + 1)}[shape])


class Points(NamedTuple):
    tree: KdTree
    weights: Array  # in leaf order, padded, with a sum of one
    unit: float  # a power of two near the bandwidth, which keeps squares in range


def arrange(X: Array, weights: Array, bandwidth: float) -> Points:
    unit = 2.0 ** math.frexp(bandwidth)[1]
    tree = kd_tree.build(np.divide(X, unit, dtype=np.float64), _LEAF_SIZE)
    shares = weights[tree.order] / weights.max()
    return Points(tree, frozen(np.r_[shares / shares.sum(), np.zeros(LEAF_LANES)]), unit)


def log_density(
    points: Points, queries: Array, shape: str, bandwidth: float, metric: Metric, atol: float,
    rtol: float,
) -> Array:  # fmt: skip
    """The logarithm of a density that is within atol or a share rtol of the exact one."""
    tree, n, p = points.tree, len(queries), metric.p or 2.0
    d = queries.shape[1] - metric.arcs  # a globe counts as flat within one bandwidth
    log_mass = log_ball_volume(d, p) + _log_radial_mass(shape, d) + d * math.log(bandwidth)
    smoother = Smoother(
        SHAPES.index(shape),
        bandwidth / points.unit,
        p,
        metric.arcs / points.unit,
        math.log(max(rtol, _LEAST_RTOL)),
        math.log(atol) + log_mass if atol else -math.inf,
    )
    out = np.empty(n)

    def fill(start: int, stop: int) -> None:
        rows = frozen(np.divide(queries[start:stop], points.unit, dtype=np.float64))
        walk = kd_tree.new_walk(tree)
        log_kernel_sums(tree, points.weights, rows, smoother, walk, out[start:stop])
        progress.advance(stop - start)

    with Progress("Density", n, "row") as progress:
        map_blocks(fill, n, 200 + len(tree.order) * (1.5 + d / 8))
    return out - log_mass
