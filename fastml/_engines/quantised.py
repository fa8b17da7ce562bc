"""Brute-force search through 16-bit codes, of leading components where those pay."""

import math
from itertools import combinations_with_replacement

import numpy as np

from fastml._engines.matrix import frozen
from fastml._engines.pairwise import median_row, panel_width, sample_rows
from fastml._kernels.distances import COSINE
from fastml._kernels.neighbors import Estimates, Found
from fastml._kernels.pairwise import SHORT_TILE_ROWS
from fastml._kernels.quantised import (
    BALL_RADIUS,
    BEYOND_THE_BALL,
    Codes,
    ManhattanCodes,
    confine,
    round_rows,
    scan_codes,
    sift_codes,
)
from fastml._kernels.rows import Array
from fastml._runtime.blas import serial_blas
from fastml._runtime.pool import map_blocks
from fastml._runtime.simd import aligned_zeros, register_lanes

# By order. With more features, a score could pass `BEYOND_THE_BALL`.
MOST_FEATURES = {1: 2**15, 2: 2**22, COSINE: 2**22}
_LANES = register_lanes(np.float32)
_BOX = 1e9  # clipping to it keeps squares finite
_SIFTED_ROWS, _SIFTED_BYTES = 4096, 2**21
_CACHED_VALUES = 2**15
_SAMPLE_ROWS, _PROBES = 2048, 64
_MOST_COMPONENTS = 192
_PAIRS_IN_A_TILE = 64
_TAIL_OVERHEAD = 40  # a mispredicted branch and a second test, in features of the codes
_COUNTS = (4, 8, 12, 16, 20, 24, 32, 48, 64, 80, 96, 128, 160, _MOST_COMPONENTS)


