"""The fitted attributes of each estimator in format 1, and how their shapes must agree.

Attributes that prediction needs are required; reports are optional, since a model that was set
up by hand lacks them. Attributes that are not listed are stored unchecked.
"""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from fastml._api import params
from fastml._api.distance_metrics import METRIC
from fastml._engines.forest import Bootstrap
from fastml._engines.moments import Moments
from fastml._engines.regression_statistics import Statistics
from fastml._engines.sgd_outputs import Iterate
from fastml._engines.svm_sources import KernelFunction
from fastml._engines.tree import CATEGORICAL, Tree
from fastml._files.expected import (
    ANYTHING,
    FLAG,
    NONE,
    TEXT,
    Axis,
    Expected,
    Fields,
    Known,
    allowed,
    below,
    choice,
    depending,
    each,
    finite,
    floats,
    holding,
    instance,
    integers,
    labels,
    optional,
    size,
    sparse,
)

COLUMNS = optional(n_features_in_=size("features"), feature_names_in_=labels("features"))
_FEATURES = {"n_features_in_": size("features")}
_CLASSES = {"classes_": labels("classes") | each(TEXT | finite(), "classes")}
_POSITIVE, _MODEL = allowed(params.POSITIVE), instance(BaseEstimator)
_RANDOM = instance(np.random.RandomState)


def _named(module: str, names: str, fields: Fields) -> dict[str, Fields]:
    return {f"{module}.{name}": fields for name in names.split()}


def _matrix(*axes: Axis) -> Expected:
    return finite(*axes) | sparse(*axes)


def _moments(*classes: Axis) -> Expected:
    columns = floats(*classes, "features")
    return holding(
        Moments,
        weight=finite(*classes, 1) | finite(*classes, "features"),
        origin=columns,
        offset=columns,
        squares=columns,
        scatter=NONE | floats(*classes, "features", "features"),
    )


def _iterate(outputs: Axis) -> Expected:
    matrix, vector = finite(outputs, "features"), finite(outputs)
    return NONE | holding(
        Iterate,
        coef=matrix,
        intercept=vector,
        **dict.fromkeys(("n_averaged", "mean_intercept", "l1_due"), NONE | vector),
        **dict.fromkeys(("mean_coef", "l1_paid"), NONE | matrix),
    )


_ONE_TARGET = Expected(lambda _, known: known.setdefault("targets", 1) == 1, "for one target")
_REGRESSOR = {
    "coef_": _matrix("targets", "features") | (finite("features") & _ONE_TARGET),
    "intercept_": finite() | finite("targets"),
}
_CLASSIFIER = _CLASSES | {
    "coef_": _matrix("scores", "features"),
    "intercept_": floats() | floats("scores"),
}
_STATISTICS = holding(
    Statistics,
    estimates=floats("targets", "terms"),
    unit_variances=floats("terms"),
    residual=floats("targets"),
    total=floats("targets"),
    root=floats(None, None),
)
_LINEAR = {
    **_named("linear_model", "Ridge RidgeCV Lasso LassoCV ElasticNet", _REGRESSOR),
    "linear_model.LinearRegression": _REGRESSOR | optional(_statistics=NONE | _STATISTICS),
    "linear_model.BayesianRidge": _REGRESSOR
    | {"sigma_": finite("features", "features"), "X_offset_": finite("features")}
    | {"alpha_": _POSITIVE},
    "linear_model.LogisticRegression": _CLASSIFIER,
    "linear_model.SGDClassifier": _CLASSIFIER | optional(t_=_POSITIVE, _iterate=_iterate("scores")),
    "linear_model.SGDRegressor": _REGRESSOR | optional(t_=_POSITIVE, _iterate=_iterate(1)),
    "svm.LinearSVC": _CLASSIFIER,
    "svm.LinearSVR": _REGRESSOR,
}


def _kernel_machine(classes: Axis, rivals: Axis, pairs: Axis) -> Fields:
    kernels = ("linear", "poly", "rbf", "sigmoid")
    vectors = dict.fromkeys(kernels, _matrix("vectors", "features"))
    divides = Expected(lambda counts, known: np.sum(counts) == known["vectors"], "that add up")
    return _FEATURES | {
        "_kernel": holding(KernelFunction, name=choice("kernel", *kernels, "precomputed")),
        "shape_fit_": holding(tuple) & Expected(_counts_rows, "of rows and features"),
        "support_": integers("vectors") & below("rows"),
        "support_vectors_": depending("kernel", vectors | {"precomputed": finite(0, 0)}),
        "n_support_": integers(classes) & Expected(lambda n, _: np.min(n) >= 0, "counts") & divides,
        "dual_coef_": _matrix(rivals, "vectors"),
        "intercept_": finite(pairs),
    }


