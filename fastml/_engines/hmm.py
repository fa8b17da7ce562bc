"""Forward-backward on all lanes and threads, for one long sequence as for many short ones.

The rows are one chain that restarts at each sequence, cut into equal pieces. A piece is run with
a margin on both sides, in which the chain forgets that it began from a guess. That is verified,
not assumed: if neighbours disagree at any cut, the margins grow; past a limit, logs take over.
"""

import numpy as np

from fastml._engines.gaussian import WIDTH
from fastml._engines.hmm_emissions import Emissions
from fastml._engines.hmm_logs import Chain, Expectation, expect_in_logs, stretches
from fastml._engines.matrix import frozen
from fastml._kernels.gaussian import TILE, spill_panels
from fastml._kernels.hmm import OUTSIDE, Lattice, add_crossings, backward, forward
from fastml._kernels.rows import Array
from fastml._runtime.pool import checkpoint, reduce_blocks
from fastml._runtime.simd import aligned_zeros

_TOO_SHORT_TO_CUT = 1024
_FIRST_MARGIN = 128
_MARGINS_PER_PIECE = 12
_PIECE_CELLS = 12_000  # steps times states that repay the calls made for a piece
_AGREEMENT = 1e-10  # relative, in every state: such an error cannot grow along the chain
_INVENTED = 1e-15


class _Pieces:
    """Rows and marks as (bundles, steps, width): a bundle has one piece in each lane."""

    def __init__(self, begins: Array, margin: int, n_states: int) -> None:
        n_rows = len(begins)
        longest = max(_MARGINS_PER_PIECE * max(margin, _FIRST_MARGIN), _PIECE_CELLS // n_states)
        bundles = -(-n_rows // (WIDTH * longest))
        bundles += bundles % 2 if bundles > 1 else 0
        self.margin, self.length = margin, -(-n_rows // (bundles * WIDTH))
        marks = np.full(bundles * WIDTH * self.length + 2 * margin, OUTSIDE, np.int8)
        marks[margin : margin + n_rows] = begins
        rows = np.zeros(len(marks), np.int32)  # any row will do outside the data
        rows[margin : margin + n_rows] = np.arange(n_rows, dtype=np.int32)
        self.rows, self.marks = self._bundled(rows), self._bundled(marks)

    def _bundled(self, padded: Array) -> Array:
        steps, size = self.length + 2 * self.margin, padded.itemsize
        bundle = WIDTH * self.length
        shape = (len(padded) - 2 * self.margin) // bundle, steps, WIDTH
        strides = size * bundle, size, size * self.length
        return frozen(np.ndarray(shape, padded.dtype, padded, strides=strides))


def _padded(matrix: Array) -> Array:
    out = np.zeros((len(matrix), -(-len(matrix) // TILE) * TILE))
    out[:, : len(matrix)] = matrix
    return out


def _new_lattice(steps: int, k: int) -> Lattice:
    size = (steps + 1) * k
    space = aligned_zeros((3 * size + k + TILE + 2 * steps, WIDTH), np.float64)
    terms, rest = space[: 3 * size].reshape(3, -1, k, WIDTH), space[3 * size :]
    terms[1, 0] = 1 / k
    offsets, scales, message = rest[:steps], rest[steps : 2 * steps], rest[2 * steps :]
    return Lattice(terms[0, :-1], offsets, terms[1], scales, terms[2], message)


def _expect_scaled(
    chain: Chain, emissions: Emissions, pieces: _Pieces, count: bool, posteriors: Array | None
) -> tuple[Expectation, bool, bool]:
    """The expectation, whether underflow left it exact, and whether the pieces agree."""
    (bundles, steps, _), k = pieces.rows.shape, len(chain.initial)
    first, last = pieces.margin, pieces.margin + pieces.length
    initial, transitions = frozen(chain.initial), _padded(chain.transitions)
    transposed, step_cost = _padded(chain.transitions.T), 20 + 3 * k + k * k / 2
    # Forward and backward terms at the step before a piece, and at its last step.
    entries, exits = np.empty((2, bundles, 2, k, WIDTH))
    invented = np.empty(bundles)

    @np.errstate(invalid="ignore", over="ignore")
    def work(start: int, stop: int) -> Expectation:
        lattice, reader = _new_lattice(steps, k), emissions.reader(steps)
        (sums, unused), crossings = np.zeros((2, k + 2, WIDTH)), np.zeros(transitions.shape)
        for bundle in range(start, stop):
            checkpoint()
            rows, marks = pieces.rows[bundle], pieces.marks[bundle]
            reader.likelihoods(rows.reshape(-1), lattice.likelihoods, lattice.offsets)
            for a, b in stretches(0, steps, step_cost):
                forward(initial, transitions, marks, lattice, a, b)
            lattice.message[:] = 1
            for a, b in stretches(last, steps, step_cost, backwards=True):
                backward(transposed, marks, lattice, unused, a, b)
            exits[bundle] = lattice.filtered[last], lattice.message[:k]
            for a, b in stretches(first, last, 2 * step_cost, backwards=True):
                backward(transposed, marks, lattice, sums, a, b)
                if count:
                    add_crossings(lattice, crossings, a, b)
            entries[bundle] = lattice.filtered[first], lattice.message[:k]
            found = lattice.posteriors[first:last]
            if posteriors is not None:
                size = WIDTH * pieces.length
                spill_panels(found, 1, pieces.length, posteriors[bundle * size :])
            if count:
                reader.add(rows[first:last].reshape(-1), found, first)
        totals = sums.sum(1)
        invented[start:stop] = totals[k + 1]
        moves = np.empty((k + 1, k))
        moves[:k], moves[k] = crossings[:, :k] * chain.transitions, totals[:k]
        return Expectation(float(totals[k]), moves, reader.totals)

    # A block must be worth its lattice, so the cost is understated.
    cost = steps * (step_cost + WIDTH * emissions.cost / 4) / 4
    found = reduce_blocks(work, Expectation.merge, bundles, cost)
    entered, left = (ends.transpose(0, 3, 1, 2).reshape(-1, 2 * k) for ends in (entries, exits))
    with np.errstate(invalid="ignore"):
        agree = (np.abs(entered[1:] - left[:-1]) <= _AGREEMENT * left[:-1] + 1e-290).all()
    return found, bool(invented.max() < _INVENTED), bool(agree)


class Sequences:
    """How the rows divide into sequences, and the margin that has sufficed for them so far."""

    def __init__(self, n_rows: int, lengths: Array | None = None) -> None:
        self.begins, self._longest = np.zeros(n_rows, bool), n_rows
        self.begins[0] = True
        if lengths is not None:
            self.begins[lengths.cumsum() - lengths], self._longest = True, int(lengths.max())
        self._margin, self._widest = min(_FIRST_MARGIN, self._longest), max(n_rows // 32, 2048)
        self._pieces: _Pieces | None = None

    def expect(
        self,
        chain: Chain,
        emissions: Emissions,
        count: bool = False,
        posteriors: Array | None = None,
    ) -> Expectation:
        """The log-likelihood; with `count`, the expected counts; and `posteriors`, if given."""
        short = len(self.begins) <= _TOO_SHORT_TO_CUT
        while self._margin <= self._widest and not short:
            self._pieces = self._pieces or _Pieces(self.begins, self._margin, len(chain.initial))
            found, exact, agree = _expect_scaled(chain, emissions, self._pieces, count, posteriors)
            if exact and agree:
                return found
            if not exact or self._margin == self._longest:
                break
            self._margin, self._pieces = min(4 * self._margin, self._longest), None
        return expect_in_logs(chain, emissions, self.begins, count, posteriors)
