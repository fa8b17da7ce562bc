"""Checks that the metrics share."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from fastml._api.dask_inputs import refuse_dask
from fastml._api.distributions import refuse_first
from fastml._api.inputs import check_matrix, check_weights, float_dtype, require_finite, to_numbers
from fastml._api.targets import check_labels, encode_labels
from fastml._engines.matrix import to_scipy
from fastml._kernels.rows import Array, values


def require_rows(n_rows: int, expected: int | None, name: str) -> None:
    if n_rows == 0:
        raise ValueError(f"Found an empty {name}, while a minimum of 1 sample is required.")
    if expected not in (None, n_rows):
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: [{expected}, {n_rows}]. "
            f"{name} needs one entry per row."
        )


def optional_weights(sample_weight: Any, n_rows: int) -> Array | None:
    return None if sample_weight is None else check_weights(sample_weight, n_rows)


def check_numbers(data: Any, name: str, n_rows: int | None = None, finite: bool = True) -> Array:
    """Floats with one or two axes, in any layout. A single column becomes 1-D."""
    array = to_numbers(data, name, ndim=None)
    if sp.issparse(array):
        raise TypeError(f"Sparse data was passed for {name}, but dense data is required.")
    if array.ndim not in (1, 2) or 0 in array.shape[1:]:
        raise ValueError(f"{name} must have one or two axes, but its shape is {array.shape}.")
    require_rows(len(array), n_rows, name)
    floats: Array = array.astype(float_dtype(array.dtype), copy=False)
    if finite:
        require_finite(floats, name)
    return floats[:, 0] if floats.shape[1:] == (1,) else floats


def _indicator(y: Any, name: str) -> Any:
    if type(y) is np.ndarray and y.dtype.kind in "biu" and y.size and 0 <= y.min() <= y.max() <= 1:
        return y.astype(bool, copy=False)
    matrix = check_matrix(y, name)
    stored = values(matrix)
    problem = "Targets of several columns must be a multilabel indicator of 0 and 1"
    refuse_first(matrix, (stored != 0) & (stored != 1), name, problem)
    return to_scipy(matrix) != 0


def check_classes(y: Any, name: str, n_rows: int | None = None) -> Any:
    """1-D labels, or a multilabel indicator as a dense or sparse boolean matrix."""
    refuse_dask(y, name)
    array = y if y is None or sp.issparse(y) else np.asarray(y)
    if getattr(array, "dtype", None) == np.dtype(object) and array.size and np.ndim(array.flat[0]):
        raise ValueError(f"{name} holds sequences. Give several labels as a matrix of 0 and 1.")
    if np.ndim(array) == 2 and (array.shape[1] > 1 or sp.issparse(y)):
        labels = _indicator(y if np.ma.isMaskedArray(y) else array, name)
    elif np.ndim(array) == 2:
        labels = check_labels(np.ravel(y), None, name=name)
    else:
        may_hide_gaps = isinstance(y, np.ma.MaskedArray) or (
            y is not None and array.dtype.kind == "U"
        )
        labels = check_labels(y if may_hide_gaps else array, None, name=name)
    require_rows(labels.shape[0], n_rows, name)
    return labels


def check_single_labels(y: Any, name: str = "y_true") -> Array:
    labels: Array = check_classes(y, name)
    if labels.ndim != 1:
        raise ValueError(f"{name} must hold one label per row; multilabel is not supported here.")
    return labels


def check_label_pair(y_true: Any, y_pred: Any) -> tuple[Any, Any]:
    """Labels of one sort, or two indicators of one shape and storage."""
    true = check_classes(y_true, "y_true")
    predicted = check_classes(y_pred, "y_pred", true.shape[0])
    if true.shape != predicted.shape:
        raise ValueError(
            "Classification metrics can't handle a mix of targets: y_true has shape "
            f"{true.shape}, and y_pred has shape {predicted.shape}."
        )
    if sp.issparse(true) or sp.issparse(predicted):
        return sp.csr_array(true), sp.csr_array(predicted)
    if true.ndim == 1 and is_text(true) != is_text(predicted):
        raise ValueError("Mix of label input types (string and number) in y_true and y_pred.")
    return true, predicted


def is_text(labels: Array) -> bool:
    return labels.dtype.kind in "US" or isinstance(labels[0], str)


def given_classes(labels: Any) -> Array:
    """The sorted, distinct values of a `labels` argument."""
    return encode_labels(check_single_labels(labels, "labels"), "labels")[0]


def positions(wanted: Array, classes: Array) -> Array:
    """Where each wanted label stands in `classes`, or -1."""
    place = {label: at for at, label in enumerate(classes.tolist())}
    return np.array([place.get(label, -1) for label in wanted.tolist()], np.intp)
