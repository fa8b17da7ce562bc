"""Scores of linear models, and the classes that they pick.

Both kernels fill `scores` (rows x outputs) or `picks` (one per row), whichever is not empty. The
pick is the first greatest output, or for a lone output whether it is positive. They return whether
all scores are finite, which proves X finite: NaN and infinity survive a product even with zero.
"""

from typing import Any

import numpy as np
from numba.core import types

from fastml._kernels.pairwise import PANEL_REGISTERS, TILE_ROWS, dot_tile
from fastml._kernels.rows import Array, Matrix, column_at, is_dense, row_span, values
from fastml._runtime.jit import inline, kernel, specialise
from fastml._runtime.simd import fma, lanes, load_as, peek, poke, prefetch, store, total, zeros
from fastml._runtime.vector import Vector


@inline
def row_dot(X: Matrix, i: int, coef: Array, offset: int) -> float:
    """Row i times the coefficients that start at a flat `offset`, summed in float64."""
    start, stop = row_span(X, i)
    stored, rest, result, other = values(X), start, 0.0, 0.0
    if is_dense(X):
        sums = zeros(np.float64, 2)
        rest = stop - (stop - start) % lanes(sums)
        for at in range(start, rest, lanes(sums)):
            prefetch(stored, at + 256)
            sums = fma(load_as(sums, stored, at), load_as(sums, coef, offset + at - start), sums)
        result = total(sums)
    for at in range(rest, stop):
        weight = np.float64(peek(coef, offset + column_at(X, start, at)))
        result, other = other, result + weight * peek(stored, at)  # two chains of additions
    return result + other


@kernel
def score_rows(
    X: Matrix, coef: Array, intercept: Array, scores: Array, picks: Array, start: int, stop: int
) -> bool:
    """One dot product at a time, from `coef` (outputs x features) as the model holds it."""
    n_outputs, depth = coef.shape
    poison = 0.0
    for i in range(start, stop):
        best, pick = -np.inf, 0
        for k in range(n_outputs):
            score = row_dot(X, i, coef, k * depth) + peek(intercept, k)
            poison += 0.0 * score
            if len(scores):
                poke(scores, i * n_outputs + k, score)
            if score > best:
                best, pick = score, k
        if len(picks):
            poke(picks, i, pick if n_outputs > 1 else int(best > 0))
    return poison == 0


@inline
def _sparse_row(X: Matrix, i: int, panels: Array, panel: int, sums: Vector) -> Vector:
    start, stop = row_span(X, i)
    for at in range(start, stop):
        column = (panel * panels.shape[1] + column_at(X, start, at)) * lanes(sums)
        sums = fma(peek(values(X), at), load_as(sums, panels, column), sums)
    return sums


def _tile(X: Matrix, i: int, panels: Array, panel: int, b: Vector) -> Any:
    """``b + X[i + r] @ panels[panel]`` for the six rows r of a tile."""
    raise NotImplementedError("Only kernels can call this.")


@specialise(_tile)
def _(X: Any, i: Any, panels: Any, panel: Any, b: Any) -> Any:
    if isinstance(X, types.Array):
        return lambda X, i, panels, panel, b: dot_tile(X, i, panels, panel, (b, b, b, b, b, b))
    return lambda X, i, panels, panel, b: (
        _sparse_row(X, i, panels, panel, b),
        _sparse_row(X, i + 1, panels, panel, b),
        _sparse_row(X, i + 2, panels, panel, b),
        _sparse_row(X, i + 3, panels, panel, b),
        _sparse_row(X, i + 4, panels, panel, b),
        _sparse_row(X, i + 5, panels, panel, b),
    )


@kernel
def score_tiles(
    X: Matrix, panels: Array, intercept: Array, n_outputs: int, tile: Array, scores: Array,
    picks: Array, start: int, stop: int,
) -> bool:  # fmt: skip
    """Several outputs at once, from coefficients in panels. X has a tile of rows or more.

    `intercept` and the rows of the scratch `tile` are padded like the panels.
    """
    n_panels, _, width = panels.shape
    padded, poison = n_panels * width, zeros(panels, PANEL_REGISTERS)
    for fresh in range(start, stop, TILE_ROWS):
        first = min(fresh, X.shape[0] - TILE_ROWS)
        for panel in range(n_panels):
            b = load_as(poison, intercept, panel * width)
            sums = _tile(X, first, panels, panel, b)
            for r in range(TILE_ROWS):
                store(tile, r * padded + panel * width, sums[r])
        for i in range(fresh, min(fresh + TILE_ROWS, stop)):
            base = (i - first) * padded
            for panel in range(n_panels):
                poison += 0.0 * load_as(poison, tile, base + panel * width)
            if len(scores):
                for k in range(n_outputs):
                    poke(scores, i * n_outputs + k, peek(tile, base + k))
                continue
            best, pick = peek(tile, base), 0
            for k in range(1, n_outputs):
                score = peek(tile, base + k)
                pick += (k - pick) * (score > best)
                best = score if score > best else best
            poke(picks, i, pick)
    return total(poison) == 0
