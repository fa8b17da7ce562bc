"""A Euclidean filter in 16-bit integers, which never loses a true neighbour.

Rows are centred, scaled, pulled into a ball, perhaps projected, and rounded. All steps but the last
can only shorten a distance, and rounding adds at most a known slack. Distances between the codes
are exact, so a pair whose code distance exceeds the wanted distance plus the slack is out.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.distances import CHUNK_BYTES, row_distance
from fastml._kernels.neighbors import Found, offer, reach
from fastml._kernels.pairwise import PANEL_REGISTERS, TILE_ROWS
from fastml._kernels.rows import Array
from fastml._runtime.jit import inline, kernel
from fastml._runtime.simd import lanes, load_as, lowest_bit, mask_bits, peek, poke, zeros
from fastml._runtime.simd_pairs import pair_products
from fastml._runtime.vector import Vector

BALL_RADIUS = 16_000.0  # twice a coordinate fits in 16 bits, and a squared distance in 31
_BOX = 1e9  # clipping to it first keeps the squares finite
_ABOVE_ALL_SCORES = 2e9


class Codes(NamedTuple):
    panels: Array  # int32 (panels, pairs of features, rows), two int16 in each
    norms: Array  # int32 squared lengths, flat


@inline
def _boxed(X: Array, i: int, f: int, origin: Array, scale: float) -> float:
    value: float = (peek(X, i * X.shape[1] + f) - peek(origin, f)) * scale
    value = value if value < _BOX else _BOX
    return value if value > -_BOX else -_BOX


@kernel(math="reordered")
def into_ball(X: Array, origin: Array, scale: float, out: Array) -> None:
    depth = X.shape[1]
    for i in range(len(X)):
        squares = 0.0
        for f in range(depth):
            value = _boxed(X, i, f, origin, scale)
            squares += value * value
        shrink = BALL_RADIUS / np.sqrt(squares) if squares > BALL_RADIUS**2 else 1.0
        for f in range(depth):
            poke(out, i * depth + f, _boxed(X, i, f, origin, scale) * shrink)


@kernel
def round_rows(rows: Array, factor: int, first: int, codes: Codes) -> None:
    """Store `factor` times the rounded rows, and their own squared lengths, from row `first`."""
    depth, (_, pairs, width) = rows.shape[1], codes.panels.shape
    for i in range(len(rows)):
        panel = (first + i) // width
        base, squares = panel * (pairs - 1) * width + first + i, 0
        for pair in range(pairs):
            at = i * depth + 2 * pair
            low = np.int64(np.rint(peek(rows, at)))
            high = np.int64(np.rint(peek(rows, at + 1))) if 2 * pair + 1 < depth else np.int64(0)
            poke(codes.panels, base + pair * width, factor * high << 16 | factor * low & 0xFFFF)
            squares += int(low * low + high * high)
        poke(codes.norms, first + i, squares)


@inline
def _pair_tile(A: Array, first: int, panels: Array, panel: int, start: Vector) -> Any:
    """`dot_tile` for codes."""
    depth, width = panels.shape[1], lanes(start)
    a0 = a1 = a2 = a3 = a4 = a5 = start
    for f in range(depth):
        b, at = load_as(start, panels, (panel * depth + f) * width), first * depth + f
        a0 += pair_products(peek(A, at), b)
        a1 += pair_products(peek(A, at + depth), b)
        a2 += pair_products(peek(A, at + 2 * depth), b)
        a3 += pair_products(peek(A, at + 3 * depth), b)
        a4 += pair_products(peek(A, at + 4 * depth), b)
        a5 += pair_products(peek(A, at + 5 * depth), b)
    return a0, a1, a2, a3, a4, a5


@inline
def _score_limit(distance: float, slack: float, own_norm: int) -> int:
    return int(min((distance + slack) * (distance + slack), _ABOVE_ALL_SCORES)) - own_norm


@kernel
def scan_codes(
    queries: Array, asked: Codes, X: Array, known: Codes, scale: float, slack: float, p: float,
    limits: Array, found: Found,
) -> None:  # fmt: skip
    """Offer each row of X whose score |x|² - 2 q·x is within its query's limit.

    `asked` holds -2 q in panels of one row. It and `limits` are padded to whole tiles, and no
    score of a padding row or query is within a limit.
    """
    like = zeros(known.panels, PANEL_REGISTERS)
    n_panels, width = len(known.panels), lanes(like)
    chunk = 1 + CHUNK_BYTES // (4 * width * known.panels.shape[1])
    for i in range(len(queries)):
        poke(limits, i, _score_limit(reach(found, i, p) * scale, slack, peek(asked.norms, i)))
    for first_panel in range(0, n_panels, chunk):
        for first in range(0, len(queries), TILE_ROWS):
            for panel in range(first_panel, min(first_panel + chunk, n_panels)):
                norms = load_as(like, known.norms, panel * width)
                tile = _pair_tile(asked.panels, first, known.panels, panel, norms)
                if not mask_bits(
                    (tile[0] <= peek(limits, first))
                    | (tile[1] <= peek(limits, first + 1))
                    | (tile[2] <= peek(limits, first + 2))
                    | (tile[3] <= peek(limits, first + 3))
                    | (tile[4] <= peek(limits, first + 4))
                    | (tile[5] <= peek(limits, first + 5))
                ):
                    continue
                for i in range(first, first + TILE_ROWS):
                    scores = tile[0]
                    tile = tile[1], tile[2], tile[3], tile[4], tile[5], scores
                    bits = mask_bits(scores <= peek(limits, i))
                    while bits:
                        j = panel * width + lowest_bit(bits)
                        offer(found, i, row_distance(queries, i, X, j, p), j)
                        limit = _score_limit(
                            reach(found, i, p) * scale, slack, peek(asked.norms, i)
                        )
                        poke(limits, i, limit)
                        bits &= (bits - 1) & mask_bits(scores <= limit)
