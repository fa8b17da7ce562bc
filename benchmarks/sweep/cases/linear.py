from benchmarks.sweep.case import Case

BOTH = "sklearn sklearnex"
_SPARSITY = {"alpha": 0.01}

CASES = [
    Case(
        "linear_model.LinearRegression", "values", 30_000, peers=BOTH,
        options=({"fit_intercept": False}, {"positive": True}),
    ),
    Case(
        "linear_model.Ridge", "values", 30_000, peers=BOTH,
        options=({"alpha": 1e3, "fit_intercept": False}, {"positive": True}),
    ),
    Case(
        "linear_model.RidgeCV", "values", 10_000,
        options=({"cv": 4}, {"scoring": "neg_mean_absolute_error"}),
    ),
    Case("linear_model.BayesianRidge", "values", 20_000, options=({"compute_score": True},)),
    Case(
        "linear_model.Lasso", "values", 20_000, params=_SPARSITY,
        others={"daal4py": ("daal4py.sklearn.linear_model.Lasso", _SPARSITY)},
        options=({"positive": True}, {"precompute": True}, {"selection": "random"}),
    ),
    Case(
        "linear_model.ElasticNet", "values", 20_000, params=_SPARSITY,
        others={"daal4py": ("daal4py.sklearn.linear_model.ElasticNet", _SPARSITY)},
        options=({"l1_ratio": 0.1, "fit_intercept": False},),
    ),
    Case("linear_model.LassoCV", "values", 3000, options=({"cv": 3, "positive": True},)),
    Case(
        "linear_model.lasso_path", "values", 5000, arguments=lambda data: data[:2], sparse=True,
        options=({"alphas": 20, "eps": 0.01},),
    ),
    Case(
        "linear_model.LogisticRegression", "classes", 20_000, peers=BOTH,
        options=(
            {"C": 0.01, "class_weight": "balanced"},
            {"l1_ratio": 1, "solver": "liblinear"},
            {"l1_ratio": 0.5, "solver": "saga"},
            {"solver": "newton-cholesky"},
        ),
    ),
    Case(
        "linear_model.SGDClassifier", "classes", 5000,
        options=(
            {"loss": "log_loss", "penalty": "elasticnet"},
            {"loss": "modified_huber", "average": True},
            {"early_stopping": True},
        ),
    ),
    Case(
        "linear_model.SGDRegressor", "values", 10_000,
        options=({"loss": "huber", "penalty": "l1"}, {"learning_rate": "adaptive"}),
    ),
    Case(
        "svm.LinearSVC", "classes", 10_000,
        options=({"loss": "hinge", "C": 0.1}, {"penalty": "l1"}, {"class_weight": "balanced"}),
    ),
    Case(
        "svm.LinearSVR", "values", 2000,
        options=({"epsilon": 0.3, "C": 0.1}, {"loss": "squared_epsilon_insensitive"}),
    ),
]  # fmt: skip
