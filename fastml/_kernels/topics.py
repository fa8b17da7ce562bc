"""Variational inference for latent Dirichlet allocation (Hoffman, Blei and Bach).

A word's share in each topic is in proportion to exp E[log θ] * exp E[log β]. Any factor of a
document or of a word cancels, so one whose terms are all tiny is scaled up: none underflows.
Topics are padded to whole registers, and have an offset of minus infinity there.
"""

from typing import NamedTuple

import numpy as np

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
_LEAST_SINGLE = 1e-33  # keeps float32 clear of subnormal numbers, which are slow
_AT_REST = 0.01  # of the tolerance
_SLIGHT = 0.05  # words in a topic; from here up, theta is above exp(-21)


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
def _exp_digamma(
    source: Array, offsets: Array, out: Array, first: int, count: int, scaled: bool
) -> None:
    """``exp(ψ(source) + offsets)`` within 1e-11; if `scaled`, times a factor that lifts it above 1.

    ψ(x) = ψ(x + 6) - Σ 1 / (x + i), and the series of ψ(y) begins with log y, which exp undoes.
    """
    top = splat(zeros(out, 1), LOWEST)
    for j in range(0, count, lanes(out)):
        x = minimum(maximum(load(source, first + j), 1e-100), 1e30)
        u, r = x * (x + 5.0), 1.0 / (x + 6.0)
        steps = fma(x, 2.0, 5.0) * fma(fma(u, 3.0, 20.0), u, 24.0) / (u * (u + 4.0) * (u + 6.0))
        s = r * r
        series = fma(fma(fma(fma(s, 1 / 132, -1 / 240), s, 1 / 252), s, -1 / 120), s, 1 / 12)
        exponent = load(offsets, j) - steps - fma(series, s, 0.5 * r)
        store(out, first + j, exponent)
        top = maximum(exponent, top)
    shift = largest(top) if scaled else 0.0
    for at in range(first, first + count, lanes(out)):
        store(out, at, (load(source, at) + 6.0) * exp(load(out, at) - shift))


@kernel
def fill_word_table(
    lambdas: Array, offsets: Array, words: Array, table: Array, scaled: bool, start: int,
    stop: int,
) -> None:  # fmt: skip
    """The exp E[log β] of some words. Both matrices are (words, topics)."""
    columns = len(offsets)
    for position in range(start, stop):
        _exp_digamma(lambdas, offsets, table, peek(words, position) * columns, columns, scaled)


@inline
def _least_term(panels: Array) -> float:
    return _LEAST_SINGLE if panels.itemsize == 4 else 0.0


@inline
def _add_topics(
    panels: Array, size: int, n_panels: int, source: int, target: int, thetas: Array, own: int,
    order: Array, start: int, stop: int,
) -> None:  # fmt: skip
    """In each panel, row `target` = row `source` + theta times the row of each topic in a range."""
    zero = zeros(panels, PANEL_REGISTERS)
    width, odd = lanes(zero), (stop - start) % 2
    for first in range(0, n_panels * size, size):
        a = load_as(zero, panels, first + source * width)
        b = splat(zero, _least_term(panels))  # two chains of additions
        if odd:
            row = peek(order, start) * width
            b = fma(peek(thetas, own + start), load_as(zero, panels, first + row), b)
        for place in range(start + odd, stop, 2):
            row, next_row = peek(order, place) * width, peek(order, place + 1) * width
            a = fma(peek(thetas, own + place), load_as(zero, panels, first + row), a)
            b = fma(peek(thetas, own + place + 1), load_as(zero, panels, first + next_row), b)
        store(panels, first + target * width, a + b)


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


@inline
def _gather_words(X: Csr, begin: int, length: int, table: Array, k: int, panels: Array) -> float:
    """Copy a document's words across the lanes of panels, and return the sum of their counts."""
    columns, width, words = table.shape[1], PANEL_REGISTERS * lanes(panels), 0.0
    least = _least_term(panels)
    for q in range((length + width - 1) // width * width):
        position, at = (
            begin + minimum(q, length - 1),
            q // width * (k + EXTRA_ROWS) * width + q % width,
        )
        word, count = peek(X.indices, position), peek(X.data, position) if q < length else 0.0
        ahead = peek(X.indices, begin + minimum(q + 8, length - 1)) * columns
        for j in range(0, k, 8):
            prefetch(table, ahead + j)
        for j in range(k):
            poke(panels, at + j * width, maximum(peek(table, word * columns + j), least))
        poke(panels, at + (k + _COUNTS) * width, count)
        poke(panels, at + (k + _FLOOR) * width, _LEAST_NORM)
        words += count
    return words


@kernel
def infer_documents(
    X: Csr, table: Array, offsets: Array, inference: Inference, posterior: Posterior,
    panels: Array, sums: Array, order: Array, start: int, stop: int,
) -> None:  # fmt: skip
    """Iterate each document's gammas from their given values until their mean change is small.

    Most topics soon hold less than `tol` of a word and stop moving. Those rest at the end of
    `order`, which a document's gammas and thetas follow meanwhile, as a fixed part of the norms.
    The last step takes in all topics, and goes on if the resting ones have drifted.
    """
    k, prior, max_iter, tol = inference
    gammas, thetas, norms = posterior
    columns, side = len(offsets), lanes(panels)
    width = PANEL_REGISTERS * side
    size = (k + EXTRA_ROWS) * width
    for document in range(start, stop):
        begin, own = peek(X.indptr, document), document * columns
        length = peek(X.indptr, document + 1) - begin
        n_panels = (length + width - 1) // width
        words = _gather_words(X, begin, length, table, k, panels)
        for j in range(k):
            poke(order, j, j)
        slight = words < k * maximum(
            _SLIGHT, tol
        )  # all of its thetas may be tiny, so none can rest
        moving, fixed, settled = k, k, False  # order[fixed:] are in the resting row
        for iteration in range(max_iter + 1):
            _exp_digamma(gammas, offsets, thetas, own, fixed, slight)
            resting = moving
            if settled or iteration == max_iter:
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
                    share = np.float64(peek(thetas, own + place)) * total(load(sums, place * side))
                    drift += abs(prior + share - peek(gammas, own + place))
                if drift <= tol * k:
                    break
            change = 0.0
            for place in range(moving - 1, -1, -1):
                share = np.float64(peek(thetas, own + place)) * total(load(sums, place * side))
                move = abs(prior + share - peek(gammas, own + place))
                poke(gammas, own + place, prior + share)
                change += move
                if share < tol and move < _AT_REST * tol and not slight:
                    moving -= 1
                    j = peek(order, place)
                    poke(order, place, peek(order, moving))
                    poke(order, moving, j)
                    poke(gammas, own + place, peek(gammas, own + moving))
                    poke(gammas, own + moving, prior + share)
            settled = change < tol * k
        for place in range(k):
            poke(sums, peek(order, place), peek(gammas, own + place))
            poke(sums, k + peek(order, place), peek(thetas, own + place))
        for j in range(k):
            poke(gammas, own + j, peek(sums, j))
            poke(thetas, own + j, peek(sums, k + j))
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
        own = document * posterior.thetas.shape[1]
        for position in range(peek(X.indptr, document), peek(X.indptr, document + 1)):
            word = peek(X.indices, position)
            if low <= word < high:
                ratio = weight * peek(X.data, position) / peek(posterior.norms, position)
                for j in range(0, columns, lanes(table)):
                    terms = load(table, word * columns + j)
                    theta = load_as(terms, posterior.thetas, own + j)
                    add_to(lambdas, word * columns + j, theta * terms * ratio)
