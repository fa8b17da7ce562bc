"""Lloyd's algorithm: which rows may have a new nearest centre, finding it, and moving the means.

Bounds are in the scorer's scaled units, and are stored with the centres' travel so far folded in.
A row that is skipped is therefore never written.
"""

from typing import NamedTuple

import numpy as np

from fastml._kernels.centres import Centres, Scorer, exact_distance, score_error, score_panel
from fastml._kernels.rows import Array, Matrix, column_at, is_dense, row_span, to_index, values
from fastml._runtime.jit import kernel
from fastml._runtime.simd import (
    lane,
    lanes,
    load,
    load_as,
    lowest_bit,
    mask_bits,
    maximum,
    minimum,
    peek,
    poke,
    prefetch,
    reinterpret,
    splat,
    sqrt,
    store,
    where,
)

SHRINK = 1 - 1e-6  # keeps a lower bound one, after rounding to float32
INFINITY_BITS = 0x7F800000


class Bounds(NamedTuple):
    """Hamerly's bounds where `lower` has no columns, and Elkan's where it has one per centre."""

    # Hamerly: lower - upper + travel[label]. Elkan: upper - travel[label].
    margin: Array
    lower: Array  # the distance to centre j, plus travel[j]; infinite for a row's own centre
    # Elkan: each centre's path length. Hamerly: that plus the longest other move of each step.
    travel: Array


@kernel
def screen_hamerly(labels: Array, bounds: Bounds, doubtful: Array, start: int, stop: int) -> int:
    """List from doubtful[start] the rows whose margin is used up, and return where that ends."""
    end = start
    for i in range(start, stop):
        poke(doubtful, end, i)
        end += not peek(bounds.margin, i) > peek(bounds.travel, peek(labels, i))
    return end


