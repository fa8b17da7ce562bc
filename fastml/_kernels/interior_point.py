"""The work on each hinge in a step of Mehrotra's predictor and corrector.

`hinges` has a record for each row and side. SHARE is the hinge's multiplier, as a share of its
cost, and REST is 1 less that. Their slacks are the ROOM before the hinge and the EXCESS beyond it.
Its loss is ``max(shortfall, 0) - tilt * shortfall``.
"""

from fastml._kernels.linear import row_dot
from fastml._kernels.products import add_row
from fastml._kernels.rows import Array, Matrix
from fastml._runtime.jit import inline, kernel
from fastml._runtime.simd import peek, poke

SIGN, SHORTFALL, SHARE, REST, ROOM, EXCESS, SOFTNESS = range(7)
GAIN, SHARE_STEP, ROOM_STEP, EXCESS_STEP, RECORD = range(7, 12)


@inline
def _aims(hinges: Array, at: int, centre: float) -> tuple[float, float, float]:
    """The slacks that put each product at `centre`, and the share's step if no score moved.

    They allow for the second-order term of the step in the record.
    """
    step = peek(hinges, at + SHARE_STEP)
    room = (centre - step * peek(hinges, at + ROOM_STEP)) / peek(hinges, at + SHARE)
    excess = (centre + step * peek(hinges, at + EXCESS_STEP)) / peek(hinges, at + REST)
    return (
        room,
        excess,
        (peek(hinges, at + SHORTFALL) + room - excess) * peek(hinges, at + SOFTNESS),
    )


@kernel
def add_pulls(
    X: Matrix, hinges: Array, costs: Array, tilt: float, centre: float, out: Array, start: int,
    stop: int,
) -> None:  # fmt: skip
    """Add the rows' part of the right side of Newton's system to `out`, intercept last."""
    length, whole = hinges.shape[1] * RECORD, 0.0
    for i in range(start, stop):
        pull = 0.0
        for at in range(i * length, (i + 1) * length, RECORD):
            share = peek(hinges, at + SHARE) + _aims(hinges, at, centre)[2]
            pull += peek(hinges, at + SIGN) * (share - tilt) * peek(costs, i)
        add_row(X, i, pull, out, 256)
        whole += pull
    poke(out, X.shape[1], whole)


@kernel
def follow_step(
    X: Matrix, hinges: Array, costs: Array, centre: float, step: Array, start: int, stop: int
) -> tuple[float, float]:
    """Record the hinges' steps that go with this one of the coefficients.

    Returns the largest relative fall of a multiplier or slack, and the gap's second-order term.
    """
    length, fall, crossed = hinges.shape[1] * RECORD, 0.0, 0.0
    for i in range(start, stop):
        score = row_dot(X, i, step, 0) + peek(step, X.shape[1])
        for at in range(i * length, (i + 1) * length, RECORD):
            room_aim, excess_aim, unmet = _aims(hinges, at, centre)
            room, excess = peek(hinges, at + ROOM), peek(hinges, at + EXCESS)
            gain = peek(hinges, at + SIGN) * score
            move = unmet - gain * peek(hinges, at + SOFTNESS)
            of_share, of_rest = move / peek(hinges, at + SHARE), move / peek(hinges, at + REST)
            room_step = room_aim - room - room * of_share
            excess_step = excess_aim - excess + excess * of_rest
            poke(hinges, at + GAIN, gain)
            poke(hinges, at + SHARE_STEP, move)
            poke(hinges, at + ROOM_STEP, room_step)
            poke(hinges, at + EXCESS_STEP, excess_step)
            fall = max(fall, max(-of_share, of_rest))
            fall = max(fall, max(-room_step / room, -excess_step / excess))
            crossed += peek(costs, i) * move * (room_step - excess_step)
    return fall, crossed


@kernel
def take_step(
    hinges: Array,
    costs: Array,
    tilt: float,
    fraction: float,
    curvatures: Array,
    start: int,
    stop: int,
) -> tuple[float, float]:
    """Move so far along the recorded step, and forget it. Returns the gap and the loss there."""
    length, gap, loss = hinges.shape[1] * RECORD, 0.0, 0.0
    for i in range(start, stop):
        cost, curvature = peek(costs, i), 0.0
        for at in range(i * length, (i + 1) * length, RECORD):
            move = fraction * peek(hinges, at + SHARE_STEP)
            share, rest = peek(hinges, at + SHARE) + move, peek(hinges, at + REST) - move
            room = peek(hinges, at + ROOM) + fraction * peek(hinges, at + ROOM_STEP)
            excess = peek(hinges, at + EXCESS) + fraction * peek(hinges, at + EXCESS_STEP)
            shortfall = peek(hinges, at + SHORTFALL) - fraction * peek(hinges, at + GAIN)
            softness = share * rest / (room * rest + excess * share)
            poke(hinges, at + SHORTFALL, shortfall)
            poke(hinges, at + SHARE, share)
            poke(hinges, at + REST, rest)
            poke(hinges, at + ROOM, room)
            poke(hinges, at + EXCESS, excess)
            poke(hinges, at + SOFTNESS, softness)
            poke(hinges, at + SHARE_STEP, 0.0)
            curvature += softness
            gap += cost * (share * room + rest * excess)
            loss += cost * (max(shortfall, 0.0) - tilt * shortfall)
        poke(curvatures, i, cost * curvature)
    return gap, loss
