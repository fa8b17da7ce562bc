"""ROC and precision-recall curves, and the areas under them."""

import math
import warnings
from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import UndefinedMetricWarning

from fastml._api import params
from fastml._api.metric_inputs import (
    check_classes,
    check_numbers,
    check_single_labels,
    given_classes,
    optional_weights,
)
from fastml._api.targets import codes_in, encode_labels
from fastml._engines.curves import sweep_thresholds
from fastml._engines.row_sums import sum_rows
from fastml._kernels.rows import Array
from fastml._runtime.pool import map_blocks

BinaryScore = Callable[[Array, Array, Array | None], float]
_AVERAGE = params.NONE | params.one_of("micro", "macro", "weighted", "samples")
_NO_POSITIVES = "No positive class found in y_true, recall is set to one for all thresholds."


def _classes_of(true: Array) -> Array:
    if true.dtype.kind in "biuf" and len(true) and (low := true.min()) >= (high := true.max()) - 1:
        return np.unique(np.array([low, high]))
    return encode_labels(true, "y_true")[0]


def _require_one_score(scores: Array) -> None:
    if scores.ndim != 1:
        raise ValueError(f"y_score should be a 1d array for two classes, not {scores.shape}.")


def _curve(y_true: Any, y_score: Any, pos_label: Any, sample_weight: Any) -> Array:
    true = check_single_labels(y_true)
    scores, classes = check_numbers(y_score, "y_score", len(true)), _classes_of(true).tolist()
    _require_one_score(scores)
    if pos_label is None and not (set(classes) <= {0, 1} or set(classes) <= {-1, 1}):
        raise ValueError(
            f"y_true takes values in {classes[:10]} and pos_label is not specified: either use "
            "{0, 1} or {-1, 1}, or pass pos_label."
        )
    positive = true == (1 if pos_label is None else pos_label)
    weights = optional_weights(sample_weight, len(true))
    return sweep_thresholds(positive, scores, weights, with_curve=True).curve


def _with_ends(curve: Array, inner: Array) -> Array:
    return curve.take(np.flatnonzero(np.r_[True, inner, True]), axis=1)


def roc_curve(
    y_true: Any, y_score: Any, *, pos_label: Any = None, sample_weight: Any = None,
    drop_intermediate: bool = True,
) -> tuple[Array, Array, Array]:  # fmt: skip
    """False positive rates, true positive rates, and thresholds that fall from infinity.

    Parameters
    ----------
    y_true, y_score : array of shape (n_samples,)
    pos_label : label or None
        None is 1, for labels in {0, 1} or {-1, 1}.
    sample_weight : array of shape (n_samples,) or None
    drop_intermediate : bool, default=True
        Leave out points in the middle of a straight stretch.

    Examples
    --------
    >>> from fastml.metrics import roc_curve
    >>> roc_curve([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])[1]
    array([0. , 0.5, 0.5, 1. , 1. ])
    """
    curve = _curve(y_true, y_score, pos_label, sample_weight)
    if drop_intermediate and curve.shape[1] > 2:

        def bends(start: int, stop: int) -> Array:
            steps = np.diff(curve[:2, start : stop + 2])
            return np.asarray((steps[:, 1:] != steps[:, :-1]).any(0))

        curve = _with_ends(curve, np.concatenate(map_blocks(bends, curve.shape[1] - 2, 30)))
    rates = np.zeros((2, curve.shape[1] + 1))
    for rate, counts, kind in zip(rates, curve, ("negative", "positive"), strict=False):
        if counts[-1] > 0:
            np.divide(counts, counts[-1], out=rate[1:])
        else:
            message = f"No {kind} samples in y_true, so their rate is not defined."
            warnings.warn(message, UndefinedMetricWarning, stacklevel=2)
            rate[:] = np.nan
    return rates[0], rates[1], np.r_[np.inf, curve[2]]


def precision_recall_curve(
    y_true: Any, y_score: Any, *, pos_label: Any = None, sample_weight: Any = None,
    drop_intermediate: bool = False,
) -> tuple[Array, Array, Array]:  # fmt: skip
    """Precisions and recalls at rising thresholds, followed by 1 and 0; and those thresholds.

    Parameters
    ----------
    y_true, y_score : array of shape (n_samples,)
    pos_label : label or None
        None is 1, for labels in {0, 1} or {-1, 1}.
    sample_weight : array of shape (n_samples,) or None
    drop_intermediate : bool, default=False
        Leave out points at which recall neither has changed nor will change.

    Examples
    --------
    >>> from fastml.metrics import precision_recall_curve
    >>> precision_recall_curve([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])[1]
    array([1. , 1. , 0.5, 0.5, 0. ])
    """
    curve = _curve(y_true, y_score, pos_label, sample_weight)
    if drop_intermediate and curve.shape[1] > 2:
        curve = _with_ends(curve, curve[1, 2:] != curve[1, :-2])
    false, true, thresholds = curve[:, ::-1]
    precision, recall = np.empty((2, len(true) + 1))
    np.divide(true, np.add(true, false, out=precision[:-1]), out=precision[:-1])
    precision[-1], recall[-1] = 1, 0
    if true[0] > 0:
        np.divide(true, true[0], out=recall[:-1])
    else:
        warnings.warn(_NO_POSITIVES, UserWarning, stacklevel=2)
        recall[:-1] = 1
    single = getattr(y_score, "dtype", None) == np.float32
    return precision, recall, thresholds.astype(np.float32 if single else np.float64)


