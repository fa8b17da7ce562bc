from functools import partial
from typing import Any

import numpy as np

from benchmarks import datasets
from benchmarks.datasets import Data
from benchmarks.workload import (
    PREDICTED_ACCURACY,
    Contender,
    Quality,
    Workload,
    drop_ins,
    fit,
    predict,
)

TITLE = "Linear support vector machines"


def _objective(model: Any, data: Data) -> float:
    """Per row, worked out here in float64."""
    coef = model.coef_.astype(float)
    scores = data.X @ coef.T + model.intercept_
    if hasattr(model, "classes_"):
        members = data.y[:, None] == model.classes_[-len(coef) :]
        losses = np.maximum(1 - np.where(members, scores, -scores), 0)
    else:
        losses = np.maximum(np.abs(scores - data.y) - model.epsilon, 0)
    penalty = ((coef**2).sum() + (model.intercept_**2).sum()) / 2
    return (penalty + model.C * (losses ** (1 + ("squared" in model.loss))).sum()) / len(scores)


OBJECTIVE = Quality("objective", _objective)


def _fits(name: str = "LinearSVC", **params: Any) -> dict[str, Contender]:
    return drop_ins(fit, f"svm.{name}", "sklearn", random_state=0, **params)


_UNFINISHED = "scikit-learn stops at its 1,000 iterations, short of the minimum."

WORKLOADS = [
    Workload("400k x 90", partial(datasets.classification, 400_000, 90), _fits(), OBJECTIVE, 3),
    Workload("Adult", lambda: datasets.adult().standardised(), _fits(), OBJECTIVE, 3),
    Workload("20 Newsgroups TF-IDF", datasets.newsgroups, _fits(), OBJECTIVE, 3),
    Workload(
        "Fashion-MNIST, 10k rows, C=0.1",
        lambda: datasets.fashion_mnist().head(10_000),
        _fits(C=0.1),
        OBJECTIVE,
        3,
    ),
    Workload(
        "hinge, 50k x 50",
        partial(datasets.classification, 50_000, 50),
        _fits(loss="hinge"),
        OBJECTIVE,
        3,
        _UNFINISHED,
    ),
    Workload(
        "LinearSVR, Diamonds",
        lambda: datasets.diamonds().standardised(),
        _fits("LinearSVR"),
        OBJECTIVE,
        note=_UNFINISHED,
    ),
    Workload("500 x 10", partial(datasets.classification, 500, 10), _fits(), OBJECTIVE),
    Workload(
        "LinearSVR, 500 x 10", partial(datasets.regression, 500, 10), _fits("LinearSVR"), OBJECTIVE
    ),
    *(
        Workload(
            f"predict, {label} x 50, 10 classes",
            lambda: datasets.classification(200_000, 50, classes=10).head(5000),
            drop_ins(predict, "svm.LinearSVC", "sklearn", rows=rows),
            PREDICTED_ACCURACY,
        )
        for rows, label in ((None, "50k"), (1, "1"))
    ),
]
