"""The work on each hinge in a step of Mehrotra's predictor and corrector, a vector at a time.

`hinges` is sides x fields x rows, and the rows fill whole vectors. SHARE is the hinge's multiplier,
as a share of its cost, and REST is 1 less that. Their slacks are the ROOM before the hinge and the
EXCESS beyond it. Its loss is ``max(shortfall, 0) - tilt * shortfall``.
"""

import numpy as np

from fastml._kernels.rows import Array
from fastml._runtime.jit import inline, kernel
from fastml._runtime.simd import lanes, largest, load, maximum, store, total, zeros
from fastml._runtime.vector import Vector

SIGN, SHORTFALL, SHARE, REST, ROOM, EXCESS, SOFTNESS = range(7)
GAIN, SHARE_STEP, ROOM_STEP, EXCESS_STEP, FIELDS = range(7, 12)


@inline
def _aims(hinges: Array, at: int, centre: float) -> tuple[Vector, Vector, Vector]:
    """The slacks that put each product at `centre`, and the share's step if no score moved.

    They allow for the second-order term of the recorded step.
    """
    n = hinges.shape[2]
    step = load(hinges, at + n * SHARE_STEP)
    room = (centre - step * load(hinges, at + n * ROOM_STEP)) / load(hinges, at + n * SHARE)
    excess = (centre + step * load(hinges, at + n * EXCESS_STEP)) / load(hinges, at + n * REST)
    unmet = load(hinges, at + n * SHORTFALL) + room - excess
    return room, excess, unmet * load(hinges, at + n * SOFTNESS)


@kernel
def row_pulls(
    hinges: Array, costs: Array, tilt: float, centre: float, out: Array, start: int, stop: int
) -> None:
    """Each row's factor in the right side of Newton's system."""
    n = hinges.shape[2]
    for i in range(start, stop, lanes(out)):
        pull = zeros(np.float64, 1)
        for at in range(i, hinges.size, n * FIELDS):
            share = load(hinges, at + n * SHARE) + _aims(hinges, at, centre)[2]
            pull += load(hinges, at + n * SIGN) * (share - tilt)
        store(out, i, pull * load(costs, i))


@kernel
def follow_step(
    hinges: Array, costs: Array, centre: float, scores: Array, start: int, stop: int
) -> tuple[float, float]:
    """Record the hinges' steps that go with this one of the rows' `scores`.

    Returns the largest relative fall of a multiplier or slack, and the gap's second-order term.
    """
    n, fall, crossed = hinges.shape[2], zeros(np.float64, 1), zeros(np.float64, 1)
    for i in range(start, stop, lanes(fall)):
        for at in range(i, hinges.size, n * FIELDS):
            room_aim, excess_aim, unmet = _aims(hinges, at, centre)
            room, excess = load(hinges, at + n * ROOM), load(hinges, at + n * EXCESS)
            gain = load(hinges, at + n * SIGN) * load(scores, i)
            move = unmet - gain * load(hinges, at + n * SOFTNESS)
            of_share = move / load(hinges, at + n * SHARE)
            of_rest = move / load(hinges, at + n * REST)
            room_step = room_aim - room - room * of_share
            excess_step = excess_aim - excess + excess * of_rest
            store(hinges, at + n * GAIN, gain)
            store(hinges, at + n * SHARE_STEP, move)
            store(hinges, at + n * ROOM_STEP, room_step)
            store(hinges, at + n * EXCESS_STEP, excess_step)
            fall = maximum(fall, maximum(0.0 - of_share, of_rest))
            fall = maximum(fall, maximum(0.0 - room_step / room, 0.0 - excess_step / excess))
            crossed += load(costs, i) * move * (room_step - excess_step)
    return largest(fall), total(crossed)


@kernel
def take_step(
    hinges: Array, costs: Array, tilt: float, fraction: float, curvatures: Array, start: int,
    stop: int,
) -> tuple[float, float]:  # fmt: skip
    """Move so far along the recorded step, and forget it. Returns the gap and the loss there."""
    n, zero = hinges.shape[2], zeros(np.float64, 1)
    gap = loss = zero
    for i in range(start, stop, lanes(zero)):
        cost, curvature = load(costs, i), zero
        for at in range(i, hinges.size, n * FIELDS):
            move = fraction * load(hinges, at + n * SHARE_STEP)
            share, rest = load(hinges, at + n * SHARE) + move, load(hinges, at + n * REST) - move
            room = load(hinges, at + n * ROOM) + fraction * load(hinges, at + n * ROOM_STEP)
            excess = load(hinges, at + n * EXCESS) + fraction * load(hinges, at + n * EXCESS_STEP)
            shortfall = load(hinges, at + n * SHORTFALL) - fraction * load(hinges, at + n * GAIN)
            softness = share * rest / (room * rest + excess * share)
            store(hinges, at + n * SHORTFALL, shortfall)
            store(hinges, at + n * SHARE, share)
            store(hinges, at + n * REST, rest)
            store(hinges, at + n * ROOM, room)
            store(hinges, at + n * EXCESS, excess)
            store(hinges, at + n * SOFTNESS, softness)
            store(hinges, at + n * SHARE_STEP, zero)
            curvature += softness
            gap += cost * (share * room + rest * excess)
            loss += cost * (maximum(shortfall, 0.0) - tilt * shortfall)
        store(curvatures, i, cost * curvature)
    return total(gap), total(loss)
