"""Fits that need all rows at once. A worker assembles them, never the client, and leads the fit."""

import copy
import warnings
from functools import partial
from typing import Any, TypeVar

import sklearn

from fastml._api.base import Estimator
from fastml._engines.spread import leading_workers

Model = TypeVar("Model", bound=Estimator)


def _lead(model: Any, settings: dict[str, Any], X: Any, y: Any, params: dict[str, Any]) -> Any:
    model = copy.copy(model)
    with (
        leading_workers(),
        sklearn.config_context(**settings),
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always")
        model.fit(X, y, **params)
    return vars(model), [warning.message for warning in caught]


def fit_on_workers(model: Model, X: Any, y: Any, **params: Any) -> Model:
    """The estimator's ordinary `fit`, in which `spread` reaches the whole cluster."""
    from dask.base import get_scheduler
    from dask.delayed import delayed

    if not hasattr(get_scheduler(collections=[X]), "__self__"):
        raise TypeError(
            f"{type(model).__name__} needs all rows at once, and takes a Dask collection only with "
            "a dask.distributed Client whose workers can each hold it. Or pass X.compute()."
        )
    lead = delayed(partial(_lead, model, sklearn.get_config()), name="fastml-lead")
    model.__dict__, messages = lead(X, y, params).compute()
    for message in messages:
        warnings.warn(message, stacklevel=4)
    return model
