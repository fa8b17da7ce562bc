"""Precision, recall and F-scores, all from one count of hits, predictions and true cases."""

import math
import warnings
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from fastml._api import params
from fastml._api.metric_inputs import (
    check_label_pair,
    check_single_labels,
    optional_weights,
    positions,
)
from fastml._kernels.rows import Array
from fastml.metrics._classification import tabulate_labels

_ALL_SCORES = ("precision", "recall", "f-score")
_AVERAGE = params.NONE | params.one_of("binary", "micro", "macro", "weighted", "samples")
_ZERO_DIVISION = params.one_of("warn") | params.Rule(
    lambda value: (
        isinstance(value, int | float | np.number) and (value in (0, 1) or value != value)
    ),
    "0, 1 or nan",
)
_MISSING = {"precision": "predicted", "recall": "true", "f-score": "true nor predicted"}


class _Counts(NamedTuple):
    hits: Array
    predicted: Array
    true: Array


class _Outcomes:
    """Checked labels, counted once for any number of averages."""

    def __init__(self, y_true: Any, y_pred: Any, sample_weight: Any) -> None:
        true, predicted = check_label_pair(y_true, y_pred)
        self.weights = weights = optional_weights(sample_weight, true.shape[0])
        self.multilabel = true.ndim == 2
        if self.multilabel:
            self.classes = np.arange(true.shape[1])
            self._indicators = true * predicted, predicted, true
            sums = (m.sum(0) if weights is None else weights @ m for m in self._indicators)
            self._by_class = _Counts(*sums)
        else:
            self.classes, table = tabulate_labels(true, predicted, weights)
            hits, diagonal = (
                np.zeros(len(self.classes), table.counts.dtype),
                table.rows == table.columns,
            )
            hits[table.rows[diagonal]] = table.counts[diagonal]
            self._by_class = _Counts(hits, table.margin(1), table.margin(0))

    def binary_labels(self, pos_label: Any) -> Array:
        if self.multilabel or len(self.classes) > 2:
            raise ValueError(
                f"Target is {'multilabel-indicator' if self.multilabel else 'multiclass'} but "
                "average='binary'. Choose None, 'micro', 'macro', 'weighted' or, for multilabel "
                "targets, 'samples'."
            )
        if len(self.classes) == 2 and pos_label not in self.classes.tolist():
            raise ValueError(
                f"pos_label={pos_label} is not a valid label. It should be one of {self.classes}"
            )
        return np.array([pos_label])

    def counts(self, labels: Array, average: str | None) -> _Counts:
        place = positions(labels, self.classes)
        if self.multilabel and (place < 0).any():
            raise ValueError(f"All labels must be columns of y_true, in [0, {len(self.classes)}).")
        if average == "samples":
            if not self.multilabel:
                raise ValueError("Samplewise metrics are only defined for multilabel targets.")
            return _Counts(*(matrix[:, place].sum(1) for matrix in self._indicators))
        chosen = (np.where(place < 0, 0, count[place]) for count in self._by_class)
        return _Counts(*(c.sum(keepdims=True) if average == "micro" else c for c in chosen))

    def scores(
        self, labels: Array, average: str | None, beta: float, zero_division: Any,
        warn_for: Collection[str],
    ) -> tuple[Any, Any, Any, Any]:  # fmt: skip
        hits, predicted, true = self.counts(labels, average)
        fallback = 0.0 if zero_division == "warn" else float(zero_division)

        def ratio(name: str, above: Array, below: Array) -> Any:
            if zero_division == "warn" and name in warn_for and not below.all():
                warnings.warn(
                    f"{name.capitalize()} is ill-defined and being set to 0.0 where there are no "
                    f"{_MISSING[name]} {'labels' if average == 'samples' else 'samples'}. Use "
                    "`zero_division` to choose another value.",
                    UndefinedMetricWarning,
                    stacklevel=4,
                )
            shares = np.divide(above, below, out=np.full(len(below), fallback), where=below != 0)
            if average is None:
                return shares
            return _mean(shares, {"weighted": true, "samples": self.weights}.get(average))

        precision, recall = ratio("precision", hits, predicted), ratio("recall", hits, true)
        if beta == math.inf:
            f_score = recall
        else:
            f_score = ratio("f-score", (1 + beta**2) * hits, beta**2 * true + predicted)
        return precision, recall, f_score, true if average is None else None


