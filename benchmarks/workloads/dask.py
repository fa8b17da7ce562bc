import atexit
import os
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks.workload import Contender, Quality, Workload, load

TITLE = "Dask"
WIDTH, K = 20, 32
CENTRES = np.random.default_rng(0).uniform(-0.25, 0.25, (K, WIDTH))
COEF = np.random.default_rng(1).normal(size=WIDTH)
LOCAL = "numpy array, local fastml"
WORKERS = 2


class Table(NamedTuple):
    """Generated a block at a time, so that no process needs to hold it."""

    n_blocks: int
    block_rows: int
    worker_memory: str = "8GB"
    persisted: bool = True

    def block(self, index: int) -> np.ndarray:
        rng = np.random.default_rng(index)
        X = rng.random((self.block_rows, WIDTH))
        for part in np.array_split(X, len(X) // 4096):
            part += CENTRES[rng.integers(K, size=len(part))] - 0.5
        return X


def _targets(X: np.ndarray) -> np.ndarray:
    return X @ COEF + np.random.default_rng(int(abs(X[0, 0]) * 1e9)).logistic(size=len(X))


def _labels(X: np.ndarray) -> np.ndarray:
    return (_targets(X) > 0).astype(np.int64)


_clients: dict[str, Any] = {}


def _client(memory: str) -> Any:
    from distributed import Client

    if memory not in _clients:
        while _clients:
            _clients.popitem()[1].close()
        _clients[memory] = Client(
            n_workers=WORKERS, threads_per_worker=max((os.cpu_count() or 1) // WORKERS, 1),
            memory_limit=memory, host="127.0.0.1", dashboard_address=None, silence_logs=40,
        )  # fmt: skip
        atexit.register(_clients[memory].close)
    return _clients[memory]


@lru_cache(1)
def _on_cluster(table: Table) -> Any:
    import dask.array as da

    _client(table.worker_memory)
    X = da.map_blocks(
        lambda block_id: table.block(block_id[0]),
        chunks=((table.block_rows,) * table.n_blocks, (WIDTH,)), meta=np.empty((0, 0)),
    )  # fmt: skip
    return X.persist() if table.persisted else X


@lru_cache(1)
def _in_memory(table: Table) -> np.ndarray:
    return np.concatenate([table.block(index) for index in range(table.n_blocks)])


def _distributed(path: str, target: Callable[..., Any] | None = None, **params: Any) -> Contender:
    def prepare(table: Any) -> Callable[[], Any]:
        from distributed import wait

        X, y = _on_cluster(table), None
        if target:
            y = X.map_blocks(target, drop_axis=1, meta=target(np.ones((1, WIDTH)))[:0])
        if table.persisted:
            wait([X, y := y.persist()] if target else X)
        return lambda: load(path)(**params).fit(X, y)

    return prepare


def _local(path: str, target: Callable[..., Any] | None = None, **params: Any) -> Contender:
    def prepare(table: Any) -> Callable[[], Any]:
        X = _in_memory(table)
        y = target and np.concatenate([target(part) for part in np.split(X, table.n_blocks)])
        load(path)(**params).fit(X[:100_000], y if y is None else y[:100_000])  # loads the kernels
        return lambda: load(path)(**params).fit(X, y)

    return prepare


def _mean_loss(loss: Callable[[Any, np.ndarray], np.ndarray], model: Any, table: Any) -> float:
    """Over the first two million rows, which for the comparisons with dask-ml are all."""
    count = min(table.n_blocks, max(2_000_000 // table.block_rows, 1))
    return float(np.mean([loss(model, table.block(index)).mean() for index in range(count)]))


def _squared_distances(model: Any, X: np.ndarray) -> np.ndarray:
    centres = np.asarray(model.cluster_centers_)
    return ((centres**2).sum(1) - 2 * X @ centres.T).min(1) + np.einsum("ij,ij->i", X, X)


def _scores(model: Any, X: np.ndarray) -> np.ndarray:
    return X @ np.ravel(model.coef_) + model.intercept_


def _quality(name: str, loss: Callable[[Any, np.ndarray], np.ndarray]) -> Quality:
    return Quality(name, partial(_mean_loss, loss))


INERTIA = _quality("mean inertia", _squared_distances)
LOG_LOSS = _quality("log loss", lambda m, X: np.logaddexp(0, (1 - 2 * _labels(X)) * _scores(m, X)))
SQUARED_ERROR = _quality("squared error", lambda m, X: (_targets(X) - _scores(m, X)) ** 2)

KMEANS, LOGISTIC = "cluster.KMeans", "linear_model.LogisticRegression"
RIDGE = "linear_model.Ridge"
START = Table(1, 4096).block(99)[:K]
LLOYD: dict[str, Any] = {"n_clusters": K, "init": START, "n_init": 1, "max_iter": 10, "tol": 0}
MIDDLING, LARGE = Table(4, 500_000), Table(4, 4_000_000)
BEYOND = Table(120, 250_000, "600MB", persisted=False)


def _against_local(name: str, path: str, quality: Quality, **params: Any) -> Workload:
    contenders = {
        "fastml": _distributed(f"fastml.{path}", **params),
        LOCAL: _local(f"fastml.{path}", **params),
    }
    return Workload(
        f"against a local fit: {name}, 16M x 20 in 4 blocks", lambda: LARGE, contenders, quality,
        round(1 / 1.3, 2),
    )  # fmt: skip


def _beyond_memory(name: str, path: str, quality: Quality, **params: Any) -> Workload:
    return Workload(
        f"beyond memory: {name}, 4.8 GB on two workers of 600 MB", lambda: BEYOND,
        {"fastml": _distributed(f"fastml.{path}", **params)}, quality,
        note="The time includes generating every block at every pass.",
    )  # fmt: skip


WORKLOADS = [
    Workload(
        "against dask-ml: k-means, 10 iterations, k=32, 2M x 20 in 4 blocks",
        lambda: MIDDLING,
        {name: _distributed(f"{name}.{KMEANS}", **LLOYD) for name in ("fastml", "dask_ml")},
        INERTIA,
        3,
    ),
    Workload(
        "against dask-ml: logistic regression, 2M x 20 in 4 blocks",
        lambda: MIDDLING,
        {"fastml": _distributed(f"fastml.{LOGISTIC}", _labels)}
        | {
            f"dask_ml {solver}": _distributed(f"dask_ml.{LOGISTIC}", _labels, solver=solver)
            for solver in ("lbfgs", "newton")
        },
        LOG_LOSS,
        3,
        "All use two worker processes on loopback, with the data persisted. Peak memory is the "
        "client's.",
    ),
    _against_local("k-means, 10 iterations, k=32", KMEANS, INERTIA, **LLOYD),
    _against_local("logistic regression", LOGISTIC, LOG_LOSS, target=_labels),
    _against_local("ridge", RIDGE, SQUARED_ERROR, target=_targets),
    _beyond_memory("ridge", RIDGE, SQUARED_ERROR, target=_targets),
    _beyond_memory("k-means, 2 iterations, k=32", KMEANS, INERTIA, **LLOYD | {"max_iter": 2}),
]
