"""Fitted scikit-learn equivalents of fastml's models.

This is the only module that touches scikit-learn's estimators and their private state.
"""

from collections.abc import Callable
from copy import deepcopy
from functools import cache
from inspect import signature
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import cluster, decomposition, ensemble, linear_model, preprocessing, svm, tree
from sklearn.base import BaseEstimator
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.pipeline import Pipeline
from sklearn.tree import _tree

from fastml._api.base import Estimator
from fastml._api.dask_inputs import refuse_dask
from fastml._catalogue import public_estimators
from fastml._engines.tree import Tree
from fastml._kernels.rows import Array

_WHOLE_IN_FLOAT32 = 2**24
# Fitted attributes that scikit-learn lacks, and those that are converted rather than copied.
_NOT_COPIED = {
    *("categories_", "is_categorical_", "loss_curve_", "validation_scores_"),
    *("tree_", "estimator_", "estimators_", "n_support_", "probA_", "probB_"),
}

Finish = Callable[[Any, Any, Any], None]  # (model, its copy so far, rows to check on or None)


def _refusal(model: Any, reason: str) -> ValueError:
    return ValueError(f"This {type(model).__name__} has no equivalent in scikit-learn: {reason}")


@cache
def _parameter_names(cls: type) -> tuple[str, ...]:
    parameters = signature(cls).parameters
    return tuple(name for name in parameters if str(parameters[name].default) != "deprecated")


def _copy_as(cls: type, model: Any, shared: tuple[str, ...] | None = None) -> Any:
    """An instance of `cls` with the parameters that both have, and the public fitted state."""
    state = vars(model)
    names = _parameter_names(cls) if shared is None else shared
    twin = cls(**{name: deepcopy(state[name]) for name in names if name in state})
    for name, value in state.items():
        public = name.endswith("_") and not name.startswith("_") and name not in _NOT_COPIED
        if public or name == "_sklearn_output_config":
            setattr(twin, name, deepcopy(value))
    return twin


def _nothing_more(model: Any, twin: Any, X: Any) -> None:
    pass


def _least_squares(model: Any, twin: Any, X: Any) -> None:
    if hasattr(model, "rank_"):
        twin.rank_, twin.singular_ = model.rank_, model.singular_


def _all_stored(matrix: Array) -> Any:
    """LIBSVM reads the values of a sparse `dual_coef_` as if they were dense, zeros included."""
    rows, columns = matrix.shape
    indices = np.tile(np.arange(columns, dtype=np.int32), rows)
    starts = np.arange(rows + 1, dtype=np.int32) * columns
    return sp.csr_array((matrix.ravel(), indices, starts), matrix.shape)


def _kernel_machine(model: Any, twin: Any, X: Any) -> None:
    kernel, classifies = model._kernel, hasattr(model, "classes_")
    if kernel.name == "callable":
        raise _refusal(model, "its kernel is a callable.")
    if hasattr(model, "predict_proba"):
        raise _refusal(
            model,
            "with probability=True it predicts the most probable class, and scikit-learn's the "
            "one with most votes. After set_params(probability=False) it can be exported.",
        )
    twin.set_params(kernel=kernel.name, degree=kernel.degree, coef0=kernel.coef0)
    twin._gamma, twin._sparse = kernel.gamma, sp.issparse(model.support_vectors_)
    twin._effective_probability, twin._probA, twin._probB = False, np.empty(0), np.empty(0)
    # LIBSVM checks no bounds, so it gets the arrays that have passed fastml's own checks.
    expansion = model._build_predictor().expansion
    coefficients, intercepts = np.array(expansion.coefficients), np.array(expansion.intercepts)
    twin.support_ = np.array(model._fitted_array("support_", coefficients.shape[1:]), np.int32)
    twin.support_vectors_ = twin.support_vectors_.astype(np.float64)
    if twin._sparse:
        vectors = twin.support_vectors_
        vectors.indices, vectors.indptr = np.int32(vectors.indices), np.int32(vectors.indptr)
    twin._n_support = np.tile(model.n_support_, 1 if classifies else 2).astype(np.int32)
    sign = -1 if classifies and len(model.classes_) == 2 else 1
    twin.dual_coef_ = _all_stored(coefficients) if twin._sparse else coefficients
    twin._dual_coef_, twin._intercept_ = sign * twin.dual_coef_, sign * intercepts