def _mean(scores: Array, weights: Array | None) -> float:
    """Without the scores that are NaN; weights that are all zero count as equal."""
    defined = ~np.isnan(scores)
    if not defined.any():
        return math.nan
    weights = weights[defined] if weights is not None and weights[defined].any() else None
    return float(np.average(scores[defined], weights=weights))


def precision_recall_fscore_support(
    y_true: Any, y_pred: Any, *, beta: float = 1.0, labels: Any = None, pos_label: Any = 1,
    average: str | None = None, warn_for: Collection[str] = _ALL_SCORES,
    sample_weight: Any = None, zero_division: Any = "warn",
) -> tuple[Any, Any, Any, Any]:  # fmt: skip
    """Precision, recall, F-score and the number of true cases of each class.

    Parameters
    ----------
    y_true, y_pred : array of shape (n_samples,), or a dense or sparse multilabel indicator
    beta : float, default=1.0
        How many times more recall counts than precision.
    labels : array or None
        The classes to score, in this order; by default all, sorted.
    pos_label : default=1
        The class that ``average="binary"`` scores.
    average : {"binary", "micro", "macro", "weighted", "samples"} or None
        "micro" pools the counts, "macro" takes the mean over classes, "weighted" weighs them by
        their true cases, and "samples" takes the mean over multilabel rows. With any of them the
        last result is None.
    warn_for : collection of str
    sample_weight : array of shape (n_samples,) or None
    zero_division : "warn", 0, 1 or nan
        The score where nothing was predicted or true. NaN is left out of averages.

    Examples
    --------
    >>> from fastml.metrics import precision_recall_fscore_support
    >>> precision_recall_fscore_support([0, 1, 1, 1], [1, 1, 1, 1], beta=0, average="binary")
    (0.75, 1.0, 0.75, None)
    """
    owner = "a precision, recall or F-score"
    params.real(0, math.inf, "[]").check("beta", beta, owner)
    _AVERAGE.check("average", average, owner)
    _ZERO_DIVISION.check("zero_division", zero_division, owner)
    outcomes = _Outcomes(y_true, y_pred, sample_weight)
    if average == "binary":
        labels = outcomes.binary_labels(pos_label)
    else:
        labels = outcomes.classes if labels is None else check_single_labels(labels, "labels")
        if pos_label not in (None, 1):
            message = f"pos_label={pos_label!r} is ignored unless average='binary'; use `labels`."
            warnings.warn(message, UserWarning, stacklevel=2)
    return outcomes.scores(labels, average, float(beta), zero_division, warn_for)


def _one_score(name: str, y_true: Any, y_pred: Any, **options: Any) -> Any:
    scores = precision_recall_fscore_support(y_true, y_pred, warn_for=(name,), **options)
    return scores[_ALL_SCORES.index(name)]


def precision_score(
    y_true: Any, y_pred: Any, *, labels: Any = None, pos_label: Any = 1,
    average: str | None = "binary", sample_weight: Any = None, zero_division: Any = "warn",
) -> Any:  # fmt: skip
    """The share of predicted positives that are right.

    Parameters
    ----------
    y_true, y_pred, labels, pos_label, sample_weight, zero_division
        As for `precision_recall_fscore_support`.
    average : {"binary", "micro", "macro", "weighted", "samples"} or None, default="binary"
        None gives an array with one score for each class.

    Examples
    --------
    >>> from fastml.metrics import precision_score
    >>> precision_score([0, 1, 1], [1, 1, 0])
    0.5
    """
    return _one_score("precision", **locals())


def recall_score(
    y_true: Any, y_pred: Any, *, labels: Any = None, pos_label: Any = 1,
    average: str | None = "binary", sample_weight: Any = None, zero_division: Any = "warn",
) -> Any:  # fmt: skip
    """The share of true positives that are found.

    Parameters
    ----------
    y_true, y_pred, labels, pos_label, sample_weight, zero_division
        As for `precision_recall_fscore_support`.
    average : {"binary", "micro", "macro", "weighted", "samples"} or None, default="binary"
        None gives an array with one score for each class.

    Examples
    --------
    >>> from fastml.metrics import recall_score
    >>> recall_score([0, 1, 1], [1, 1, 1])
    1.0
    """
    return _one_score("recall", **locals())


