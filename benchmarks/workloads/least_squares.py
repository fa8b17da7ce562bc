from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import datasets
from benchmarks.datasets import Data
from benchmarks.workload import PREDICTED_RMSE, RMSE, Quality, Workload, drop_ins, fit, predict

TITLE = "Least squares and ridge"
OLS, RIDGE = "linear_model.LinearRegression", "linear_model.Ridge"
ALPHAS = np.logspace(-2, 4, 20)
_tall, _small = partial(datasets.regression, 400_000, 90), partial(datasets.regression, 500, 10)
_middling = partial(datasets.regression, 100_000, 40)


def _objective(model: Any, data: Data) -> float:
    errors = data.X @ model.coef_ + model.intercept_ - data.y
    return float(errors @ errors + model.alpha * model.coef_ @ model.coef_)


def _frame() -> Data:
    data, names = _tall(), [f"x{column}" for column in range(90)]
    X, X_test = (pd.DataFrame(np.asfortranarray(part), columns=names) for part in data[::2])
    return data._replace(X=X, X_test=X_test)


def _as_numbers(data: Data) -> Data:
    return data._replace(y=data.y.astype(float))


WORKLOADS = [
    Workload("LinearRegression, 400k x 90", _tall, drop_ins(fit, OLS), RMSE, 2),
    Workload("Ridge, 400k x 90", _tall, drop_ins(fit, RIDGE), RMSE, 2),
    Workload(
        "Ridge, 400k x 90 float32",
        lambda: _tall().astype(np.float32),
        drop_ins(fit, RIDGE),
        RMSE,
        2,
    ),
    Workload("Ridge, 400k x 90 frame", _frame, drop_ins(fit, RIDGE), RMSE, 2),
    Workload(
        "LinearRegression, Adult (collinear)",
        lambda: _as_numbers(datasets.adult()),
        drop_ins(fit, OLS),
        RMSE,
    ),
    Workload("LinearRegression, Diamonds", datasets.diamonds, drop_ins(fit, OLS), RMSE),
    Workload(
        "Ridge, 600 x 8000",
        partial(datasets.regression, 600, 8000),
        drop_ins(fit, RIDGE, "sklearn"),
        RMSE,
        note="intelex is left out: on wide data it is far slower than scikit-learn.",
    ),
    Workload(
        "Ridge, 20 Newsgroups TF-IDF",
        lambda: _as_numbers(datasets.newsgroups()),
        drop_ins(fit, RIDGE, "sklearn"),
        Quality("objective", _objective),
    ),
    Workload(
        "RidgeCV, 20 penalties, 100k x 40",
        _middling,
        drop_ins(fit, "linear_model.RidgeCV", "sklearn", alphas=ALPHAS),
        RMSE,
    ),
    Workload(
        "BayesianRidge, 100k x 40",
        _middling,
        drop_ins(fit, "linear_model.BayesianRidge", "sklearn"),
        RMSE,
    ),
    Workload("LinearRegression, 500 x 10", _small, drop_ins(fit, OLS), RMSE),
    Workload("Ridge, 500 x 10", _small, drop_ins(fit, RIDGE), RMSE),
    Workload(
        "predict, 100k x 90", lambda: _tall().head(5000), drop_ins(predict, RIDGE), PREDICTED_RMSE
    ),
    Workload("predict, 1 x 10", _small, drop_ins(predict, RIDGE, rows=1), PREDICTED_RMSE),
]