def auc(x: Any, y: Any) -> float:
    """The area under a curve by the trapezoid rule; x must never fall, or never rise.

    Parameters
    ----------
    x, y : array of shape (n_points,)

    Examples
    --------
    >>> from fastml.metrics import auc
    >>> auc([0, 0.5, 1], [0, 1, 1])
    0.75
    """
    x = check_numbers(x, "x", finite=False).astype(np.float64, copy=False)
    y = check_numbers(y, "y", len(x), finite=False)
    if len(x) < 2 or x.ndim + y.ndim != 2:
        raise ValueError(f"At least 2 points in 1-D arrays are needed, but x.shape = {x.shape}.")
    rises, falls = set(), set()

    def trapezoids(rows: slice) -> Array:
        steps = x[1:][rows] - x[:-1][rows]
        rises.add(steps.max() > 0)
        falls.add(steps.min() < 0)
        steps *= np.add(y[1:][rows], y[:-1][rows], dtype=np.float64)
        return steps

    area = float(sum_rows(trapezoids, (len(x) - 1,), None)) / 2
    if any(rises) and any(falls):
        raise ValueError("x is neither increasing nor decreasing.")
    return -area if any(falls) else area


def _roc_area(
    positive: Array, scores: Array, weights: Array | None, max_fpr: float | None = None
) -> float:
    partial_area = max_fpr is not None and max_fpr < 1
    found = sweep_thresholds(positive, scores, weights, with_curve=partial_area)
    if not (found.positives and found.negatives):
        message = "Only one class is present in y_true. ROC AUC is not defined in that case."
        warnings.warn(message, UndefinedMetricWarning, stacklevel=3)
        return math.nan
    if max_fpr is None or not partial_area:
        return min(found.area / found.positives / found.negatives, 1.0)
    fpr, tpr = (
        np.r_[0, found.curve[0] / found.negatives],
        np.r_[0, found.curve[1] / found.positives],
    )
    stop = fpr.searchsorted(max_fpr, "right")
    last = np.interp(max_fpr, fpr[stop - 1 : stop + 1], tpr[stop - 1 : stop + 1])
    area = np.trapezoid(np.r_[tpr[:stop], last], np.r_[fpr[:stop], max_fpr])
    chance = max_fpr**2 / 2  # McClish's scale: 0.5 by chance, and 1 at best
    return float(0.5 + 0.5 * (area - chance) / (max_fpr - chance))


def _average_precision(positive: Array, scores: Array, weights: Array | None) -> float:
    found = sweep_thresholds(positive, scores, weights)
    if not found.positives:
        warnings.warn(_NO_POSITIVES, UserWarning, stacklevel=3)
        return 0.0
    return min(found.precisions / found.positives, 1.0)


def _average_over_labels(
    score: BinaryScore, indicator: Any, scores: Array, average: str | None, weights: Array | None
) -> Any:
    if indicator.shape != scores.shape:
        raise ValueError(f"y_score needs shape {indicator.shape}, but has shape {scores.shape}.")
    indicator = indicator.toarray() if sp.issparse(indicator) else indicator
    if average == "micro":
        repeated = None if weights is None else weights.repeat(scores.shape[1])
        return score(indicator.ravel(), scores.ravel(), repeated)
    importance = None
    if average == "samples":
        indicator, scores, importance, weights = indicator.T, scores.T, weights, None
    elif average == "weighted":
        importance = indicator.sum(0) if weights is None else weights @ indicator
        if not importance.any():
            return 0.0
    counted = np.arange(scores.shape[1]) if importance is None else np.flatnonzero(importance)
    results = np.array([score(indicator[:, c], scores[:, c], weights) for c in counted])
    if average is None:
        return results
    return float(np.average(results, weights=None if importance is None else importance[counted]))


def _one_hot(codes: Array, n_classes: int) -> Array:
    indicator: Array = (np.arange(n_classes, dtype=codes.dtype)[:, None] == codes).T
    return indicator


def _one_against_one(codes: Array, scores: Array, weighted: bool) -> float:
    """Hand and Till's mean over pairs of classes."""
    members = {code: np.flatnonzero(codes == code) for code in np.flatnonzero(np.bincount(codes))}
    areas, sizes = [], []
    for a, b in combinations(members, 2):
        rows = np.r_[members[a], members[b]]
        in_a = np.arange(len(rows)) < len(members[a])
        both = _roc_area(in_a, scores[rows, a], None), _roc_area(~in_a, scores[rows, b], None)
        areas.append(sum(both) / 2)
        sizes.append(len(rows))
    if not areas:
        return _roc_area(codes >= 0, scores[:, 0], None)  # warns of the single class
    return float(np.average(areas, weights=sizes if weighted else None))


