"""From a Dask X, y and weights to checked blocks, and statistics that several fits share."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastml._api.base import Estimator
from fastml._api.dask_inputs import as_table, is_frame, sources_of
from fastml._api.inputs import (
    check_columns,
    check_matrix,
    check_weights,
    float_dtype,
    require_finite,
)
from fastml._api.moments import check_moments
from fastml._api.targets import check_labels, check_targets, codes_in, encode_labels
from fastml._engines.least_squares import tall_moments
from fastml._engines.memory import require_memory
from fastml._engines.moments import Moments, cross_moments, merge
from fastml._engines.partitions import Block, Partitioned
from fastml._kernels.rows import Array

TARGETS = partial(check_targets, multi_output=True)
LABELS = check_labels


def _load(
    width: int, dtype: type, check_y: Any, options: dict[str, Any], index: int, X: Any, y: Any,
    weights: Any,
) -> Block | None:  # fmt: skip
    n_rows = X.shape[0]
    if not n_rows and not any(np.shape(other)[:1] > (0,) for other in (y, weights)):
        return None
    y = check_y(y, n_rows) if check_y else None
    weights = None if weights is None else check_weights(weights, n_rows, allow_zero=True)
    X = check_matrix(X, **options)
    if (X.shape[1], X.dtype) != (width, dtype):
        raise ValueError(
            f"There are {X.shape[1]} columns of {X.dtype}, but the collection declares {width} of "
            f"{np.dtype(dtype)}."
        )
    return Block(index, X, y, weights)


def read_blocks(
    estimator: Estimator, X: Any, y: Any = None, sample_weight: Any = None, *,
    check_y: Any = None, reset: bool = True, many_passes: bool = True, **options: Any,
) -> Partitioned:  # fmt: skip
    """`check_X` for a Dask X. Blocks are checked where they lie, with `check_matrix`'s options."""
    X = as_table(X)
    if check_y and y is None:
        check_y(y, None)
    dtype: type
    if is_frame(X):
        single = all(dtype.kind == "f" and dtype.itemsize == 4 for dtype in X.dtypes)
        width, dtype, n_bytes = len(X.columns), np.float32 if single else np.float64, math.nan
    else:
        width, dtype = X.shape[1], float_dtype(X.dtype)
        dense = isinstance(X._meta, np.ndarray)
        n_bytes = X.size * np.dtype(dtype).itemsize if dense else math.nan
    check_columns(estimator, X._meta if is_frame(X) else np.empty((0, width)), width, reset)
    sources = sources_of(X, y=y if check_y else None, sample_weight=sample_weight)
    load = partial(_load, width, dtype, check_y, options)
    return Partitioned(sources, load, width, dtype, n_bytes, many_passes)


def require_room_for_products(data: Partitioned, count: int = 1) -> None:
    d = data.n_features
    require_memory(4 * 8 * count * d * d, f"The products of all pairs of {d} partitioned columns")


def check_merged(found: Moments, data: Partitioned) -> Moments:
    """Blocks that are each in range may still lie too far apart."""
    check_moments(found, np.zeros((1, data.n_features)))
    return found


class Products(NamedTuple):
    moments: Moments  # of [X, y], with the scatter
    log_weights: float
    flat: bool  # whether y is 1-D


def _products(block: Block, exact: bool) -> Products:
    X, y, weights = block.X, block.y, block.weights
    found = cross_moments(X, weights, y) if exact else tall_moments(X, y, weights)
    if not found.is_finite:
        check_moments(found, X)
    elif not found.weight.all():  # the rows went unread
        require_finite(X)
    log_weights = 0.0 if weights is None else float(np.log(weights[weights > 0]).sum())
    return Products(found, log_weights, np.ndim(y) == 1)


def _merge_products(a: Products, b: Products) -> Products:
    return Products(merge(a.moments, b.moments), a.log_weights + b.log_weights, a.flat)


def measure_products(data: Partitioned, exact: bool = False) -> Products:
    """One pass. Unless `exact`, a well-conditioned float32 block is multiplied in float32."""
    require_room_for_products(data)
    found = data.fold(_products, _merge_products, exact)
    check_merged(found.moments, data)
    return found


class Classes(NamedTuple):
    labels: Array
    mass: Array  # the weight of each


def count_classes(block: Block) -> Classes:
    labels, codes = block.remember("labels", None, lambda: encode_labels(block.y))
    return Classes(labels, np.bincount(codes, block.weights, len(labels)).astype(np.float64))


def merge_classes(a: Classes, b: Classes) -> Classes:
    if (a.labels.dtype.kind in "OU") != (b.labels.dtype.kind in "OU"):
        raise ValueError("Unknown label type: y holds strings in some blocks, numbers in others.")
    labels, codes = encode_labels(np.concatenate([a.labels, b.labels]))
    return Classes(labels, np.bincount(codes, np.concatenate([a.mass, b.mass])))


def block_codes(block: Block, classes: Array) -> Array:
    """Each row's position among the classes of all blocks."""
    known = block.memo.pop("labels", None)
    if known and np.array_equal(known[1][0], classes):
        return known[1][1]
    return codes_in(classes, block.y)
