from functools import partial
from typing import Any

from benchmarks import datasets
from benchmarks.workload import (
    ACCURACY,
    PREDICTED_ACCURACY,
    Contender,
    Workload,
    drop_ins,
    fit,
    predict,
)

TITLE = "Discriminant analysis"
LDA = "discriminant_analysis.LinearDiscriminantAnalysis"
QDA = "discriminant_analysis.QuadraticDiscriminantAnalysis"
_tall = partial(datasets.classification, 200_000, 50, classes=10)
_small = partial(datasets.classification, 500, 10)
_NO_SVD = "scikit-learn's svd solver, its slowest, is left out."


def _fits(path: str, solvers: str, **params: Any) -> dict[str, Contender]:
    peers = {f"sklearn {s}": fit(f"sklearn.{path}", solver=s, **params) for s in solvers.split()}
    return {"fastml": fit(f"fastml.{path}", **params), **peers}


WORKLOADS = [
    Workload("LDA, 200k x 50, 10 classes", _tall, _fits(LDA, "svd lsqr eigen"), ACCURACY, 3),
    Workload(
        "LDA, Fashion-MNIST", datasets.fashion_mnist, _fits(LDA, "lsqr eigen"), ACCURACY, 3, _NO_SVD
    ),
    Workload(
        "LDA, automatic shrinkage, 200k x 50",
        _tall,
        _fits(LDA, "lsqr eigen", shrinkage="auto"),
        ACCURACY,
        3,
    ),
    Workload("LDA, Shuttle", datasets.shuttle, _fits(LDA, "svd lsqr eigen"), ACCURACY),
    Workload(
        "LDA, 100 x 1000",
        partial(datasets.classification, 100, 1000),
        _fits(LDA, "svd lsqr"),
        ACCURACY,
    ),
    Workload("QDA, 200k x 50, 10 classes", _tall, _fits(QDA, "svd eigen"), ACCURACY, 3),
    Workload("LDA, 500 x 10", _small, _fits(LDA, "svd lsqr eigen"), ACCURACY),
    Workload("QDA, 500 x 10", _small, _fits(QDA, "svd eigen"), ACCURACY),
    *(
        Workload(
            f"{name} predict, {label} x 50, 10 classes",
            lambda: _tall().head(5000),
            drop_ins(predict, path, "sklearn", rows=rows),
            PREDICTED_ACCURACY,
        )
        for name, path in (("LDA", LDA), ("QDA", QDA))
        for rows, label in ((None, "50k"), (1, "1"))
    ),
]
