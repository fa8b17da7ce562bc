"""Lloyd's assignment step: which rows may have a new nearest centre, and finding it.

Bounds are float32 in the scorer's scaled units, rounded to the safe side, and stored with the
centres' travel so far folded in. A row that is skipped is therefore never written.
"""

from typing import NamedTuple

import numpy as np

from fastml._kernels.centres import (
    UNDERFLOW,
    Centres,
    Scorer,
    exact_distance,
    score_error,
    score_panel,
)
from fastml._kernels.rows import Array, Matrix, prefetch_row, to_index
from fastml._runtime.jit import kernel
from fastml._runtime.simd import (
    gather,
    lanes,
    load,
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
    sqrt,
    store,
    where,
    zeros,
)

ROUNDING = 5e-7  # covers a few float32 operations
INFINITY_BITS = 0x7F800000


class Bounds(NamedTuple):
    """Hamerly's bounds where `lower` has no columns, and Elkan's where it has one per centre."""

    # Hamerly: lower - upper + travel[label]. Elkan: upper - travel[label].
    margin: Array
    lower: Array  # the distance to centre j, plus travel[j]; infinite for a row's own centre
    # Elkan: each centre's path length. Hamerly: that plus the longest other move of each step.
    travel: Array


@kernel
def loosen(bounds: Bounds, squared_moves: Array, scale: float) -> None:
    longest = second = 0.0
    for j in range(0 if bounds.lower.shape[1] else len(squared_moves)):
        move = peek(squared_moves, j)
        longest, second = maximum(longest, move), maximum(second, minimum(longest, move))
    for j in range(len(squared_moves)):
        move = peek(squared_moves, j)
        step = np.sqrt(move) + np.sqrt(second if move == longest else longest)
        if step > 0:
            poke(bounds.travel, j, (peek(bounds.travel, j) + step * scale) * (1 + ROUNDING))


@kernel
def screen_hamerly(labels: Array, bounds: Bounds, doubtful: Array, start: int, stop: int) -> int:
    """List from doubtful[start] the rows whose margin is used up, and return where that ends."""
    end, like = start, zeros(labels, 1)
    for first in range(start, stop, 64):  # long runs of bits mean few mispredicted loop ends
        settled = 0
        for i in range(first, minimum(first + 64, stop), lanes(like)):
            travel = gather(bounds.travel, load_first(like, labels, i, stop - i))
            settled |= (
                mask_bits(load_first(travel, bounds.margin, i, stop - i) > travel) << i - first
            )
        open_rows = ~settled if stop - first >= 64 else ~settled & (1 << stop - first) - 1
        while open_rows:
            poke(doubtful, end, first + lowest_bit(open_rows))
            open_rows &= open_rows - 1
            end += 1
    return end


@kernel
def screen_elkan(
    X: Matrix, centres: Centres, scorer: Scorer, labels: Array, bounds: Bounds, doubtful: Array,
    start: int, stop: int,
) -> int:  # fmt: skip
    """Relabel rows that few centres contend for. List the others, as `screen_hamerly` does."""
    lower, travel, k = bounds.lower, bounds.travel, len(centres.points)
    columns, side, end = lower.shape[1], lanes(lower), start
    above, below = scorer.scale * (1 + scorer.error), scorer.scale * (1 - scorer.error)
    for first in range(start, stop, 64):
        open_rows = 0
        for i in range(first, minimum(first + 64, stop)):
            upper = peek(bounds.margin, i) + peek(travel, peek(labels, i))
            room = splat(load(travel, 0), np.inf)
            for j in range(0, columns, side):
                room = minimum(room, load(lower, i * columns + j) - load(travel, j))
            open_rows |= (mask_bits(room > upper) != (1 << side) - 1) << i - first
        while open_rows:
            i = first + lowest_bit(open_rows)
            open_rows &= open_rows - 1
            prefetch_row(X, first + lowest_bit(open_rows) if open_rows else i, 64)
            label, budget = to_index(peek(labels, i)), 2 + columns // 4
            best = exact_distance(X, i, centres, label)
            upper = np.float32(np.sqrt(best) * above)
            for group in range(0, k, 64):
                settled = 0
                for j in range(group, minimum(group + 64, columns), side):
                    room = load(lower, i * columns + j) - load(travel, j)
                    settled |= mask_bits(room > upper) << j - group
                contenders = ~settled if k - group >= 64 else ~settled & (1 << k - group) - 1
                while contenders and budget:
                    j = group + lowest_bit(contenders)
                    contenders &= contenders - 1
                    budget -= 1
                    distance = exact_distance(X, i, centres, j)
                    if distance < best or (distance == best and j < label):
                        distance, j, best, label = best, label, distance, j
                    bound = np.sqrt(distance) * below + peek(travel, j)
                    poke(lower, i * columns + j, bound * (1 - ROUNDING))
            poke(lower, i * columns + label, np.inf)
            poke(labels, i, label)
            poke(bounds.margin, i, np.sqrt(best) * above - peek(travel, label) * (1 - ROUNDING))
            if budget == 0:
                poke(doubtful, end, i)
                end += 1
    return end


