from typing import Any

import numpy as np

from benchmarks.datasets import Data
from benchmarks.sweep.case import Case

BOTH = "sklearn sklearnex"


def _pairs(data: Data) -> tuple[Any, ...]:
    return data.X, data.X_test[:700]


def _pairwise(name: str, *options: dict[str, object], peers: str = "sklearn") -> Case:
    return Case(
        f"metrics.pairwise.{name}", "values", 1500, arguments=_pairs, sparse=True, options=options,
        peers=peers,
    )  # fmt: skip


def _neighbours(name: str, task: str, *options: dict[str, object], features: int = 27) -> Case:
    return Case(
        f"neighbors.{name}", task, 2000, features, options=options, peers=BOTH, parallel=True,
        indexes=True,
    )  # fmt: skip


CASES = [
    Case(
        "cluster.KMeans", "values", 15_000, params={"n_clusters": 11}, peers=BOTH,
        options=({"n_clusters": 90}, {"init": "random", "n_init": 3}, {"algorithm": "elkan"}),
    ),
    Case(
        "cluster.MiniBatchKMeans", "values", 15_000, params={"n_clusters": 11},
        options=({"n_clusters": 90, "batch_size": 256},),
    ),
    Case(
        "cluster.kmeans_plusplus", "values", 15_000, arguments=lambda data: (data.X, 17),
        sparse=True,
    ),
    _neighbours(
        "KNeighborsClassifier", "classes", {"n_neighbors": 40, "weights": "distance"}, {"p": 1},
        {"metric": "cosine"},
    ),
    _neighbours("KNeighborsRegressor", "values", {"p": 3}, {"weights": "distance"}, features=6),
    _neighbours(
        "NearestNeighbors", "values", {"n_neighbors": 1}, {"metric": "chebyshev"}, features=13
    ),
    Case(
        "neighbors.KernelDensity", "values", 600, 5, indexes=True,
        options=({"kernel": "epanechnikov", "bandwidth": 2}, {"rtol": 0.01}, {"metric": "l1"}),
    ),
    Case(
        "svm.SVC", "classes", 1000, peers=BOTH,
        options=({"kernel": "linear"}, {"kernel": "poly"}, {"kernel": "sigmoid"}, {"C": 50}),
    ),
    Case(
        "svm.SVR", "values", 800, peers=BOTH,
        options=({"kernel": "linear"}, {"C": 20, "epsilon": 0.5}),
    ),
    Case("svm.OneClassSVM", "values", 800, options=({"nu": 0.05}, {"kernel": "poly"})),
    _pairwise("cosine_distances"),
    _pairwise("cosine_similarity"),
    _pairwise("euclidean_distances", {"squared": True}),
    Case(
        "metrics.pairwise.haversine_distances", "values", 1500,
        arguments=lambda data: tuple(np.tanh(X[:, :2]) for X in _pairs(data)),
    ),
    _pairwise("linear_kernel"),
    Case(
        "metrics.pairwise.nan_euclidean_distances", "values", 1500,
        arguments=lambda data: tuple(np.where(abs(X) < 0.1, np.nan, X) for X in _pairs(data)),
    ),
    _pairwise("manhattan_distances"),
    _pairwise("pairwise_distances", {"metric": "chebyshev"}, {"metric": "correlation"}, peers=BOTH),
    _pairwise("polynomial_kernel", {"degree": 2}),
    _pairwise("rbf_kernel"),
    _pairwise("sigmoid_kernel"),
    Case("metrics.silhouette_samples", "classes", 1000, arguments=lambda data: data[:2]),
    Case(
        "metrics.silhouette_score", "classes", 1000, arguments=lambda data: data[:2], sparse=True,
        options=({"metric": "cosine"}, {"metric": "manhattan"}),
    ),
]  # fmt: skip
