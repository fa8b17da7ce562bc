from benchmarks.sweep.case import Case

UNLABELLED = ("13 classes",)
_CHAIN = {"n_components": 5, "implementation": "scaling", "tol": -1e300}

CASES = [
    Case("naive_bayes.GaussianNB", "classes", 20_000),
    Case("naive_bayes.MultinomialNB", "counts", 15_000, 45, options=({"fit_prior": False},)),
    Case("naive_bayes.ComplementNB", "counts", 15_000, 45, options=({"norm": True},)),
    Case("naive_bayes.BernoulliNB", "counts", 15_000, 45, options=({"binarize": 1.5},)),
    Case("naive_bayes.CategoricalNB", "counts", 15_000, 11, params={"min_categories": 70}),
    Case(
        "mixture.GaussianMixture", "values", 3000, 11, params={"n_components": 5},
        options=(
            {"covariance_type": "diag"}, {"covariance_type": "tied"},
            {"covariance_type": "spherical", "init_params": "random_from_data"},
        ),
    ),
    Case(
        "hmm.GaussianHMM", "sequence", 5000, 5, params=_CHAIN, peers="hmmlearn",
        options=(
            {"covariance_type": "full"}, {"covariance_type": "tied"},
            {"n_components": 14, "algorithm": "map"},
        ),
    ),
    Case(
        "hmm.CategoricalHMM", "symbols", 20_000, params=_CHAIN, peers="hmmlearn",
        options=({"n_components": 2},), without=("float32", "Fortran", "wide"),
    ),
    Case(
        "decomposition.LatentDirichletAllocation", "counts", 200, 45, params={"max_iter": 4},
        options=({"learning_method": "online", "n_components": 23},), without=UNLABELLED,
    ),
    Case(
        "decomposition.PCA", "values", 20_000, 45, params={"n_components": 7},
        peers="sklearn sklearnex",
        options=({"n_components": None, "whiten": True}, {"n_components": 0.9}),
    ),
    Case(
        "discriminant_analysis.LinearDiscriminantAnalysis", "classes", 15_000,
        options=({"solver": "lsqr", "shrinkage": "auto"}, {"solver": "eigen"}),
    ),
    Case(
        "discriminant_analysis.QuadraticDiscriminantAnalysis", "classes", 15_000,
        options=({"reg_param": 0.2},), without=("wide",),
    ),
    Case("preprocessing.StandardScaler", "values", 30_000, params={"with_mean": False},
         options=({"with_mean": True},)),
    Case("preprocessing.Normalizer", "values", 30_000, options=({"norm": "l1"}, {"norm": "max"})),
    Case(
        "preprocessing.PolynomialFeatures", "values", 10_000, 11,
        options=({"degree": 3, "interaction_only": True}, {"order": "F"}), without=("wide",),
    ),
    Case(
        "feature_extraction.text.TfidfTransformer", "counts", 10_000, 45, without=UNLABELLED,
        options=({"sublinear_tf": True, "norm": "l1"},),
    ),
]  # fmt: skip
