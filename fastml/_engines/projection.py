"""Centred rows times a few directions, with no more passes over X than accuracy needs."""

import math
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from fastml._engines.chunks import stack_chunks
from fastml._engines.gaussian import Stage, sweep, tiled, to_rows
from fastml._engines.linear import apply_linear
from fastml._engines.matrix import frozen
from fastml._kernels.gaussian import TILE
from fastml._kernels.pca import project_panels
from fastml._kernels.rows import Array, Csr, Matrix

_HARMLESS = {"f": 64, "d": 4096}  # how many spreads from zero a mean may lie, by type
_FEW_DIRECTIONS = {"f": 12, "d": 64}
_FEW_VALUES, _FEW_PRODUCTS = 2**13, 2**18  # BLAS starts no threads for so little


class Projection:
    """``(X - origin) @ directions.T + bias``. The first two have the type of X."""

    def __init__(
        self, origin: Array | None, directions: Array, bias: Array, mean: Array | None = None
    ) -> None:
        self._mean = mean  # for which the bias makes up
        self.origin, self.directions, self.bias = origin, directions, bias

    @classmethod
    def of(cls, mean: Array, directions: Array, dtype: DTypeLike, spread: Array | float) -> Self:
        """``(X - mean) @ directions.T``, whose columns have about the given `spread`.

        Shifting X costs a pass, so a mean too small to swamp the result goes into the bias.
        """
        origin = mean.astype(dtype)
        if (np.abs(directions) @ np.abs(mean) <= _HARMLESS[np.dtype(dtype).char] * spread).all():
            return cls(None, frozen(directions, dtype), -directions @ mean, mean)
        return cls(origin, frozen(directions, dtype), directions @ (origin - mean), mean)

    @cached_property
    def _affine(self) -> Array:
        return np.concatenate([self.directions.T, self.bias[None]], dtype=self.directions.dtype)

    def _by_blas(self, X: Array) -> Array:
        """A column of ones adds the bias faster than NumPy broadcasts it."""
        Z = np.empty((len(X), len(self._affine)), X.dtype, "F" if X.shape[1] < 16 else "C")
        Z[:, :-1], Z[:, -1] = X, 1
        if self.origin is not None:
            Z -= np.append(self.origin, X.dtype.type(0))
        return Z.dot(self._affine)

    @cached_property
    def _tiles(self) -> tuple[Array, Array]:
        return frozen(self._mean), tiled(self.directions.T[None])[0]

    def _by_panels(self, X: Array, out: Array) -> None:
        """With few directions, reading X is most of the work, and the shift is free in float64."""
        mean, down = self._tiles

        def visit(stage: Stage, first: int, last: int) -> None:
            project_panels(stage.panels, mean, down, stage.scores)
            to_rows(stage.scores, out[first:last])

        sweep(X, len(down) * TILE, 3 + len(mean) * (0.3 + len(down) / 8), visit)

    def apply(self, X: Matrix) -> tuple[Array, bool]:
        """The result, and whether X was shown to be finite. Sparse rows are never shifted."""
        origin, directions, bias = self.origin, self.directions, self.bias
        if not len(bias):
            return np.empty((X.shape[0], 0), X.dtype), False
        if isinstance(X, Csr):
            shift = 0 if origin is None else directions @ origin.astype(np.float64)
            return apply_linear(X, directions, bias - shift)
        few = X.size <= _FEW_VALUES and len(X) * (directions.size + len(bias)) < _FEW_PRODUCTS
        if few and math.isfinite(np.vdot(X, X)):
            return self._by_blas(X), True
        narrow = self._mean is not None and len(bias) <= _FEW_DIRECTIONS[X.dtype.char]
        if origin is None and (X.flags.c_contiguous or len(bias) < 3 or not narrow):
            return apply_linear(X, directions, bias)
        out = np.empty((len(X), len(bias)), X.dtype)
        if narrow:
            self._by_panels(X, out)
        else:
            stack_chunks(lambda rows: self._by_blas(X[rows]), X.shape, out, len(bias))
        return out, bool(np.isfinite(out[:, 0]).all())