def _float32_floor(thresholds: Array) -> Array:
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(np.float32)
    return np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)


def _splits_lost_in_float32(own: Tree) -> Array:
    """Splits that, by the tree alone, seem to part rows that float32 cannot tell apart."""
    nodes = np.flatnonzero((own.children_right >= 0) & np.isfinite(own.threshold))
    thresholds, features = own.threshold[nodes], own.feature[nodes]
    floors = _float32_floor(thresholds)
    with np.errstate(over="ignore", invalid="ignore"):
        # The midpoint of two float32 numbers lies on this grid, unless one is far smaller.
        off_grid = thresholds % (np.spacing(np.abs(floors)).astype(float) / 8) != 0
    too_fine = nodes[(np.abs(thresholds) > _WHOLE_IN_FLOAT32) & off_grid]

    order = np.lexsort((nodes, floors, features))
    a, b = order[:-1], order[1:]
    merged = (features[a] == features[b]) & (floors[a] == floors[b])
    merged &= thresholds[a] != thresholds[b]
    earlier, later = nodes[a[merged]], nodes[b[merged]]
    last_below = earlier
    while (inner := own.children_right[last_below] >= 0).any():
        last_below = np.where(inner, own.children_right[last_below], last_below)
    return np.append(too_fine, later[later < last_below])


def _sending(thresholds: Array, left: Array) -> Array:
    """Only rows that round to the same float32 as a threshold can change sides. These thresholds
    send them `left`, or else right."""
    nearest = thresholds.astype(np.float32)
    moved = np.where(left, nearest, np.nextafter(nearest, np.float32(-np.inf)))
    return np.where((nearest <= thresholds) == left, thresholds, moved)


def _thresholds_for_decimals(own: Tree) -> Array:
    """Midway between 0.1 and 0.3 lies 0.2, which other rows hold. They keep their side."""
    thresholds = own.threshold.copy()
    nodes = np.flatnonzero((np.abs(thresholds) > 1e-15) & (np.abs(thresholds) < 1e7))
    exact = thresholds[nodes]
    scale = 10 ** (6 - np.floor(np.log10(np.abs(exact))))
    decimals = np.round(exact * scale) / scale  # of seven digits
    met = np.abs(decimals - exact) < 1e-12 * np.abs(exact)
    thresholds[nodes[met]] = _sending(exact[met], (decimals <= exact)[met])
    return thresholds


def _tree_structure(own: Tree) -> Any:
    columns = {
        "left_child": own.children_left,
        "right_child": own.children_right,
        "feature": own.feature,
        "threshold": _thresholds_for_decimals(own),
        "impurity": own.impurity,
        "n_node_samples": own.n_node_samples,
        "weighted_n_node_samples": own.weighted_n_node_samples,
        "missing_go_to_left": own.missing_go_to_left,
    }
    nodes = np.zeros(own.node_count, _tree.NODE_DTYPE)
    for name, column in columns.items():
        nodes[name] = column
    structure = _tree.Tree(own.n_features, own.n_classes.copy(), own.n_outputs)
    sizes = {"max_depth": own.max_depth, "node_count": own.node_count}
    structure.__setstate__(sizes | {"nodes": nodes, "values": own.value.copy()})
    return structure


def _forks(own: Tree, leaves: Array, others: Array) -> Array:
    """The node at which the ways to two different leaves part."""
    nodes = np.zeros_like(leaves)
    while True:
        right = own.children_right[nodes]
        if not (together := (leaves < right) == (others < right)).any():
            return nodes
        nodes = np.where(together, np.where(leaves < right, nodes + 1, right), nodes)


