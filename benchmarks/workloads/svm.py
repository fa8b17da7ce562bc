from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks import datasets
from benchmarks.datasets import Data
from benchmarks.workload import (
    ACCURACY,
    PREDICTED_ACCURACY,
    PREDICTED_RMSE,
    RMSE,
    Contender,
    Quality,
    Workload,
    load,
)

TITLE = "Kernel support vector machines"
BOTH, INTELEX = "sklearn sklearnex", "sklearnex"
NO_LIBSVM = "scikit-learn is left out: it is slower than intelex on smaller data of this kind."
INLIERS = Quality("inliers", lambda model, data: float(np.mean(model.predict(data.X_test) > 0)))

# Fits take most of this family's time, so a prediction row reuses the model of its fit row.
_fitted: dict[tuple[str, str], Any] = {}


def _fit(library: str, name: str, label: str, params: dict[str, Any]) -> Contender:
    def prepare(data: Data) -> Callable[[], Any]:
        cls = load(f"{library}.svm.{name}")

        def fit() -> Any:
            _fitted[library, label] = model = cls(**params).fit(data.X, data.y)
            return model

        return fit

    return prepare


def _predict(fit: Contender, key: tuple[str, str], rows: int | None) -> Contender:
    def prepare(data: Data) -> Callable[[], Any]:
        model, X = _fitted.get(key) or fit(data)(), data.X_test[:rows]
        return lambda: model.predict(X)

    return prepare


def _rows(
    name: str,
    label: str,
    data: Callable[[], Data],
    target: float | None,
    peers: str = INTELEX,
    predicted: tuple[int, ...] = (),
    **params: Any,
) -> list[Workload]:
    """A fit, and predictions of so many held-out rows."""
    label, note = f"{name}, {label}", NO_LIBSVM if peers == INTELEX else ""
    fits = {library: _fit(library, name, label, params) for library in ("fastml", *peers.split())}
    rows = [
        Workload(
            f"fit {label}",
            data,
            fits,
            {"SVC": ACCURACY, "SVR": RMSE}.get(name, INLIERS),
            target,
            note,
        )
    ]
    for count in predicted:
        calls = {library: _predict(fit, (library, label), count) for library, fit in fits.items()}
        quality = PREDICTED_RMSE if name == "SVR" else PREDICTED_ACCURACY
        rows.append(
            Workload(
                f"predict {count:,}, {label}", data, calls, quality, 5 if count > 1 else 3, note
            )
        )
    return rows


def _classes(*shape: int) -> Callable[[], Data]:
    return lambda: datasets.classification(*shape)


def _standardised(data: Callable[[], Data]) -> Callable[[], Data]:
    return lambda: data().standardised()


WORKLOADS = [
    *_rows("SVC", "500 x 10", _classes(500, 10), 1.5, BOTH),
    *_rows("SVC", "10k x 10", _classes(10_000, 10), 8, BOTH, (2500, 1)),
    *_rows("SVC", "30k x 36", _classes(30_000, 36), 8, INTELEX, (7500,)),
    *_rows("SVC", "20k x 50", _classes(20_000, 50), 8),
    *_rows("SVC", "100k x 20", _classes(100_000, 20), 8),
    *_rows("SVC", "26 classes, 20k x 16", _classes(20_000, 16, 26), 8, BOTH, (2000, 1)),
    *_rows("SVC", "Shuttle, 39k x 9", _standardised(datasets.shuttle), 8, BOTH),
    *_rows("SVC", "Adult, 36k x 104", _standardised(datasets.adult), None),
    *_rows("SVC", "C=100, 10k x 10", _classes(10_000, 10), 8, BOTH, C=100),
    *_rows("SVC", "polynomial, 10k x 10", _classes(10_000, 10), 8, BOTH, kernel="poly"),
    *_rows("SVC", "linear, 10k x 10", _classes(10_000, 10), 8, BOTH, kernel="linear"),
    *_rows("SVC", "probability, 10k x 10", _classes(10_000, 10), None, BOTH, probability=True),
    *_rows("SVC", "20 Newsgroups TF-IDF", datasets.newsgroups, 2, INTELEX, (2000,)),
    *_rows(
        "SVC",
        "Fashion-MNIST, C=10",
        _standardised(datasets.fashion_mnist),
        3,
        INTELEX,
        (10_000,),
        C=10,
    ),
    *_rows("SVR", "10k x 20", lambda: datasets.regression(10_000, 20), 8, BOTH, (2500, 1)),
    *_rows("SVR", "Diamonds, 43k x 9", _standardised(datasets.diamonds), 8, INTELEX, (10_000,)),
    *_rows("OneClassSVM", "20k x 20", _classes(20_000, 20), None, "sklearn", nu=0.1),
]
