"""Seeded data for the sweep, unlike the shapes and sets that the family pages use."""

from functools import lru_cache
from typing import Any, Literal

import numpy as np
import scipy.sparse as sp

from benchmarks.datasets import Data

Task = Literal["classes", "values", "counts", "partly labelled", "sequence", "symbols"]
SPARSE_WIDENING = 40
_GROUPS = 26


def _table(rng: np.random.Generator, group: Any, features: int) -> Any:
    """Overlapping groups in correlated columns, of which some are skewed, whole or binary."""
    X = rng.normal(size=(len(group), features))
    X += rng.normal(0, 3 / features**0.5, (_GROUPS, features))[group]
    X[:, 1:] += 0.6 * X[:, :-1]
    X[:, 1::5] = np.exp(X[:, 1::5] / 2)
    X[:, 3::7] = X[:, 3::7].round()
    X[:, 4::9] = X[:, 4::9] > 0.5
    return X


def _documents(rng: np.random.Generator, group: Any, words: int, length: int) -> Any:
    """Counts of Zipf-distributed words; in half of its draws a group prefers words of its own."""
    ranks = (words ** rng.random((len(group), length))).astype(np.int32)
    shifts = rng.integers(words, size=_GROUPS, dtype=np.int32)[group][:, None]
    drawn = (ranks + shifts * (rng.random(ranks.shape) < 0.5)) % words
    starts = np.arange(0, drawn.size + 1, length, dtype=np.int32)
    X = sp.csr_array((np.ones(drawn.size), drawn.ravel(), starts), (len(group), words))
    X.sum_duplicates()
    return X


@lru_cache(maxsize=4)
def generate(task: Task, rows: int, features: int, classes: int, sparse: bool) -> Data:
    """`rows` to learn from, and as many held out."""
    rng = np.random.default_rng(12)
    group = rng.integers(_GROUPS, size=2 * rows)
    if task in ("sequence", "symbols"):
        group = group[np.cumsum(rng.random(2 * rows) < 0.08)] % 5
    if task == "symbols":
        X = ((3 * group + rng.geometric(0.3, 2 * rows)) % 15)[:, None]
    elif sparse:
        X = _documents(rng, group, features * SPARSE_WIDENING, features)
        if task != "counts":
            X.data = np.log1p(X.data) / 2
    elif task == "counts":
        X = _documents(rng, group, features, 2 * features).toarray()
    else:
        X = _table(rng, group, features)
    y = group % classes
    if task == "values":
        line = X @ rng.normal(size=X.shape[1])
        y = 2 * line / line.std() + np.sin(group) + rng.normal(0, 0.5, 2 * rows)
    known = (
        np.where(rng.random(rows) < 0.7, -1, y[:rows]) if task == "partly labelled" else y[:rows]
    )
    return Data(X[:rows], known, X[rows:], y[rows:])


def contain(array: Any, container: str) -> Any:
    """The same numbers as another kind of array. What is no dense array stays as it is."""
    if not isinstance(array, np.ndarray):
        return array
    names = [f"x{column}" for column in range(array.shape[-1] * (array.ndim == 2))]
    match container:
        case "float32" if array.dtype.kind == "f":
            return array.astype(np.float32)
        case "Fortran":
            return np.asfortranarray(array)
        case "pandas":
            import pandas as pd

            return pd.DataFrame(array, columns=names) if names else pd.Series(array)
        case "polars":
            import polars as pl

            return pl.DataFrame(array, schema=names, orient="row") if names else pl.Series(array)
    return array


def weights(rows: int) -> Any:
    return np.random.default_rng(13).uniform(0.2, 3, rows)
