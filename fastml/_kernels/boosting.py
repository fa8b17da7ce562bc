"""Weighted gradients and curvatures for the next round of trees, called from the grower's threads.

Both kernels have the arguments of `Derive` in boosting_types.pxi. `data` has a row of targets and
one of weights; `scores` and `sums` have a row for every tree of a round. Rows are padded to whole
vectors, with no weight. `scales` holds for each tree the two factors that turn its gradients and
curvatures into the integers of `Sums`. `totals` gets the weighted sum of the loss, then for each
tree the sums of |gradient| and of curvature. Scratch space follows them, 48 numbers a tree.
"""

from typing import Any

import numpy as np
from numba.extending import intrinsic

from fastml._kernels.losses import LOG, Loss, evaluate_boosted, log_loss, softmax_loss
from fastml._kernels.rows import Array
from fastml._runtime.callback import as_array
from fastml._runtime.jit import inline
from fastml._runtime.simd import (
    absolute,
    lanes,
    load_as,
    maximum,
    reinterpret,
    store,
    total,
    zeros,
)
from fastml._runtime.vector import Vector, VectorType, shuffle

SIGNATURE = (
    "void(i8, f8, CPointer(f8), i8, i8, CPointer(f8), CPointer(i8), CPointer(f8), i8, "
    "CPointer(f8), i8, i8, i8)"
)
_ROUNDER = 1.5 * 2.0**52  # adding it rounds to an integer, and leaves that in the low bits
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))


@intrinsic
def _interleave(_: Any, a: Any, b: Any) -> Any:
    order = [lane + side * a.lanes for lane in range(a.lanes) for side in (0, 1)]
    result = VectorType(a.dtype, 2 * a.lanes)
    return result(a, a), lambda c, builder, _, args: shuffle(builder, args[0], args[1], order)


@inline
def _rounded(x: Vector) -> Vector:
    """The nearest int64, in two halves, since AVX2 has no such conversion."""
    high = x * 2.0**-32 + _ROUNDER
    low = (x - (high - _ROUNDER) * 2.0**32) + _ROUNDER
    return (reinterpret(high, np.int64) << 32) + (reinterpret(low, np.int64) - _ROUNDER_BITS)


@inline
def _store_sums(sums: Array, at: int, gradient: Vector, curvature: Vector, count_bits: int) -> None:
    """A scaled curvature is below 2**51."""
    whole = reinterpret(maximum(curvature, 1.0) + _ROUNDER, np.int64) - _ROUNDER_BITS
    mass = (whole << count_bits) + 1
    store(sums, 2 * at, _interleave(_rounded(gradient), mass))


def derive_single(
    kind: int, threshold: float, data: Any, n_outputs: int, length: int, scores: Any, sums: Any,
    scales: Any, count_bits: int, totals: Any, with_value: int, start: int, stop: int,
) -> None:  # fmt: skip
    given, own = as_array(data, 2 * length), as_array(scores, length)
    out, gradient_scale, curvature_scale = as_array(sums, 2 * length), scales[0], scales[1]
    values = gradient_mass = curvature_mass = zeros(own, 4)
    for at in range(start, stop, lanes(values)):
        y, weight = load_as(values, given, at), load_as(values, given, length + at)
        score = load_as(values, own, at)
        if kind == LOG and not with_value:  # saves the logarithm
            _, gradient, curvature = log_loss(y, score)
        else:
            value, gradient, curvature = evaluate_boosted(Loss(kind, threshold), y, score)
            values += weight * value
        gradient, curvature = weight * gradient, weight * curvature
        _store_sums(out, at, gradient * gradient_scale, curvature * curvature_scale, count_bits)
        gradient_mass += absolute(gradient)
        curvature_mass += curvature
    totals[0], totals[1], totals[2] = total(values), total(gradient_mass), total(curvature_mass)


def derive_softmax(
    kind: int, threshold: float, data: Any, n_outputs: int, length: int, scores: Any, sums: Any,
    scales: Any, count_bits: int, totals: Any, with_value: int, start: int, stop: int,
) -> None:  # fmt: skip
    given, own = as_array(data, 2 * length), as_array(scores, n_outputs * length)
    out, scratch = as_array(sums, 2 * n_outputs * length), as_array(totals, 1 + 50 * n_outputs)
    values, first = zeros(own, 2), 1 + 2 * n_outputs
    step = lanes(values)  # a tree's scratch is three vectors: its gradients, and its two totals
    for cell in range(first, first + 3 * step * n_outputs, step):
        store(scratch, cell, values)
    for at in range(start, stop, step):
        for k in range(n_outputs):
            store(scratch, first + 3 * step * k, load_as(values, own, k * length + at))
        y, weight = load_as(values, given, at), load_as(values, given, length + at)
        values += weight * softmax_loss(y, scratch, first, 3 * step, n_outputs, False)
        for k in range(n_outputs):
            cell = first + 3 * step * k
            gradient = load_as(values, scratch, cell)
            size = weight * absolute(gradient)
            curvature = size * (1.0 - absolute(gradient))
            scaled = weight * gradient * scales[2 * k]
            _store_sums(out, k * length + at, scaled, curvature * scales[2 * k + 1], count_bits)
            store(scratch, cell + step, load_as(values, scratch, cell + step) + size)
            store(scratch, cell + 2 * step, load_as(values, scratch, cell + 2 * step) + curvature)
    totals[0] = total(values)
    for part in range(2 * n_outputs):
        totals[1 + part] = total(load_as(values, scratch, first + step * (part + part // 2 + 1)))
