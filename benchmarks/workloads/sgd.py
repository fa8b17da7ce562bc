from typing import Any

import numpy as np
import scipy.sparse as sp

from benchmarks import datasets
from benchmarks.datasets import Data
from benchmarks.workload import (
    ACCURACY,
    PREDICTED_ACCURACY,
    RMSE,
    Contender,
    Quality,
    Workload,
    drop_ins,
    fit,
    load,
    predict,
)

TITLE = "Stochastic gradient descent"
CLASSIFIER, REGRESSOR = "linear_model.SGDClassifier", "linear_model.SGDRegressor"
TOP_PROBABILITY = Quality("mean top probability", lambda output, _: float(output.max(1).mean()))


@datasets.cached
def _large_sparse(rows: int = 300_000, features: int = 500_000, per_row: int = 60) -> Data:
    """Rows of about unit length, with columns as unevenly used as words are; two noisy classes."""
    rng, count = np.random.default_rng(0), rows + 50_000
    ranks = (features ** rng.random(count * per_row)).astype(np.int32)
    columns = rng.permutation(features).astype(np.int32)[ranks]
    starts = np.arange(count + 1, dtype=np.int32) * per_row
    X = sp.csr_array((rng.random(len(ranks)) / 5, columns, starts), (count, features))
    X.sum_duplicates()
    scores = X @ rng.normal(size=features) + rng.normal(0, 0.3, count)
    return datasets.split(X, (scores > np.median(scores)).astype(int), 50_000)


def _two_classes() -> Data:
    return datasets.classification(400_000, 60).standardised()


def _ten_classes() -> Data:
    return datasets.classification(200_000, 50, classes=10).standardised()


def _two_newsgroups() -> Data:
    data = datasets.newsgroups()
    return data._replace(y=data.y < 10, y_test=data.y_test < 10)


def _classifiers(epochs: int | None = None, **params: Any) -> dict[str, Contender]:
    """Both libraries on all cores: for a fixed number of epochs, or to their own stop."""
    fixed = {"max_iter": epochs, "tol": None} if epochs else {}
    return drop_ins(fit, CLASSIFIER, "sklearn", random_state=0, n_jobs=-1, **fixed, **params)


def _stream(path: str, rows: int = 1000) -> Contender:
    def prepare(data: Data) -> Any:
        def learn() -> Any:
            model = load(path)(random_state=0)
            for start in range(0, len(data.y), rows):
                batch = slice(start, start + rows)
                model.partial_fit(data.X[batch], data.y[batch], classes=[0, 1])
            return model

        return learn

    return prepare


def _predictions(**params: Any) -> dict[str, Contender]:
    return drop_ins(predict, CLASSIFIER, "sklearn", max_iter=1, tol=None, shuffle=False, **params)


WORKLOADS = [
    Workload("10 epochs, 400k x 60, 2 classes", _two_classes, _classifiers(10), ACCURACY, 8),
    Workload(
        "10 epochs, 400k x 60 float32, 2 classes",
        lambda: _two_classes().astype(np.float32),
        _classifiers(10),
        ACCURACY,
        8,
    ),
    Workload(
        "10 epochs, log loss, 400k x 60, 2 classes",
        _two_classes,
        _classifiers(10, loss="log_loss"),
        ACCURACY,
        8,
    ),
    Workload("default fit, 400k x 60, 2 classes", _two_classes, _classifiers(), ACCURACY, 8),
    Workload("10 epochs, 200k x 50, 10 classes", _ten_classes, _classifiers(10), ACCURACY, 8),
    Workload("5 epochs, Fashion-MNIST", datasets.fashion_mnist, _classifiers(5), ACCURACY, 8),
    Workload(
        "default fit, Adult", lambda: datasets.adult().standardised(), _classifiers(), ACCURACY, 8
    ),
    Workload(
        "default regression, 300k x 40",
        lambda: datasets.regression(300_000, 40),
        drop_ins(fit, REGRESSOR, "sklearn", random_state=0),
        RMSE,
        8,
    ),
    Workload(
        "3 epochs, elastic net and averaging, 400k x 60",
        _two_classes,
        _classifiers(3, penalty="elasticnet", average=True),
        ACCURACY,
    ),
    Workload("10 epochs, sparse 300k x 500k", _large_sparse, _classifiers(10), ACCURACY, 4),
    Workload("default fit, 20 Newsgroups TF-IDF", datasets.newsgroups, _classifiers(), ACCURACY, 3),
    Workload(
        "default fit, 20 Newsgroups TF-IDF, 2 classes", _two_newsgroups, _classifiers(), ACCURACY, 3
    ),
    Workload(
        "default fit, 500 x 10",
        lambda: datasets.classification(500, 10).standardised(),
        _classifiers(),
        ACCURACY,
    ),
    Workload(
        "partial_fit, 400 batches of 1,000 x 60",
        _two_classes,
        {name: _stream(f"{name}.{CLASSIFIER}") for name in ("fastml", "sklearn")},
        ACCURACY,
    ),
    Workload("predict, 100k x 60, 2 classes", _two_classes, _predictions(), PREDICTED_ACCURACY),
    Workload("predict, 50k x 50, 10 classes", _ten_classes, _predictions(), PREDICTED_ACCURACY),
    Workload(
        "predict_proba, 50k x 50, 10 classes",
        _ten_classes,
        _predictions(method="predict_proba", loss="log_loss", learning_rate="constant"),
        TOP_PROBABILITY,
    ),
    Workload("predict, 20 Newsgroups", datasets.newsgroups, _predictions(), PREDICTED_ACCURACY),
    Workload("predict, 1 x 50, 10 classes", _ten_classes, _predictions(rows=1), PREDICTED_ACCURACY),
]