@kernel
def assign(
    X: Matrix, rows: Array, centres: Centres, scorer: Scorer, panel: Array, scores: Array,
    labels: Array, bounds: Bounds, start: int, stop: int,
) -> bool:  # fmt: skip
    """Label rows[start:stop] and renew their bounds. False if a row may not be finite."""
    k, width, columns = len(centres.points), scores.shape[1], bounds.lower.shape[1]
    finite = True
    for first in range(start, stop, width):
        norms = score_panel(X, rows, first, stop, scorer, panel, scores)
        finite &= mask_bits(norms < np.inf) == (1 << width) - 1

        # Scores are not negative but by rounding, so their bits sort as they do, and faster.
        best = second = splat(reinterpret(norms, np.int32), INFINITY_BITS)
        nearest = splat(best, 0)
        for j in range(k):
            score = reinterpret(load_as(norms, scores, j * lanes(norms)), np.int32)
            nearest = where(score < best, j, nearest)
            second = minimum(second, maximum(best, score))
            best = minimum(best, score)
        closest, runner_up = reinterpret(best, norms), minimum(reinterpret(second, norms), 1e30)
        most = closest + score_error(closest, norms, scorer)
        least = runner_up - score_error(runner_up, norms, scorer)
        travel = gather(bounds.travel, nearest)
        travel *= 1 - ROUNDING
        room = sqrt(least) * (1 - ROUNDING) - sqrt(most)
        clear = least > most
        margin = where(clear, sqrt(most) - travel, np.inf) if columns else room + travel

        count = minimum(width, stop - first)
        store(panel, 0, nearest)  # exact below 2**24 centres
        store(panel, width, margin if columns else where(clear, margin, -np.inf))
        store(panel, 2 * width, most + 2 * score_error(most, norms, scorer))
        for r in range(count):
            i = to_index(peek(rows, first + r))
            poke(labels, i, peek(panel, r))
            if len(bounds.margin):
                poke(bounds.margin, i, peek(panel, width + r))

        unclear = ~mask_bits(clear) & (1 << count) - 1
        while unclear:
            r = lowest_bit(unclear)
            unclear &= unclear - 1
            i, lowest = to_index(peek(rows, first + r)), np.inf
            for j in range(k):
                if not peek(scores, j * width + r) > peek(panel, 2 * width + r):
                    distance = exact_distance(X, i, centres, j)
                    if distance < lowest:
                        lowest = distance
                        poke(labels, i, j)

        if columns:
            slack = norms * (8 * scorer.error) + UNDERFLOW
            for j in range(k):
                floor = load_as(norms, scores, j * width) * (1 - 2 * scorer.error) - slack
                bound = sqrt(minimum(maximum(floor, 0), 1e30)) + peek(bounds.travel, j)
                store(scores, j * width, bound * (1 - ROUNDING))
            for r in range(count):
                i = to_index(peek(rows, first + r))
                for j in range(k):
                    poke(bounds.lower, i * columns + j, peek(scores, j * width + r))
                for j in range(k, columns):
                    poke(bounds.lower, i * columns + j, np.inf)
                poke(bounds.lower, i * columns + peek(labels, i), np.inf)
    return finite
