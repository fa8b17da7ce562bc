"""Blocks of dot products, dense and sparse, and functions of whole blocks."""

from fastml._kernels.pairwise import (
    CHUNK_BYTES,
    PANEL_REGISTERS,
    TILE_ROWS,
    store_first,
)
from fastml._kernels.rows import Array, Csr
from fastml._runtime.jit import inline, kernel
from fastml._runtime.simd import (
    absolute,
    fma,
    lanes,
    load_first,
    maximum,
    minimum,
    peek,
    poke,
    splat,
    store,
    where,
    zeros,
)
from fastml._runtime.simd_math import exp
from fastml._runtime.simd_tile import fold_tile
from fastml._runtime.vector import Vector

_TANH_SERIES = (62 / 2835, -17 / 315, 2 / 15, -1 / 3, 1.0)  # of tanh(x) / x, in x²
_SERIES_REACH = 0.04


@kernel
def dense_products(A: Array, panels: Array, out: Array) -> None:
    """``out = A @ B.T``, for the B whose rows are in `panels`."""
    none, n, depth = zeros(panels, PANEL_REGISTERS), out.shape[1], A.shape[1]
    width, start = lanes(none), (none, none, none, none, none, none)
    chunk = 1 + 2 * CHUNK_BYTES // (depth * width * panels.itemsize)
    for first_panel in range(0, len(panels), chunk):
        for first in range(0, len(A), TILE_ROWS):
            count = minimum(TILE_ROWS, len(A) - first)
            for panel in range(first_panel, minimum(first_panel + chunk, len(panels))):
                tile = fold_tile(fma, start, A, first, count, panels, panel, 0, depth, ())
                at, left = first * n + panel * width, n - panel * width
                if count == TILE_ROWS and left >= width:
                    store(out, at, tile[0])
                    store(out, at + n, tile[1])
                    store(out, at + 2 * n, tile[2])
                    store(out, at + 3 * n, tile[3])
                    store(out, at + 4 * n, tile[4])
                    store(out, at + 5 * n, tile[5])
                else:
                    for r in range(count):
                        store_first(out, at + r * n, tile[0], left)
                        tile = tile[1], tile[2], tile[3], tile[4], tile[5], none


@kernel
def sparse_overlaps(
    A: Csr, rows: Array, columns: Csr, p: float, out: Array, slots: Array, length: int
) -> None:
    """Half of |a|**p + |b|**p - |a - b|**p summed over features, for p = 1 or 2 (where it is a·b).

    ``A[rows]`` goes to ``out[slots, :length]``. `columns` is the transpose of B, so only features
    that both rows hold cost time.
    """
    for r in range(len(rows)):
        i, place = peek(rows, r), peek(slots, r) * out.shape[1]
        for j in range(length):
            poke(out, place + j, 0.0)
        for position in range(peek(A.indptr, i), peek(A.indptr, i + 1)):
            a, feature = peek(A.data, position), peek(A.indices, position)
            low, high = minimum(a, 0.0), maximum(a, 0.0)
            for entry in range(peek(columns.indptr, feature), peek(columns.indptr, feature + 1)):
                b, at = peek(columns.data, entry), place + peek(columns.indices, entry)
                if p == 2:
                    poke(out, at, peek(out, at) + a * b)
                else:
                    poke(out, at, peek(out, at) + abs(minimum(maximum(b, low), high)))


@inline
def _tanh(x: Vector) -> Vector:
    decay, series = exp(absolute(x) * -2), splat(x, 0)
    for coefficient in _TANH_SERIES:  # near 0, where 1 - decay cancels
        series = fma(series, x * x, coefficient)
    far = where(x < 0, decay - 1, 1 - decay) / (1 + decay)
    return where(absolute(x) < _SERIES_REACH, x * series, far)


@kernel
def exponentials(block: Array, slope: float, shift: float, tanh: bool) -> None:
    """In place, exp or tanh of ``slope * block + shift``."""
    like = zeros(block, 4)
    for at in range(0, block.size, lanes(like)):
        left = minimum(block.size - at, lanes(like))
        x = fma(load_first(like, block, at, left), slope, shift)
        store_first(block, at, _tanh(x) if tanh else exp(x), left)
