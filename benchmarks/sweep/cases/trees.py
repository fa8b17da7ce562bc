from benchmarks.sweep.case import Case, Own, Params

_FOREST = {"n_estimators": 16}
_BOOSTING = {"max_iter": 25, "early_stopping": False}
_LEAFWISE = {
    "n_estimators": 25, "learning_rate": 0.1, "max_leaves": 31, "max_depth": 0, "max_bin": 255,
    "grow_policy": "lossguide", "tree_method": "hist",
}  # fmt: skip
_TASKS = {"Classifier": "classes", "Regressor": "values"}


def _forest(name: str, kind: str, rows: int, *options: Params) -> Case:
    return Case(
        f"ensemble.{name}{kind}", _TASKS[kind], rows, params=_FOREST, options=options,
        peers="sklearn sklearnex", parallel=True,
    )  # fmt: skip


def _boosting(kind: str, *options: Params) -> Case:
    others = {
        "lightgbm": (f"lightgbm.LGBM{kind}", {"n_estimators": 25, "verbose": -1, "n_jobs": -1}),
        "xgboost": (f"xgboost.XGB{kind}", _LEAFWISE),
        "hessboost": (f"hessboost.sklearn.Hessboost{kind}", _LEAFWISE),
    }
    path = f"ensemble.HistGradientBoosting{kind}"
    return Case(path, _TASKS[kind], 8000, 17, _BOOSTING, options, others=others)


def _snapml(kind: str) -> dict[str, tuple[str, Params]]:
    return {"snapml": (f"snapml.DecisionTree{kind}", {"n_jobs": 2, "use_histograms": False})}


CASES = [
    Case(
        "tree.DecisionTreeClassifier", "classes", 3000, others=_snapml("Classifier"),
        options=(
            {"criterion": "entropy", "max_depth": 6}, {"max_leaf_nodes": 40}, {"ccp_alpha": 0.001},
        ),
    ),
    Case(
        "tree.DecisionTreeRegressor", "values", 3000, others=_snapml("Regressor"),
        options=({"min_samples_leaf": 15}, {"criterion": "absolute_error", "max_depth": 4}),
    ),
    Case("tree.ExtraTreeClassifier", "classes", 10_000),
    Case("tree.ExtraTreeRegressor", "values", 3000),
    _forest(
        "RandomForest", "Classifier", 3000, {"oob_score": True, "max_samples": 0.5},
        {"class_weight": "balanced", "max_depth": 7},
    ),
    _forest("RandomForest", "Regressor", 1000, {"max_features": 0.3, "min_samples_leaf": 5}),
    _forest("ExtraTrees", "Classifier", 3000, {"criterion": "entropy", "bootstrap": True}),
    _forest("ExtraTrees", "Regressor", 1000, {"max_depth": 8}),
    Case(
        "ensemble.AdaBoostClassifier", "classes", 1500, params=_FOREST,
        options=(
            {"estimator": Own("tree.DecisionTreeClassifier", {"max_depth": 3})},
            {"estimator": Own("naive_bayes.GaussianNB")},
        ),
    ),
    Case("ensemble.AdaBoostRegressor", "values", 1000, params=_FOREST,
         options=({"loss": "square"},)),
    _boosting("Classifier", {"early_stopping": True, "max_features": 0.5}, {"max_depth": 3}),
    _boosting("Regressor", {"loss": "absolute_error"}, {"max_leaf_nodes": 150, "max_bins": 40}),
]  # fmt: skip
