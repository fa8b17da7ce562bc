from functools import partial
from typing import Any

import numpy as np

from benchmarks import datasets
from benchmarks.datasets import Data
from benchmarks.workload import (
    PREDICTED_RMSE,
    RMSE,
    Contender,
    Quality,
    Workload,
    drop_ins,
    fit,
    predict,
)

TITLE = "Lasso and elastic net"
LASSO = "linear_model.Lasso"


@datasets.cached
def _correlated(rows: int, features: int, correlation: float, used: int) -> Data:
    """Each column is a noisy copy of the last; y depends on a few, with a third as much noise."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(features, rows + 500))
    for j in range(1, features):
        X[j] = correlation * X[j - 1] + (1 - correlation**2) ** 0.5 * X[j]
    y = rng.normal(size=used) @ X[rng.choice(features, used, replace=False)]
    return datasets.split(X.T.copy(), y + rng.normal(0, y.std() / 3, len(y)), 500)


def _text() -> Data:
    data = datasets.newsgroups()
    return data._replace(y=(data.y < 10) * 1.0, y_test=(data.y_test < 10) * 1.0)


def _alpha(share: float, data: Data) -> float:
    """This share of the least alpha that selects nothing."""
    return share * float(np.abs(data.X.T @ (data.y - data.y.mean())).max()) / len(data.y)


def _objective(model: Any, data: Data) -> float:
    coef, ratio = np.ravel(model.coef_).astype(float), getattr(model, "l1_ratio", 1)
    loss = np.mean((data.y - data.X @ coef - model.intercept_) ** 2) / 2
    return loss + model.alpha * (ratio * np.abs(coef).sum() + (1 - ratio) * (coef @ coef) / 2)


OBJECTIVE = Quality("objective", _objective)


def _fits(share: float, name: str = "Lasso", gram: bool = False) -> dict[str, Contender]:
    path, alpha = f"linear_model.{name}", partial(_alpha, share)
    contenders = drop_ins(fit, path, "sklearn", alpha=alpha, max_iter=10_000)
    contenders["daal4py"] = fit(f"daal4py.sklearn.{path}", alpha=alpha, max_iter=10_000)
    if gram:
        contenders["sklearn gram"] = fit(f"sklearn.{path}", alpha=alpha, precompute=True)
    return contenders | {"skglm": fit(f"skglm.{name}", alpha=alpha)}


def _searches() -> dict[str, Contender]:
    return drop_ins(fit, "linear_model.LassoCV", "sklearn", n_jobs=-1)


_WIDE = partial(_correlated, 1000, 10_000, 0.8, 100)

WORKLOADS = [
    Workload("Lasso, 1k x 10k correlated, alpha max/20", _WIDE, _fits(0.05), OBJECTIVE, 5),
    Workload(
        "Lasso, 1k x 10k correlated, alpha max/100",
        _WIDE,
        _fits(0.01),
        OBJECTIVE,
        5,
    ),
    Workload(
        "ElasticNet, 400 x 30k correlated float32, alpha max/10",
        lambda: _correlated(400, 30_000, 0.95, 40).astype(np.float32),
        _fits(0.1, "ElasticNet"),
        OBJECTIVE,
        5,
    ),
    Workload(
        "Lasso, 200k x 100 correlated, alpha max/100",
        partial(_correlated, 200_000, 100, 0.8, 30),
        _fits(0.01, gram=True),
        OBJECTIVE,
    ),
    Workload("Lasso, 20 Newsgroups TF-IDF, alpha max/100", _text, _fits(0.01), OBJECTIVE),
    Workload("Lasso, 500 x 20", partial(_correlated, 500, 20, 0.8, 5), _fits(0.01), OBJECTIVE),
    Workload(
        "LassoCV, 200 x 2k correlated", partial(_correlated, 200, 2000, 0.8, 20), _searches(), RMSE
    ),
    Workload(
        "LassoCV, 50k x 100 correlated",
        partial(_correlated, 50_000, 100, 0.8, 30),
        _searches(),
        RMSE,
    ),
    Workload("LassoCV, 500 x 20", partial(_correlated, 500, 20, 0.8, 5), _searches(), RMSE),
    *(
        Workload(
            f"predict, {label} x 50",
            lambda: datasets.regression(200_000, 50).head(5000),
            drop_ins(predict, LASSO, "sklearn", rows=rows, alpha=0.01),
            PREDICTED_RMSE,
        )
        for rows, label in ((None, "50k"), (1, "1"))
    ),
]
