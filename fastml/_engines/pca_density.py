"""The log density of probabilistic PCA: normal along some axes, and spherical beside them."""

import numpy as np

from fastml._engines.chunks import stack_chunks
from fastml._engines.gaussian import LOG_TWO_PI, WIDTH, Stage, sweep, tiled
from fastml._engines.matrix import dense_rows, frozen
from fastml._kernels.gaussian import TILE
from fastml._kernels.pca import project_panels, squared_lengths
from fastml._kernels.rows import Array, Csr, Matrix


class LowRankNormal:
    def __init__(self, mean: Array, axes: Array, variances: Array, noise: float) -> None:
        (k, d), spreads = axes.shape, np.sqrt(variances)[:, None]
        self._mean, self._down = frozen(mean), tiled((axes / spreads).T[None])[0]
        self._up, self._noise = tiled((axes * spreads)[None, :, : d if k < d else 0])[0], noise
        self._constant = d * LOG_TWO_PI + np.log(variances).sum() + (d - k) * np.log(noise)
        self._k, self._cost = k, 3 + d * (0.5 + k / 20)

    def log_densities(self, X: Matrix) -> Array:
        """In float64. A row that is not finite has no finite density."""
        if isinstance(X, Csr):
            return stack_chunks(
                lambda rows: self.log_densities(frozen(dense_rows(X, rows))),
                X.shape, np.empty(X.shape[0]), 2 * self._k + 1,
            )  # fmt: skip
        squares = np.empty(len(X) + WIDTH)

        def visit(stage: Stage, first: int, _: int) -> None:
            project_panels(stage.panels, self._mean, self._down, stage.scores)
            squared_lengths(stage.panels, stage.scores, self._up, 1 / self._noise, squares[first:])

        sweep(X, max(len(self._down), 1) * TILE, self._cost, visit)
        return (squares[: len(X)] + self._constant) / -2
