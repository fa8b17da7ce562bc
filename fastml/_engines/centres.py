"""Nearest centres and distances to centres, for dense and CSR rows."""

import math
import threading
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from fastml._engines.matrix import frozen, row_length
from fastml._engines.pairwise import median_row, pack, panel_width, sample_rows, tile_rows
from fastml._kernels.centres import (
    Centres,
    Scorer,
    all_distances,
    assign_exactly,
    fill_dense_scorer,
    paired_distances,
    split_norms,
)
from fastml._kernels.kmeans import Bounds, assign
from fastml._kernels.rows import Array, Csr, Matrix
from fastml._runtime.pool import map_blocks
from fastml._runtime.simd import aligned_zeros

_NO_NORMS, _NO_LABELS = np.empty((0, 2)), np.empty(0, np.int32)
_WORTH_A_FILTER = 75_000  # nanoseconds saved in one pass
_MOST_KEPT_BYTES = 2**25
_TOO_FEW_FOR_A_PANEL = 4
_TRUSTED_ERROR = {4: 2e-3, 8: 1e-10}  # by item size; worst cases, about 100 times the usual error


def all_rows(count: int) -> Array:
    return np.arange(count, dtype=np.int32)


def as_centres(X: Matrix, points: Array) -> Centres:
    points = frozen(points, X.dtype)
    if not isinstance(X, Csr):
        return Centres(points, _NO_NORMS)
    norms = np.empty((len(points), 2))
    map_blocks(lambda a, b: split_norms(points, norms, a, b), len(points), 2 * X.shape[1])
    return Centres(points, norms)


