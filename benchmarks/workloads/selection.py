from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.pipeline import make_pipeline

from benchmarks import datasets
from benchmarks.datasets import Data
from benchmarks.workload import Contender, Quality, Workload, load

TITLE = "Model selection"
BEST_SCORE = Quality("best score", lambda search, _: search.best_score_)

SVC, RIDGE, VOTES = "svm.SVC", "linear_model.Ridge", "neighbors.KNeighborsClassifier"
ALPHAS = {"alpha": np.geomspace(1e-2, 1e4, 12).tolist()}
KS = {"n_neighbors": [1, 3, 5, 9, 15, 25], "weights": ["uniform", "distance"]}


def _kernels(gamma: float) -> dict[str, list[float]]:
    return {"C": [0.1, 1, 10, 100], "gamma": [gamma / 3, gamma, gamma * 3]}


def _search(
    library: str, n_jobs: int | None, path: str, grid: dict[str, Any], scaled: bool, data: Data
) -> Callable[[], Any]:
    home = "fastml" if library == "fastml" else "sklearn"
    search, model = load(f"{home}.model_selection.GridSearchCV"), load(f"{library}.{path}")()
    if scaled:
        model = make_pipeline(load(f"{home}.preprocessing.StandardScaler")(), model)
        grid = {f"{model.steps[-1][0]}__{name}": values for name, values in grid.items()}
    if n_jobs:  # starts joblib's processes, and their imports
        search(model, grid, n_jobs=n_jobs, cv=2).fit(data.X[:200], data.y[:200])
    return lambda: search(model, grid, n_jobs=n_jobs).fit(data.X, data.y)


def _row(
    name: str, data: Callable[[], Data], path: str, grid: dict[str, Any], peers: str,
    target: float | None = 10, scaled: bool = False,
) -> Workload:  # fmt: skip
    """A peer with a plus runs a process on each core; the others, threads within each fit."""
    contenders: dict[str, Contender] = {
        peer.replace("+", " processes"): partial(
            _search, peer.rstrip("+"), -1 if "+" in peer else None, path, grid, scaled
        )
        for peer in ("fastml", *peers.split())
    }
    return Workload(name, data, contenders, BEST_SCORE, target)


def _classes(rows: int, features: int) -> Callable[[], Data]:
    return lambda: datasets.classification(rows, features).standardised()


def _targets(rows: int, features: int) -> Callable[[], Data]:
    return partial(datasets.regression, rows, features)


# On 4,000 rows, processes were each peer's faster way.
PROCESSES = "sklearn+ sklearnex+"
ALL = f"{PROCESSES} sklearnex"
FOREST = {"n_estimators": [10, 20, 40], "max_depth": [4, 8]}

WORKLOADS = [
    _row("SVC, 4,000 x 20", _classes(4000, 20), SVC, _kernels(0.05), ALL),
    _row("SVC, 10k x 10", _classes(10_000, 10), SVC, _kernels(0.1), PROCESSES),
    _row("Ridge, 4,000 x 20", _targets(4000, 20), RIDGE, ALPHAS, f"sklearn {ALL}"),
    _row("Ridge, 200k x 50", _targets(200_000, 50), RIDGE, ALPHAS, PROCESSES),
    _row("neighbours, 4,000 x 20", _classes(4000, 20), VOTES, KS, ALL),
    _row("neighbours, 20k x 30", _classes(20_000, 30), VOTES, KS, PROCESSES),
    _row("scaler and SVC, 500 x 10", _classes(500, 10), SVC, _kernels(0.1), PROCESSES, None, True),
    _row(
        "logistic regression, 10k x 50", _classes(10_000, 50), "linear_model.LogisticRegression",
        {"C": np.geomspace(1e-4, 100, 12).tolist()}, PROCESSES, None,
    ),
    _row(
        "lasso, Diamonds", lambda: datasets.diamonds().standardised(), "linear_model.Lasso",
        {"alpha": np.geomspace(1e-3, 1, 12).tolist()}, "sklearn+", None,
    ),
    _row(
        "forest, 4,000 x 20", _classes(4000, 20), "ensemble.RandomForestClassifier", FOREST,
        PROCESSES, None,
    ),
]  # fmt: skip
