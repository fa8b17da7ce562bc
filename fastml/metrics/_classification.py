"""Counting right and wrong labels."""

import warnings
from typing import Any

import numpy as np

from fastml._api import params
from fastml._api.metric_inputs import (
    check_label_pair,
    check_single_labels,
    optional_weights,
    positions,
)
from fastml._api.scores import hits_and_total
from fastml._api.targets import encode_labels
from fastml._engines.contingency import Table, cross_tabulate
from fastml._kernels.rows import Array

MAX_CONFUSION_CELLS = 2**30
_NORMALISED_AXIS = {"true": 1, "pred": 0, "all": None}


def tabulate_labels(true: Array, predicted: Array, weights: Array | None) -> tuple[Array, Table]:
    """The sorted classes of both, and the table of true against predicted class."""
    rows, row_codes = encode_labels(true, "y_true")
    columns, column_codes = encode_labels(predicted, "y_pred")
    table = cross_tabulate(row_codes, column_codes, (len(rows), len(columns)), weights)
    classes = np.union1d(rows, columns)
    classes = rows if len(classes) == len(rows) else classes  # spelled as in y_true
    return classes, Table(
        classes.searchsorted(rows)[table.rows],
        classes.searchsorted(columns)[table.columns],
        table.counts,
        (len(classes), len(classes)),
    )


def accuracy_score(
    y_true: Any, y_pred: Any, *, normalize: bool = True, sample_weight: Any = None
) -> float:
    """The share of rows whose label, or whole set of labels, is right; or their total weight.

    Parameters
    ----------
    y_true, y_pred : array of shape (n_samples,), or a dense or sparse multilabel indicator
    normalize : bool, default=True
        False gives the total.
    sample_weight : array of shape (n_samples,) or None

    Examples
    --------
    >>> from fastml.metrics import accuracy_score
    >>> accuracy_score([0, 1, 2, 3], [0, 2, 1, 3])
    0.5
    """
    params.BOOLEAN.check("normalize", normalize, "accuracy_score")
    hits, total = hits_and_total(y_true, y_pred, sample_weight)
    return hits / total if normalize else hits


def zero_one_loss(
    y_true: Any, y_pred: Any, *, normalize: bool = True, sample_weight: Any = None
) -> float:
    """The share of rows that are wrong, or their total weight.

    Parameters
    ----------
    y_true, y_pred, normalize, sample_weight
        As for `accuracy_score`.

    Examples
    --------
    >>> from fastml.metrics import zero_one_loss
    >>> zero_one_loss([1, 2, 3, 4], [2, 2, 3, 4])
    0.25
    """
    params.BOOLEAN.check("normalize", normalize, "zero_one_loss")
    hits, total = hits_and_total(y_true, y_pred, sample_weight)
    return 1 - hits / total if normalize else total - hits


def confusion_matrix(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    sample_weight: Any = None,
    normalize: str | None = None,
) -> Array:
    """Cell (i, j) counts the rows of class i that were predicted as j.

    Parameters
    ----------
    y_true, y_pred : array of shape (n_samples,)
    labels : array or None
        The classes to show, in this order; by default all, sorted.
    sample_weight : array of shape (n_samples,) or None
    normalize : {"true", "pred", "all"} or None
        Divide by the total of the row, of the column, or of the whole matrix.

    Examples
    --------
    >>> from fastml.metrics import confusion_matrix
    >>> confusion_matrix(["cat", "ant", "cat"], ["ant", "ant", "cat"])
    array([[1, 0],
           [1, 1]])
    """
    (params.NONE | params.one_of(*_NORMALISED_AXIS)).check(
        "normalize", normalize, "confusion_matrix"
    )
    true, predicted = check_label_pair(y_true, y_pred)
    if true.ndim != 1:
        raise ValueError("multilabel-indicator is not supported by confusion_matrix.")
    classes, table = tabulate_labels(true, predicted, optional_weights(sample_weight, len(true)))
    shown = classes if labels is None else check_single_labels(labels, "labels")
    if len(shown) ** 2 > MAX_CONFUSION_CELLS:
        raise ValueError(f"{len(shown)} classes need over {MAX_CONFUSION_CELLS} cells, the limit.")
    place = positions(classes, shown)
    rows, columns = place[table.rows], place[table.columns]
    if (rows < 0).all() and not np.isin(shown, true).any():
        raise ValueError("At least one label specified must be in y_true")
    whole = sample_weight is None or np.asarray(sample_weight).dtype.kind in "biu"
    whole = whole and table.counts.sum() <= 2**53  # beyond it, the sums have been rounded
    matrix = np.zeros((len(shown), len(shown)), np.int64 if whole else np.float64)
    kept = (rows >= 0) & (columns >= 0)
    matrix[rows[kept], columns[kept]] = table.counts[kept]
    if len(shown) == 1:
        message = "A single label was found. Pass all known labels to get the right shape."
        warnings.warn(message, UserWarning, stacklevel=2)
    if normalize is None:
        return matrix
    totals = matrix.sum(_NORMALISED_AXIS[normalize], keepdims=True)
    shares: Array = matrix / np.where(totals, totals, 1)
    return shares