def _frame(X: Array) -> tuple[Array, float]:
    """An origin, and a scale that puts all rows but outliers inside the ball."""
    sample, origin = sample_rows(X, 128).astype(np.float64), median_row(X).astype(np.float64)
    halves = np.abs(sample / 2 - origin / 2)
    sizes = halves.max(1)
    halves, sizes = halves[sizes > 0], sizes[sizes > 0]
    if not len(sizes):
        return frozen(origin), 1.0
    lengths = np.sort(np.linalg.norm(halves / sizes[:, None], axis=1) * np.minimum(sizes, 1e290))
    radius = 2 * min(2 * lengths[-1], 16 * lengths[len(lengths) // 2])
    return frozen(origin), BALL_RADIUS / max(float(radius), 1e-290)


def _squared_distances(A: Array, B: Array) -> Array:
    squares: Array = np.vecdot(A, A)[:, None] + np.vecdot(B, B) - 2 * A @ B.T
    return squares


def _leading_axes(sample: Array, n_rows: int) -> tuple[Array | None, int]:
    """The orthonormal axes that make a search cheapest, or None; and how many form the head.

    Any orthonormal axes give true neighbours; poor ones only let more rows through the filter.
    """
    depth, sample = sample.shape[1], sample - sample.mean(0)
    step = len(sample) // _PROBES
    probes, rest = sample[::step], np.delete(sample, slice(None, None, step), axis=0)
    axes = rest[: min(_MOST_COMPONENTS, depth)].T
    axes = np.linalg.qr((rest.T @ (rest @ axes)).astype(np.float64))[0]
    projected = rest @ axes.astype(np.float32)
    turn = np.linalg.eigh((projected.T @ projected).astype(np.float64))[1][:, ::-1]
    axes, projected = (axes @ turn).astype(np.float32), projected @ turn.astype(np.float32)
    nearest = _squared_distances(probes, rest).min(1, keepdims=True)
    probes, width = probes @ axes, axes.shape[1]
    # By number of axes: for each probe, the share of all rows that will pass in a whole search.
    shares = {
        count: (_squared_distances(probes[:, :count], projected[:, :count]) <= nearest).sum(1)
        / (7 * math.sqrt(n_rows))
        for count in {*(count for count in _COUNTS if count < width), width}
    }
    recheck = 2500 + 25 * depth  # costs are for one pair, in features of the codes
    costs = {(depth, 0): depth + recheck / (7 * math.sqrt(n_rows))}
    for head, count in combinations_with_replacement(sorted(shares), 2):
        tails = -np.expm1(-_PAIRS_IN_A_TILE * shares[head]).mean()
        costs[head, count] = (
            head + tails * (count - head + _TAIL_OVERHEAD) + recheck * shares[count].mean()
        )
    head, count = min(costs, key=costs.__getitem__)
    return frozen(axes[:, :count]) if count else None, head


class CodeBook:
    """The codes of X for order p. With `project`, of its leading components if they filter well."""

    def __init__(self, X: Array, p: float, project: bool) -> None:
        self.X, self.p, (self.origin, self.scale) = X, p, _frame(X)
        self.axes: Array | None = None
        head = X.shape[1]
        if project:
            sample = self._confined(frozen(sample_rows(X, _SAMPLE_ROWS)))[:, :head]
            with serial_blas:
                self.axes, head = _leading_axes(sample, len(X))
        depth = X.shape[1] if self.axes is None else self.axes.shape[1]
        # Each coordinate of each row is off by the rounding, and by that of a float32 product.
        terms = 1 if self.axes is None else X.shape[1]
        error = 1 + (terms + 8) * 2.0**-23 * BALL_RADIUS
        self.slack = error * (depth if p == 1 else math.sqrt(depth))
        self.pairs, self.head, width = (depth + 1) // 2, (head + 1) // 2, panel_width(np.int32)
        panels = aligned_zeros((-(-len(X) // width), self.pairs, width), np.int32)
        norms, tail_norms = np.zeros((2, len(panels) * width), np.int32)
        norms[len(X) :] = BEYOND_THE_BALL

        def encode(start: int, stop: int) -> None:
            rows = self._encode(X[start:stop], 1, width, norms[start:], tail_norms[start:])
            panels[start // width :][: len(rows) // width] = rows.reshape(-1, width, self.pairs).mT

        cost = 10 + X.shape[1] * (1 if self.axes is None else 1 + depth / 40)
        map_blocks(encode, len(X), cost, width)
        self.codes = (ManhattanCodes if p == 1 else Codes)(panels, self.head, norms, tail_norms)
        self._whole_codes = _without_tail(self.codes)
        self.query_cost = 300 + len(X) * (0.15 + (head + depth) / 160)

    def _confined(self, rows: Array) -> Array:
        out = np.empty((len(rows), rows.shape[1] + -rows.shape[1] % _LANES), np.float32)
        limits = (BALL_RADIUS, math.inf) if self.p == 1 else (_BOX, BALL_RADIUS)
        confine(rows, self.origin, self.scale, *limits, out)
        return out

    def _encode(self, rows: Array, factor: int, tile: int, norms: Array, tails: Array) -> Array:
        """The rows' pairs, with zero rows up to a multiple of `tile`. Their norms are written."""
        count = len(rows) + -len(rows) % tile
        step = max(_CACHED_VALUES // rows.shape[1], 32 if self.axes is None else 160)
        out = np.zeros((count + _LANES // self.pairs + 1, 2 * self.pairs), np.int16)
        for at in range(0, len(rows), step):
            part = self._confined(rows[at : at + step])
            if self.axes is not None:
                with serial_blas:
                    part = part[:, : rows.shape[1]] @ self.axes
            round_rows(part, factor, self.p != 1, self.head, out[at:], norms[at:], tails[at:])
        return out[:count].view(np.int32)

    def search(self, queries: Array, found: Found) -> None:
        """Sifting the first rows gives each query a reach, with which the rest are scanned."""
        X, p, (n_panels, pairs, width) = self.X, self.p, self.codes.pairs.shape
        norms, tail_norms, biases = np.zeros((3, len(queries) + SHORT_TILE_ROWS), np.int32)
        rows = self._encode(queries, 1 if p == 1 else -2, SHORT_TILE_ROWS, norms, tail_norms)
        asked = Codes(rows, self.head, norms, tail_norms)
        sifted = max(min(_SIFTED_ROWS, _SIFTED_BYTES // (4 * pairs)), 32 * found.indices.shape[1])
        sifted = width * min(-(-sifted // width), n_panels)
        space = np.empty((1 + SHORT_TILE_ROWS) * sifted, np.float32)
        # The margin covers the rounding of scores to float32.
        margins = self.scale * (1 + 1e-6), self.slack * (1 + 1e-6)
        estimates = Estimates(space, space[-sifted:], *margins, p != 1)
        sift_codes(queries, _without_tail(asked), X, self._whole_codes, estimates, p, found)
        if sifted < len(X):
            scan_codes(queries, asked, X, self.codes, estimates, p, biases, found)


def _without_tail(codes: Codes) -> Codes:
    if codes.head == codes.pairs.shape[1]:
        return codes
    return codes._replace(head=codes.pairs.shape[1], norms=codes.norms + codes.tail_norms)


def worth_projecting(X: Array, n_queries: int) -> bool:
    """Whether a search is long enough to repay looking for leading components."""
    n, depth = X.shape
    return 16 <= depth <= 16384 and n >= _SAMPLE_ROWS and n_queries >= max(512, 5e7 / n)
