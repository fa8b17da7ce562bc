"""Scores of linear models, and the classes that they pick.

Both kernels fill `scores` (rows x outputs) or `picks` (one per row), whichever is not empty. The
pick is the first greatest output, or for a lone output whether it is positive. They return whether
all scores are finite, which proves X finite: NaN and infinity survive a product even with zero.
"""

from typing import Any

import numpy as np
from numba.core import types

from fastml._kernels.pairwise import PANEL_REGISTERS, TILE_ROWS, dot_tile
from fastml._kernels.rows import Array, Matrix, column_at, row_span, to_index, values
from fastml._runtime.jit import inline, kernel, specialise
from fastml._runtime.simd import (
    convert,
    fma,
    gather,
    lanes,
    load_as,
    load_first,
    peek,
    poke,
    prefetch,
    store,
    total,
    zeros,
)
from fastml._runtime.vector import Vector


def row_dot(X: Matrix, i: int, coef: Array, offset: int) -> float:
    """Row i times the coefficients that start at a flat `offset`, summed in float64."""
    raise NotImplementedError("Only kernels can call this.")


def _dense_dot(X: Any, i: int, coef: Array, offset: int) -> float:
    sums, depth = zeros(np.float64, 2), X.shape[1]
    row, whole = i * depth, (depth - 1) & -lanes(sums)
    for j in range(0, whole, lanes(sums)):
        prefetch(X, row + j + 256)
        sums = fma(load_as(sums, X, row + j), load_as(sums, coef, offset + j), sums)
    prefetch(X, row + whole + 256)
    last = load_first(sums, X, row + whole, depth - whole)
    return total(fma(last, load_first(sums, coef, offset + whole, depth - whole), sums))


def _sparse_dot(X: Any, i: int, coef: Array, offset: int) -> float:
    """The masked end reads the first coefficient, and multiplies it by zero."""
    (at, stop), sums = row_span(X, i), zeros(np.float64, 2)
    like = convert(sums, np.intp)
    while at + lanes(sums) < stop:
        weights = convert(gather(coef, load_as(like, X.indices, at) + offset), sums)
        sums, at = fma(load_as(sums, X.data, at), weights, sums), at + lanes(sums)
    weights = convert(gather(coef, load_first(like, X.indices, at, stop - at) + offset), sums)
    return total(fma(load_first(sums, X.data, at, stop - at), weights, sums))


@specialise(row_dot)
def _(X: Any, i: Any, coef: Any, offset: Any) -> Any:
    return _dense_dot if isinstance(X, types.Array) else _sparse_dot


@kernel
def score_rows(
    X: Matrix, coef: Array, intercept: Array, scores: Array, picks: Array, start: int, stop: int
) -> bool:
    """One dot product at a time, from `coef` (outputs x features) as the model holds it."""
    n_outputs, depth = coef.shape
    poison = 0.0
    if n_outputs == 1:
        for i in range(start, stop):
            score = row_dot(X, i, coef, to_index(0)) + peek(intercept, 0)
            poison += 0.0 * score
            if len(scores):
                poke(scores, i, score)
            else:
                poke(picks, i, score > 0)
        return poison == 0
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
            poke(picks, i, pick)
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
