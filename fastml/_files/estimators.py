"""Which estimators a file may hold, and how they come apart and go together again."""

from functools import cache
from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import FeatureUnion, Pipeline

from fastml._api.base import Estimator
from fastml._api.callbacks import state_without_callbacks
from fastml._api.dask_inputs import is_dask
from fastml._catalogue import public_estimators
from fastml._files.expected import check_fields
from fastml._files.schema import COLUMNS, SCHEMAS
from fastml.model_selection._scoring import scorer_attribute

_CONTAINERS = (Pipeline, FeatureUnion, FrozenEstimator)  # fitted when their members are
_SEARCHES = (GridSearchCV, RandomizedSearchCV)
# What belongs to a running fit, and scorers, which are made again from `scoring`.
_NOT_STORED = {"_parent_callback_ctx", "_checked_cv_orig", "scorer_"}


@cache
def classes() -> dict[str, type]:
    """By stored name: the public path below fastml, or "sklearn." and the name of the class."""
    protocol = {f"sklearn.{cls.__name__}": cls for cls in _CONTAINERS + _SEARCHES}
    return protocol | public_estimators()


@cache
def stored_names() -> dict[type, str]:
    return {cls: name for name, cls in classes().items()}


def take_apart(model: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The parameters and the rest of the state."""
    parameters = model.get_params(deep=False)
    lazy = {name for name, value in vars(model).items() if is_dask(value)}
    left_out = _NOT_STORED | parameters.keys() | lazy
    if hasattr(vars(model).get("labels_"), "__dask_graph__"):
        left_out.add("labels_")  # not values, but a recipe that reads the training data
    if isinstance(model, Pipeline):
        parameters["memory"] = None  # a folder of pickles, which a later fit would open
    state = state_without_callbacks(model)
    return parameters, {name: value for name, value in state.items() if name not in left_out}


def build(name: str, parameters: dict[str, Any], state: dict[str, Any]) -> Any:
    """An estimator whose state has been checked as a whole."""
    cls = classes()[name]
    model = cls(**parameters)
    for attribute in state:
        if attribute in parameters or getattr(cls, attribute, None) is not None:
            raise ValueError(f"the state of {name} would replace its {attribute}.")
    vars(model).update(state)
    if isinstance(model, Pipeline) and model.memory is not None:
        raise ValueError("its Pipeline names a cache as memory.")
    fitted = any(attribute.endswith("_") for attribute in state)
    if fitted and isinstance(model, Estimator):
        model._check_params()
    if fitted or cls in _CONTAINERS:
        check_fields(vars(model), COLUMNS | SCHEMAS.get(name, {}), name)
    if fitted and issubclass(cls, _SEARCHES) and model.refit and "best_estimator_" not in state:
        raise ValueError(f"{name} lacks best_estimator_.")
    if fitted and cls in _SEARCHES:
        model.scorer_ = scorer_attribute(model)
    return model
