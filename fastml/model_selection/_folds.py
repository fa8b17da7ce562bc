"""The rows of a search, and the folds that are cut from them when they are first read."""

import copy
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, Literal

import numpy as np
import scipy.sparse as sp
from sklearn.utils import _safe_indexing, indexable

from fastml._api.inputs import to_numbers
from fastml._engines.matrix import row_major
from fastml._kernels.rows import Array

Side = Literal["train", "test"]
_SPLITS_KEPT_WHOLE = 32  # or leave-one-out would hold rows² numbers


def row_count(data: Any) -> int:
    return int(data.shape[0] if hasattr(data, "shape") else len(data))


def take(data: Any, rows: Array) -> Any:
    if type(data) is np.ndarray:
        return data.take(rows, axis=0)
    if sp.issparse(data) and data.format == "csr":
        return data[rows]
    return None if data is None else _safe_indexing(data, rows)


def _holds_floats(X: Any) -> bool:
    if type(X) is np.ndarray:
        return X.dtype in (np.float32, np.float64)
    kinds = set(X.dtypes) if hasattr(X, "columns") and hasattr(X, "dtypes") else {None}
    return {str(kind).lower() for kind in kinds} <= {"float32", "float64"}


def _has_rows(value: Any, n_rows: int) -> bool:
    if hasattr(value, "shape"):
        return bool(value.shape[:1] == (n_rows,))
    return isinstance(value, list | tuple) and len(value) == n_rows


def take_params(params: dict[str, Any], rows: Array, n_rows: int) -> dict[str, Any]:
    """Cut the values that have one entry for each row; the others pass as they are."""
    return {
        name: take(indexable(value)[0], rows) if _has_rows(value, n_rows) else value
        for name, value in params.items()
    }


def size_in_bytes(X: Any) -> int:
    if sp.issparse(X):
        return int(12 * X.nnz)
    return int(getattr(X, "nbytes", 8 * np.prod(getattr(X, "shape", 1))))


class Data:
    """X, y and the arguments of `fit`, with the splits of their rows."""

    def __init__(
        self, X: Any, y: Any, fit_params: dict[str, Any], splits: Iterable[tuple[Any, Any]]
    ) -> None:
        self.X, self.y, self.fit_params, self.n_rows = X, y, fit_params, row_count(X)
        self._splits: list[tuple[Array | None, Array]] = []
        for split in splits:
            train, test = map(self._row_numbers, split)
            many = len(self._splits) >= _SPLITS_KEPT_WHOLE
            implied = many and np.array_equal(train, self._all_but(test))
            self._splits.append((None if implied else train, test))

    def as_arrays(self) -> "Data":
        """Frames of floats and columns of numbers as row-major arrays, which are quick to cut."""
        plain = copy.copy(self)
        if _holds_floats(self.X) and np.ndim(X := to_numbers(self.X, "X", None)) == 2:
            plain.X = X if X.flags.c_contiguous else row_major(X, X.dtype)
        if hasattr(self.y, "to_numpy") and (y := self.y.to_numpy()).dtype.kind in "biuf":
            plain.y = y
        return plain

    def _row_numbers(self, given: Any) -> Array:
        rows: Array = np.asarray(given)
        if not rows.size:
            return np.empty(0, np.intp)
        if rows.dtype == np.intp and 0 <= rows.min() <= rows.max() < self.n_rows:
            return rows
        return np.arange(self.n_rows)[rows]

    def _all_but(self, rows: Array) -> Array:
        return np.delete(np.arange(self.n_rows), rows)

    def __len__(self) -> int:
        return len(self._splits)

    def split(self, number: int) -> tuple[Array, Array]:
        train, test = self._splits[number]
        return self._all_but(test) if train is None else train, test

    def few_splits(self) -> list[tuple[Array, Array]]:
        """All splits, for work that spans them; none if they are too many for that to pay."""
        return list(map(self.split, range(len(self)))) if 1 < len(self) <= 20 else []

    def fold(self, number: int, pairwise: bool, seed: int | None) -> "Fold":
        return Fold(self, number, *self.split(number), pairwise, seed)


class Fold:
    """One split. `X_fit` is what a model learns from, and `X` what it is then asked about."""

    def __init__(
        self, data: Data, number: int, train: Array, test: Array, pairwise: bool, seed: int | None
    ) -> None:
        self.data, self.number, self.pairwise, self.seed = data, number, pairwise, seed
        self.rows: dict[Side, Array] = {"train": train, "test": test}
        self._X: dict[Side, Any] = {}
        self._y: dict[Side, Any] = {}
        self._squares: dict[Side, float] = {}
        self._make_X: Callable[[Side], Any] | None = None

    def cut(self, rows: Array) -> Any:
        X = self.data.X
        if not self.pairwise:
            return take(X, rows)
        if getattr(X, "shape", None) != (self.data.n_rows,) * 2:
            raise ValueError("A precomputed X must be a square array or sparse matrix.")
        return (X if sp.issparse(X) else np.asarray(X))[np.ix_(rows, self.rows["train"])]

    def X(self, side: Side) -> Any:
        if side not in self._X:
            self._X[side] = self._make_X(side) if self._make_X else self.cut(self.rows[side])
        return self._X[side]

    def y(self, side: Side) -> Any:
        if side not in self._y:
            self._y[side] = take(self.data.y, self.rows[side])
        return self._y[side]

    def total_squares(self, side: Side) -> float:
        """Of one float64 target about its mean, for every candidate's R²; 0 for other targets."""
        if side not in self._squares:
            y = np.asarray(self.y(side))
            shifted = y - y[0] if y.ndim == 1 and y.dtype == np.float64 and len(y) else np.zeros(1)
            self._squares[side] = float(shifted.var()) * len(shifted)
        return self._squares[side]

    @cached_property
    def X_fit(self) -> Any:
        return self.X("train")

    @cached_property
    def fit_params(self) -> dict[str, Any]:
        return take_params(self.data.fit_params, self.rows["train"], self.data.n_rows)

    def fit(self, model: Any, method: str = "fit") -> Any:
        """Call a method like `fit` on the training rows, and return its result."""
        targets = () if self.data.y is None else (self.y("train"),)
        return getattr(model, method)(self.X_fit, *targets, **self.fit_params)

    def with_params(self, fit_params: dict[str, Any]) -> "Fold":
        fold = copy.copy(self)
        fold.fit_params = fit_params
        return fold

    def with_X(self, X_fit: Any, make_X: Callable[[Side], Any]) -> "Fold":
        """The same rows with other columns, as a step of a pipeline hands them on."""
        fold = copy.copy(self)
        fold.X_fit, fold._X, fold._make_X = X_fit, {}, make_X
        return fold
