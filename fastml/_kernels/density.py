"""Sums of a smoothing kernel over the points of a kd-tree."""

from typing import NamedTuple

import numpy as np

from fastml._kernels.distances import root
from fastml._kernels.kd_tree import (
    KdTree,
    Walk,
    begin_walk,
    box_powers,
    descend,
    point_powers,
    point_range,
)
from fastml._kernels.rows import Array
from fastml._runtime.jit import inline, kernel
from fastml._runtime.simd import (
    fma,
    iota,
    lane,
    lanes,
    load_as,
    mask_bits,
    maximum,
    minimum,
    peek,
    smallest,
    splat,
    sqrt,
    total,
    where,
    zeros,
)
from fastml._runtime.simd_math import exp
from fastml._runtime.vector import Vector

SHAPES = ("gaussian", "exponential", "tophat", "epanechnikov", "linear", "cosine")
GAUSSIAN, EXPONENTIAL, TOPHAT, EPANECHNIKOV, LINEAR, COSINE_SHAPE = range(6)


class Smoother(NamedTuple):
    shape: int
    bandwidth: float
    p: float
    globe: float  # the radius of a sphere along which distances run, or 0
    # What may be left out of a sum, as logarithms: a share of it, and an amount.
    log_share: float
    log_amount: float


@inline
def _arcs(chords: Vector) -> Vector:
    """2 arcsin(chord / 2): the angle is halved three times, after which a short series serves."""
    chords, series = minimum(chords, 2.0), splat(chords, 1.0)
    for _ in range(3):
        chords /= sqrt(2.0 + sqrt(4.0 - chords * chords))
    for n in range(19, 0, -2):
        series = fma(series, chords * chords * (n * n / (4 * (n + 1) * (n + 2))), 1.0)
    return chords * series * 8.0


@inline
def _spans(powers: Vector, smoother: Smoother) -> Vector:
    """Distance in bandwidths; for the Gaussian, half its square, which is -log of the kernel."""
    if smoother.shape == GAUSSIAN and smoother.p == 2 and not smoother.globe:
        return powers * (0.5 / (smoother.bandwidth * smoother.bandwidth))
    distances = root(powers, smoother.p)
    if smoother.globe:
        distances = _arcs(distances / smoother.globe) * smoother.globe
    spans = distances / smoother.bandwidth
    return spans * spans * 0.5 if smoother.shape == GAUSSIAN else spans


@inline
def _compact_kernel(spans: Vector, shape: int) -> Vector:
    rest = 1.0 - minimum(spans, 1.0)
    if shape == TOPHAT:
        return where(rest > 0.0, splat(rest, 1.0), 0.0)
    if shape == EPANECHNIKOV:
        return rest * (2.0 - rest)
    if shape == LINEAR:
        return rest
    angle, series = rest * (np.pi / 2), splat(rest, 1.0)  # the sine's series is accurate near 0
    for n in range(20, 0, -2):
        series = fma(series, angle * angle * (-1 / (n * (n + 1))), 1.0)
    return angle * series


@kernel
def log_kernel_sums(
    tree: KdTree, weights: Array, queries: Array, smoother: Smoother, walk: Walk, out: Array
) -> None:
    """log Σ w K(distance), for weights that add up to one and K(0) = 1.

    So all skipped nodes together hold less than the largest kernel value in any of them. Sums are
    kept relative to the nearest point so far, and cannot underflow.
    """
    zero, compact = zeros(tree.points, 4), smoother.shape >= TOPHAT
    for i in range(len(queries)):
        height, sums = begin_walk(walk, queries, i), zero
        nearest, horizon = (0.0, 1 + 1e-9) if compact else (1e308, np.inf)
        while height:
            height -= 1
            node = peek(walk.nodes, height)
            closest = splat(zeros(tree.points, 1), box_powers(tree, walk, node, smoother.p))
            if lane(_spans(closest, smoother), 0) > horizon:
                continue
            leaf, height = descend(tree, walk, node, height)
            start, stop = point_range(tree, leaf)
            for first in range(start, stop, lanes(zero)):
                spans = _spans(point_powers(tree, walk, first, smoother.p, zero), smoother)
                spans = where(iota(zero) < stop - first, spans, np.inf)
                if compact:
                    heights = _compact_kernel(spans, smoother.shape)
                else:
                    if mask_bits(spans < nearest):
                        sums *= np.exp(smallest(spans) - nearest)
                        nearest = smallest(spans)
                    heights = exp(nearest - spans)
                sums = fma(heights, load_as(zero, weights, first), sums)
            if not compact:
                negligible = np.log(total(sums)) - nearest + smoother.log_share
                horizon = -maximum(negligible, smoother.log_amount)
        out[i] = np.log(total(sums)) - nearest
