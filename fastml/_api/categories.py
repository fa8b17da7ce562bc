"""From a table with categorical columns to a float matrix in which they hold category codes.

An estimator that calls `check_table` has the parameter `categorical_features`, and gets:

- `is_categorical_`, a mask over the features, or None if there are no categorical ones;
- `categories_`, for each feature its sorted categories or None; also None if there are none.

A code is a position in `categories_`. Missing values and unseen categories become NaN.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from fastml._api import params
from fastml._api.base import Estimator
from fastml._api.inputs import check_columns, check_matrix, check_X, float_dtype, to_numbers
from fastml._engines.binning import LazyColumns
from fastml._kernels.rows import Array

CATEGORICAL_FEATURES = params.NONE | params.one_of("from_dtype") | params.ARRAY_LIKE
MAX_CATEGORIES = 4096  # each split stores a bit for every one
_LARGE_TABLE = 2**22  # cells
_CATEGORY_DTYPES = ("cat", "enum", "dictionary")
_TEXT_DTYPES = ("str", "large_string")


def _column(X: Any, j: int) -> Any:
    return X.iloc[:, j] if hasattr(X, "iloc") else X[:, j]


def _is_word(cell: Any) -> bool:
    if not isinstance(cell, str):
        return False
    try:
        float(cell)
    except ValueError:
        return True
    return False


def _has_categorical_dtype(X: Any, j: int, dtype: Any) -> bool:
    """Text that spells only numbers is read as numbers, as in scikit-learn."""
    name = "" if isinstance(dtype, np.dtype) else str(dtype).lower()
    if name.startswith(_CATEGORY_DTYPES):
        return True
    is_text = name.startswith(_TEXT_DTYPES) and not name.startswith("struct")
    return (is_text or (not name and dtype.kind == "O")) and any(map(_is_word, _column(X, j)))


def _chosen(wanted: Any, X: Any) -> Array:
    """The mask that `categorical_features` means for a table."""
    n_features = X.shape[1]
    if isinstance(wanted, str):
        return np.array([_has_categorical_dtype(X, *pair) for pair in enumerate(X.dtypes)], bool)
    wanted, mask = np.asarray(list(wanted)), np.zeros(n_features, bool)
    if wanted.dtype.kind == "b" and wanted.shape == mask.shape:
        return wanted
    if wanted.dtype.kind == "U" and wanted.ndim == 1:
        names = list(getattr(X, "columns", ()))
        if unknown := [name for name in wanted.tolist() if name not in names]:
            raise ValueError(f"categorical_features names {unknown}, which are not columns of X.")
        mask[[names.index(name) for name in wanted.tolist()]] = True
    elif wanted.dtype.kind in "iu" and ((wanted >= 0) & (wanted < n_features)).all():
        mask[wanted] = True
    elif wanted.size:
        raise ValueError(
            f"categorical_features must be column names, indices from 0 to {n_features - 1} or a "
            f"mask of {n_features} booleans. Got {wanted.tolist()!r}."
        )
    return mask


def _factorize(column: Any) -> tuple[list[Any], Array]:
    """The distinct cells of a column, and each row's position among them; -1 or None is a gap."""
    if hasattr(column, "factorize"):
        positions, distinct = column.factorize()
        return distinct.tolist(), positions
    if isinstance(column, np.ndarray) and column.dtype != object:
        distinct, positions = np.unique(column, return_inverse=True)
        cells = distinct.tolist()
    else:
        seen: dict[Any, int] = {}
        rows = column.tolist() if isinstance(column, np.ndarray) else column.to_list()
        positions = np.array([seen.setdefault(cell, len(seen)) for cell in rows], np.intp)
        cells = list(seen)
    # pandas' NA is the one gap that does not compare unequal to itself.
    return [None if str(cell) == "<NA>" or cell != cell else cell for cell in cells], positions


def _sorted_categories(cells: list[Any], name: str, most: int) -> Array:
    present = [cell for cell in cells if cell is not None]
    if len(present) > most:
        raise ValueError(
            f"Categorical column {name} has {len(present)} categories; the limit is {most}. Drop "
            "the column, or encode it as numbers."
        )
    try:
        present.sort()
    except TypeError:
        kinds = sorted({type(cell).__name__ for cell in present})
        raise TypeError(f"Categorical column {name} mixes values of the types {kinds}.") from None
    if all(isinstance(cell, int | float) for cell in present):
        return np.array(present)
    return np.fromiter(present, object, len(present))


def _codes(cells: list[Any], categories: Array, name: str) -> Array:
    """The code of each distinct cell, and a last NaN for position -1."""
    code_of = {category: code for code, category in enumerate(categories.tolist())}
    for cell in cells if code_of else ():
        if cell is not None and isinstance(cell, str) != isinstance(categories[0], str):
            raise ValueError(
                f"Categorical column {name} holds {cell!r}, but was fitted on values such as "
                f"{next(iter(code_of))!r}."
            )
    return np.array([*(code_of.get(cell, np.nan) for cell in cells), np.nan])


