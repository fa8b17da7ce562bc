import os
from functools import partial
from typing import Any

import numpy as np

from benchmarks import datasets
from benchmarks.datasets import Data
from benchmarks.workload import ACCURACY, PREDICTED_ACCURACY, RMSE, Contender, Workload, fit

TITLE = "Trees and forests"
THREADS = os.cpu_count()
SLOW_HISTOGRAMS = "snapml's histograms are left out: with many classes they are its slower method."
SLOW_FORESTS = "Peers that are several times slower than intelex on 20k x 24 are left out."


class _Ydf:
    """A fully grown two-class forest behind scikit-learn's method names."""

    def __init__(self, trees: int, data: Data) -> None:
        import ydf

        ydf.verbose(0)
        self._model = ydf.RandomForestLearner(
            label="y", num_trees=trees, max_depth=-1, min_examples=1, winner_take_all=False,
            compute_oob_performances=False, num_threads=THREADS,
        ).train({"x": data.X, "y": data.y})  # fmt: skip

    def predict(self, X: Any) -> Any:
        return self._model.predict({"x": X}) > 0.5


def _trees(task: str, histograms: bool = True) -> dict[str, Contender]:
    name = f"DecisionTree{task}"
    snapml = partial(fit, f"snapml.{name}", random_state=0, n_jobs=THREADS)
    return {
        "fastml": fit(f"fastml.tree.{name}", random_state=0),
        "sklearn": fit(f"sklearn.tree.{name}", random_state=0),
        "snapml exact": snapml(use_histograms=False),
    } | ({"snapml histograms": snapml(use_histograms=True)} if histograms else {})


def _forests(name: str, trees: int, peers: str = "sklearnex") -> dict[str, Contender]:
    params = {"n_estimators": trees, "random_state": 0, "n_jobs": THREADS}
    contenders = {
        library: fit(f"{library}.ensemble.{name}", **params)
        for library in ("fastml", "sklearn", "sklearnex")
    } | {
        "snapml": fit(f"snapml.{name}", **params),
        "ydf": lambda data: partial(_Ydf, trees, data),
    }
    return {library: contenders[library] for library in ("fastml", *peers.split())}


_fitted: dict[Contender, Any] = {}


def _predictions(fits: dict[str, Contender], rows: int | None) -> dict[str, Contender]:
    def prepare(fitting: Contender, data: Data) -> Any:
        if fitting not in _fitted:
            _fitted[fitting] = fitting(data)()
        return partial(_fitted[fitting].predict, np.ascontiguousarray(data.X_test[:rows]))

    return {library: partial(prepare, fitting) for library, fitting in fits.items()}


# name, data, task, and whether it has more than two classes
TABLES = [
    ("100k x 36, 2 classes", partial(datasets.classification, 100_000, 36), "Classifier", False),
    ("60k x 36, 10 classes", partial(datasets.classification, 60_000, 36, 10), "Classifier", True),
    ("50k x 20, regression", partial(datasets.regression, 50_000, 20), "Regressor", False),
    ("Adult", datasets.adult, "Classifier", False),
    ("Fashion-MNIST 10k", lambda: datasets.fashion_mnist().head(10_000), "Classifier", True),
    ("Diamonds", datasets.diamonds, "Regressor", False),
]
QUALITY = {"Classifier": ACCURACY, "Regressor": RMSE}
FOREST = "RandomForestClassifier"
ALL_PEERS = _forests(FOREST, 100, "sklearn sklearnex snapml ydf")


def _middling() -> Data:
    return datasets.classification(100_000, 24).head(20_000).astype(np.float32)


def _small() -> Data:
    return datasets.classification(500, 10)


WORKLOADS = [
    *(
        Workload(
            f"tree, {name}", data, _trees(task, not many), QUALITY[task], 4, SLOW_HISTOGRAMS * many
        )
        for name, data, task, many in TABLES
    ),
    Workload("tree, 500 x 10", _small, _trees("Classifier"), ACCURACY),
    Workload("100 trees, 20k x 24 float32", _middling, ALL_PEERS, ACCURACY, 2.5),
    *(
        Workload(
            f"30 trees, {name}",
            data,
            _forests(f"RandomForest{task}", 30),
            QUALITY[task],
            2.5,
            SLOW_FORESTS,
        )
        for name, data, task, _ in TABLES
    ),
    Workload(
        "20 trees, 20 Newsgroups", datasets.newsgroups, _forests(FOREST, 20, "sklearn"), ACCURACY
    ),
    Workload(
        "100 trees, 500 x 10", _small, _forests(FOREST, 100, "sklearn sklearnex snapml"), ACCURACY
    ),
    Workload(
        "100 extra trees, 20k x 24 float32",
        _middling,
        _forests("ExtraTreesClassifier", 100, "sklearn sklearnex"),
        ACCURACY,
    ),
    *(
        Workload(
            f"predict, 100 trees, {label} x 24",
            _middling,
            _predictions(ALL_PEERS, rows),
            PREDICTED_ACCURACY,
            target,
        )
        for label, rows, target in (("25k", None, 3), ("1", 1, 10))
    ),
]
