"""Variational inference for latent Dirichlet allocation (Hoffman, Blei and Bach), in float64.

A word's share in each topic is in proportion to exp E[log θ] * exp E[log β]. Any factor of a
document or of a word cancels, so one whose terms are all tiny is scaled up: none underflows.
Topics are padded to whole registers, and have an offset of minus infinity there.
"""

from typing import NamedTuple

from fastml._kernels.gaussian import LOWEST, add_to
from fastml._kernels.rows import Array, Csr, to_index
from fastml._runtime.jit import inline, kernel
from fastml._runtime.simd import (
    fma,
    lanes,
    largest,
    load,
    load_as,
    maximum,
    minimum,
    peek,
    poke,
    prefetch,
    splat,
    store,
    total,
    zeros,
)
from fastml._runtime.simd_math import exp

PANEL_REGISTERS = 4
EXTRA_ROWS = 4
_COUNTS, _FLOOR, _RESTING, _NORMS = range(EXTRA_ROWS)  # a panel's rows after those of the topics
_LEAST_NORM = 1e-200
_AT_REST = 0.01  # of the tolerance
_SMALL_EXPONENT = -30.0


class Inference(NamedTuple):
    n_topics: int
    prior: float
    max_iter: int
    tol: float


class Posterior(NamedTuple):
    gammas: Array  # (documents, topics): Dirichlet parameters
    thetas: Array  # the scaled exp E[log θ] of each
    norms: Array  # for each stored count, the sum over topics of theta times the word's table


@inline
def _scaled_exp_digamma(source: Array, offsets: Array, out: Array, row: int) -> bool:
    """``out[row] = exp(ψ(source[row]) + offsets)`` within 1e-11; tell if it had to be scaled up.

    ψ(x) = ψ(x + 6) - Σ 1 / (x + i), and the series of ψ(y) begins with log y, which exp undoes.
    """
    columns, top = len(offsets), splat(zeros(out, 1), LOWEST)
    first = row * columns
    for j in range(0, columns, lanes(out)):
        x = minimum(maximum(load(source, first + j), 1e-100), 1e30)
        u, r = x * (x + 5.0), 1.0 / (x + 6.0)
        steps = fma(x, 2.0, 5.0) * fma(fma(u, 3.0, 20.0), u, 24.0) / (u * (u + 4.0) * (u + 6.0))
        s = r * r
        series = fma(fma(fma(fma(s, 1 / 132, -1 / 240), s, 1 / 252), s, -1 / 120), s, 1 / 12)
        exponent = load(offsets, j) - steps - fma(series, s, 0.5 * r)
        store(out, first + j, exponent)
        top = maximum(exponent, top)
    shift = largest(top) if largest(top) < _SMALL_EXPONENT else 0.0
    for at in range(first, first + columns, lanes(out)):
        store(out, at, (load(source, at) + 6.0) * exp(load(out, at) - shift))
    return shift != 0


@kernel
def fill_word_table(
    lambdas: Array, offsets: Array, words: Array, table: Array, start: int, stop: int
) -> None:
    """The scaled exp E[log β] of some words. Both matrices are (words, topics)."""
    for position in range(start, stop):
        _scaled_exp_digamma(lambdas, offsets, table, peek(words, position))


@inline
def _add_topics(
    panels: Array, size: int, n_panels: int, source: int, target: int, thetas: Array, own: int,
    order: Array, start: int, stop: int,
) -> None:  # fmt: skip
    """In each panel, row `target` = row `source` + theta times the row of each topic in a range."""
    side = lanes(panels)
    width = PANEL_REGISTERS * side
    for first in range(0, n_panels * size, size):
        norms = load_as(zeros(panels, PANEL_REGISTERS), panels, first + source * width)
        for place in range(start, stop):
            j = peek(order, place)
            norms = fma(peek(thetas, own + j), load_as(norms, panels, first + j * width), norms)
        store(panels, first + target * width, norms)


