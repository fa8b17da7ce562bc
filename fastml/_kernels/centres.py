"""Distances from rows to a few centres: quick scores with an error bound, and exact values.

A score is |x|² - 2 x·c + |c|² after centring and scaling. With e = `Centres.error`, it is within
e (|x| + |c|)² <= e (8 |x|² + 2 d²) of the true squared distance d².
"""

from typing import Any, NamedTuple

import numpy as np
from numba.core import types

from fastml._kernels.pairwise import (
    PANEL_REGISTERS,
    TILE_ROWS,
    dot_tile,
    pack_panel,
    panel_norms,
    squared_distance,
)
from fastml._kernels.rows import Array, Matrix, prefetch_row, to_index
from fastml._runtime.jit import inline, kernel, specialise
from fastml._runtime.simd import (
    fma,
    lane,
    lanes,
    load_as,
    lowest_bit,
    mask_bits,
    maximum,
    minimum,
    peek,
    poke,
    splat,
    sqrt,
    store,
    zeros,
)
from fastml._runtime.vector import Vector

UNDERFLOW = 1e-30  # in scaled units, where the centres' spread is near 1
_VALUES_IN_CACHE = 2**20


class Centres(NamedTuple):
    points: Array  # (k, features), in the type of X
    norms: Array  # for CSR: each |c|² as an unevaluated sum of two float64


class Scorer(NamedTuple):
    operand: Array  # -2 (c - origin) scale: whole tiles of rows for dense X, panels for CSR
    offsets: Array  # |(c - origin) scale|², padded like the operand
    origin: Array
    scale: float
    error: float
    kept: Array  # room for the panels of all dense rows in order, or empty
    packed: bool  # whether `kept` is filled


@inline(math="exact")
def _add_exactly(high: float, low: float, term: float) -> tuple[float, float]:
    """Knuth's two-sum: what rounding takes from `high` is kept in `low`."""
    rounded = high + term
    taken = rounded - high
    return rounded, low + ((high - (rounded - taken)) + (term - taken))


@kernel(math="exact")
def split_norms(points: Array, norms: Array, start: int, stop: int) -> None:
    for j in range(start, stop):
        high = low = 0.0
        for f in range(points.shape[1]):
            value = np.float64(points[j, f])
            high, low = _add_exactly(high, low, value * value)
        norms[j, 0], norms[j, 1] = high, low


@kernel(math="reordered")
def fill_dense_scorer(points: Array, scorer: Scorer) -> None:
    depth = points.shape[1]
    for j in range(len(points)):
        norm = 0.0
        for f in range(depth):
            value = np.float64(peek(points, j * depth + f) - peek(scorer.origin, f)) * scorer.scale
            poke(scorer.operand, j * depth + f, -2 * value)
            norm += value * value
        poke(scorer.offsets, j, norm)


def exact_distance(X: Matrix, i: int, centres: Centres, j: int) -> float:
    """The squared distance from row i to centre j, at the precision of X. It decides all ties."""
    raise NotImplementedError("Only kernels can call this.")


def _double_distance(X: Any, i: int, centres: Centres, j: int) -> float:
    return squared_distance(X, i, centres.points, j, np.float64)


def _single_distance(X: Any, i: int, centres: Centres, j: int) -> float:
    distance = squared_distance(X, i, centres.points, j, X)
    in_range = 1e-30 < distance < 1e30  # of float32
    return distance if in_range else squared_distance(X, i, centres.points, j, np.float64)


def _sparse_distance(X: Any, i: int, centres: Centres, j: int) -> float:
    # Columns that the row lacks add |c|² less the squares of those it has: a difference that
    # would cancel, were it not kept in two parts.
    distance, high, low = 0.0, centres.norms[j, 0], centres.norms[j, 1]
    for position in range(peek(X.indptr, i), peek(X.indptr, i + 1)):
        centre = np.float64(peek(centres.points, j * X.shape[1] + peek(X.indices, position)))
        gap = peek(X.data, position) - centre
        distance += gap * gap
        high, low = _add_exactly(high, low, -(centre * centre))
    return distance + maximum(high + low, 0.0)


@specialise(exact_distance, math="exact")
def _(X: Any, i: Any, centres: Any, j: Any) -> Any:
    if not isinstance(X, types.Array):
        return _sparse_distance
    return _double_distance if X.dtype == types.float64 else _single_distance


def score_panel(
    X: Matrix, rows: Array, first: int, stop: int, scorer: Scorer, panel: Array, scores: Array
) -> Vector:
    """Score one panel of rows, from rows[first], into scores[centre, lane]; return their |x|²."""
    raise NotImplementedError("Only kernels can call this.")


