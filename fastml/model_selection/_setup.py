"""From the arguments of a search to its data, with metadata sent where it belongs."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.model_selection import StratifiedKFold, check_cv
from sklearn.utils import indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from fastml._api import params
from fastml._api.dask_inputs import refuse_dask
from fastml.model_selection._folds import Data
from fastml.model_selection._scoring import ERROR_SCORE, SCORING

RULES = {
    "estimator": params.has_methods("fit"),
    "scoring": SCORING,
    "n_jobs": params.N_JOBS,
    "cv": params.NONE | params.integer(2) | params.has_methods("split")
    | params.has_methods("__iter__"),
    "verbose": params.VERBOSE,
    "pre_dispatch": params.integer(1) | params.instance_of(str),
    "error_score": ERROR_SCORE,
    "return_train_score": params.BOOLEAN,
}  # fmt: skip


class Setup(NamedTuple):
    data: Data
    score_params: dict[str, dict[str, Any]]  # by the name of the scorer


def check_arguments(owner: str, **arguments: Any) -> None:
    for name, value in arguments.items():
        RULES[name].check(name, value, owner)


def _calling(method: str) -> Any:
    return MethodMapping().add(caller="fit", callee=method)


def splitter_for(estimator: Any, y: Any, cv: Any) -> Any:
    """`check_cv`, which is spared its slow look at y where the answer is plain."""
    if not ((cv is None or isinstance(cv, Integral)) and is_classifier(estimator)):
        return check_cv(cv)
    if type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biu":
        return StratifiedKFold() if cv is None else StratifiedKFold(cv)
    return check_cv(cv, y, classifier=True)


def set_up(
    estimator: Any, X: Any, y: Any, cv: Any, groups: Any, metadata: dict[str, Any] | None,
    scorers: dict[str, Any], method: str = "fit",
) -> Setup:  # fmt: skip
    """Split the rows. With metadata routing, each consumer gets what it has asked for."""
    for name, value in {"X": X, "y": y, "groups": groups, **(metadata or {})}.items():
        refuse_dask(value, name)
    X, y, groups = indexable(X, y, groups)
    cv = splitter_for(estimator, y, cv)
    if not get_config()["enable_metadata_routing"]:
        return Setup(Data(X, y, metadata or {}, cv.split(X, y, groups=groups)), {})
    if groups is not None:
        raise ValueError("With metadata routing, pass groups in params={'groups': ...}.")
    router = MetadataRouter(owner="fastml.model_selection")
    router.add(estimator=estimator, method_mapping=_calling(method))
    router.add(splitter=cv, method_mapping=_calling("split"))
    for name, scorer in scorers.items():
        router.add(**{f"scorer {name}": scorer}, method_mapping=_calling("score"))
    routed = process_routing(router, "fit", **(metadata or {}))
    data = Data(
        X, y, dict(routed["estimator"][method]), cv.split(X, y, **routed["splitter"]["split"])
    )
    return Setup(data, {name: dict(routed[f"scorer {name}"]["score"]) for name in scorers})