def _counts_rows(shape: tuple[Any, ...], known: Known) -> bool:
    rows = "features" if known["kernel"] == "precomputed" else "rows"
    axes = (rows, "rows", "features")
    return len(shape) == 2 and all(
        size(axis).matches(n, known) for axis, n in zip(axes, (shape[0], *shape), strict=True)
    )


_SVM = {
    "svm.SVC": _CLASSES
    | _kernel_machine("classes", "rivals", "pairs")
    | dict.fromkeys(("probA_", "probB_"), finite(0) | finite("pairs")),
    "svm.SVR": _kernel_machine(1, 1, 1),
    "svm.OneClassSVM": _kernel_machine(1, 1, 1) | {"offset_": finite(1)},
}


def _notes_categorical(categories: list[Any], known: Known) -> bool:
    known["categorical"] = np.array([entry is not None for entry in categories])
    return True


def _notes_class_counts(classes: Any, known: Known) -> bool:
    counts = [len(own) for own in classes] if known.get("outputs", 1) > 1 else [len(classes)]
    return bool(known.setdefault("class_counts", counts) == counts)


def _tree(classifies: bool) -> Expected:
    def fits_model(tree: Tree, known: Known) -> Any:
        counts = known["class_counts"] if classifies else [1] * tree.n_outputs
        categorical = tree.feature[tree.flags & CATEGORICAL != 0]
        return (
            (tree.n_features, tree.n_outputs) == (known["features"], known.get("outputs", 1))
            and tree.n_classes.tolist() == counts
            and (not len(categorical) or np.take(known.get("categorical", 0), categorical).all())
        )

    return instance(Tree) & Expected(fits_model, "on the model's features, categories and classes")


_CATEGORIES = {
    "categories_": NONE
    | (each(NONE | labels(None), "features") & Expected(_notes_categorical, "by feature")),
    "is_categorical_": NONE | labels("features"),
}
_OUTPUTS = _FEATURES | _CATEGORIES | {"n_outputs_": size("outputs")}
_SEVERAL = Expected(lambda _, known: known.get("outputs", 1) > 1, "for several outputs")
_SINGLE = Expected(lambda _, known: known.get("outputs", 1) == 1, "for one output")
_TREE_CLASSES = {
    "classes_": ((labels("classes") & _SINGLE) | (each(labels(None), "outputs") & _SEVERAL))
    & Expected(_notes_class_counts, "as in the trees"),
    "n_classes_": (size("classes") & _SINGLE)
    | (
        integers("outputs")
        & _SEVERAL
        & Expected(lambda n, known: list(n) == known["class_counts"], "that count the classes")
    ),
}


def _tree_models(role: str, classes: Fields) -> dict[str, Fields]:
    tree = _tree(bool(classes))
    members = each(holding(BaseEstimator, tree_=tree), "members")
    forest = {"estimators_": members} | optional(
        _n_rows=size("rows"), _bootstrap=NONE | holding(Bootstrap, n_rows=size("rows"))
    )
    boosted = {
        "_on_trees": choice("_on_trees", True, False),
        "estimators_": depending("_on_trees", {True: members, False: each(_MODEL, "members")}),
        "estimator_weights_": finite("rounds")
        & Expected(lambda _, known: known["rounds"] >= known["members"], "one for each member"),
    }
    single, several = f"DecisionTree{role} ExtraTree{role}", f"RandomForest{role} ExtraTrees{role}"
    return {
        **_named("tree", single, _OUTPUTS | classes | {"tree_": tree}),
        **_named("ensemble", several, _OUTPUTS | classes | forest),
        f"ensemble.AdaBoost{role}": _FEATURES | optional(**_CATEGORIES) | classes | boosted,
    }


def _gradient_boosting(scores: Axis) -> Fields:
    whole = Expected(lambda trees, known: len(trees) % known.get("scores", 1) == 0, "in rounds")
    return (_FEATURES | _CATEGORIES) | {
        "n_trees_per_iteration_": size(scores),
        "baseline_": floats(scores),
        "trees_": each(_tree(classifies=False)) & whole,
        "n_iter_": size(),
        "_seed": allowed(params.integer(0, 2**32)),
    }


_TREES = {
    **_tree_models("Classifier", _TREE_CLASSES),
    **_tree_models("Regressor", {}),
    "ensemble.HistGradientBoostingClassifier": _CLASSES | _gradient_boosting("scores"),
    "ensemble.HistGradientBoostingRegressor": _gradient_boosting(1) | {"_log_link": FLAG},
}

