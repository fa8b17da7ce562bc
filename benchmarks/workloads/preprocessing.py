from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from benchmarks import datasets
from benchmarks.datasets import Data
from benchmarks.workload import Contender, Quality, Workload, drop_ins, load, predict

TITLE = "Preprocessing"
_tall, _small = partial(datasets.regression, 400_000, 90), partial(datasets.regression, 500, 10)


def _mean_size(output: Any, _: Data) -> float:
    return float(np.abs(output.data if sp.issparse(output) else output).mean(dtype=float))


MEAN_SIZE = Quality("mean size", _mean_size)


def _fit_transform(path: str, **params: Any) -> Contender:
    return lambda data: partial(load(path)(**params).fit_transform, data.X)


def _row(
    name: str, label: str, data: Callable[[], Data], target: float | None = 2, **params: Any
) -> Workload:
    contenders = drop_ins(_fit_transform, f"preprocessing.{name}", "sklearn", **params)
    return Workload(f"{name}, {label}", data, contenders, MEAN_SIZE, target)


WORKLOADS = [
    _row("StandardScaler", "400k x 90", _tall),
    _row("StandardScaler", "400k x 90 column-major", lambda: Data(np.asfortranarray(_tall().X))),
    _row("StandardScaler", "Fashion-MNIST", datasets.fashion_mnist),
    _row("StandardScaler", "20 Newsgroups TF-IDF", datasets.newsgroups, with_mean=False),
    _row("StandardScaler", "500 x 10", _small, None),
    _row("Normalizer", "400k x 90", _tall),
    _row("Normalizer", "400k x 90 column-major", lambda: Data(np.asfortranarray(_tall().X))),
    _row("Normalizer", "20 Newsgroups TF-IDF", datasets.newsgroups),
    _row("PolynomialFeatures", "degree 3, Diamonds", datasets.diamonds, degree=3),
    _row("PolynomialFeatures", "degree 2, 20k x 40", partial(datasets.regression, 20_000, 40)),
    _row(
        "PolynomialFeatures",
        "degree 2, sparse Adult",
        lambda: Data(sp.csr_array(datasets.adult().X)),
    ),
    *(
        Workload(
            f"{name}, transform 1 x 10",
            _small,
            drop_ins(predict, f"preprocessing.{name}", "sklearn", method="transform", rows=1),
            MEAN_SIZE,
        )
        for name in ("StandardScaler", "Normalizer", "PolynomialFeatures")
    ),
]