def _score_dense(
    X: Any, rows: Array, first: int, stop: int, scorer: Scorer, panel: Array, scores: Array
) -> Vector:
    operand, offsets = scorer.operand, scorer.offsets
    width, keeps = PANEL_REGISTERS * lanes(panel), len(scorer.kept) > 0
    panels, at = scorer.kept if keeps else panel, first // width * keeps
    if not scorer.packed:
        pack_panel(X, rows, first, stop, scorer.origin, scorer.scale, panels, at)
    norms, ahead = panel_norms(panels, at, X.shape[1]), first + width
    worth_fetching = len(operand) > TILE_ROWS and X.size > _VALUES_IN_CACHE and not keeps
    end, none = minimum(ahead + width, stop) if worth_fetching else ahead, splat(norms, 0)
    for j in range(0, len(operand), TILE_ROWS):
        # The next panel's rows, a few with each tile: all at once would stall on the loads.
        while ahead < end and (ahead - first - width) * len(operand) < (j + TILE_ROWS) * width:
            prefetch_row(X, to_index(peek(rows, ahead)), 8)
            ahead += 1
        tile = dot_tile(operand, j, panels, at, (none, none, none, none, none, none))
        store(scores, j * width, tile[0] + (norms + peek(offsets, j)))
        store(scores, (j + 1) * width, tile[1] + (norms + peek(offsets, j + 1)))
        store(scores, (j + 2) * width, tile[2] + (norms + peek(offsets, j + 2)))
        store(scores, (j + 3) * width, tile[3] + (norms + peek(offsets, j + 3)))
        store(scores, (j + 4) * width, tile[4] + (norms + peek(offsets, j + 4)))
        store(scores, (j + 5) * width, tile[5] + (norms + peek(offsets, j + 5)))
    return norms


def _score_sparse(
    X: Any, rows: Array, first: int, stop: int, scorer: Scorer, panel: Array, scores: Array
) -> Vector:
    zero = zeros(scores, PANEL_REGISTERS)
    width = lanes(zero)
    for r in range(width):
        i = peek(rows, minimum(first + r, stop - 1))
        for group in range(len(scorer.operand)):
            sums, norm = zero, 0.0
            for position in range(peek(X.indptr, i), peek(X.indptr, i + 1)):
                value = peek(X.data, position) * scorer.scale
                column = (group * X.shape[1] + peek(X.indices, position)) * width
                sums = fma(value, load_as(zero, scorer.operand, column), sums)
                norm += value * value
            sums = sums + load_as(zero, scorer.offsets, group * width) + norm
            for j in range(width):
                poke(scores, (group * width + j) * width + r, lane(sums, j))
            poke(panel, r, norm)
    return load_as(zero, panel, 0)


@specialise(score_panel)
def _(X: Any, rows: Any, first: Any, stop: Any, scorer: Any, panel: Any, scores: Any) -> Any:
    return _score_dense if isinstance(X, types.Array) else _score_sparse


@inline
def score_error(scores: Vector, norms: Vector, scorer: Scorer) -> Vector:
    return fma(fma(norms, 4, scores), 2 * scorer.error, splat(norms, UNDERFLOW))


@kernel
def paired_distances(
    X: Matrix, centres: Centres, labels: Array, out: Array, start: int, stop: int
) -> None:
    """From each row to the centre of its label; with no labels, out[j] is to centre j."""
    for j in range(len(out)):
        for i in range(start, stop):
            label = to_index(peek(labels, i)) if len(labels) else j
            poke(out, j * X.shape[0] + i, exact_distance(X, i, centres, label))


@kernel
def assign_exactly(X: Matrix, centres: Centres, labels: Array, start: int, stop: int) -> bool:
    """Label each row with the first of its nearest centres. False if a row may not be finite."""
    finite = True
    for i in range(start, stop):
        lowest, nearest = np.inf, 0
        for j in range(len(centres.points)):
            distance = exact_distance(X, i, centres, j)
            nearest, lowest = j if distance < lowest else nearest, minimum(distance, lowest)
        poke(labels, i, nearest)
        finite &= lowest < np.inf
    return finite


@kernel
def all_distances(
    X: Matrix, rows: Array, centres: Centres, scorer: Scorer, panel: Array, scores: Array,
    trusted_error: float, out: Array, start: int, stop: int,
) -> None:  # fmt: skip
    """Euclidean distances, recomputed wherever a score's relative error may be above trust."""
    k, width, unscale = out.shape[1], scores.shape[1], 1 / scorer.scale
    for first in range(start, stop, width):
        norms = score_panel(X, rows, first, stop, scorer, panel, scores)
        count = minimum(width, stop - first)
        for j in range(k):
            squared = load_as(norms, scores, j * width)
            store(scores, j * width, sqrt(squared) * unscale)
            trusted = score_error(squared, norms, scorer) < squared * trusted_error
            doubtful = ~mask_bits(trusted) & ((1 << count) - 1)
            while doubtful:
                r = lowest_bit(doubtful)
                doubtful &= doubtful - 1
                poke(scores, j * width + r, np.sqrt(exact_distance(X, first + r, centres, j)))
        for r in range(count):
            for j in range(k):
                poke(out, (first + r) * k + j, peek(scores, j * width + r))
