"""Weighted float64 sums of per-row terms, in pieces whose temporary arrays stay in cache."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastml._kernels.rows import Array
from fastml._runtime.blas import serial_blas
from fastml._runtime.pool import run_tasks

_PIECE_VALUES = 2**16
_BLAS_STAYS_SERIAL = 8192


def total(terms: Array, weights: Array | None, squared: bool = False) -> Any:
    """The sum over rows of one piece's terms, or of their squares."""
    if squared and weights is None and terms.ndim == 1:
        return np.dot(terms, terms)
    terms = terms * terms if squared else terms
    if weights is not None:
        return np.dot(weights, terms)
    return terms.sum(dtype=np.float64) if terms.ndim == 1 else np.ones(len(terms)) @ terms


def sum_pieces(
    piece: Callable[[slice, Array | None], Any], shape: tuple[int, ...], weights: Array | None
) -> Any:
    """The sum of ``piece(rows, their weights)`` over input of this shape.

    Overflow and NaN pass silently, for the caller to notice in the result.
    """
    width = shape[1] if len(shape) > 1 else 1
    step = max(_PIECE_VALUES // width, 1)

    def add(start: int) -> Any:
        rows = slice(start, start + step)
        with np.errstate(over="ignore", invalid="ignore"):
            return piece(rows, None if weights is None else weights[rows])

    if shape[0] * width <= _BLAS_STAYS_SERIAL:
        return add(0)
    with serial_blas:
        return sum(run_tasks(add, range(0, shape[0], step)))


def sum_rows(
    terms: Callable[[slice], Array],
    shape: tuple[int, ...],
    weights: Array | None,
    squared: bool = False,
) -> Any:
    """`sum_pieces` of ``terms(rows)``, or of their squares."""
    return sum_pieces(lambda rows, own: total(terms(rows), own, squared), shape, weights)
