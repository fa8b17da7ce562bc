"""One row of the benchmark table, and the usual ways to fill one in."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from benchmarks import workloads
from benchmarks.datasets import Data

# Given the data, does all that is not timed and returns the call that is.
Contender = Callable[[Data], Callable[[], Any]]


@dataclass(frozen=True)
class Quality:
    name: str
    measure: Callable[[Any, Data], float]  # of what the timed call returned


@dataclass(frozen=True)
class Workload:
    name: str
    data: Callable[[], Data]
    # By top-level package, with a variant after a space: "fastml", "sklearn elkan".
    contenders: dict[str, Contender]
    quality: Quality
    target: float | None = None  # over the fastest peer
    note: str = ""


def families() -> dict[str, ModuleType]:
    return {
        found.name: importlib.import_module(f"{workloads.__name__}.{found.name}")
        for found in pkgutil.iter_modules(workloads.__path__)
    }


def load(path: str) -> Any:
    module, name = path.rsplit(".", 1)
    return getattr(importlib.import_module(module), name)


def fit(path: str, **params: Any) -> Contender:
    """Time `fit`. A callable parameter is first called with the data."""

    def prepare(data: Data) -> Callable[[], Any]:
        cls, given = load(path), {k: v(data) if callable(v) else v for k, v in params.items()}
        return lambda: cls(**given).fit(data.X, data.y)

    return prepare


def predict(
    path: str, method: str = "predict", rows: int | None = None, **params: Any
) -> Contender:
    """Time a method of a fitted model on the held-out rows, or on the first few of them."""

    def prepare(data: Data) -> Callable[[], Any]:
        call, X = getattr(fit(path, **params)(data)(), method), data.X_test[:rows]
        return lambda: call(X)

    return prepare


def drop_ins(
    timed: Callable[..., Contender], path: str, peers: str = "sklearn sklearnex", **params: Any
) -> dict[str, Contender]:
    """fastml and the peers that have the same class, such as "cluster.KMeans"."""
    return {name: timed(f"{name}.{path}", **params) for name in ("fastml", *peers.split())}


def _accuracy(predicted: Any, data: Data) -> float:
    return float(np.mean(np.ravel(predicted) == data.y_test[: len(predicted)]))


def _rmse(predicted: Any, data: Data) -> float:
    return float(np.sqrt(np.mean((np.ravel(predicted) - data.y_test[: len(predicted)]) ** 2)))


ACCURACY = Quality("accuracy", lambda model, data: _accuracy(model.predict(data.X_test), data))
RMSE = Quality("RMSE", lambda model, data: _rmse(model.predict(data.X_test), data))
PREDICTED_ACCURACY = Quality("accuracy", _accuracy)
PREDICTED_RMSE = Quality("RMSE", _rmse)
