from functools import partial
from typing import Any

import numpy as np

from benchmarks import datasets
from benchmarks.datasets import Data
from benchmarks.workload import Contender, Quality, Workload, drop_ins, fit, predict

TITLE = "Principal components"
PCA = "decomposition.PCA"


def _captured(model: Any, data: Data) -> float:
    """Worked out here, since an approximate solver's own figure is approximate too."""
    components = np.asarray(model.components_, float).T
    parts = [data.X[at : at + 10_000] @ components for at in range(0, data.X.shape[0], 10_000)]
    return float(np.concatenate(parts).var(axis=0).sum())


CAPTURED = Quality("variance captured", _captured)
MEAN_SQUARE = Quality("mean square", lambda output, _: float(np.mean(output**2, dtype=float)))


def _fits(count: int, peers: str = "sklearn sklearnex") -> dict[str, Contender]:
    return drop_ins(fit, PCA, peers, n_components=count, random_state=0)


WORKLOADS = [
    Workload("fit, Fashion-MNIST, 50 components", datasets.fashion_mnist, _fits(50), CAPTURED, 1.5),
    Workload(
        "fit, Fashion-MNIST float64, 50 components",
        lambda: datasets.fashion_mnist().astype(float),
        _fits(50),
        CAPTURED,
        1.5,
    ),
    Workload(
        "fit, 400k x 90, 10 components",
        partial(datasets.regression, 400_000, 90),
        _fits(10),
        CAPTURED,
    ),
    Workload(
        "fit, 600 x 8000, 20 components",
        partial(datasets.regression, 600, 8000),
        _fits(20),
        CAPTURED,
    ),
    Workload(
        "fit, 4000 x 2000, 10 components",
        partial(datasets.regression, 4000, 2000),
        _fits(10),
        CAPTURED,
    ),
    Workload(
        "fit, 20 Newsgroups TF-IDF, 20 components",
        datasets.newsgroups,
        _fits(20, "sklearn"),
        CAPTURED,
    ),
    Workload(
        "fit, 500 x 10, 3 components", partial(datasets.regression, 500, 10), _fits(3), CAPTURED
    ),
    *(
        Workload(
            f"transform, {label} x 784, 50 components",
            lambda: datasets.fashion_mnist().head(8000),
            drop_ins(predict, PCA, method="transform", rows=rows, n_components=50),
            MEAN_SQUARE,
        )
        for rows, label in ((None, "10k"), (1, "1"))
    ),
]