def _multiclass_codes(true: Array, scores: Array, labels: Any) -> Array:
    if labels is None:
        classes, codes = encode_labels(true, "y_true")
    else:
        classes = given_classes(labels)
        if classes.tolist() != np.ravel(labels).tolist():
            raise ValueError("Parameter 'labels' must be unique and ordered.")
        codes = codes_in(classes, true, "y_true")
    if scores.shape[1:] != (len(classes),):
        raise ValueError(f"y_score has shape {scores.shape}, but there are {len(classes)} classes.")
    gaps = np.abs(np.einsum("ij->i", scores, dtype=np.float64) - 1)
    if gaps.max() > 1.001e-5:
        raise ValueError(
            f"Multiclass y_score must hold probabilities; row {gaps.argmax()} does not sum to 1."
        )
    return codes


def roc_auc_score(
    y_true: Any, y_score: Any, *, average: str | None = "macro", sample_weight: Any = None,
    max_fpr: float | None = None, multi_class: str = "raise", labels: Any = None,
) -> Any:  # fmt: skip
    """The area under the ROC curve: the chance that a positive outscores a negative.

    Parameters
    ----------
    y_true : array of shape (n_samples,), or a multilabel indicator
    y_score : array of shape (n_samples,) or (n_samples, n_classes)
        For two classes, the score of the greater label. For more, probabilities.
    average : {"micro", "macro", "weighted", "samples"} or None, default="macro"
    sample_weight : array of shape (n_samples,) or None
    max_fpr : float in (0, 1] or None
        The standardised area up to this false positive rate; not for multiclass targets.
    multi_class : {"raise", "ovr", "ovo"}, default="raise"
        Each class against the rest, or each pair of classes.
    labels : array or None
        The sorted classes of the columns of a multiclass `y_score`.

    Examples
    --------
    >>> from fastml.metrics import roc_auc_score
    >>> roc_auc_score([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.75
    """
    _AVERAGE.check("average", average, "roc_auc_score")
    (params.NONE | params.real(0, 1, "(]")).check("max_fpr", max_fpr, "roc_auc_score")
    params.one_of("raise", "ovr", "ovo").check("multi_class", multi_class, "roc_auc_score")
    true = check_classes(y_true, "y_true")
    scores = check_numbers(y_score, "y_score", true.shape[0])
    weights = optional_weights(sample_weight, len(scores))
    if true.ndim == 2:
        area = partial(_roc_area, max_fpr=max_fpr)
        return _average_over_labels(area, true, scores, average, weights)
    if scores.shape[1:] <= (2,) and len(classes := _classes_of(true)) <= 2:
        _require_one_score(scores)
        return _roc_area(true == classes[-1], scores, weights, max_fpr)
    if multi_class == "raise":
        raise ValueError("multi_class must be in ('ovo', 'ovr') for more than two classes.")
    if max_fpr not in (None, 1):
        raise ValueError("max_fpr must be None for more than two classes.")
    allowed = ("macro", "weighted", *(("micro", None) if multi_class == "ovr" else ()))
    if average not in allowed:
        raise ValueError(f"average must be one of {allowed} for multi_class={multi_class!r}.")
    codes = _multiclass_codes(true, scores, labels)
    if multi_class == "ovr":
        indicator = _one_hot(codes, scores.shape[1])
        return _average_over_labels(_roc_area, indicator, scores, average, weights)
    if weights is not None:
        raise ValueError("sample_weight is not supported for multi_class='ovo'.")
    return _one_against_one(codes, scores, average == "weighted")


def average_precision_score(
    y_true: Any, y_score: Any, *, average: str | None = "macro", pos_label: Any = 1,
    sample_weight: Any = None,
) -> Any:  # fmt: skip
    """The mean precision over thresholds, weighted by the rise in recall; not interpolated.

    Multiclass and multilabel targets are scored label by label, and averaged as in
    `roc_auc_score`; `pos_label` is for two classes only.

    Parameters
    ----------
    y_true, y_score, average, sample_weight
        As for `roc_auc_score`.
    pos_label : label, default=1

    Examples
    --------
    >>> from fastml.metrics import average_precision_score
    >>> round(average_precision_score([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]), 3)
    0.833
    """
    _AVERAGE.check("average", average, "average_precision_score")
    true = check_classes(y_true, "y_true")
    scores = check_numbers(y_score, "y_score", true.shape[0])
    weights = optional_weights(sample_weight, len(scores))
    if true.ndim == 1 and len(classes := _classes_of(true)) <= 2:
        if len(classes) == 2 and pos_label not in classes.tolist():
            raise ValueError(f"pos_label={pos_label} is not a valid label. Use one of {classes}.")
        _require_one_score(scores)
        return _average_precision(true == pos_label, scores, weights)
    if pos_label != 1:
        raise ValueError("Parameter pos_label is fixed to 1 for multiclass or multilabel y_true.")
    if true.ndim == 1:
        if scores.shape[1:] != (len(classes),):
            raise ValueError(f"y_score has shape {scores.shape}, for {len(classes)} classes.")
        true = _one_hot(encode_labels(true)[1], len(classes))
    return _average_over_labels(_average_precision, true, scores, average, weights)
