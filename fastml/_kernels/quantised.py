"""A Euclidean filter in 16-bit integers, which never loses a true neighbour.

Rows are centred, scaled, pulled into a ball, perhaps projected, and rounded. All steps but the last
can only shorten a distance, and rounding adds at most a known slack. Distances between the codes
are exact, so a pair whose code distance exceeds the wanted distance plus the slack is out.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.distances import CHUNK_BYTES, row_distance
from fastml._kernels.neighbors import Found, offer, reach
from fastml._kernels.pairwise import PANEL_REGISTERS
from fastml._kernels.rows import Array, to_index
from fastml._runtime.jit import inline, kernel
from fastml._runtime.simd import lanes, load_as, lowest_bit, mask_bits, peek, poke, zeros
from fastml._runtime.simd_pairs import pair_products

CODE_ROWS = 4
BALL_RADIUS = 16_000.0  # twice a coordinate fits in 16 bits, and a squared distance in 31
_BOX = 1e9  # clipping to it first keeps the squares finite
BEYOND_THE_BALL = 1_200_000_000  # more than any squared distance between codes
MOST_FEATURES = 2**22  # with more, rounding could break that bound


class Codes(NamedTuple):
    panels: Array  # int32 (panels, pairs of features, rows), two int16 in each
    head: int  # the leading pairs, which alone rule out most tiles
    norms: Array  # int32 squared lengths of the heads, flat
    tail_norms: Array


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
        base, squares, tail = panel * (pairs - 1) * width + first + i, 0, 0
        for pair in range(pairs):
            at = i * depth + 2 * pair
            low = np.int64(np.rint(peek(rows, at)))
            high = np.int64(np.rint(peek(rows, at + 1))) if 2 * pair + 1 < depth else np.int64(0)
            poke(codes.panels, base + pair * width, factor * high << 16 | factor * low & 0xFFFF)
            squares += int(low * low + high * high)
            tail += int(low * low + high * high) * (pair >= codes.head)
        poke(codes.norms, first + i, squares - tail)
        poke(codes.tail_norms, first + i, tail)


@inline
def _add_pairs(
    tile: Any, A: Array, first: int, biases: Array, panels: Array, panel: int, norms: Array,
    start: int, stop: int,
) -> Any:  # fmt: skip
    """Add each row's bias, each column's norm, and their products over some pairs of features.

    The tile has fewer rows than `dot_tile`, since each product needs a register of its own.
    """
    depth, width = panels.shape[1], lanes(tile[0])
    own = load_as(tile[0], norms, panel * width)
    a0, a1 = tile[0] + own + peek(biases, first), tile[1] + own + peek(biases, first + 1)
    a2, a3 = tile[2] + own + peek(biases, first + 2), tile[3] + own + peek(biases, first + 3)
    for f in range(start, stop):
        b, at = load_as(own, panels, (panel * depth + f) * width), first * depth + f * CODE_ROWS
        a0 += pair_products(peek(A, at), b)
        a1 += pair_products(peek(A, at + 1), b)
        a2 += pair_products(peek(A, at + 2), b)
        a3 += pair_products(peek(A, at + 3), b)
    return a0, a1, a2, a3


@inline
def _bias(distance: float, slack: float, own_norm: int) -> int:
    """|q|² less the first squared distance between codes that is out of reach."""
    return own_norm - 1 - int(min((distance + slack) * (distance + slack), BEYOND_THE_BALL - 1.0))


@kernel
def scan_codes(
    queries: Array, asked: Codes, X: Array, known: Codes, scale: float, slack: float, p: float,
    biases: Array, found: Found,
) -> None:  # fmt: skip
    """Offer each row of X whose score, |x|² - 2 q·x + bias, is negative.

    `asked` holds -2 q in panels of one tile. It and `biases` are padded with zeros, and the known
    norms with `BEYOND_THE_BALL`, so no padding has a negative score.
    """
    like = zeros(known.panels, PANEL_REGISTERS)
    n_panels, width = len(known.panels), lanes(like)
    chunk = 1 + CHUNK_BYTES // (4 * width * known.panels.shape[1])
    for i in range(len(queries)):
        poke(biases, i, _bias(reach(found, i, p) * scale, slack, peek(asked.norms, i)))
    for first_panel in range(0, n_panels, chunk):
        for first in range(0, len(queries), CODE_ROWS):
            for panel in range(first_panel, min(first_panel + chunk, n_panels)):
                tile = _add_pairs(
                    (like, like, like, like), asked.panels, first, biases, known.panels, panel,
                    known.norms, to_index(0), known.head,
                )  # fmt: skip
                if not mask_bits((tile[0] | tile[1] | tile[2] | tile[3]) < 0):
                    continue
                tile = _add_pairs(
                    tile, asked.panels, first, asked.tail_norms, known.panels, panel,
                    known.tail_norms, known.head, known.panels.shape[1],
                )  # fmt: skip
                if not mask_bits((tile[0] | tile[1] | tile[2] | tile[3]) < 0):
                    continue
                for i in range(first, first + CODE_ROWS):
                    scores, scored_with = tile[0], peek(biases, i)
                    tile = tile[1], tile[2], tile[3], scores
                    bits = mask_bits(scores < 0)
                    while bits:
                        j = panel * width + lowest_bit(bits)
                        offer(found, i, row_distance(queries, i, X, j, p), j)
                        bias = _bias(reach(found, i, p) * scale, slack, peek(asked.norms, i))
                        poke(biases, i, bias)
                        bits &= (bits - 1) & mask_bits(scores < scored_with - bias)
