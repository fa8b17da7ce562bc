"""A Euclidean or Manhattan filter in 16-bit integers, which never loses a true neighbour.

Rows are centred, scaled, pulled into a ball (a box, for Manhattan), perhaps projected, and rounded.
All steps but the last can only shorten a distance, and rounding adds at most a known slack.
Distances between the codes are exact, so a pair whose code distance exceeds the wanted distance
plus the slack is out.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.neighbors import Estimates, Found, consider, estimate_limit, recheck_row
from fastml._kernels.pairwise import CHUNK_BYTES, PANEL_REGISTERS, SHORT_TILE_ROWS
from fastml._kernels.rows import Array, to_index
from fastml._runtime.jit import inline, kernel, specialise
from fastml._runtime.simd import (
    convert,
    fma,
    iota,
    lanes,
    load_as,
    load_first,
    lowest_bit,
    mask_bits,
    maximum,
    minimum,
    peek,
    poke,
    reinterpret,
    splat,
    store,
    total,
    where,
    zeros,
)
from fastml._runtime.simd_pairs import pair_products
from fastml._runtime.simd_tile import fold_tile
from fastml._runtime.vector import Vector

BALL_RADIUS = 16_000.0  # twice a coordinate fits in 16 bits, and a squared distance in 31
BEYOND_THE_BALL = 1_200_000_000  # more than any score between codes
_ROUNDER, _ROUNDER_BITS = 1.5 * 2**23, 0x4B400000  # added to a float32, it leaves an integer
_MINUS_TWOS = -0x00010002  # as a pair


class Codes(NamedTuple):
    """Scores are |a|² + |b|² - 2 a·b, and the codes of queries hold -2 a."""

    pairs: Array  # int32, two int16 features in each: rows of queries, or panels of known rows
    head: int  # the leading pairs, which alone rule out most tiles
    norms: Array  # int32, of the heads
    tail_norms: Array


class ManhattanCodes(Codes):
    """Scores are Σ a + Σ b - 2 Σ min(a, b), and a row's norm is its sum."""


@kernel
def confine(X: Array, origin: Array, scale: float, box: float, radius: float, out: Array) -> None:
    """Centre and scale, clip to a box, and pull into a ball. Rows of `out` are whole registers."""
    like, depth, pitch = convert(zeros(out, 1), np.float64), X.shape[1], out.shape[1]
    for i in range(len(X)):
        squares = like
        for f in range(0, depth, lanes(like)):
            if f + lanes(like) <= depth:
                value = load_as(like, X, i * depth + f) - load_as(like, origin, f)
            else:
                value = load_first(like, X, i * depth + f, depth - f)
                value -= load_first(like, origin, f, depth - f)
            value = maximum(minimum(value * scale, box), -box)
            squares = fma(value, value, squares)
            store(out, i * pitch + f, value)
        if total(squares) > radius * radius:
            shrink = radius / np.sqrt(total(squares))
            for at in range(i * pitch, (i + 1) * pitch, lanes(like)):
                store(out, at, load_as(like, out, at) * shrink)


@kernel
def round_rows(
    rows: Array, factor: int, squared: bool, head: int, out: Array, norms: Array, tail_norms: Array
) -> None:
    """`factor` times the rounded rows, in an `out` with a register to spare, and their norms."""
    like, pitch, depth = zeros(rows, 1), rows.shape[1], out.shape[1]
    none = reinterpret(like, np.int32)
    for i in range(len(rows)):
        whole = tail = none
        for f in range(0, depth, lanes(like)):
            shifted = load_first(like, rows, i * pitch + f, pitch - f) + _ROUNDER
            code = reinterpret(shifted, np.int32) - _ROUNDER_BITS
            store(out, i * depth + f, code * factor)
            terms = code * code if squared else code
            whole, tail = whole + terms, tail + where(iota(none) < 2 * head - f, none, terms)
        poke(norms, i, total(whole - tail))
        poke(tail_norms, i, total(tail))


def _add_pair(pair: int, column: Vector, scores: Vector, known: Codes) -> Vector:
    raise NotImplementedError("Only kernels can call this.")


def _add_products(pair: int, column: Vector, scores: Vector, known: Codes) -> Vector:
    return scores + pair_products(pair, column)


def _add_minima(pair: int, column: Vector, scores: Vector, known: Codes) -> Vector:
    least = minimum(reinterpret(splat(column, pair), np.int16), reinterpret(column, np.int16))
    return scores + pair_products(_MINUS_TWOS, reinterpret(least, np.int32))


