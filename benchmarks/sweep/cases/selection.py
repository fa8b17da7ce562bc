from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.datasets import Data
from benchmarks.sweep.case import Case, Own, Params

BOTH = "sklearn sklearnex"
LOGISTIC, RIDGE = Own("linear_model.LogisticRegression"), Own("linear_model.Ridge")
BAYES, TREE = Own("naive_bayes.GaussianNB"), Own("tree.DecisionTreeClassifier", {"max_depth": 6})


def _with(estimator: Own) -> Callable[[Data], tuple[Any, ...]]:
    return lambda data: (estimator, data.X, data.y)


def _validation(name: str, estimator: Own, task: str, params: Params, *options: Params) -> Case:
    return Case(
        f"model_selection.{name}", task, 3000, params=params, options=options, peers=BOTH,
        arguments=_with(estimator), sparse=estimator is not BAYES,
    )  # fmt: skip


def _wrapper(name: str, task: str = "classes", **params: Any) -> Case:
    return Case(f"decision.{name}", task, 10_000, params=params, peers="", without=("13 classes",))


CASES = [
    Case(
        "model_selection.GridSearchCV", "classes", 2000, peers=BOTH, parallel=True,
        params={"estimator": LOGISTIC, "param_grid": {"C": [0.01, 0.3, 10]}},
        options=({"scoring": "roc_auc", "return_train_score": True},),
    ),
    Case(
        "model_selection.RandomizedSearchCV", "classes", 1000, parallel=True,
        params={
            "estimator": TREE, "n_iter": 3, "cv": 3,
            "param_distributions": {"min_samples_leaf": list(range(1, 30))},
        },
    ),
    _validation("cross_val_score", LOGISTIC, "classes", {}, {"scoring": "f1_macro"}),
    _validation("cross_validate", RIDGE, "values", {}, {"scoring": ["r2", "neg_max_error"]}),
    _validation("cross_val_predict", BAYES, "classes", {}, {"method": "predict_proba"}),
    _validation("learning_curve", RIDGE, "values", {}),
    _validation(
        "validation_curve", RIDGE, "values", {"param_name": "alpha", "param_range": [0.1, 3, 90]}
    ),
    Case(
        "model_selection.bias_variance_decomposition", "values", 3000, params={"n_rounds": 10},
        arguments=lambda data: (RIDGE, *data), peers="",
    ),
    Case(
        "model_selection.choose_by_criterion", "values", 3000, 7, peers="",
        arguments=lambda data: (
            [Own("mixture.GaussianMixture", {"n_components": k}) for k in (2, 3)],
            data.X,
        ),
    ),
    Case(
        "feature_selection.SequentialFeatureSelector", "classes", 2000, 7,
        params={"estimator": BAYES, "n_features_to_select": 2, "cv": 3}, without=("CSR", "wide"),
        options=({"estimator": LOGISTIC, "n_features_to_select": 5, "direction": "backward"},),
    ),
    Case(
        "feature_selection.mutual_info_classif", "classes", 2000, 7, options=({"n_neighbors": 9},),
        arguments=lambda data: data[:2],
    ),
    Case(
        "semi_supervised.SelfTrainingClassifier", "partly labelled", 5000,
        params={"estimator": LOGISTIC}, options=({"criterion": "k_best", "estimator": BAYES},),
    ),
    _wrapper("MinimumLossClassifier", estimator=BAYES, loss=np.array([[0, 1], [5, 0]])),
    _wrapper("RejectOptionClassifier", estimator=BAYES, reject_label=-1),
    _wrapper("PriorCorrectedClassifier", estimator=BAYES, priors=[0.9, 0.1]),
    _wrapper(
        "CombinedClassifier", estimators=[("a", BAYES, slice(9)), ("b", LOGISTIC, slice(9, None))]
    ),
    _wrapper("MinkowskiRegressor", estimator=BAYES, q=1.5),
    _wrapper("NoveltyDetector", "values", estimator=Own("mixture.GaussianMixture")),
]  # fmt: skip
