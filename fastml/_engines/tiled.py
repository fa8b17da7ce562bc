"""Dense float64 algebra on the pool, in tiles that depend on the shapes alone."""

from itertools import combinations, pairwise

import numpy as np
from scipy.linalg import lapack

from fastml._kernels.rows import Array
from fastml._runtime.pool import checkpoint, run_tasks

_WORTH_TILES = 8e6  # products
_TILE, _STRIP = 320, 64  # BLAS packs a whole operand again for each tile


def _slices(length: int, count: int) -> list[slice]:
    return [slice(*ends) for ends in pairwise(length * k // count for k in range(count + 1))]


def _tiles(length: int, products: float) -> list[slice]:
    return _slices(length, max(2, length // _TILE) if products > _WORTH_TILES else 1)


def product(a: Array, b: Array) -> Array:
    """``a @ b``."""
    out = np.empty((len(a), b.shape[1]))
    run_tasks(lambda i: np.matmul(a[i], b, out=out[i]), _tiles(len(a), a.size * b.shape[1]))
    return out


def row_products(a: Array) -> Array:
    """``a @ a.T``, exactly symmetric."""
    if len(a) * a.size <= _WORTH_TILES:
        return np.asarray(a.dot(a.T))
    out, tiles = np.empty((len(a), len(a))), _tiles(len(a), len(a) * a.size)

    def fill(pair: tuple[slice, slice]) -> None:
        i, j = pair
        np.matmul(a[i], a[j].T, out=out[i, j])
        if i != j:
            out[j, i] = out[i, j].T

    run_tasks(fill, [*combinations(tiles, 2), *zip(tiles, tiles, strict=True)])
    return out


def inverse_triangle(root: Array) -> Array:
    """Of an upper triangle. Strips of rows are independent, and made of plain products."""
    size = len(root)
    if size < 4 * _STRIP:
        return np.asarray(lapack.dtrtri(root)[0]) if size else root
    strips = _slices(size, size // max(_STRIP, min(size // 8, _TILE)))
    corners, inverse = [lapack.dtrtri(root[i, i])[0] for i in strips], np.empty((size, size))

    def fill(k: int) -> None:
        first, rows = strips[k].start, inverse[strips[k]]
        rows[:, :first], rows[:, strips[k]] = 0, corners[k]
        for j, corner in zip(strips[k + 1 :], corners[k + 1 :], strict=True):
            known = slice(first, j.start)
            np.matmul(rows[:, known] @ root[known, j], -corner, out=rows[:, j])
            checkpoint()

    run_tasks(fill, range(len(strips)))
    return inverse
