from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from benchmarks import datasets
from benchmarks.datasets import Data
from benchmarks.workload import Contender, Quality, Workload, drop_ins, fit, predict

TITLE = "k-means"
KMEANS = "cluster.KMeans"


def _inertia(model: Any, data: Data) -> float:
    """Worked out here in float64, since the libraries round their own figure differently."""
    centres = np.asarray(
        getattr(model, "centroids", None) if _is_faiss(model) else model.cluster_centers_, float
    )
    norms, total = (centres**2).sum(1), 0.0
    for start in range(0, data.X.shape[0], 10_000):
        X = data.X[start : start + 10_000].astype(float)
        squares = X.multiply(X).sum() if sp.issparse(X) else (X**2).sum()
        total += squares + (norms - 2 * (X @ centres.T)).min(1).sum()
    return total


def _is_faiss(model: Any) -> bool:
    return type(model).__module__.startswith("faiss")


INERTIA = Quality("inertia", _inertia)
MEAN_OUTPUT = Quality("mean output", lambda output, _: float(np.mean(output, dtype=float)))


def _first_rows(k: int, data: Data) -> Any:
    return data.X[:k].toarray() if sp.issparse(data.X) else data.X[:k]


def _faiss(k: int, iterations: int) -> Contender:
    def prepare(data: Data) -> Any:
        import faiss

        def train() -> Any:
            model = faiss.Kmeans(
                data.X.shape[1], k, niter=iterations, max_points_per_centroid=2**20
            )
            model.train(data.X, init_centroids=data.X[:k])
            return model

        return train

    return prepare


def _fits(k: int, elkan: bool = True, **params: Any) -> dict[str, Contender]:
    contenders = drop_ins(fit, KMEANS, n_clusters=k, **params)
    if elkan:
        contenders["sklearn elkan"] = fit(
            f"sklearn.{KMEANS}", n_clusters=k, algorithm="elkan", **params
        )
    return contenders


def _iterations(k: int, count: int, faiss: bool = False) -> dict[str, Contender]:
    """The same iterations from the same start."""
    contenders = _fits(k, init=partial(_first_rows, k), n_init=1, max_iter=count, tol=0)
    return contenders | ({"faiss": _faiss(k, count)} if faiss else {})


def _narrow() -> Data:
    return datasets.blobs(600_000, 12, 48).astype(np.float32)


def _middling() -> Data:
    return datasets.classification(200_000, 50, classes=10)


WORKLOADS = [
    Workload(
        "30 iterations, 600k x 12 float32, k=48", _narrow, _iterations(48, 30, True), INERTIA, 5
    ),
    Workload("30 iterations, 200k x 50 float64, k=64", _middling, _iterations(64, 30), INERTIA, 5),
    Workload(
        "30 iterations, 200k x 50 float32, k=64",
        lambda: _middling().astype(np.float32),
        _iterations(64, 30, True),
        INERTIA,
        5,
    ),
    Workload(
        "30 iterations, Fashion-MNIST, k=100",
        datasets.fashion_mnist,
        _iterations(100, 30, True),
        INERTIA,
        3,
    ),
    Workload(
        "default fit, 600k x 12 float32, k=48",
        _narrow,
        _fits(48, False, random_state=0),
        INERTIA,
        5,
    ),
    Workload(
        "default fit, Diamonds, k=20",
        lambda: datasets.diamonds().standardised(),
        _fits(20, random_state=0),
        INERTIA,
        5,
    ),
    Workload(
        "default fit, Fashion-MNIST, k=100",
        datasets.fashion_mnist,
        _fits(100, random_state=0),
        INERTIA,
        3,
    ),
    Workload(
        "default fit, 20 Newsgroups TF-IDF, k=20",
        datasets.newsgroups,
        drop_ins(fit, KMEANS, "sklearn", n_clusters=20, random_state=0),
        INERTIA,
    ),
    Workload(
        "default fit, 500 x 10, k=8",
        lambda: datasets.classification(500, 10),
        _fits(8, random_state=0),
        INERTIA,
    ),
    Workload(
        "MiniBatchKMeans, 200k x 50, k=64",
        _middling,
        drop_ins(fit, "cluster.MiniBatchKMeans", "sklearn", n_clusters=64, random_state=0),
        INERTIA,
    ),
    *(
        Workload(
            f"{method}, {label} x 50, k=64",
            lambda: _middling().head(5000),
            drop_ins(
                predict,
                KMEANS,
                method=method,
                rows=rows,
                n_clusters=64,
                init=partial(_first_rows, 64),
            ),
            MEAN_OUTPUT,
        )
        for method, rows, label in (
            ("predict", None, "50k"),
            ("predict", 1, "1"),
            ("transform", None, "50k"),
        )
    ),
]
