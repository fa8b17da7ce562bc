"""Brute-force Euclidean search through 16-bit codes, of leading components where those pay."""

import math
from itertools import combinations_with_replacement

import numpy as np

from fastml._engines.matrix import frozen
from fastml._engines.pairwise import panel_width
from fastml._kernels.neighbors import Found
from fastml._kernels.quantised import (
    BALL_RADIUS,
    BEYOND_THE_BALL,
    CODE_ROWS,
    Codes,
    into_ball,
    round_rows,
    scan_codes,
)
from fastml._kernels.rows import Array
from fastml._runtime.blas import serial_blas
from fastml._runtime.pool import map_blocks
from fastml._runtime.simd import aligned_zeros

_CACHED_VALUES = 2**17
_SAMPLE_ROWS, _PROBES = 2048, 64
_MOST_COMPONENTS = 192
_PAIRS_IN_A_TILE = 64
_TAIL_OVERHEAD = 40  # a mispredicted branch and a second test, in features of the codes
_COUNTS = (4, 8, 12, 16, 20, 24, 32, 48, 64, 80, 96, 128, 160, _MOST_COMPONENTS)


def _sample(X: Array, count: int) -> Array:
    return frozen(X[:: 1 + (len(X) - 1) // count])


def _frame(X: Array) -> tuple[Array, float]:
    """An origin, and a scale that puts all rows but outliers inside the ball."""
    sample = _sample(X, 128).astype(np.float64)
    origin = np.sort(sample, axis=0)[len(sample) // 2]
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
    """The codes of X. With `project`, those of its leading components if they filter well."""

    def __init__(self, X: Array, project: bool) -> None:
        self.X, (self.origin, self.scale) = X, _frame(X)
        self.axes: Array | None = None
        head = X.shape[1]
        if project:
            with serial_blas:
                self.axes, head = _leading_axes(self._in_ball(_sample(X, _SAMPLE_ROWS)), len(X))
        depth = X.shape[1] if self.axes is None else self.axes.shape[1]
        # Each coordinate of each row is off by the rounding, and by that of a float32 product.
        terms = 1 if self.axes is None else X.shape[1]
        self.slack = math.sqrt(depth) * (1 + (terms + 8) * 2.0**-23 * BALL_RADIUS)
        self.pairs, width = (depth + 1) // 2, panel_width(np.int32)
        panels = aligned_zeros((-(-len(X) // width), self.pairs, width), np.int32)
        norms = np.full(len(panels) * width, BEYOND_THE_BALL, np.int32)
        self.codes = Codes(panels, (head + 1) // 2, norms, np.zeros_like(norms))
        map_blocks(
            lambda start, stop: self._encode(X[start:stop], 1, start, self.codes),
            len(X),
            row_cost=10 + X.shape[1] * (1 if self.axes is None else 1 + depth / 40),
            step=width,
        )
        self.query_cost = 2000 + len(X) * (0.1 + (head + depth) / 160)

    def _in_ball(self, rows: Array) -> Array:
        out = np.empty(rows.shape, np.float32)
        into_ball(rows, self.origin, self.scale, out)
        return out

    def _encode(self, rows: Array, factor: int, first: int, codes: Codes) -> None:
        step = max(_CACHED_VALUES // rows.shape[1], 64)
        for start in range(0, len(rows), step):
            part = self._in_ball(rows[start : start + step])
            if self.axes is not None:
                with serial_blas:
                    part = part @ self.axes
            round_rows(part, factor, first + start, codes)

    def search(self, queries: Array, p: float, found: Found) -> None:
        tiles = np.zeros((-(-len(queries) // CODE_ROWS), self.pairs, CODE_ROWS), np.int32)
        norms, tail_norms, biases = np.zeros((3, len(tiles) * CODE_ROWS), np.int32)
        asked = Codes(tiles, self.codes.head, norms, tail_norms)
        self._encode(queries, -2, 0, asked)
        scan_codes(queries, asked, self.X, self.codes, self.scale, self.slack, p, biases, found)


def worth_projecting(X: Array, n_queries: int) -> bool:
    """Whether a search is long enough to repay looking for leading components."""
    n, depth = X.shape
    return 16 <= depth <= 16384 and n >= _SAMPLE_ROWS and n_queries >= max(512, 5e7 / n)
