"""Reading posteriors and priors from a wrapped classifier."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastml._api import params
from fastml._api.distributions import check_distribution
from fastml._api.inputs import check_weights
from fastml._api.targets import class_weights, codes_in
from fastml._engines.tables import logs_of
from fastml._kernels.rows import Array

PRIORS = params.NONE | params.ARRAY_LIKE | params.instance_of(dict)
_LOG_OF_ZERO = -1e6  # finite, so that a row which every class fails still has a posterior


def log_posteriors(model: Any, X: Any) -> Array:
    """In logs where the model offers them, since those do not underflow."""
    with np.errstate(divide="ignore"):
        logs = model.predict_log_proba(X) if hasattr(model, "predict_log_proba") else None
    logs = np.asarray(logs_of(model.predict_proba(X)) if logs is None else logs, np.float64)
    return np.where(np.isneginf(logs), _LOG_OF_ZERO, logs)


def label_order(labels: Any, classes: Array, name: str) -> list[int]:
    """Where each of the classes stands among the labels of a dict, series or frame."""
    listed = list(labels)
    if len(listed) != len(classes) or set(listed) != set(classes.tolist()):
        raise ValueError(f"{name} is labelled {listed}, but the classes are {classes.tolist()}.")
    return [listed.index(label) for label in classes.tolist()]


def check_priors(priors: Any, classes: Array, name: str) -> Array:
    """Priors in the order of the classes; a dict or a pandas series is read by label."""
    if isinstance(priors, Mapping) or hasattr(priors, "iloc"):
        given = dict(priors)
        priors = np.array(list(given.values()))[label_order(given, classes, name)]
    return check_distribution(priors, name, (len(classes),))


def class_shares(classes: Array, y: Array, sample_weight: Any, class_weight: Any = None) -> Array:
    codes, weights = codes_in(classes, y), check_weights(sample_weight, len(y))
    mass = np.bincount(codes, weights, len(classes))
    mass *= class_weights(class_weight, classes, codes, weights)
    shares: Array = mass / mass.sum()
    return shares


def _innermost(model: Any) -> Any:
    while hasattr(model, "steps") or hasattr(model, "best_estimator_"):
        model = model.steps[-1][1] if hasattr(model, "steps") else model.best_estimator_
    return model


def stated_priors(model: Any) -> Array | None:
    """The priors that a fitted model's posteriors rest on, if it keeps them."""
    model = _innermost(model)
    if hasattr(model, "feature_all_"):  # ComplementNB reports priors, but does not use them
        return np.full(len(model.classes_), 1 / len(model.classes_))
    if hasattr(model, "class_log_prior_"):
        return np.exp(model.class_log_prior_)
    for name in ("class_prior_", "priors_"):
        if hasattr(model, name):
            return np.asarray(getattr(model, name), np.float64)
    return None


def training_priors(model: Any, y: Array, sample_weight: Any) -> Array:
    """The `stated_priors` of a model that was fitted to y, or else the classes' weights."""
    if (stated := stated_priors(model)) is not None:
        return stated
    class_weight = getattr(_innermost(model), "class_weight", None)
    return class_shares(np.asarray(model.classes_), y, sample_weight, class_weight)