_CENTRES = {"n_clusters": size("clusters"), "cluster_centers_": finite("clusters", "features")}
_CENTRES |= optional(labels_=integers("rows") & below("clusters"))
_UNSUPERVISED = {
    "cluster.KMeans": _CENTRES,
    "cluster.MiniBatchKMeans": _CENTRES
    | optional(_counts=finite("clusters"), _since_replacement=finite(), _random=_RANDOM)
    | optional(n_steps_=finite()),
    "decomposition.PCA": _FEATURES
    | {"mean_": finite("features"), "components_": finite("components", "features")}
    | {"explained_variance_": finite("components"), "noise_variance_": finite()}
    | optional(
        n_components_=size("components"),
        explained_variance_ratio_=finite("components"),
        singular_values_=finite("components"),
        _moments=_moments(),
    ),
    "decomposition.LatentDirichletAllocation": _FEATURES
    | {"components_": finite("topics", "features"), "doc_topic_prior_": finite()}
    | {"topic_word_prior_": finite(), "exp_dirichlet_component_": finite("topics", "features")}
    | optional(
        n_batch_iter_=finite(),
        random_state_=_RANDOM,
    ),
    "preprocessing.StandardScaler": dict.fromkeys(("mean_", "scale_"), NONE | floats("features"))
    | optional(var_=NONE | floats("features"), _moments=_moments()),
    "preprocessing.Normalizer": {},
    "preprocessing.PolynomialFeatures": _FEATURES | {"n_output_features_": integers()},
    "feature_extraction.TfidfTransformer": optional(idf_=floats("features")),
}

_ROWS = {"_fit_X": _matrix("rows", "features")}
_NEIGHBOURHOOD = {
    # Gaps are for "nan_euclidean"; under any other metric, the first query refuses them.
    "_fit_X": _ROWS["_fit_X"] | floats("rows", "features"),
    "n_samples_fit_": size("rows"),
    "effective_metric_": allowed(METRIC),
    "effective_metric_params_": instance(dict),
}


def _codes_each_output(codes: Any, known: Known) -> Any:
    return (
        np.min(codes) >= 0
        and (np.max(codes, axis=0) == np.subtract(known["class_counts"], 1)).all()
    )


_NEIGHBOURS = {
    "neighbors.NearestNeighbors": _NEIGHBOURHOOD,
    "neighbors.KNeighborsRegressor": _NEIGHBOURHOOD
    | {"_y": instance(np.ndarray) & (finite("rows") | finite("rows", "outputs"))},
    "neighbors.KNeighborsClassifier": _NEIGHBOURHOOD
    | {
        "outputs_2d_": choice("outputs_2d_", True, False),
        "classes_": depending(
            "outputs_2d_",
            {False: labels("classes"), True: each(labels(None), "outputs") & _SEVERAL},
        )
        & Expected(_notes_class_counts, "by output"),
        "_y": instance(np.ndarray)
        & depending("outputs_2d_", {False: integers("rows"), True: integers("rows", "outputs")})
        & Expected(_codes_each_output, "that are positions in classes_, up to the last"),
    },
    "neighbors.KernelDensity": {"_fit_X": finite("rows", "features"), "_weights": finite("rows")}
    | {"bandwidth_": _POSITIVE},
}

_COVARIANCE_TYPE = {
    "covariance_type": choice("covariance_type", "full", "tied", "diag", "spherical")
}
_SHARES = Expected(
    lambda table, _: np.min(table) >= 0 and np.abs(np.sum(table, -1, float) - 1).max() < 1e-4,
    "that are probabilities",
)
_SPREAD = depending(
    "covariance_type",
    {
        "full": finite("states", "features", "features"),
        "tied": finite("features", "features"),
        "diag": finite("states", "features"),
        "spherical": finite("states"),
    },
)
_CHAIN = {"n_components": size("states")}
_CHAIN |= optional(
    startprob_=finite("states") & _SHARES, transmat_=finite("states", "states") & _SHARES
)
_PRIORS = _CLASSES | {"class_log_prior_": floats("classes"), "class_count_": finite("classes")}
_BY_CLASS = ("classes", "features")
_GENERATIVE = {
    **_named(
        "naive_bayes",
        "MultinomialNB ComplementNB BernoulliNB",
        _PRIORS | {"feature_log_prob_": floats(*_BY_CLASS), "feature_count_": finite(*_BY_CLASS)},
    ),
    "naive_bayes.CategoricalNB": _PRIORS
    | {
        "n_categories_": integers("features")
        & Expected(
            lambda counts, known: known.setdefault("widths", list(counts)), "one for each feature"
        )
    }
    | dict.fromkeys(
        ("feature_log_prob_", "category_count_"),
        each(labels("classes", None) & floats("classes", None), "features")
        & Expected(
            lambda tables, known: [table.shape[1] for table in tables] == known["widths"],
            "as wide as n_categories_",
        ),
    ),
    "naive_bayes.GaussianNB": _CLASSES
    | {"theta_": finite(*_BY_CLASS), "var_": finite(*_BY_CLASS), "class_prior_": finite("classes")}
    | optional(class_count_=finite("classes"), epsilon_=finite(), _moments=_moments("classes")),
    "discriminant_analysis.LinearDiscriminantAnalysis": (_FEATURES | _CLASSIFIER)
    | {"xbar_": finite("features"), "scalings_": finite("features", "directions")}
    | {
        "_n_features_out": size()
        & Expected(lambda n, known: n <= known["directions"], "of at most directions"),
        "means_": finite(*_BY_CLASS),
        "priors_": finite("classes"),
    },
    "discriminant_analysis.QuadraticDiscriminantAnalysis": (_FEATURES | _CLASSES)
    | dict.fromkeys(("means_", "scalings_"), finite(*_BY_CLASS))
    | {"rotations_": finite(*_BY_CLASS, "features"), "priors_": finite("classes")},
    "mixture.GaussianMixture": _COVARIANCE_TYPE
    | {"weights_": finite("states") & _SHARES, "means_": finite("states", "features")}
    | {"precisions_cholesky_": _SPREAD}
    | optional(covariances_=_SPREAD, precisions_=_SPREAD, lower_bound_=floats()),
    "hmm.GaussianHMM": (_COVARIANCE_TYPE | _CHAIN)
    | optional(means_=finite("states", "features"), _covars_=_SPREAD),
    "hmm.CategoricalHMM": _CHAIN
    | {"n_features": NONE | size("symbols")}
    | optional(emissionprob_=finite("states", "symbols") & _SHARES),
}