@inline
def _sum_shares(
    panels: Array, k: int, n_panels: int, order: Array, count: int, sums: Array
) -> None:
    """For the first topics in `order`, a register of partial sums of ``table * count / norm``."""
    side = lanes(panels)
    width = PANEL_REGISTERS * side
    for place in range(count):
        store(sums, place * side, zeros(panels, 1))
    for panel in range(n_panels):
        first = panel * (k + EXTRA_ROWS) * width
        counts, norms = first + (k + _COUNTS) * width, first + (k + _NORMS) * width
        r0 = load(panels, counts) / load(panels, norms)
        r1 = load(panels, counts + side) / load(panels, norms + side)
        r2 = load(panels, counts + 2 * side) / load(panels, norms + 2 * side)
        r3 = load(panels, counts + 3 * side) / load(panels, norms + 3 * side)
        for place in range(count):
            at = first + peek(order, place) * width
            low = fma(r1, load(panels, at + side), r0 * load(panels, at))
            high = fma(r3, load(panels, at + 3 * side), r2 * load(panels, at + 2 * side))
            add_to(sums, place * side, low + high)


@kernel
def infer_documents(
    X: Csr, table: Array, offsets: Array, inference: Inference, posterior: Posterior,
    panels: Array, sums: Array, order: Array, start: int, stop: int,
) -> None:  # fmt: skip
    """Iterate each document's gammas from their given values until their mean change is small.

    A document's words are copied across the lanes of `panels`, with a row for every topic. Most
    topics soon hold less than `tol` of a word and stop moving: those rest, at the end of `order`,
    as a fixed part of the norms. The last step takes in all topics, and goes on if they have moved.
    """
    k, prior, max_iter, tol = inference
    gammas, thetas, norms = posterior
    columns, side = len(offsets), lanes(table)
    width = PANEL_REGISTERS * side
    size = (k + EXTRA_ROWS) * width
    for document in range(start, stop):
        begin, own = peek(X.indptr, document), document * columns
        length = peek(X.indptr, document + 1) - begin
        n_panels = (length + width - 1) // width
        for q in range(n_panels * width):
            position, at = begin + min(q, length - 1), q // width * size + q % width
            word = peek(X.indices, position) * columns
            prefetch(table, peek(X.indices, begin + min(q + 8, length - 1)) * columns)
            for j in range(k):
                poke(panels, at + j * width, peek(table, word + j))
            poke(panels, at + (k + _COUNTS) * width, peek(X.data, position) if q < length else 0.0)
            poke(panels, at + (k + _FLOOR) * width, _LEAST_NORM)
        for j in range(k):
            poke(order, j, j)
        moving, fixed, settled = k, k, False  # order[fixed:] are in the resting row
        for iteration in range(max_iter + 1):
            scaled = _scaled_exp_digamma(gammas, offsets, thetas, document)
            resting = moving
            if settled or scaled or iteration == max_iter:
                moving = fixed = k
            base = k + (_FLOOR if fixed == k else _RESTING)
            if moving < fixed:
                _add_topics(
                    panels, size, n_panels, base, k + _RESTING, thetas, own, order, moving, fixed
                )
                base, fixed = k + _RESTING, moving
            _add_topics(
                panels, size, n_panels, base, k + _NORMS, thetas, own, order, to_index(0), moving
            )
            if iteration == max_iter:
                break
            _sum_shares(panels, k, n_panels, order, moving, sums)
            if settled:
                drift = 0.0
                for place in range(resting, k):
                    at = own + peek(order, place)
                    share = peek(thetas, at) * total(load(sums, place * side))
                    drift += abs(prior + share - peek(gammas, at))
                if drift < tol * k:
                    break
            change = 0.0
            for place in range(moving - 1, -1, -1):
                j = peek(order, place)
                share = peek(thetas, own + j) * total(load(sums, place * side))
                move = abs(prior + share - peek(gammas, own + j))
                poke(gammas, own + j, prior + share)
                change += move
                if share < tol and move < _AT_REST * tol:
                    moving -= 1
                    poke(order, place, peek(order, moving))
                    poke(order, moving, j)
            settled = change < tol * k
        for q in range(length):
            at = q // width * size + (k + _NORMS) * width + q % width
            poke(norms, begin + q, peek(panels, at))


@kernel
def add_word_shares(
    X: Csr, table: Array, posterior: Posterior, weight: float, lambdas: Array, low: int, high: int,
    start: int, stop: int,
) -> None:  # fmt: skip
    """Add the expected counts of the words from low to high, in the order of the documents."""
    columns = table.shape[1]
    for document in range(start, stop):
        for position in range(peek(X.indptr, document), peek(X.indptr, document + 1)):
            word = peek(X.indices, position)
            if low <= word < high:
                ratio = weight * peek(X.data, position) / peek(posterior.norms, position)
                for j in range(0, columns, lanes(table)):
                    theta, at = load(posterior.thetas, document * columns + j), word * columns + j
                    add_to(lambdas, at, theta * load(table, at) * ratio)
