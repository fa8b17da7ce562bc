"""Functions on posteriors: one row, or a matrix with a row for each case and a column per class."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastml._api import params
from fastml._api.distributions import check_distribution, check_shaped
from fastml._api.inputs import check_weights
from fastml._api.targets import check_labels, codes_in
from fastml._engines.tables import from_logs, logs_of
from fastml._kernels.rows import Array

THRESHOLD = params.real(0, 1)


def check_posteriors(posteriors: Any, name: str = "posteriors") -> Array:
    return check_distribution(
        posteriors, name, (None,) if np.ndim(posteriors) < 2 else (None, None)
    )


def expected_loss(posteriors: Any, loss: Any) -> Array:
    """Return the expected loss of each decision.

    ``loss[k, j]`` is the cost of decision j when the truth is class k: **rows are truths and
    columns are decisions**, as in a confusion matrix. There may be more decisions than classes.

    Parameters
    ----------
    posteriors : array of shape (n_classes,) or (n_samples, n_classes)
    loss : array of shape (n_classes, n_decisions)

    Examples
    --------
    >>> from fastml.decision import expected_loss
    >>> expected_loss([0.1, 0.9], [[0, 1000], [1, 0]])
    array([  0.9, 100. ])
    """
    table = check_posteriors(posteriors)
    return table @ check_shaped(loss, "loss", (table.shape[-1], None))


def minimum_loss(posteriors: Any, loss: Any) -> Any:
    """Return the column of `loss` with the least `expected_loss`; of equals, the first.

    Parameters
    ----------
    posteriors : array of shape (n_classes,) or (n_samples, n_classes)
    loss : array of shape (n_classes, n_decisions)

    Examples
    --------
    A missed cancer (truth 0, decision 1) costs 1000, and a false alarm 1.

    >>> from fastml.decision import minimum_loss
    >>> ["cancer", "normal"][minimum_loss([0.1, 0.9], [[0, 1000], [1, 0]])]
    'cancer'
    """
    return expected_loss(posteriors, loss).argmin(-1)


def _confidence(posteriors: Any) -> tuple[Array, Array]:
    """The likeliest class, and its posterior exactly as given, so that thresholds carry over."""
    check_posteriors(posteriors)
    table = np.asarray(posteriors, np.float64)
    best = table.argmax(-1)
    return best, np.take_along_axis(table, best[..., None], -1)[..., 0]


def reject(posteriors: Any, threshold: float) -> Any:
    """Return the likeliest class, or -1 where its posterior is below `threshold`.

    Parameters
    ----------
    posteriors : array of shape (n_classes,) or (n_samples, n_classes)
    threshold : float in [0, 1]

    Examples
    --------
    >>> from fastml.decision import reject
    >>> reject([[0.6, 0.4], [0.1, 0.9]], 0.8)
    array([-1,  1])
    """
    THRESHOLD.check("threshold", threshold, "reject")
    best, confidence = _confidence(posteriors)
    return np.where(confidence < threshold, -1, best)[()]


def error_coverage_curve(
    y_true: Any, posteriors: Any, *, classes: Any = None, sample_weight: Any = None
) -> tuple[Array, Array, Array]:
    """Return how the error of `reject` falls as it answers fewer cases.

    Parameters
    ----------
    y_true : array of shape (n_samples,)
    posteriors : array of shape (n_samples, n_classes)
    classes : array of shape (n_classes,), optional
        The label of each column; by default 0, 1, 2, ...
    sample_weight : array of shape (n_samples,), optional

    Returns
    -------
    coverage, error, thresholds : ndarray
        For each distinct confidence, from the greatest down: the share of cases that are answered
        at that threshold, and the share of those answers that are wrong.

    Examples
    --------
    >>> from fastml.decision import error_coverage_curve
    >>> error_coverage_curve([1, 1], [[0.6, 0.4], [0.1, 0.9]])
    (array([0.5, 1. ]), array([0. , 0.5]), array([0.9, 0.6]))
    """
    best, confidence = _confidence(np.atleast_2d(posteriors))
    n_classes = np.shape(posteriors)[-1]
    labels = np.arange(n_classes) if classes is None else np.asarray(classes)
    if labels.shape != (n_classes,):
        raise ValueError(f"classes has shape {labels.shape}, but there are {n_classes} columns.")
    wrong = best != codes_in(labels, check_labels(y_true, len(best), name="y_true"), "y_true")
    weights = check_weights(sample_weight, len(best))
    kept = weights > 0
    thresholds, ranks = np.unique(confidence[kept], return_inverse=True)
    answered = np.bincount(ranks, weights[kept])[::-1].cumsum()
    errors = np.bincount(ranks, (weights * wrong)[kept])[::-1].cumsum()
    return answered / answered[-1], errors / answered, thresholds[::-1]


def reweigh(logs: Sequence[Array], trained: Sequence[Array], priors: Array) -> Array:
    """Posteriors from `priors` and the evidence in each log posterior, less its training priors."""
    total = logs_of(priors)
    for log_posteriors, own in zip(logs, trained, strict=True):
        if (lacking := (own == 0) & (priors > 0)).any():
            raise ValueError(
                f"training_priors is 0 for the class in column {lacking.argmax()}, so the "
                "posteriors say nothing about it."
            )
        total = total + (log_posteriors - np.log(np.where(own > 0, own, 1)))
    return from_logs(total, "posteriors and priors together rule out every class")


def correct_priors(posteriors: Any, training_priors: Any, priors: Any) -> Array:
    """Return the posteriors under the class `priors` met in use, from those under training's.

    Parameters
    ----------
    posteriors : array of shape (n_classes,) or (n_samples, n_classes)
    training_priors, priors : array of shape (n_classes,)

    Examples
    --------
    >>> from fastml.decision import correct_priors
    >>> correct_priors([0.9, 0.1], [0.5, 0.5], [0.1, 0.9])
    array([0.5, 0.5])
    """
    return combine_posteriors([posteriors], training_priors, priors)


def combine_posteriors(
    posteriors: Sequence[Any], training_priors: Any, priors: Any = None
) -> Array:
    """Return the posteriors given all of several sets of features, independent within each class.

    Parameters
    ----------
    posteriors : sequence of arrays of one shape
        The posteriors given each set.
    training_priors : array of shape (n_classes,) or (n_sets, n_classes)
        The class priors that those rest on. Without them the priors would count several times.
    priors : array of shape (n_classes,), optional
        The priors met in use; by default the training priors, which must then be a single row.

    Examples
    --------
    >>> from fastml.decision import combine_posteriors
    >>> combine_posteriors([[0.75, 0.25], [0.75, 0.25]], [0.5, 0.5])
    array([0.9, 0.1])
    """
    tables = [check_posteriors(table) for table in posteriors]
    if len(shapes := {table.shape for table in tables}) != 1:
        raise ValueError(f"posteriors must hold arrays of one shape, got {sorted(shapes)}.")
    each = len(tables), tables[0].shape[-1]
    shape = each if np.ndim(training_priors) == 2 else each[1:]
    trained = check_distribution(training_priors, "training_priors", shape)
    priors = check_distribution(trained if priors is None else priors, "priors", each[1:])
    return reweigh(list(map(logs_of, tables)), list(np.broadcast_to(trained, each)), priors)