@kernel
def screen_elkan(
    X: Matrix, centres: Centres, scorer: Scorer, labels: Array, bounds: Bounds, doubtful: Array,
    start: int, stop: int,
) -> int:  # fmt: skip
    """Relabel rows that few centres contend for. List the others, as `screen_hamerly` does."""
    lower, travel, depth = bounds.lower, bounds.travel, X.shape[1]
    columns, side, listed = lower.shape[1], lanes(lower), start
    for i in range(start, stop):
        upper = bounds.margin[i] + peek(travel, labels[i])
        settled = -1
        for j in range(0, columns, side):
            settled &= mask_bits(load(lower, i * columns + j) > load(travel, j) + upper)
        poke(doubtful, listed, i)
        listed += settled != (1 << side) - 1

    end = start
    for place in range(start, listed):
        i, upcoming = to_index(doubtful[place]), doubtful[min(place + 1, listed - 1)]
        for f in range(0, depth, 64 // values(X).itemsize):
            prefetch(values(X), upcoming * depth + f)
        label, budget = to_index(labels[i]), 2 + columns // 4
        best = exact_distance(X, i, centres, label)
        upper = np.sqrt(best) * scorer.scale * (1 + scorer.error)
        for group in range(0, columns, side):
            ruled_out = load(lower, i * columns + group) > load(travel, group) + upper
            contenders = ~mask_bits(ruled_out) & ((1 << min(side, len(centres.points) - group)) - 1)
            while contenders and budget:
                j = group + lowest_bit(contenders)
                contenders &= contenders - 1
                budget -= 1
                distance = exact_distance(X, i, centres, j)
                if distance < best or (distance == best and j < label):
                    distance, j, best, label = best, label, distance, j
                    upper = np.sqrt(best) * scorer.scale * (1 + scorer.error)
                bound = np.sqrt(distance) * scorer.scale * (1 - scorer.error)
                poke(lower, i * columns + j, (bound + peek(travel, j)) * SHRINK)
                poke(lower, i * columns + label, np.inf)
        labels[i], bounds.margin[i] = label, upper - peek(travel, label)
        poke(doubtful, end, i)
        end += budget == 0
    return end


@kernel
def assign(
    X: Matrix, rows: Array, centres: Centres, scorer: Scorer, panel: Array, scores: Array,
    labels: Array, bounds: Bounds, start: int, stop: int,
) -> bool:  # fmt: skip
    """Label rows[start:stop] and renew their bounds. False if a row may not be finite."""
    k, width, columns = len(centres.points), scores.shape[1], bounds.lower.shape[1]
    line, finite = 64 // values(X).itemsize, True
    for first in range(start, stop, width):
        for ahead in range(first + width, min(first + 2 * width, stop)):
            begin, end = row_span(X, to_index(peek(rows, ahead)))
            for position in range(begin, min(end + line - 1, begin + 8 * line), line):
                prefetch(values(X), position)
        norms = score_panel(X, rows, first, stop, scorer, panel, scores)
        finite &= mask_bits(norms < np.inf) == (1 << width) - 1

        # Scores are not negative but by rounding, so their bits sort as they do, and faster.
        best = second = splat(reinterpret(norms, np.int32), INFINITY_BITS)
        nearest = splat(best, 0)
        for j in range(k):
            score = reinterpret(load_as(norms, scores, j * width), np.int32)
            nearest = where(score < best, j, nearest)
            second = minimum(second, maximum(best, score))
            best = minimum(best, score)
        closest, runner_up = reinterpret(best, norms), reinterpret(second, norms)
        most = closest + score_error(closest, norms, scorer)
        least = runner_up - score_error(minimum(runner_up, 1e30), norms, scorer)
        upper = sqrt(most)
        store(panel, 0, upper if columns else sqrt(least) * SHRINK - upper)
        clear = mask_bits(least > most)
        reach = most + 2 * score_error(most, norms, scorer)

        for r in range(min(width, stop - first)):
            i, label, margin = (
                to_index(peek(rows, first + r)),
                to_index(lane(nearest, r)),
                peek(panel, r),
            )
            if not clear >> r & 1:
                lowest = np.inf
                for j in range(k):
                    if not peek(scores, j * width + r) > lane(reach, r):
                        distance = exact_distance(X, i, centres, j)
                        if distance < lowest:
                            lowest, label = distance, j
            poke(labels, i, label)
            if columns:
                slack = 2 * scorer.error * 4 * lane(norms, r) + 1e-30
                for j in range(k):
                    poke(bounds.lower, i * columns + j, peek(scores, j * width + r))
                for j in range(0, columns, lanes(bounds.lower)):
                    floor = load(bounds.lower, i * columns + j) * (1 - 2 * scorer.error) - slack
                    bound = sqrt(maximum(floor, 0)) + load(bounds.travel, j)
                    store(bounds.lower, i * columns + j, bound * SHRINK)
                for j in range(k, columns):
                    poke(bounds.lower, i * columns + j, np.inf)
                poke(bounds.lower, i * columns + label, np.inf)
                poke(bounds.margin, i, np.float64(margin) - peek(bounds.travel, label))
            elif len(bounds.margin):
                poke(bounds.margin, i, np.float64(margin) + peek(bounds.travel, label))
    return finite


class Totals(NamedTuple):
    """Each cluster's weighted sums about a fixed origin, in float64."""

    sums: Array
    weight: Array
    squares: Array
    members: Array  # rows of positive weight
    origin: Array  # zero for CSR


@kernel(math="reordered")
def add_rows(
    X: Matrix, weights: Array, rows: Array, labels: Array, sign: int, totals: Totals, start: int,
    stop: int,
) -> None:  # fmt: skip
    """Add rows to their clusters, or take them out, for the clusters from start to stop.

    Each cluster sees its rows in order, however the clusters are shared among threads.
    """
    stored, depth = values(X), X.shape[1]
    for place in range(len(rows)):
        ahead = to_index(peek(rows, min(place + 8, len(rows) - 1)))
        prefetch(stored, row_span(X, ahead)[0])
        i = to_index(peek(rows, place))
        j = to_index(peek(labels, i))
        if start <= j < stop and peek(weights, i) > 0:
            weight, squares = sign * peek(weights, i), 0.0
            begin, end = row_span(X, i)
            for position in range(begin, end):
                column = column_at(X, begin, position)
                value = np.float64(peek(stored, position))
                if is_dense(X):
                    value -= peek(totals.origin, column)
                at = j * depth + column
                poke(totals.sums, at, peek(totals.sums, at) + weight * value)
                squares += value * value
            totals.weight[j] += weight
            totals.squares[j] += weight * squares
            totals.members[j] += sign


@kernel(math="reordered")
def move_centres(
    totals: Totals, on_sphere: bool, points: Array, moves: Array, start: int, stop: int
) -> None:
    """Put each centre that has members at their mean, and record its squared move."""
    for j in range(start, stop):
        shrink, stretch, move = 1 / totals.weight[j], 1.0, 0.0
        if on_sphere:
            length = 0.0
            for f in range(points.shape[1]):
                length += (totals.origin[f] + totals.sums[j, f] * shrink) ** 2
            stretch = 1 / np.sqrt(length)
        if totals.members[j] > 0 and stretch < np.inf:
            for f in range(points.shape[1]):
                before = np.float64(points[j, f])
                points[j, f] = (totals.origin[f] + totals.sums[j, f] * shrink) * stretch
                move += (points[j, f] - before) ** 2
        moves[j] = move
