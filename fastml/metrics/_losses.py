"""Losses of probabilities and of decision values."""

import warnings
from typing import Any

import numpy as np

from fastml._api import params
from fastml._api.distributions import refuse_first
from fastml._api.inputs import require_finite
from fastml._api.metric_inputs import (
    check_classes,
    check_numbers,
    check_single_labels,
    given_classes,
    optional_weights,
)
from fastml._api.targets import codes_in, encode_labels
from fastml._engines.row_sums import sum_rows
from fastml._kernels.rows import Array


def _encode(true: Array, labels: Any, scores: Array, name: str) -> tuple[Array, Array]:
    """The classes and each row's code, for scores with a column per class, or one for two."""
    if labels is None:
        classes, codes = encode_labels(true, "y_true")
    else:
        classes = given_classes(labels)
        codes = codes_in(classes, true, "y_true")
    if max(len(classes), 2) != (2 if scores.ndim == 1 else scores.shape[1]):
        raise ValueError(
            f"{name} has shape {scores.shape}, but {'y_true' if labels is None else 'labels'} "
            f"holds a different number of classes, {len(classes)}. Pass all classes as `labels`."
        )
    return classes, codes


def _own_places(codes: Array, n_classes: int) -> Array:
    places: Array = np.arange(0, len(codes) * n_classes, n_classes) + codes
    return places


def log_loss(
    y_true: Any, y_proba: Any, *, normalize: bool = True, sample_weight: Any = None,
    labels: Any = None,
) -> float:  # fmt: skip
    """The mean of -log(probability of the true class), which is clipped to the dtype's epsilon.

    Parameters
    ----------
    y_true : array of shape (n_samples,), or an indicator of shape (n_samples, n_classes)
    y_proba : array of shape (n_samples, n_classes), or (n_samples,) for the second of two classes
        Columns follow the sorted classes.
    normalize : bool, default=True
        False gives the sum.
    sample_weight : array of shape (n_samples,) or None
    labels : array or None
        All classes, for when `y_true` lacks some.

    Examples
    --------
    >>> from fastml.metrics import log_loss
    >>> round(log_loss(["ham", "spam"], [0.5, 0.5]), 4)
    0.6931
    """
    params.BOOLEAN.check("normalize", normalize, "log_loss")
    true = check_classes(y_true, "y_true")
    chances = check_numbers(y_proba, "y_proba", true.shape[0], finite=False)
    weights, eps = optional_weights(sample_weight, len(chances)), float(np.finfo(chances.dtype).eps)
    if true.ndim == 1:
        classes, true = _encode(true, labels, chances, "y_proba")
        if len(classes) == 1:
            raise ValueError(f"There is only one label ({classes[0]}). Pass all as `labels`.")
        if labels is not None and classes.tolist() != np.asarray(labels).tolist():
            message = f"The columns of y_proba are taken to be ordered as {classes.tolist()}."
            warnings.warn(message, UserWarning, stacklevel=2)
    elif true.shape[1] == 2 and chances.ndim == 1:
        chances = np.stack([1 - chances, chances], axis=1)
    elif true.shape != chances.shape:
        raise ValueError(f"y_true has shape {true.shape}, but y_proba has shape {chances.shape}.")
    unnormalised = []

    def log_chances(rows: slice) -> Array:
        part = chances[rows]
        if not 0 <= part.min() <= part.max() <= 1:
            require_finite(chances, "y_proba")
            refuse_first(chances, (chances < 0) | (chances > 1), "y_proba", "Not a probability")
        if part.ndim == 1:
            own = np.abs(np.subtract(1 - true[rows], part, dtype=np.float64))
        else:
            sums = part @ np.ones(part.shape[1], part.dtype)
            unnormalised.append(max(sums.max() - 1, 1 - sums.min()) > eps**0.5)
            own = part if true.ndim == 2 else part.take(_own_places(true[rows], part.shape[1]))
        logs: Array = np.log(np.clip(own, eps, 1 - eps), dtype=np.float64)
        return logs if true.ndim == 1 else (true[rows] * logs).sum(1)

    loss = -float(sum_rows(log_chances, chances.shape, weights))
    if any(unnormalised):
        warnings.warn("The y_proba values do not sum to one.", UserWarning, stacklevel=2)
    return loss / float(len(chances) if weights is None else weights.sum()) if normalize else loss


def hinge_loss(
    y_true: Any, pred_decision: Any, *, labels: Any = None, sample_weight: Any = None
) -> float:
    """The mean of max(0, 1 - margin). With several classes the margin is Crammer and Singer's.

    Parameters
    ----------
    y_true : array of shape (n_samples,)
    pred_decision : array of shape (n_samples, n_classes), or (n_samples,) for two classes
    labels : array or None
        All classes, for when `y_true` lacks some.
    sample_weight : array of shape (n_samples,) or None

    Examples
    --------
    >>> from fastml.metrics import hinge_loss
    >>> hinge_loss([-1, 1], [-2.0, 0.5])
    0.25
    """
    true = check_single_labels(y_true)
    decisions = check_numbers(pred_decision, "pred_decision", len(true))
    weights = optional_weights(sample_weight, len(true))
    classes, codes = _encode(true, labels, decisions, "pred_decision")
    if len(classes) == 1:
        if decisions.ndim == 2 or classes.tolist()[0] not in (-1, 0, 1):
            raise ValueError(f"There is only one label ({classes[0]}). Pass all as `labels`.")
        codes = codes + (classes[0] == 1)

    def losses(rows: slice) -> Array:
        part, own = decisions[rows], codes[rows]
        if part.ndim == 1:
            shortfall = np.multiply(part, 1 - 2 * own, dtype=np.float64)
        else:
            by_class = np.array(part.T, np.float64, order="C").ravel()  # long rows reduce faster
            places = own * np.intp(len(own)) + np.arange(len(own))
            shortfall, by_class[places] = -by_class[places], -np.inf
            shortfall += by_class.reshape(-1, len(own)).max(0)
        shortfall += 1
        return np.asarray(np.maximum(shortfall, 0, out=shortfall))

    total = len(true) if weights is None else weights.sum()
    return float(sum_rows(losses, decisions.shape, weights) / total)
