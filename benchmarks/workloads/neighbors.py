from collections.abc import Callable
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
    load,
    predict,
)

TITLE = "Neighbours and density"
NEAREST, CLASSIFIER = "neighbors.NearestNeighbors", "neighbors.KNeighborsClassifier"
K = 5


def _fit_and(path: str, method: str, rows: int | None = None, **params: Any) -> Contender:
    """Time `fit` and one call together, since fastml builds its index on the first call."""

    def prepare(data: Data) -> Callable[[], Any]:
        cls, queries = load(path), data.X_test[:rows]
        return lambda: getattr(cls(**params).fit(data.X, data.y), method)(queries)

    return prepare


def _faiss(data: Data) -> Callable[[], Any]:
    import faiss

    return lambda: faiss.knn(data.X_test, data.X, K)


def _pykdtree(data: Data) -> Callable[[], Any]:
    from pykdtree.kdtree import KDTree

    return lambda: KDTree(data.X).query(data.X_test, K)


def _mean_distance(found: Any, data: Data) -> float:
    """Worked out here from the indices, so that a wrong neighbour shows."""
    gaps = data.X[found[1][:2000]].astype(float) - data.X_test[:2000, None]
    return float(np.linalg.norm(gaps, axis=2).mean())


MEAN_DISTANCE = Quality("mean distance", _mean_distance)
MEAN_COUNT = Quality("mean count", lambda found, _: float(np.mean(list(map(len, found[1])))))
LOG_DENSITY = Quality("median log density", lambda logs, _: float(np.median(logs)))
MEAN_WEIGHT = Quality("mean weight", lambda matrix, _: float(matrix.data.mean()))


def _searches(**others: Contender) -> dict[str, Contender]:
    return drop_ins(_fit_and, NEAREST, method="kneighbors", n_jobs=-1) | others


def _votes(peers: str = "sklearn sklearnex", **params: Any) -> dict[str, Contender]:
    return drop_ins(_fit_and, CLASSIFIER, peers, method="predict", n_jobs=-1, **params)


def _densities(rows: int, **params: Any) -> dict[str, Contender]:
    path, options = "neighbors.KernelDensity", {"method": "score_samples", "rows": rows, **params}
    tuned = _fit_and(f"sklearn.{path}", breadth_first=False, leaf_size=100, **options)
    return drop_ins(_fit_and, path, "sklearn", **options) | {"sklearn depth-first": tuned}


def _tfidf(path: str) -> Contender:
    return lambda data: lambda: load(path)().fit_transform(data.X)


def _narrow() -> Data:
    return datasets.classification(500_000, 4)


def _middling() -> Data:
    data = datasets.classification(100_000, 36)
    return data._replace(X_test=data.X_test[:10_000])


WORKLOADS = [
    Workload(
        "fit and 10k queries, 100k x 36 float32",
        lambda: _middling().astype(np.float32),
        _searches(faiss=_faiss),
        MEAN_DISTANCE,
        3,
    ),
    Workload("fit and 10k queries, 100k x 36 float64", _middling, _searches(), MEAN_DISTANCE, 3),
    Workload(
        "fit and 10k queries, Fashion-MNIST",
        datasets.fashion_mnist,
        _searches(faiss=_faiss),
        MEAN_DISTANCE,
        3,
    ),
    Workload(
        "fit and 100k queries, 500k x 4", _narrow, _searches(pykdtree=_pykdtree), MEAN_DISTANCE, 2
    ),
    Workload(
        "fit and 20k radius queries, 500k x 4",
        _narrow,
        drop_ins(
            _fit_and,
            NEAREST,
            "sklearn",
            method="radius_neighbors",
            rows=20_000,
            radius=0.2,
            n_jobs=-1,
        ),
        MEAN_COUNT,
    ),
    Workload(
        "fit and predict, Adult",
        lambda: datasets.adult().standardised(),
        _votes(),
        PREDICTED_ACCURACY,
    ),
    Workload("fit and predict, Shuttle", datasets.shuttle, _votes(), PREDICTED_ACCURACY),
    Workload(
        "fit and predict, Manhattan, 20k x 50",
        lambda: datasets.classification(20_000, 50),
        _votes(p=1, rows=2000),
        PREDICTED_ACCURACY,
    ),
    Workload(
        "fit and predict, cosine, 20 Newsgroups",
        datasets.newsgroups,
        _votes("sklearn", metric="cosine", rows=3000),
        PREDICTED_ACCURACY,
    ),
    Workload(
        "fit and predict, 500 x 10",
        lambda: datasets.classification(500, 10),
        drop_ins(_fit_and, CLASSIFIER, method="predict", rows=500),
        PREDICTED_ACCURACY,
    ),
    *(
        Workload(
            f"predict one row, 20k x {features}",
            lambda features=features: datasets.classification(20_000, features),
            drop_ins(predict, CLASSIFIER, rows=1),
            PREDICTED_ACCURACY,
        )
        for features in (4, 50)
    ),
    *(
        Workload(
            f"density, {label}, 20k x {features}, 1k queries",
            lambda features=features: datasets.blobs(20_000, features, 10, 1.0),
            _densities(1000, **params),
            LOG_DENSITY,
            10,
        )
        for label, features, params in (
            ("Gaussian", 2, {"bandwidth": 0.3}),
            ("Gaussian", 16, {"bandwidth": 3.0}),
            ("Epanechnikov", 2, {"kernel": "epanechnikov"}),
        )
    ),
    Workload(
        "TF-IDF, 20 Newsgroups",
        lambda: datasets.newsgroups(counts=True),
        drop_ins(_tfidf, "feature_extraction.text.TfidfTransformer", "sklearn"),
        MEAN_WEIGHT,
    ),
]
