"""The smooth part of a linear model's objective: a weighted sum of losses over rows.

Parameters `theta` have a row for each feature, a last row of intercepts, and a column for each
output. Whatever a solver asks of the rows is a sum, mapped over blocks and merged in order.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from fastml._engines.matrix import frozen, row_length, take_rows, to_scipy
from fastml._engines.moments import Moments, cross_moments, moments
from fastml._engines.pairwise import panel_width
from fastml._engines.products import (
    block_step,
    columns_with_ones,
    pass_cost,
    sparse_product,
)
from fastml._kernels.data_fit import draw_evenly, single_output_pass, softmax_losses, softmax_pass
from fastml._kernels.losses import Loss
from fastml._kernels.pairwise import TILE_ROWS
from fastml._kernels.rows import Array, Csr, Matrix
from fastml._runtime.pool import reduce_blocks, run_tasks
from fastml._runtime.simd import aligned_zeros

_PAD = 8  # float64 lanes of the widest vector
_RUN_VALUES, _RUN_ROWS = 2048, 48
_CHUNK_BYTES = 2**20

Evaluation = tuple[float, Array]


def add_evaluations(a: Evaluation, b: Evaluation) -> Evaluation:
    return a[0] + b[0], a[1] + b[1]


def whole_vectors(count: int) -> int:
    return -(-count // _PAD) * _PAD


def padded(entries: Array) -> Array:
    """With zeros up to a whole number of the widest vectors."""
    longer = np.empty(whole_vectors(len(entries)))
    longer[: len(entries)], longer[len(entries) :] = entries, 0
    longer.setflags(write=False)
    return longer


class DataFit:
    """One output with any smooth loss, or several under softmax, whose targets are class numbers.

    With `single_precision`, a softmax multiplies a dense float32 X in float32.
    """

    has_rows = True  # whether a solver may ask for something of each row, not only for sums

    def __init__(
        self, X: Matrix, loss: Loss, targets: Array, weights: Array, n_outputs: int,
        single_precision: bool = False,
    ) -> None:  # fmt: skip
        self.X, self.loss, self.shape = X, loss, (X.shape[1] + 1, n_outputs)
        self.n_rows, self.coupled = X.shape[0], n_outputs > 1
        self._targets, self._weights = padded(targets), padded(weights)
        self.weights, self._single_precision = self._weights[: self.n_rows], single_precision
        in_tiles = self.coupled and not isinstance(X, Csr)
        self.dtype = X.dtype if single_precision and in_tiles else np.dtype(np.float64)
        # At the last point evaluated: each score's curvature, or under softmax its probability.
        self._state = np.empty((n_outputs, len(self._targets)))
        self._rows = self._targets, self._weights, self._state
        self.row_cost = (1.5 + n_outputs / 6) * pass_cost(X) + 6 * n_outputs

    @cached_property
    def columns(self) -> Matrix:
        return columns_with_ones(self.X)

    def on_rows(self, rows: Array) -> "DataFit":
        """An estimate of this sum from some of its rows."""
        weights = self._weights[rows] * (self.n_rows / len(rows))
        return DataFit(
            take_rows(self.X, rows), self.loss, self._targets[rows], weights, self.shape[1],
            self._single_precision,
        )  # fmt: skip

    def _single_block(self, theta: Array, start: int, stop: int) -> Evaluation:
        run = np.zeros(whole_vectors(int(_RUN_VALUES / (1 + row_length(self.X))) + 1))
        gradient = np.zeros(self.shape)
        value = single_output_pass(
            self.X, theta, self.loss, *self._rows, run, gradient, start, stop
        )
        return value, gradient

    def _softmax_blocks(self, theta: Array) -> Callable[[int, int], Evaluation]:
        X, (length, n_classes), width = self.X, self.shape, panel_width(self.dtype)
        assert not isinstance(X, Csr)
        if len(X) < TILE_ROWS:
            X = frozen(np.pad(X, ((0, TILE_ROWS), (0, 0))))
        panels = aligned_zeros((-(-n_classes // width), length - 1, width), self.dtype)
        for panel, first in zip(panels, range(0, n_classes, width), strict=True):
            panel[:, : n_classes - first] = theta[:-1, first : first + width]
        given = X, frozen(panels), theta[-1], *self._rows

        def block(start: int, stop: int) -> Evaluation:
            tiles = np.zeros((len(panels), _RUN_ROWS + 2 * TILE_ROWS, width), self.dtype)
            sums, slopes = np.zeros((len(panels), length + TILE_ROWS, width)), np.zeros(n_classes)
            scores = np.zeros((n_classes, _RUN_ROWS))
            value = softmax_pass(*given, tiles, scores, sums, slopes, start, stop)
            gradient = sums[:, :length].swapaxes(0, 1).reshape(length, -1)[:, :n_classes].copy()
            gradient[-1] = slopes
            return value, gradient

        return block

    @np.errstate(invalid="ignore", over="ignore")
    def evaluate(self, theta: Array) -> Evaluation:
        """The value and the gradient. The curvatures below are then those at `theta`."""
        X, theta = self.X, frozen(theta)
        if isinstance(X, Csr) and self.coupled:
            scores = np.zeros(self._state.shape)
            used = scores[:, : self.n_rows]
            np.add(sparse_product(X, theta[:-1]).T, theta[-1:].T, out=used)
            value = softmax_losses(*self._rows, scores, 0, self.n_rows)
            assert isinstance(self.columns, Csr)
            return value, sparse_product(self.columns, used.T)
        block = self._softmax_blocks(theta) if self.coupled else partial(self._single_block, theta)
        return reduce_blocks(block, add_evaluations, self.n_rows, self.row_cost, block_step(X))

    def diagonal_curvatures(self) -> Array:
        """The second derivative in each output's score, for each row."""
        state = self._state[:, : self.n_rows]
        return self.weights * state * (1 - state) if self.coupled else state

    def factored_curvatures(self) -> tuple[Array, Array | None]:
        """h and p, such that a row's Hessian in its scores is ``diag(h) - outer(h, p)``."""
        state = self._state[:, : self.n_rows]
        return (self.weights * state, state) if self.coupled else (state, None)

    def variances(self) -> Moments:
        """The moments of rows weighted by their mean curvature."""
        return moments(self.X, frozen(self.diagonal_curvatures().mean(axis=0)))

    def covariances(self, draws: int) -> list[Moments]:
        """For each output, or once for all if they are alike."""
        curvatures = self.diagonal_curvatures()
        if len(curvatures) == 1 or (curvatures == curvatures[0]).all():
            curvatures = curvatures[:1]
        return run_tasks(partial(self._covariances, draws), list(curvatures))

    def _covariances(self, draws: int, curvatures: Array) -> Moments:
        """The moments of rows weighted by curvature, from about so many evenly spaced draws."""
        if 2 * draws >= self.n_rows or not curvatures.any():
            return cross_moments(self.X, frozen(curvatures))
        # Rows too heavy to leave to chance keep their own weight.
        share = curvatures.sum() / draws
        rows = np.zeros(min(2 * draws, self.n_rows), np.intp)
        rows = rows[: max(1, draw_evenly(frozen(curvatures), share, rows))]
        return cross_moments(take_rows(self.X, rows), frozen(np.maximum(curvatures[rows], share)))

    def hessian(self, features: Array, outputs: Array, origin: Array) -> Array:
        """Second derivatives in ``theta[features, outputs]``, for features less `origin`."""
        h, p = self.factored_curvatures()
        groups = [np.flatnonzero(outputs == k) for k in range(self.shape[1])]
        distinct, position = np.unique(features, return_inverse=True)
        stored = distinct[distinct < self.X.shape[1]]
        X: Any = to_scipy(self.X)[:, stored] if isinstance(self.X, Csr) else self.X
        size, count = max(256, _CHUNK_BYTES // (8 * len(features))), len(features)

        def block(start: int, stop: int) -> Array:
            sums = np.zeros((count, count))
            for first in range(start, stop, size):
                rows = slice(first, min(first + size, stop))
                values = np.ones((len(distinct), rows.stop - first))
                chunk = X[rows].toarray() if isinstance(self.X, Csr) else X[rows].take(stored, 1)
                np.subtract(chunk.T, origin[stored, None], out=values[: len(stored)])
                for k, group in enumerate(groups):
                    scaled = values[position[group]]
                    scaled *= np.sqrt(h[k, rows])
                    sums[(group[:, None], group) if len(groups) > 1 else ...] += scaled @ scaled.T
                if p is not None:
                    scaled = values[position]
                    scaled *= np.sqrt(h[:, rows] * p[:, rows])[outputs]
                    sums -= scaled @ scaled.T
            return sums

        return reduce_blocks(block, np.add, self.n_rows, 4 * count + count**2 / 30, step=size)
