"""NumPy work on many rows, in chunks that stay in cache and are shared among the threads."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from fastml._kernels.rows import Array
from fastml._runtime.blas import serial_blas
from fastml._runtime.pool import reduce_blocks
from fastml._runtime.progress import Progress

_CHUNK_VALUES = 2**15
_FEWEST_CHUNK_ROWS = 256


def fold_chunks(
    work: Callable[[slice], Any], merge: Callable[[Any, Any], Any], shape: tuple[int, ...],
    outputs: float, fewest: int = _FEWEST_CHUNK_ROWS,
) -> Any:  # fmt: skip
    """Fold `work` over slices of rows that fit in cache; it makes `outputs` numbers from a row."""
    n_rows, depth = shape
    size = max(fewest, _CHUNK_VALUES // depth)

    def chunk(first: int, stop: int) -> Any:
        rows = slice(first, min(first + size, stop))
        result = work(rows)
        progress.advance(rows.stop - first)
        return result

    def block(start: int, stop: int) -> Any:
        return reduce(merge, (chunk(first, stop) for first in range(start, stop, size)))

    if n_rows * depth * outputs <= _CHUNK_VALUES:  # BLAS starts no threads for so little
        return work(slice(0, n_rows))
    with serial_blas, Progress("Products", n_rows, "row") as progress:
        return reduce_blocks(block, merge, n_rows, 10 + depth * (1 + outputs / 20), size)


def stack_chunks(
    work: Callable[[slice], Array], shape: tuple[int, ...], out: Array, outputs: float
) -> Array:
    """Fill the rows of `out` with `work`. NaN passes through silently, for the caller to find."""

    def fill(rows: slice) -> None:
        with np.errstate(invalid="ignore", over="ignore"):
            out[rows] = work(rows)

    fold_chunks(fill, lambda *_: None, shape, outputs)
    return out