def _keep_same_leaves(model: Any, twin: Any, X: Any) -> None:
    if X is None:
        if len(lost := _splits_lost_in_float32(model.tree_)):
            feature, threshold = model.tree_.feature[lost[0]], model.tree_.threshold[lost[0]]
            raise _refusal(
                model,
                f"scikit-learn's trees round X to float32, which seems too coarse for the split "
                f"of feature {feature} at {threshold}. Centre and scale that feature before the "
                "fit, or pass the rows to check on as X.",
            )
        return
    refuse_dask(X, "X")
    rows = X if hasattr(model, "feature_names_in_") or sp.issparse(X) else np.asarray(X)
    own, wanted = model.tree_, model.apply(rows)
    settled = np.zeros(own.node_count, bool)
    while len(astray := np.flatnonzero((reached := twin.apply(rows)) != wanted)):
        nodes = _forks(own, wanted[astray], reached[astray])
        if settled[nodes].any():
            raise _refusal(
                model,
                f"scikit-learn's trees round X to float32, which sends row "
                f"{astray[settled[nodes].argmax()]} to another leaf. Centre and scale the "
                "features, or fit on float32.",
            )
        twin.tree_.threshold[nodes] = _sending(own.threshold[nodes], (wanted < reached)[astray])
        settled[nodes] = True


def _common_to_trees(model: Any, twin: Any) -> None:
    if vars(model).get("categories_") is not None:
        columns = np.flatnonzero(model.is_categorical_).tolist()
        raise _refusal(model, f"its features {columns} are categorical. Encode them as numbers.")
    if getattr(twin, "criterion", None) == "gain_ratio":
        twin.criterion = "entropy"  # which is what the impurities are


def _decision_tree(model: Any, twin: Any, X: Any) -> None:
    _common_to_trees(model, twin)
    twin.tree_ = _tree_structure(model.tree_)
    _keep_same_leaves(model, twin, X)


def _ensemble(model: Any, twin: Any, X: Any) -> None:
    _common_to_trees(model, twin)
    twin.estimators_ = [_export(member, X) for member in model.estimators_]
    template = model.estimator_
    if isinstance(template, Estimator):
        template = _copy_as(type(twin.estimators_[0]), template)
    twin.estimator_ = template
    if vars(model).get("estimator") is not None:
        twin.estimator = template


def _k_means(model: Any, twin: Any, X: Any) -> None:
    if model.metric != "euclidean":
        raise _refusal(model, f"its metric is {model.metric!r}.")
    twin.cluster_centers_ = model._fitted_array("cluster_centers_", (None, model.n_features_in_))
    twin.cluster_centers_ = twin.cluster_centers_.copy()
    twin._n_features_out, twin._n_threads = len(twin.cluster_centers_), 1


def _pca(model: Any, twin: Any, X: Any) -> None:
    spread = np.sqrt(model.explained_variance_)
    if model.whiten and (flat := spread < np.finfo(spread.dtype).eps).any():
        raise _refusal(
            model,
            f"it whitens component {flat.argmax()}, whose variance scikit-learn would raise to a "
            "floor. Keep fewer components, or scale X.",
        )


def _polynomial(model: Any, twin: Any, X: Any) -> None:
    counted = preprocessing.PolynomialFeatures(**twin.get_params())
    vars(twin).update(vars(counted.fit(np.zeros((1, model.n_features_in_)))))


