from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks import datasets
from benchmarks.datasets import Data
from benchmarks.workload import Contender, Quality, Workload, load

TITLE = "Feature selection"
CHOSEN = Quality("sum of chosen columns", lambda model, _: float(model.get_support(True).sum()))
TOTAL = Quality("total nats", lambda gains, _: float(np.sum(gains)))


def _selector(library: str, options: dict[str, Any], data: Data) -> Callable[[], Any]:
    cls = load(f"{library}.feature_selection.SequentialFeatureSelector")
    model = load(f"{library}.linear_model.LinearRegression")()
    return lambda: cls(model, **options).fit(data.X, data.y)


def _sequential(**options: Any) -> dict[str, Contender]:
    return {
        "fastml": partial(_selector, "fastml", options),
        "sklearn": partial(_selector, "sklearn", options),
        "sklearn n_jobs=-1": partial(_selector, "sklearn", options | {"n_jobs": -1}),
    }


def _gains(library: str, data: Data) -> Callable[[], Any]:
    function = load(f"{library}.feature_selection.mutual_info_classif")
    return lambda: function(data.X, data.y, random_state=0, n_jobs=-1)


def _common_words() -> Data:
    data = datasets.newsgroups(counts=True)
    return data._replace(X=data.X[:, ::20])


GAINS: dict[str, Contender] = {name: partial(_gains, name) for name in ("fastml", "sklearn")}
WORKLOADS = [
    Workload(
        "forward, 5 of 20, 4k rows",
        lambda: datasets.regression(4000, 20),
        _sequential(n_features_to_select=5),
        CHOSEN,
        20,
    ),
    Workload(
        "backward, 5 of 9, Diamonds",
        datasets.diamonds,
        _sequential(n_features_to_select=5, direction="backward"),
        CHOSEN,
        20,
    ),
    Workload(
        "mutual information, 20k x 24", lambda: datasets.classification(20_000, 24), GAINS, TOTAL
    ),
    Workload("mutual information, 1,070 words of 20 Newsgroups", _common_words, GAINS, TOTAL),
]
