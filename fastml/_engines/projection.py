"""Centred rows times a few directions, with no more passes over X than accuracy needs."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from fastml._engines.chunks import stack_chunks
from fastml._engines.linear import apply_linear
from fastml._engines.matrix import frozen
from fastml._kernels.rows import Array, Csr, Matrix

_HARMLESS = {"f": 64, "d": 4096}  # how many spreads from zero a mean may lie, by type
_FEW_PRODUCTS = 2**14


class Projection(NamedTuple):
    """``(X - origin) @ directions.T + bias``. The first two have the type of X."""

    origin: Array | None
    directions: Array
    bias: Array

    @classmethod
    def of(cls, mean: Array, directions: Array, dtype: DTypeLike, spread: Array | float) -> Self:
        """``(X - mean) @ directions.T``, whose columns have about the given `spread`.

        Shifting X costs a pass, so a mean too small to swamp the result goes into the bias.
        """
        origin = mean.astype(dtype)
        if (np.abs(directions) @ np.abs(mean) <= _HARMLESS[np.dtype(dtype).char] * spread).all():
            return cls(None, frozen(directions, dtype), -directions @ mean)
        return cls(origin, frozen(directions, dtype), directions @ (origin - mean))

    def _of_few(self, X: Array) -> tuple[Array, bool]:
        if not math.isfinite(np.vdot(X, X)):
            return apply_linear(X, self.directions, self.bias)
        out = X.dot(self.directions.T)
        out += self.bias
        return out, True

    def apply(self, X: Matrix) -> tuple[Array, bool]:
        """The result, and whether X was shown to be finite. Sparse rows are never shifted."""
        origin, directions, bias = self
        if not len(bias):
            return np.empty((X.shape[0], 0), X.dtype), False
        if origin is None and not isinstance(X, Csr) and X.size * len(bias) <= _FEW_PRODUCTS:
            return self._of_few(X)
        if origin is None:
            return apply_linear(X, directions, bias)
        if isinstance(X, Csr):
            return apply_linear(X, directions, bias - directions @ origin.astype(np.float64))
        out, rest = np.empty((len(X), len(bias)), X.dtype), bias.astype(X.dtype)
        stack_chunks(lambda rows: (X[rows] - origin) @ directions.T + rest, X.shape, out, len(bias))
        return out, bool(np.isfinite(out[:, 0]).all())