def f1_score(
    y_true: Any, y_pred: Any, *, labels: Any = None, pos_label: Any = 1,
    average: str | None = "binary", sample_weight: Any = None, zero_division: Any = "warn",
) -> Any:  # fmt: skip
    """The harmonic mean of precision and recall.

    Parameters
    ----------
    y_true, y_pred, labels, pos_label, sample_weight, zero_division
        As for `precision_recall_fscore_support`.
    average : {"binary", "micro", "macro", "weighted", "samples"} or None, default="binary"
        None gives an array with one score for each class.

    Examples
    --------
    >>> from fastml.metrics import f1_score
    >>> f1_score([0, 1, 1], [1, 1, 1])
    0.8
    """
    return _one_score("f-score", **locals())


def fbeta_score(
    y_true: Any, y_pred: Any, *, beta: float, labels: Any = None, pos_label: Any = 1,
    average: str | None = "binary", sample_weight: Any = None, zero_division: Any = "warn",
) -> Any:  # fmt: skip
    """The F-score in which recall counts `beta` times.

    Parameters
    ----------
    beta : float
    y_true, y_pred, labels, pos_label, sample_weight, zero_division
        As for `precision_recall_fscore_support`.
    average : {"binary", "micro", "macro", "weighted", "samples"} or None, default="binary"
        None gives an array with one score for each class.

    Examples
    --------
    >>> from fastml.metrics import fbeta_score
    >>> fbeta_score([0, 1, 1], [1, 1, 0], beta=2)
    0.5
    """
    return _one_score("f-score", **locals())


_HEADINGS = ("precision", "recall", "f1-score", "support")
Line = tuple[str, tuple[Any, ...]]


def _as_text(by_class: list[Line], averages: list[Line], digits: int) -> str:
    width = max(digits, *(len(name) for name, _ in by_class + averages))

    def line(name: str, cells: tuple[Any, ...]) -> str:
        texts = (c if isinstance(c, str) else f"{c:.{digits}f}" for c in cells[:3])
        return f"{name:>{width}} " + "".join(f" {text:>9}" for text in (*texts, cells[3])) + "\n"

    parts = [("", _HEADINGS)], by_class, averages
    return "\n".join("".join(line(*entry) for entry in part) for part in parts)


def classification_report(
    y_true: Any, y_pred: Any, *, labels: Any = None, target_names: Any = None,
    sample_weight: Any = None, digits: int = 2, output_dict: bool = False,
    zero_division: Any = "warn",
) -> Any:  # fmt: skip
    """Each class's precision, recall, F1 and support, and their averages, as text or as a dict.

    Parameters
    ----------
    y_true, y_pred, labels, sample_weight, zero_division
        As for `precision_recall_fscore_support`.
    target_names : list of str or None
        Shown in place of the labels.
    digits : int, default=2
    output_dict : bool, default=False
        Return a dict of dicts, with nothing rounded.

    Examples
    --------
    >>> from fastml.metrics import classification_report
    >>> classification_report([0, 1, 1], [0, 1, 0], output_dict=True)["1"]["recall"]
    0.5
    """
    params.integer(0).check("digits", digits, "classification_report")
    _ZERO_DIVISION.check("zero_division", zero_division, "classification_report")
    outcomes = _Outcomes(y_true, y_pred, sample_weight)
    shown = outcomes.classes if labels is None else check_single_labels(labels, "labels")
    names = list(map(str, shown if target_names is None else target_names))
    if len(names) != len(shown):
        message = f"Number of classes, {len(shown)}, does not match target_names, {len(names)}."
        if labels is None:
            raise ValueError(message)
        warnings.warn(message, UserWarning, stacklevel=2)
    columns = outcomes.scores(shown, None, 1.0, zero_division, _ALL_SCORES)
    by_class: list[Line] = list(zip(names, zip(*columns, strict=True), strict=False))
    averages: list[Line] = []
    for average in ("micro", "macro", "weighted", "samples")[: 3 + outcomes.multilabel]:
        warn_for = _ALL_SCORES if average == "samples" else ()
        scores = outcomes.scores(shown, average, 1.0, zero_division, warn_for)[:3]
        averages.append((f"{average} avg", (*scores, columns[3].sum())))
    if not outcomes.multilabel and (positions(outcomes.classes, shown) >= 0).all():
        averages[0] = "accuracy", ("", "", *averages[0][1][2:])
    if not output_dict:
        return _as_text(by_class, averages, digits)
    return {
        name: cells[2]
        if isinstance(cells[0], str)
        else dict(zip(_HEADINGS, map(float, cells), strict=True))
        for name, cells in by_class + averages
    }
