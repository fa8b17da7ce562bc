"""Sequential minimal optimisation of ½ βᵀKβ − targetᵀβ + ε|β|₁, in a box and at a fixed sum.

With ``error = Kβ − target``, raising β[i] changes the objective at the rate `error[i] ± ε`, its
rising slope, and lowering it at minus its falling slope. β is optimal once no falling slope is
above any rising one; the largest such excess is the KKT gap.
"""

import numpy as np

from fastml._kernels.rows import Array, to_index
from fastml._runtime.jit import inline, kernel
from fastml._runtime.simd import (
    fma,
    iota,
    lanes,
    largest,
    load_as,
    maximum,
    minimum,
    peek,
    poke,
    smallest,
    splat,
    store,
    where,
    zeros,
)

SCRATCH_ROWS = 4


@inline
def _slope_offsets(beta: float, low: float, high: float, epsilon: float) -> tuple[float, float]:
    """What the rising and the falling slope add to the error; infinite against a bound."""
    rising = (epsilon if beta >= 0 else -epsilon) if beta < high else np.inf
    falling = (epsilon if beta > 0 else -epsilon) if beta > low else -np.inf
    return rising, falling


@kernel
def choose_working_set(
    beta: Array, error: Array, low: Array, high: Array, epsilon: float, keys: Array, active: Array,
    members: Array, count: int, heap: Array,
) -> tuple[float, float, int, int]:  # fmt: skip
    """Replace the `count` members: free ones stay, up to half, and the worst violators join them.

    Marks as `active` the rows that belong to a violating pair or are free. Returns the lowest
    rising slope, the highest falling slope, and the numbers of active rows and of members.
    If `members` has room for every row, it is left alone.
    """
    n, size = len(beta), len(members)
    lowest, highest = np.inf, -np.inf
    for t in range(n):
        up, down = _slope_offsets(peek(beta, t), peek(low, t), peek(high, t), epsilon)
        poke(keys, t, peek(error, t) + up)
        poke(keys, n + t, -(peek(error, t) + down))
    for t in range(n):
        if peek(keys, t) < lowest:
            lowest = peek(keys, t)
        if -peek(keys, n + t) > highest:
            highest = -peek(keys, n + t)
    n_active = 0
    for t in range(n):
        needed = (peek(keys, t) <= highest) | (-peek(keys, n + t) >= lowest)
        poke(active, t, needed)
        n_active += needed
    if n <= size:
        return lowest, highest, n_active, n

    end = size  # the newest members come last, and are the first to be kept
    for position in range(count - 1, -1, -1):
        t = peek(members, position)
        if size - end < size // 2 and peek(keys, t) == -peek(keys, n + t):
            end -= 1
            poke(members, end, t)
            poke(keys, t, np.inf)
            poke(keys, n + t, np.inf)
    count = size - end
    for position in range(count):
        poke(members, position, peek(members, end + position))

    for side in range(2):
        # A max-heap of the smallest keys, whose rows sit in the unused part of `members`.
        base, room = count, (size - count) // (2 - side)
        for node in range(room):
            poke(heap, node, np.inf)
        for t in range(n):
            key = peek(keys, side * n + t)
            if key < peek(heap, 0):
                node = to_index(0)
                while 2 * node + 1 < room:
                    child = 2 * node + 1
                    child += peek(heap, minimum(child + 1, room - 1)) > peek(heap, child)
                    if peek(heap, child) <= key:
                        break
                    poke(heap, node, peek(heap, child))
                    poke(members, base + node, peek(members, base + child))
                    node = child
                poke(heap, node, key)
                poke(members, base + node, t)
        for node in range(room):
            if peek(heap, node) < np.inf:
                t = peek(members, base + node)
                poke(members, count, t)
                poke(keys, n + t, np.inf)
                count += 1
    return lowest, highest, n_active, count