_EQUIVALENTS: dict[type, Finish] = {
    linear_model.LinearRegression: _least_squares,
    linear_model.Ridge: _nothing_more,
    linear_model.RidgeCV: _nothing_more,
    linear_model.BayesianRidge: _nothing_more,
    linear_model.Lasso: _nothing_more,
    linear_model.LassoCV: _nothing_more,
    linear_model.ElasticNet: _nothing_more,
    linear_model.LogisticRegression: _nothing_more,
    linear_model.SGDClassifier: _nothing_more,
    linear_model.SGDRegressor: _nothing_more,
    svm.LinearSVC: _nothing_more,
    svm.LinearSVR: _nothing_more,
    svm.SVC: _kernel_machine,
    svm.SVR: _kernel_machine,
    svm.OneClassSVM: _kernel_machine,
    tree.DecisionTreeClassifier: _decision_tree,
    tree.DecisionTreeRegressor: _decision_tree,
    tree.ExtraTreeClassifier: _decision_tree,
    tree.ExtraTreeRegressor: _decision_tree,
    ensemble.RandomForestClassifier: _ensemble,
    ensemble.RandomForestRegressor: _ensemble,
    ensemble.ExtraTreesClassifier: _ensemble,
    ensemble.ExtraTreesRegressor: _ensemble,
    ensemble.AdaBoostClassifier: _ensemble,
    ensemble.AdaBoostRegressor: _ensemble,
    cluster.KMeans: _k_means,
    cluster.MiniBatchKMeans: _k_means,
    decomposition.PCA: _pca,
    preprocessing.StandardScaler: _nothing_more,
    preprocessing.Normalizer: _nothing_more,
    preprocessing.PolynomialFeatures: _polynomial,
    TfidfTransformer: _nothing_more,
}


@cache
def _peers() -> dict[type, type]:
    """By exact class, since a subclass may predict otherwise."""
    by_name = {cls.__name__: cls for cls in _EQUIVALENTS}
    ours = public_estimators().values()
    return {cls: by_name[cls.__name__] for cls in ours if cls.__name__ in by_name}


def _pipeline(model: Any, X: Any) -> Any:
    steps = []
    for position, (name, step) in enumerate(model.steps, 1):
        if step is None or isinstance(step, str):
            steps.append((name, step))
            continue
        steps.append((name, _export(step, X)))
        if X is not None and position < len(model.steps):
            X = step.transform(X)
    return Pipeline(**model.get_params(deep=False) | {"steps": steps})


def _is_foreign(model: Any) -> bool:
    """Whether this is another library's estimator, with none of fastml's inside."""
    if not isinstance(model, BaseEstimator):
        return False
    return not any(isinstance(part, Estimator) for part in (model, *model.get_params().values()))


def _export(model: Any, X: Any) -> Any:
    if type(model) is Pipeline:
        return _pipeline(model, X)
    if _is_foreign(model):
        return deepcopy(model)
    if (cls := _peers().get(type(model))) is None:
        hint = " Export its best_estimator_." if hasattr(model, "best_estimator_") else ""
        raise TypeError(f"to_sklearn has no equivalent for {type(model).__name__}.{hint}")
    if cls is not preprocessing.Normalizer:
        model._require_fitted()
    if cls is linear_model.SGDClassifier and model.loss == "softmax":
        twin = _copy_as(linear_model.LogisticRegression, model, ("fit_intercept",))
        twin.n_iter_ = np.array([model.n_iter_])
        return twin
    twin = _copy_as(cls, model)
    _EQUIVALENTS[cls](model, twin, X)
    return twin


def to_sklearn(model: Any, X: Any = None) -> Any:
    """Return the fitted scikit-learn estimator that predicts as `model` does.

    It shares no array with `model`, and opens it to SHAP, treelite and skl2onnx.

    Parameters
    ----------
    model : estimator
        A fitted linear model, SVM, tree, forest, AdaBoost, k-means, PCA or scaler, or a
        `Pipeline` of them. Steps from other libraries are copied as they are.
    X : array-like, optional
        Rows, such as the training data, that must reach the same leaves in exported trees.
        scikit-learn's trees round X to float32; without X, fastml judges from the thresholds
        whether that matters. Other models do not use it.

    Raises
    ------
    TypeError
        If the class is not one that can be exported.
    ValueError
        If this model has no faithful equivalent, as with categorical splits.

    Examples
    --------
    >>> import fastml
    >>> from fastml.tree import DecisionTreeClassifier
    >>> model = DecisionTreeClassifier().fit([[0.0], [1.0]], ["no", "yes"])
    >>> exported = fastml.to_sklearn(model)
    >>> type(exported).__module__.split(".")[0], exported.predict([[0.9]]).tolist()
    ('sklearn', ['yes'])
    """
    if not isinstance(model, BaseEstimator):
        raise TypeError(f"to_sklearn needs a fitted estimator, got {type(model).__name__}.")
    return _export(model, X)
