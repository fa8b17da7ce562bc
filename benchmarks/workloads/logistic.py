from functools import partial
from typing import Any

import numpy as np
from scipy.special import logsumexp

from benchmarks import datasets
from benchmarks.datasets import Data
from benchmarks.workload import Contender, Quality, Workload, drop_ins, fit, predict

TITLE = "Logistic regression"
LOGISTIC = "linear_model.LogisticRegression"


def _objective(model: Any, data: Data) -> float:
    """Per row, worked out here in float64."""
    coef, ratio = model.coef_.astype(float), model.l1_ratio
    scores = data.X @ coef.T + model.intercept_
    scores = np.column_stack([0 * scores, scores]) if len(coef) == 1 else scores
    losses = logsumexp(scores, axis=1) - scores[np.arange(len(scores)), data.y]
    penalty = ratio * np.abs(coef).sum() + (1 - ratio) * (coef**2).sum() / 2
    return (losses.sum() + penalty / model.C) / len(scores)


OBJECTIVE = Quality("objective", _objective)
LARGEST = Quality("mean top probability", lambda output, _: float(output.max(axis=1).mean()))


def _fits(*solvers: str, peers: str = "sklearn sklearnex") -> dict[str, Contender]:
    others = {f"sklearn {name}": fit(f"sklearn.{LOGISTIC}", solver=name) for name in solvers}
    return drop_ins(fit, LOGISTIC, peers) | others


def _l1_fits(C: float) -> dict[str, Contender]:
    return drop_ins(fit, LOGISTIC, "sklearn", C=C, l1_ratio=1, solver="liblinear")


def _two_topics() -> Data:
    data = datasets.newsgroups()
    return data._replace(y=(data.y < 10) * 1, y_test=(data.y_test < 10) * 1)


_TALL = partial(datasets.classification, 400_000, 90)
_UNFINISHED = "The peers' L-BFGS stops at its 100 iterations, short of the minimum."

WORKLOADS = [
    Workload("400k x 90", _TALL, _fits("newton-cholesky"), OBJECTIVE, 3),
    Workload(
        "1M x 28 float32",
        lambda: datasets.classification(1_000_000, 28).astype(np.float32),
        _fits("newton-cholesky"),
        OBJECTIVE,
        3,
    ),
    Workload(
        "Adult, unscaled", datasets.adult, _fits("newton-cholesky"), OBJECTIVE, 3, _UNFINISHED
    ),
    Workload("softmax, Fashion-MNIST", datasets.fashion_mnist, _fits(), OBJECTIVE, 2, _UNFINISHED),
    Workload(
        "softmax, 20 Newsgroups TF-IDF",
        datasets.newsgroups,
        _fits("newton-cg", "sag", peers="sklearn"),
        OBJECTIVE,
        2,
    ),
    Workload(
        "two topics, 20 Newsgroups TF-IDF",
        _two_topics,
        _fits("newton-cg", "liblinear", peers="sklearn"),
        OBJECTIVE,
        2,
    ),
    Workload(
        "softmax, 200k x 50, 10 classes",
        partial(datasets.classification, 200_000, 50, classes=10),
        _fits(),
        OBJECTIVE,
    ),
    Workload("L1, two topics, C=10", _two_topics, _l1_fits(10), OBJECTIVE),
    Workload("L1, 100k x 90, C=0.01", lambda: _TALL().head(100_000), _l1_fits(0.01), OBJECTIVE),
    Workload("500 x 10", partial(datasets.classification, 500, 10), _fits("liblinear"), OBJECTIVE),
    *(
        Workload(
            f"predict_proba, {label} x 50, 10 classes",
            lambda: datasets.classification(200_000, 50, classes=10).head(5000),
            drop_ins(predict, LOGISTIC, method="predict_proba", rows=rows),
            LARGEST,
        )
        for rows, label in ((None, "50k"), (1, "1"))
    ),
]
