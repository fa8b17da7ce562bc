from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks import datasets
from benchmarks.datasets import Data
from benchmarks.workload import (
    ACCURACY,
    PREDICTED_ACCURACY,
    Contender,
    Workload,
    drop_ins,
    fit,
    predict,
)

TITLE = "Naive Bayes"


def _fit_and_predict(path: str) -> Contender:
    def prepare(data: Data) -> Callable[[], Any]:
        train = fit(path)(data)
        return lambda: train().predict(data.X_test)

    return prepare


def _coded(data: Data) -> Data:
    """Each feature cut into eight categories."""
    X, X_test = (np.clip(part + 4, 0, 7).astype(int) for part in (data.X, data.X_test))
    return data._replace(X=X, X_test=X_test)


def _table() -> Data:
    return datasets.classification(200_000, 50, classes=10)


def _small() -> Data:
    return _coded(datasets.classification(500, 10))


def _counts() -> Data:
    return datasets.newsgroups(counts=True)


_BOTH = [
    ("GaussianNB", "200k x 50, 10 classes", _table, 5),
    ("GaussianNB", "Fashion-MNIST", datasets.fashion_mnist, 5),
    ("GaussianNB", "Shuttle", datasets.shuttle, 5),
    ("GaussianNB", "Adult", datasets.adult, 5),
    ("MultinomialNB", "20 Newsgroups counts", _counts, 2),
    ("MultinomialNB", "20 Newsgroups TF-IDF", datasets.newsgroups, 2),
    ("MultinomialNB", "Fashion-MNIST", datasets.fashion_mnist, 2),
    ("ComplementNB", "20 Newsgroups counts", _counts, 2),
    ("BernoulliNB", "20 Newsgroups counts", _counts, 2),
    ("BernoulliNB", "200k x 50, 10 classes", _table, 2),
    ("CategoricalNB", "200k x 50, 10 classes", lambda: _coded(_table()), 2),
]
_ALONE = [
    ("GaussianNB", "50k x 50", _table),
    ("MultinomialNB", "20 Newsgroups counts", _counts),
    ("CategoricalNB", "50k x 50", lambda: _coded(_table())),
]


def _libraries(timed: Any, name: str, **params: Any) -> dict[str, Contender]:
    return drop_ins(timed, f"naive_bayes.{name}", "sklearn", **params)


WORKLOADS = [
    *(
        Workload(
            f"{name} fit and predict, {label}",
            data,
            _libraries(_fit_and_predict, name),
            PREDICTED_ACCURACY,
            target,
        )
        for name, label, data, target in _BOTH
    ),
    *(
        Workload(f"{name} fit, 500 x 10", _small, _libraries(fit, name), ACCURACY)
        for name in ("GaussianNB", "MultinomialNB", "CategoricalNB")
    ),
    *(
        Workload(
            f"{name} predict, {'one row of ' if rows else ''}{label}",
            data,
            _libraries(predict, name, rows=rows),
            PREDICTED_ACCURACY,
        )
        for name, label, data in _ALONE
        for rows in (None, 1)
    ),
]
