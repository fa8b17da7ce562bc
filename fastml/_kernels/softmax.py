"""From scores to probabilities. Rows are taken in chunks, so that `exp` runs over flat memory."""

import math

import numpy as np

from fastml._kernels.rows import Array
from fastml._runtime.jit import inline, kernel
from fastml._runtime.simd import (
    absolute,
    lane,
    lanes,
    load,
    load_first,
    maximum,
    minimum,
    peek,
    poke,
    single,
    store,
    where,
    zeros,
)
from fastml._runtime.simd_math import exp, log

_CHUNK = 2048  # elements that stay in the first cache


@inline
def _exponentiate(array: Array, start: int, stop: int) -> None:
    whole = stop - (stop - start) % lanes(array)
    for at in range(start, whole, lanes(array)):
        store(array, at, exp(load(array, at)))
    for at in range(whole, stop):
        store(array, at, exp(single(peek(array, at))))


@kernel
def normalise_rows(
    scores: Array, out: Array, log_sums: Array, in_logs: bool, start: int, stop: int
) -> None:
    """Each row's softmax, or its logarithm; and its log-sum-exp unless `log_sums` is empty."""
    width = scores.shape[1]
    chunk = maximum(_CHUNK // width, 1)
    for first in range(start, stop, chunk):
        last = minimum(first + chunk, stop)
        for i in range(first, last):
            top = _peak(scores, i * width, width)
            for at in range(i * width, (i + 1) * width):
                poke(out, at, peek(scores, at) - top)
        _exponentiate(out, first * width, last * width)
        for i in range(first, last):
            mass = 0.0
            for at in range(i * width, (i + 1) * width):
                mass += peek(out, at)
            if in_logs or len(log_sums):
                top, log_mass = _peak(scores, i * width, width), math.log(mass)
                if len(log_sums):
                    poke(log_sums, i, top + log_mass)
                if in_logs:
                    for at in range(i * width, (i + 1) * width):
                        poke(out, at, (peek(scores, at) - top) - log_mass)
                    continue
            share = 1.0 / mass
            for at in range(i * width, (i + 1) * width):
                poke(out, at, peek(out, at) * share)


@inline
def _peak(scores: Array, start: int, width: int) -> float:
    """A row's greatest score, or 0 where subtracting that would turn infinity into NaN."""
    top = peek(scores, start)
    for at in range(start + 1, start + width):
        top = peek(scores, at) if peek(scores, at) > top else top
    return np.float64(top) if abs(top) < np.inf else 0.0


@kernel
def sigmoids(scores: Array, out: Array, paired: bool, start: int, stop: int) -> None:
    """The sigmoid of each flat score; if `paired`, each after that of the negated score."""
    width = 2 if paired else 1
    for first in range(start, stop, _CHUNK):
        last = minimum(first + _CHUNK, stop)
        for i in range(first, last):
            if paired:
                poke(out, 2 * i, peek(scores, i))
                poke(out, 2 * i + 1, -peek(scores, i))
            else:
                poke(out, i, -peek(scores, i))
        _exponentiate(out, first * width, last * width)
        for at in range(first * width, last * width):
            poke(out, at, 1.0 / (1.0 + peek(out, at)))


@kernel
def log_sigmoids(scores: Array, out: Array, start: int, stop: int) -> None:
    """The logarithms of paired `sigmoids`."""
    like = zeros(scores, 2)
    for first in range(start, stop, lanes(like)):
        count = minimum(lanes(like), stop - first)
        small = exp(0 - absolute(load_first(like, scores, first, count)))
        mass = 1 + small
        shared = where(mass > 1, log(mass) * small / (mass - 1), small)  # log1p, after Goldberg
        for r in range(count):
            score = peek(scores, first + r)
            poke(out, 2 * (first + r), minimum(-score, 0) - lane(shared, r))
            poke(out, 2 * (first + r) + 1, minimum(score, 0) - lane(shared, r))