class Frame:
    """An origin and a unit that keep the scores of X's rows accurate and inside float32's range."""

    def __init__(self, X: Matrix, typical: Array | None = None, dtype: DTypeLike = np.float32):
        self.X, self.dtype, self.width = X, np.dtype(dtype), panel_width(dtype)
        if isinstance(X, Csr):
            self.origin = frozen(np.zeros(X.shape[1], X.dtype))
            sizes = np.abs(
                X.data[:: 1 + len(X.data) // 1024] if typical is None else typical.max(1)
            )
            terms = int(np.diff(X.indptr).max())
        else:
            typical = sample_rows(X if typical is None else typical, 64)
            self.origin = median_row(typical)
            sizes = np.abs(typical - self.origin).max(1)
            terms = X.shape[1]
        sizes = np.sort(sizes[sizes > 0])
        exponent = math.frexp(sizes[len(sizes) // 2])[1] if len(sizes) else 0
        limit = 100 if X.dtype == np.float32 else 500
        self.scale = 2.0 ** -min(max(exponent, -limit), limit)
        self._scratch: dict[tuple[int, int], tuple[Array, Array]] = {}
        self.error = (terms + 16) * float(np.finfo(dtype).eps) / 2

    def room_for_panels(self) -> Array:
        """For `Scorer.kept`, which saves packing X on every pass; empty if X is sparse or large."""
        depth = -(-self.X.shape[0] // self.width) * self.X.shape[1]
        fits = not isinstance(self.X, Csr) and 4 * depth * self.width <= _MOST_KEPT_BYTES
        return aligned_zeros((depth * fits, self.width), self.dtype)

    def scorer(self, centres: Centres, kept: Array | None = None, packed: bool = False) -> Scorer:
        points, sparse = centres.points, isinstance(self.X, Csr)
        if sparse:
            operand = pack(points, self.origin, -2 * self.scale, self.dtype)[0]
            norms = centres.norms[:, 0] * self.scale**2
            offsets = np.zeros(len(operand) * self.width, self.dtype)
            offsets[: len(points)] = np.where(norms < 1e38, norms, np.inf)
        else:
            operand = np.zeros((tile_rows(len(points)), points.shape[1]), self.dtype)
            offsets = np.zeros(len(operand), self.dtype)
        kept = np.empty((0, 0), self.dtype) if kept is None else kept
        scorer = Scorer(operand, offsets, self.origin, self.scale, self.error, kept, packed)
        if not sparse:
            fill_dense_scorer(points, scorer)
        return scorer

    def renewed(self, scorer: Scorer | None, centres: Centres) -> Scorer:
        """A scorer for centres that have moved, in the memory of the last one where possible."""
        if scorer is None or isinstance(self.X, Csr):
            return self.scorer(centres)
        fill_dense_scorer(centres.points, scorer)
        return scorer

    def scratch(self, scorer: Scorer) -> tuple[Array, Array]:
        """This thread's panel, whose first three rows kernels also use as lanes, and its scores."""
        key = threading.get_ident(), len(scorer.offsets)
        if key not in self._scratch:
            depth = 3 if isinstance(self.X, Csr) else max(self.X.shape[1], 3)
            space = aligned_zeros((depth + len(scorer.offsets), self.width), self.dtype)
            self._scratch[key] = space[:depth], space[depth:]
        return self._scratch[key]

    def row_cost(self, n_centres: int) -> float:
        return _score_cost(self.X, n_centres)


def pair_cost(X: Matrix) -> float:
    """Nanoseconds for one exact distance."""
    return 4 + row_length(X) * (2 if isinstance(X, Csr) else 0.5)


def _measure(X: Matrix, centres: Centres, labels: Array, count: int) -> Array:
    out = np.empty((count, X.shape[0]))
    map_blocks(partial(paired_distances, X, centres, labels, out), X.shape[0], count * pair_cost(X))
    return out


def distances_to_own(X: Matrix, centres: Centres, labels: Array) -> Array:
    """The exact squared distance from each row to the centre of its label."""
    own: Array = _measure(X, centres, labels, 1)[0]
    return own


def squared_distances(X: Matrix, centres: Centres) -> Array:
    """The exact squared distance from each centre (axis 0) to each row."""
    return _measure(X, centres, _NO_LABELS, len(centres.points))


def _score_cost(X: Matrix, n_centres: int) -> float:
    return 5 + (2 + row_length(X)) * (0.5 + n_centres / 32)


def worth_scoring(X: Matrix, n_centres: int) -> bool:
    """Whether a filter repays setting it up, and compiling it. If not, every pair is measured."""
    saving = X.shape[0] * (n_centres * pair_cost(X) - _score_cost(X, n_centres))
    return X.shape[0] > _TOO_FEW_FOR_A_PANEL and saving > _WORTH_A_FILTER


def nearest(
    X: Matrix, centres: Centres, frame: Frame | None = None, squared: Array | None = None
) -> tuple[Array, bool]:
    """Each row's nearest centre, the first of equals; and whether X is certainly finite.

    `squared` receives the `distances_to_own`, which cost less while the rows are in cache.
    """
    labels, k = np.zeros(X.shape[0], np.int32), len(centres.points)
    if scored := worth_scoring(X, k):
        frame = frame or Frame(X, centres.points)
        scorer, rows, scratch = frame.scorer(centres), all_rows(len(labels)), frame.scratch
        no_bounds = Bounds(*(np.zeros(n, np.float32) for n in (0, (0, 0), k)))

    def label(start: int, stop: int) -> bool:
        if scored:
            finite = assign(
                X, rows, centres, scorer, *scratch(scorer), labels, no_bounds, start, stop
            )
        else:
            finite = assign_exactly(X, centres, labels, start, stop)
        if squared is not None:
            paired_distances(X, centres, labels, squared[None], start, stop)
        return finite

    cost = _score_cost(X, k) if scored else k * pair_cost(X)
    return labels, all(map_blocks(label, len(labels), cost, panel_width(np.float32)))


def distances(X: Matrix, centres: Centres) -> Array:
    """The Euclidean distance from every row to every centre, in the type of X."""
    if X.shape[0] <= _TOO_FEW_FOR_A_PANEL:
        return np.sqrt(squared_distances(X, centres).T).astype(X.dtype, order="C")
    frame, k = Frame(X, centres.points, X.dtype), len(centres.points)
    scorer, rows = frame.scorer(centres), all_rows(X.shape[0])
    out = np.empty((len(rows), k), X.dtype)
    trust = _TRUSTED_ERROR[X.dtype.itemsize]

    def fill(start: int, stop: int) -> None:
        all_distances(X, rows, centres, scorer, *frame.scratch(scorer), trust, out, start, stop)

    map_blocks(fill, len(rows), frame.row_cost(k) + k, frame.width)
    return out
