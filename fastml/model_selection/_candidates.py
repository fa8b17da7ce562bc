"""Making candidates from an estimator and settings, and telling when two are alike."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from fastml._api.base import Estimator

_IMMUTABLE = (type(None), bool, int, float, str, np.number, np.bool_)


def is_simple(model: Any) -> bool:
    """Whether a shallow copy of this unfitted model equals a clone, which is 30 times dearer."""
    ours = type(model).__module__.startswith("fastml.")
    return ours and all(isinstance(value, _IMMUTABLE) for value in vars(model).values())


def configured(estimator: Any, settings: Iterable[dict[str, Any]]) -> list[Any]:
    """An unfitted model for each of the settings."""
    only_parameters = is_simple(estimator) and all(n == n.strip("_") for n in vars(estimator))
    base = estimator if only_parameters else clone(estimator)
    names = vars(base).keys() if is_simple(base) else None

    def make(setting: dict[str, Any]) -> Any:
        if names is not None and setting.keys() <= names:
            vars(model := fresh(base, None)).update(setting)
            if is_simple(model):
                return model
        return clone(base).set_params(**clone(setting, safe=False))

    return list(map(make, settings))


def _seed(model: Any, seed: int) -> None:
    if isinstance(model, FrozenEstimator):  # its clone is itself, and so the user's own
        return
    if getattr(model, "random_state", 0) is None:
        model.random_state = seed
    for _, step in model.steps if isinstance(model, Pipeline) else ():
        _seed(step, seed)
    if isinstance(inner := getattr(model, "estimator", None), Estimator):
        _seed(inner, seed)


def fresh(model: Any, seed: int | None) -> Any:
    """A copy to fit. `seed` stands in for the global generator, on which threads would race."""
    if is_simple(model):
        new = object.__new__(type(model))
        vars(new).update(vars(model))
    else:
        new = clone(model)
    if seed is not None:
        _seed(new, seed)
    return new


def runs_on_threads(model: Any) -> bool:
    """fastml's estimators release the GIL, and scikit-learn's steps are safe beside them."""
    if not isinstance(model, Pipeline):
        inner = getattr(model, "estimator", None)
        return isinstance(model, Estimator) and (inner is None or runs_on_threads(inner))
    known = ("fastml.", "sklearn.", "builtins")
    *earlier, last = (step for _, step in model.steps)
    return runs_on_threads(last) and all(type(s).__module__.startswith(known) for s in earlier)


def fingerprint(value: Any, ignoring: Collection[str] = ()) -> Any:
    """Hashable, and equal only for values that behave alike, but for parameters in `ignoring`."""
    if isinstance(value, _IMMUTABLE):
        return type(value), value
    if type(value) in (list, tuple):
        return type(value), tuple(map(fingerprint, value))
    if type(value) is dict:
        return dict, fingerprint(list(value.items()))
    if type(value) is np.ndarray and value.dtype != object:
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, np.random.RandomState):
        return type(value), fingerprint(value.get_state(legacy=False))
    if isinstance(value, slice):
        return slice, fingerprint((value.start, value.stop, value.step))
    if isinstance(value, BaseEstimator) and not any(name.endswith("_") for name in vars(value)):
        state = vars(value).items()
        return type(value), tuple((k, fingerprint(v)) for k, v in state if k not in ignoring)
    return id(value)