def _numbers(X: Any, j: int, name: str) -> Array:
    cells = _column(X, j)
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "biuf":
        return np.asarray(cells)  # a tenth of the time that a frame of one column takes
    column = X.iloc[:, j : j + 1] if hasattr(X, "iloc") else X[:, j : j + 1]
    try:
        numbers: Array = to_numbers(column, "X")
    except ValueError as error:
        cause = str(error).replace("column 0", f"column {j}")
        raise ValueError(f"Column {name} is not in categorical_features. {cause}") from None
    return numbers[:, 0]


def _names(X: Any) -> list[str]:
    return [repr(name) for name in getattr(X, "columns", range(X.shape[1]))]


def _encode(
    X: Any, mask: Array, known: list[Any] | None, most: int, part: slice = slice(None)
) -> tuple[Array, list[Any]]:
    names, chosen = _names(X), range(len(mask))[part]
    categories = [None] * len(mask) if known is None else known
    numbers = {j: _numbers(X, j, names[j]) for j in chosen if not mask[j]}
    dtype = np.result_type(np.float32, *{float_dtype(column.dtype) for column in numbers.values()})
    matrix = np.empty((X.shape[0], len(chosen)), dtype, order="F")
    for j, column in zip(chosen, matrix.T, strict=True):
        if j in numbers:
            column[:] = numbers.pop(j)
            continue
        cells, positions = _factorize(_column(X, j))
        if known is None:
            categories[j] = _sorted_categories(cells, names[j], most)
        column[:] = _codes(cells, np.asarray(categories[j]), names[j])[positions]
    return matrix, categories


def _needs_a_large_copy(X: Any, mask: Array | None) -> bool:
    if type(X) is np.ndarray:
        in_place = X.dtype in (np.float32, np.float64) and X.flags.forc and mask is None
        return X.ndim == 2 and X.size > _LARGE_TABLE and X.dtype.kind in "biuf" and not in_place
    is_frame = hasattr(X, "select_dtypes") or hasattr(X, "get_columns")
    large = is_frame and X.shape[0] * X.shape[1] > _LARGE_TABLE
    return large and not any(hasattr(dtype, "fill_value") for dtype in X.dtypes)  # sparse


def _lazily(estimator: Estimator, X: Any, mask: Array | None, most: int, **options: Any) -> Any:
    check_columns(estimator, X, X.shape[1], reset=True)
    chosen = np.zeros(X.shape[1], bool) if mask is None else mask
    categories = [
        _sorted_categories(_factorize(_column(X, j))[0], name, most) if chosen[j] else None
        for j, name in enumerate(_names(X))
    ]
    if mask is not None:
        estimator.__dict__.update(is_categorical_=mask, categories_=categories)
    return LazyColumns(
        X.shape, lambda part: check_matrix(_encode(X, chosen, categories, most, part)[0], **options)
    )


def _as_table(X: Any) -> Any:
    if sp.issparse(X):
        raise TypeError("Sparse data was passed for X, but categorical features need dense data.")
    if not hasattr(X, "columns"):
        if isinstance(X, np.ma.MaskedArray):
            X = np.where(np.ma.getmaskarray(X), np.array(None), X.data)
        X = np.asarray(X, None if hasattr(X, "dtype") else object)
        if X.ndim != 2:
            raise ValueError(f"Expected a 2D array for X, got one of shape {X.shape} instead.")
    return X


def check_table(
    estimator: Estimator,
    X: Any,
    *,
    reset: bool,
    wanted: Any = None,
    max_categories: int = MAX_CATEGORIES,
    lazy: bool = False,
    **options: Any,
) -> Any:
    """`check_X` for tables. In `fit`, `wanted` is the value of `categorical_features`.

    With `lazy`, a fit's large table comes back as `LazyColumns`, unless it can be read in place.
    """
    state = estimator.__dict__
    if reset:
        state["is_categorical_"] = state["categories_"] = mask = known = None
        if wanted is not None and (not isinstance(wanted, str) or hasattr(X, "dtypes")):
            table = X if sp.issparse(X) else _as_table(X)
            mask = _chosen(wanted, table) if len(table.shape) == 2 else None
    else:
        known = state.get("categories_")
        mask = None if known is None else np.array([entry is not None for entry in known])
    mask = mask if mask is not None and mask.any() else None
    if lazy and reset and _needs_a_large_copy(X, mask):
        return _lazily(estimator, X, mask, max_categories, **options)
    if mask is None:
        return check_X(estimator, X, reset=reset, **options)
    X = _as_table(X)
    check_columns(estimator, X, X.shape[1], reset)
    if len(mask) != X.shape[1]:
        raise ValueError(f"categories_ has {len(mask)} entries, but X has {X.shape[1]} features.")
    matrix, categories = _encode(X, mask, known, max_categories)
    if reset:
        state["is_categorical_"], state["categories_"] = mask, categories
    return check_matrix(matrix, **options)


def category_counts(estimator: Estimator) -> Array | None:
    """For each feature the number of its codes, which is at least 1; or 0 if it is numeric."""
    if (categories := estimator.__dict__["categories_"]) is None:
        return None
    return np.array([0 if entry is None else max(len(entry), 1) for entry in categories])
