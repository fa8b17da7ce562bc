"""The vector layer. test_register_widths.py runs this file again at other register widths."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastml._engines.matrix import frozen
from fastml._engines.pairwise import pack
from fastml._kernels.pairwise import dot_tile, squared_distance
from fastml._runtime import simd
from fastml._runtime.jit import kernel
from fastml._runtime.simd_math import exp, log

floats = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@kernel
def lanewise(a, b, out):
    x, y, n = simd.load(a, 0), simd.load(b, 0), simd.lanes(a)
    simd.store(out, 0, (x + y) * 2 - 1 / y)
    simd.store(out, n, simd.fma(x, 3, y))
    simd.store(out, 2 * n, simd.where(x < y, simd.maximum(x, 0), simd.minimum(x, y)))
    simd.store(out, 3 * n, simd.sqrt(simd.absolute(x)) + simd.iota(x))
    simd.store(out, 4 * n, simd.convert(x * 10, np.int32) >> 1)
    bits = simd.mask_bits((x > y) | (x == simd.lane(x, 0)))
    return simd.total(x), simd.smallest(x), simd.largest(x), bits, simd.lowest_bit(bits << 3)


@floats
def test_operations_match_numpy(dtype):
    n = simd.register_lanes(dtype)
    a, b = np.random.default_rng(0).normal(size=(2, n)).astype(dtype)
    out = np.empty((5, n), dtype)
    total, smallest, largest, bits, lowest = lanewise(a, b, out)
    expected = [
        (a + b) * 2 - 1 / b,
        a * 3 + b,
        np.where(a < b, np.maximum(a, 0), np.minimum(a, b)),
        np.sqrt(abs(a)) + np.arange(n),
        (a * 10).astype(int) >> 1,
    ]
    assert_allclose(out, expected, rtol=100 * np.finfo(dtype).eps)
    assert_allclose(total, a.sum(), rtol=100 * np.finfo(dtype).eps)
    assert (smallest, largest, lowest) == (a.min(), a.max(), 3)
    assert bits == sum(1 << int(i) for i in np.flatnonzero(a > b)) | 1


@kernel
def scattered(table, offsets, out):
    picked = simd.gather(table, simd.load(offsets, 0))
    simd.store(out, 0, picked + simd.load_first(picked, table, len(table) - 3, 3))
    return simd.minimum(2, table[0]), simd.maximum(len(table), 7)


@floats
def test_gather_and_partial_load(dtype):
    n = simd.register_lanes(np.int32)
    table, out = np.arange(1, 41, dtype=dtype), np.empty(n, dtype)
    offsets = np.random.default_rng(0).integers(0, 40, n, np.int32)
    assert scattered(table, offsets, out) == (1, 40)
    assert_array_equal(out, table[offsets] + np.pad(table[-3:], (0, n - 3)))


@kernel
def exp_and_log(x, exps, logs):
    for at in range(0, len(x), simd.lanes(x)):
        simd.store(exps, at, exp(simd.load(x, at)))
        simd.store(logs, at, log(simd.load(x, at)))


@floats
def test_exp_and_log_are_accurate_over_the_whole_range(dtype):
    info, rng = np.finfo(dtype), np.random.default_rng(0)
    spread = rng.uniform(-0.97, 0.97, 1000) * np.log(info.max)
    special = [0, 1, -1, np.inf, -np.inf, np.nan, -1e30, 1e30]
    x = np.r_[spread, np.exp(spread), rng.normal(1, 0.1, 40), special].astype(dtype)
    exps, logs = np.empty_like(x), np.empty_like(x)
    exp_and_log(x, exps, logs)
    with np.errstate(all="ignore"):
        assert_allclose(exps, np.exp(x), rtol=4 * info.eps)
        assert_allclose(logs, np.log(x), rtol=4 * info.eps)


@kernel
def products(A, panels, out):
    zero = simd.zeros(panels, 2)
    for panel in range(len(panels)):
        tile = dot_tile(A, 0, panels, panel, (zero, zero, zero, zero, zero, zero))
        for r in range(6):
            simd.store(out, r * out.shape[1] + panel * simd.lanes(zero), tile[r])
    return squared_distance(A, 0, A, 1, np.float64)


@floats
@pytest.mark.parametrize("depth", [1, 16, 37])
def test_tile_gives_centred_dot_products(dtype, depth):
    rng = np.random.default_rng(0)
    X, A = frozen(rng.normal(1e9, 1, (45, depth))), rng.normal(size=(6, depth)).astype(dtype)
    panels, norms = pack(X, X[0], 0.5, dtype)
    centred = (X - X[0]) * 0.5
    out = np.empty((6, len(norms)), dtype)
    distance = products(A, panels, out)
    assert_allclose(out[:, :45], A @ centred.T, atol=200 * np.finfo(dtype).eps)
    assert_allclose(norms[:45], (centred**2).sum(1), rtol=20 * np.finfo(dtype).eps)
    assert_array_equal(norms[45:], norms[44])
    assert_allclose(distance, ((A[0].astype(float) - A[1]) ** 2).sum(), rtol=1e-14)
