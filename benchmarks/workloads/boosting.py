from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks import datasets
from benchmarks.datasets import Data
from benchmarks.workload import RMSE, Contender, Quality, Workload, fit, predict

TITLE = "Gradient boosting"


def _log_loss(probabilities: Any, data: Data) -> float:
    own = probabilities[np.arange(len(probabilities)), data.y_test[: len(probabilities)]]
    return float(-np.log(own.astype(float).clip(1e-15)).mean())


LOG_LOSS = Quality(
    "log loss", lambda model, data: _log_loss(model.predict_proba(data.X_test), data)
)
PREDICTED_LOG_LOSS = Quality("log loss", _log_loss)


def _contenders(timed: Callable[..., Contender], kind: str) -> dict[str, Contender]:
    """100 trees of 31 leaves on 255 bins, with no early stopping, in every library."""
    drop_in = {"early_stopping": False, "random_state": 0}
    leafwise = {
        "n_estimators": 100, "learning_rate": 0.1, "max_leaves": 31, "max_depth": 0, "max_bin": 255,
        "grow_policy": "lossguide", "tree_method": "hist",
    }  # fmt: skip
    lightgbm = f"lightgbm.LGBM{kind}"
    return {
        "fastml": timed(f"fastml.ensemble.HistGradientBoosting{kind}", **drop_in),
        "sklearn": timed(f"sklearn.ensemble.HistGradientBoosting{kind}", **drop_in),
        "lightgbm": timed(lightgbm, verbose=-1, n_jobs=-1, force_row_wise=True),
        "lightgbm by column": timed(lightgbm, verbose=-1, n_jobs=-1, force_col_wise=True),
        "xgboost": timed(f"xgboost.XGB{kind}", enable_categorical=True, **leafwise),
        "hessboost": timed(f"hessboost.sklearn.Hessboost{kind}", **leafwise),
    }


def _fit(name: str, data: Callable[[], Data], kind: str, target: float = 2) -> Workload:
    quality = LOG_LOSS if kind == "Classifier" else RMSE
    return Workload(f"fit, {name}", data, _contenders(fit, kind), quality, target)


def _predict(name: str, data: Callable[[], Data], rows: int | None, target: float) -> Workload:
    contenders = _contenders(partial(predict, method="predict_proba", rows=rows), "Classifier")
    del contenders["lightgbm by column"]
    return Workload(f"predict_proba, {name}", data, contenders, PREDICTED_LOG_LOSS, target)


def _few_to_learn_from() -> Data:
    return datasets.classification(400_000, 60).head(20_000)


WORKLOADS = [
    _fit("Diamonds 43k x 9", datasets.diamonds, "Regressor"),
    _fit("Shuttle 39k x 9", datasets.shuttle, "Classifier"),
    _fit("TV16 frame 36k x 19, categories and gaps", datasets.tv16, "Classifier"),
    _fit("Adult 36k x 104, one-hot", datasets.adult, "Classifier"),
    _fit("400k x 60", partial(datasets.classification, 400_000, 60), "Classifier"),
    _fit(
        "30k x 25 float32, 5 classes",
        lambda: datasets.classification(30_000, 25, 5).astype(np.float32),
        "Classifier",
    ),
    _fit("500 x 20", partial(datasets.classification, 500, 20), "Classifier", 1.5),
    _predict("100k x 60", _few_to_learn_from, None, 3),
    _predict("TV16 frame 9k x 19", datasets.tv16, None, 3),
    _predict("one row of 60", _few_to_learn_from, 1, 10),
]