@specialise(_add_pair)
def _(pair: Any, column: Any, scores: Any, known: Any) -> Any:
    return _add_minima if known.instance_class is ManhattanCodes else _add_products


@inline
def _add_pairs(
    tile: Any, A: Array, first: int, biases: Array, known: Codes, panel: int, norms: Array,
    start: int, stop: int,
) -> Any:  # fmt: skip
    """Add each row's bias, each column's norm, and their terms for some pairs of features."""
    own = load_as(tile[0], norms, panel * lanes(tile[0]))
    tile = (
        tile[0] + own + peek(biases, first), tile[1] + own + peek(biases, first + 1),
        tile[2] + own + peek(biases, first + 2), tile[3] + own + peek(biases, first + 3),
    )  # fmt: skip
    rows, panels = SHORT_TILE_ROWS, known.pairs
    return fold_tile(_add_pair, tile, A, first, rows, panels, panel, start, stop, (known,))


@kernel
def sift_codes(
    queries: Array, asked: Codes, X: Array, known: Codes, estimates: Estimates, p: float,
    found: Found,
) -> None:  # fmt: skip
    """Score all of a few known rows for each query, and then `recheck_row`. Codes have no tail."""
    like, n = zeros(known.pairs, PANEL_REGISTERS), len(estimates.minima)
    for first in range(0, len(queries), SHORT_TILE_ROWS):
        for column in range(0, n, lanes(like)):
            tile = _add_pairs(
                (like, like, like, like), asked.pairs, first, asked.norms, known,
                column // lanes(like), known.norms, to_index(0), known.head,
            )  # fmt: skip
            store(estimates.values, column, tile[0])
            store(estimates.values, column + n, tile[1])
            store(estimates.values, column + 2 * n, tile[2])
            store(estimates.values, column + 3 * n, tile[3])
        for i in range(first, minimum(first + SHORT_TILE_ROWS, len(queries))):
            recheck_row(estimates, (i - first) * n, minimum(n, len(X)), queries, i, X, p, found)


@inline
def _bias(asked: Codes, estimates: Estimates, found: Found, i: int, p: float) -> int:
    """The query's norm less the first score that is out of reach."""
    limit = minimum(estimate_limit(estimates, found, i, p), BEYOND_THE_BALL - 1.0)
    return peek(asked.norms, i) - 1 - int(limit)


@kernel
def scan_codes(
    queries: Array, asked: Codes, X: Array, known: Codes, estimates: Estimates, p: float,
    biases: Array, found: Found,
) -> None:  # fmt: skip
    """After the rows that were sifted, offer each whose score plus the query's bias is negative.

    `asked` and `biases` are padded with zeros to whole tiles, and the known norms with
    `BEYOND_THE_BALL`, so no padding has a negative score.
    """
    like = zeros(known.pairs, PANEL_REGISTERS)
    n_panels, depth, width = len(known.pairs), known.pairs.shape[1], lanes(like)
    chunk = 1 + CHUNK_BYTES // (4 * width * depth)
    for i in range(len(queries)):
        poke(biases, i, _bias(asked, estimates, found, i, p))
    for first_panel in range(len(estimates.minima) // width, n_panels, chunk):
        for first in range(0, len(queries), SHORT_TILE_ROWS):
            for panel in range(first_panel, minimum(first_panel + chunk, n_panels)):
                tile = _add_pairs(
                    (like, like, like, like), asked.pairs, first, biases, known, panel,
                    known.norms, to_index(0), known.head,
                )  # fmt: skip
                if not mask_bits((tile[0] | tile[1] | tile[2] | tile[3]) < 0):
                    continue
                tile = _add_pairs(
                    tile, asked.pairs, first, asked.tail_norms, known, panel, known.tail_norms,
                    known.head, depth,
                )  # fmt: skip
                if not mask_bits((tile[0] | tile[1] | tile[2] | tile[3]) < 0):
                    continue
                for i in range(first, first + SHORT_TILE_ROWS):
                    scores, scored_with = tile[0], peek(biases, i)
                    tile = tile[1], tile[2], tile[3], scores
                    bits = mask_bits(scores < 0)
                    while bits:
                        j = panel * width + lowest_bit(bits)
                        consider(found, queries, i, X, j, p)
                        bias = _bias(asked, estimates, found, i, p)
                        poke(biases, i, bias)
                        bits &= (bits - 1) & mask_bits(scores < scored_with - bias)
