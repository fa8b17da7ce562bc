"""``X @ coef.T + intercept`` in one pass over X, which also notices NaN and infinity."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastml._engines.matrix import frozen, to_scipy
from fastml._engines.pairwise import panel_width
from fastml._kernels.linear import score_rows, score_tiles
from fastml._kernels.pairwise import TILE_ROWS
from fastml._kernels.rows import Array, Csr, Matrix, values
from fastml._runtime.blas import serial_blas
from fastml._runtime.pool import map_blocks
from fastml._runtime.simd import aligned_zeros

_MOST_TILED_OUTPUTS = 64  # beyond it the panels leave the cache, and BLAS blocks better
_FEWEST_TILED_ROWS = 64
_BLAS_CHUNK = 1 << 18  # elements of X, which NumPy copies when the types differ
_NO_PICKS = np.empty(0, np.intp)

Work = Callable[[int, int], bool]


def _by_tiles(X: Matrix, coef: Array, intercept: Array, scores: Array, picks: Array) -> Work:
    (n_outputs, depth), width = coef.shape, panel_width(scores.dtype)
    panels = aligned_zeros((-(-n_outputs // width), depth, width), scores.dtype)
    for panel, first in zip(panels, range(0, n_outputs, width), strict=True):
        panel[:, : n_outputs - first] = coef[first : first + width].T
    padded = np.zeros(len(panels) * width, scores.dtype)
    padded[:n_outputs] = intercept
    panels = frozen(panels)

    def work(start: int, stop: int) -> bool:
        tile = np.empty((TILE_ROWS, len(padded)), scores.dtype)
        return score_tiles(X, panels, padded, n_outputs, tile, scores, picks, start, stop)

    return work


def _keep(block: Array, intercept: Array, scores: Array, picks: Array, rows: slice) -> bool:
    block += intercept.astype(block.dtype)
    if len(scores):
        scores[rows] = block
    else:
        picks[rows] = block.argmax(axis=1) if block.shape[1] > 1 else block[:, 0] > 0
    return bool(np.isfinite(block).all())


def _by_blas(X: Array, coef: Array, intercept: Array, scores: Array, picks: Array) -> Work:
    chunk, columns = max(_BLAS_CHUNK // X.shape[1], 512), coef.astype(scores.dtype, copy=False).T

    def work(start: int, stop: int) -> bool:
        finite = True
        with serial_blas, np.errstate(invalid="ignore", over="ignore"):
            for first in range(start, stop, chunk):
                rows = slice(first, min(first + chunk, stop))
                finite &= _keep(X[rows] @ columns, intercept, scores, picks, rows)
        return finite

    return work


def apply_linear(X: Matrix, coef: Any, intercept: Array, pick: bool = False) -> tuple[Array, bool]:
    """Scores (rows x outputs) or each row's picked class, and whether X was shown to be finite.

    A dense X may be column-major. `coef` is outputs x features, a `frozen` float array or a SciPy
    sparse matrix, and `intercept` a writable float64 array. Scores are float32 if X and `coef` are.
    """
    n_rows, (n_outputs, depth) = X.shape[0], coef.shape
    dtype = coef.dtype if X.dtype == coef.dtype else np.float64
    scores = np.empty((0 if pick else n_rows, n_outputs), dtype)
    picks = np.empty(n_rows, np.intp) if pick else _NO_PICKS
    result = picks if pick else scores
    if not isinstance(coef, np.ndarray):
        product = to_scipy(X) @ coef.T
        block = product.toarray() if isinstance(X, Csr) else product
        _keep(block, intercept, scores, picks, slice(None))
        return result, False
    size = values(X).size
    # Laying out the coefficients pays only where each is then used several times.
    many = n_outputs > 1 and n_rows >= _FEWEST_TILED_ROWS and size >= 4 * depth
    if not isinstance(X, Csr) and (
        not X.flags.c_contiguous or (many and n_outputs > _MOST_TILED_OUTPUTS)
    ):
        work = _by_blas(X, coef, intercept, scores, picks)
    elif many:
        work = _by_tiles(X, coef, intercept, scores, picks)
    else:

        def work(start: int, stop: int) -> bool:
            return score_rows(X, coef, intercept, scores, picks, start, stop)

    value_cost = (1.0 if isinstance(X, Csr) else 0.3) * (1 + n_outputs / 8)
    return result, all(map_blocks(work, n_rows, 3 + value_cost * size / n_rows, TILE_ROWS))