def _notes_widths(members: list[Any], known: Known) -> bool:
    known["widths"] = [getattr(member, "n_features_in_", None) for member in members]
    return True


def _as_wide_as_members(columns: list[Any], known: Known) -> bool:
    return all(
        width in (None, own.size) for own, width in zip(columns, known["widths"], strict=True)
    )


_WRAPPED = _CLASSES | {"estimator_": holding(BaseEstimator, **COLUMNS, **_CLASSES)}
_DECISIONS = {
    "decision.MinimumLossClassifier": _WRAPPED | {"loss_": finite("classes", "classes")},
    "decision.RejectOptionClassifier": _WRAPPED | {"reject_label_": ANYTHING},
    "decision.PriorCorrectedClassifier": _WRAPPED
    | dict.fromkeys(("priors_", "training_priors_"), labels("classes") & finite("classes")),
    "decision.MinkowskiRegressor": {"values_": finite("classes")}
    | {"estimator_": _WRAPPED["estimator_"]},
    "decision.NoveltyDetector": {"estimator_": holding(BaseEstimator, **COLUMNS)}
    | {"offset_": floats()},
    "decision.CombinedClassifier": (_FEATURES | _CLASSES)
    | {
        "estimators": each(ANYTHING, "members"),
        "estimators_": each(holding(BaseEstimator, **_CLASSES), "members")
        & Expected(_notes_widths, "fitted"),
        "columns_": each(
            instance(np.ndarray) & (integers(None) | integers()) & below("features"), "members"
        )
        & Expected(_as_wide_as_members, "as many as each member takes"),
        "training_priors_": finite("members", "classes"),
        "priors_": labels("classes") & finite("classes"),
    },
}

_STEPS = each(
    each(ANYTHING, 2)
    & Expected(
        lambda step, known: (
            isinstance(step[0], str) and isinstance(step[1], BaseEstimator | str | None)
        ),
        "a name and an estimator",
    ),
    "steps",
)
_COLUMN = labels("candidates") | each(instance(dict), "candidates")
_RESULTS = instance(dict) & Expected(
    lambda results, known: all(_COLUMN.matches(column, known) for column in results.values()),
    "of columns with an entry for each candidate",
)
_SEARCH = {"cv_results_": _RESULTS, "multimetric_": FLAG} | optional(
    best_estimator_=holding(BaseEstimator, **COLUMNS),
    best_params_=instance(dict),
    best_index_=integers() & below("candidates"),
)
_COMPOSITES = {
    "sklearn.Pipeline": {"steps": _STEPS},
    "sklearn.FeatureUnion": {"transformer_list": _STEPS},
    "sklearn.FrozenEstimator": {"estimator": _MODEL},
    **_named("sklearn", "GridSearchCV RandomizedSearchCV", _SEARCH),
    **_named("model_selection", "GridSearchCV RandomizedSearchCV", _SEARCH),
    "feature_selection.SequentialFeatureSelector": _FEATURES
    | {"support_": labels("features") & finite("features")},
    "semi_supervised.SelfTrainingClassifier": _WRAPPED
    | optional(transduction_=labels("rows"), labeled_iter_=integers("rows")),
}

SCHEMAS: dict[str, Fields] = (
    _LINEAR | _SVM | _TREES | _UNSUPERVISED | _NEIGHBOURS | _GENERATIVE | _DECISIONS | _COMPOSITES
)