@kernel
def solve_block(
    K: Array, members: Array, beta: Array, error: Array, low: Array, high: Array, epsilon: float,
    centre: float, tolerance: float, max_steps: int, rounding: float, scratch: Array, moved: Array,
    change: Array,
) -> tuple[int, int, float]:  # fmt: skip
    """SMO on the members, whose kernel values K holds, with pairs chosen by second-order gain.

    Fan, Chen and Lin (2005). Updates `beta` but not `error`, and lists the rows that `moved` with
    their `change`. Returns the steps taken, the rows moved and the fall in the objective.
    """
    zero = zeros(K, 2)
    count, stride, width = len(members), K.shape[1], lanes(zero)
    padded = (count + width - 1) // width * width
    rising, falling, diagonal = stride, 2 * stride, 3 * stride  # after the errors, in `scratch`
    for t in range(padded):
        at = minimum(t, count - 1)
        row = peek(members, at)
        up, down = _slope_offsets(peek(beta, row), peek(low, row), peek(high, row), epsilon)
        poke(scratch, t, peek(error, row) - centre)
        poke(scratch, rising + t, up if t < count else np.inf)
        poke(scratch, falling + t, down if t < count else -np.inf)
        poke(scratch, diagonal + t, peek(K, at * stride + at))
        poke(change, at, peek(beta, row))

    i = j = steps = to_index(0)
    step, gained, tiny = 0.0, 0.0, rounding * rounding
    while steps < max_steps:
        best, index, ids = splat(zero, np.inf), zero, iota(zero)
        for t in range(0, padded, width):
            difference = load_as(zero, K, i * stride + t) - load_as(zero, K, j * stride + t)
            errors = fma(step, difference, load_as(zero, scratch, t))
            store(scratch, t, errors)
            slope = errors + load_as(zero, scratch, rising + t)
            index, best = where(slope < best, ids, index), minimum(slope, best)
            ids += width
        lowest = smallest(best)
        i = to_index(smallest(where(best == lowest, index, count - 1)))

        own = peek(scratch, diagonal + i)
        flattest = rounding * abs(own) + tiny * tiny  # also stands in for negative curvature
        best, widest, index, ids = zero, zero, zero, iota(zero)
        for t in range(0, padded, width):
            slope = load_as(zero, scratch, t) + load_as(zero, scratch, falling + t)
            gap = maximum(slope - lowest, 0)
            both = load_as(zero, scratch, diagonal + t) + own
            gain = gap * gap / maximum(fma(-2, load_as(zero, K, i * stride + t), both), flattest)
            index, best = where(gain > best, ids, index), maximum(gain, best)
            widest = maximum(gap, widest)
            ids += width
        most = largest(best)
        if not (largest(widest) >= tolerance and most > 0):
            break
        j = to_index(smallest(where(best == most, index, count - 1)))

        a, b = peek(members, i), peek(members, j)
        excess = np.float64(peek(scratch, j) + peek(scratch, falling + j)) - lowest
        curvature = np.float64(own) + peek(scratch, diagonal + j) - 2.0 * peek(K, i * stride + j)
        # The slope jumps at zero, so a step stops there as it does at a bound.
        ceiling = 0.0 if peek(beta, a) < 0 else peek(high, a)
        floor = 0.0 if peek(beta, b) > 0 else peek(low, b)
        headroom, legroom = ceiling - peek(beta, a), peek(beta, b) - floor
        step = minimum(excess / maximum(curvature, flattest), minimum(headroom, legroom))
        # Room that rounding alone leaves over would keep a multiplier free for ever.
        reach = step * (1 + 1e-13)
        poke(beta, a, ceiling if reach >= headroom else peek(beta, a) + step)
        poke(beta, b, floor if reach >= legroom else peek(beta, b) - step)
        for t in (i, j):
            row = peek(members, t)
            up, down = _slope_offsets(peek(beta, row), peek(low, row), peek(high, row), epsilon)
            poke(scratch, rising + t, up)
            poke(scratch, falling + t, down)
        gained += step * (excess - 0.5 * curvature * step)
        steps += 1

    n_moved = 0
    for t in range(count):
        row = peek(members, t)
        shift = peek(beta, row) - peek(change, t)
        if shift != 0:
            poke(moved, n_moved, row)
            poke(change, n_moved, shift)
            n_moved += 1
    return steps, n_moved, gained
