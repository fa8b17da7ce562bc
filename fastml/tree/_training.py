"""From a tree model's parameters and data to what the engine takes."""

import math
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from fastml._api import params
from fastml._api.base import Estimator
from fastml._api.categories import CATEGORICAL_FEATURES, category_counts, check_table
from fastml._api.inputs import check_weights
from fastml._api.seeds import as_random_state
from fastml._api.targets import check_labels, check_targets, class_weights, codes_in, encode_labels
from fastml._engines.matrix import frozen
from fastml._engines.tree_columns import EncodedColumns, encode_columns
from fastml._engines.tree_growth import Plan
from fastml._kernels.rows import Array, Matrix

MAX_CLASSES = 2**16
MAX_SEED = 2**31 - 1

FRACTION = params.Rule(
    lambda value: not isinstance(value, Integral) and params.real(0, 1, "(]").allows(value),
    "a float in the range (0, 1]",
)
GROWTH_RULES = {
    "max_depth": params.NONE | params.integer(1),
    "min_samples_split": params.integer(2) | FRACTION,
    "min_samples_leaf": params.integer(1) | params.real(0, 1, "()"),
    "min_weight_fraction_leaf": params.real(0, 0.5),
    "max_features": params.NONE
    | params.one_of("sqrt", "log2")
    | params.integer(1)
    | params.real(0, 1, "(]"),
    "max_leaf_nodes": params.NONE | params.integer(2),
    "min_impurity_decrease": params.real(0),
    "ccp_alpha": params.real(0),
    "monotonic_cst": params.NONE | params.ARRAY_LIKE,
    "random_state": params.RANDOM_STATE,
    "categorical_features": CATEGORICAL_FEATURES,
}
CLASS_CRITERIA = params.one_of("gini", "entropy", "log_loss", "gain_ratio")
TARGET_CRITERIA = params.one_of("squared_error", "absolute_error", "poisson")
CLASS_WEIGHT = params.CLASS_WEIGHT | params.instance_of(list)


class Training(NamedTuple):
    X: Matrix
    y: Array  # (rows, outputs) of class codes or targets
    weights: Array
    classes: list[Array] | None  # for each output
    n_categories: Array | None

    @property
    def n_classes(self) -> Array:
        return np.array([len(c) for c in self.classes] if self.classes else [1] * self.y.shape[1])

    def encode(self, plan: Plan) -> EncodedColumns:
        return encode_columns(self.X, self.n_categories, plan.random)


def _class_codes(labels: Array, known: list[Array] | None) -> tuple[list[Array], Array]:
    if known is None:
        known, codes = map(list, zip(*map(encode_labels, labels.T), strict=True))
    elif len(known) == labels.shape[1]:
        codes = list(map(codes_in, known, labels.T))
    else:
        raise ValueError(f"y has {labels.shape[1]} outputs, but the model has {len(known)}.")
    if (most := max(map(len, known))) > MAX_CLASSES:
        raise ValueError(f"y has {most} classes; the limit for trees is {MAX_CLASSES}.")
    return known, frozen(np.column_stack(codes), np.int32)


def read_training(
    model: Estimator,
    X: Any,
    y: Any,
    sample_weight: Any,
    *,
    categorical_features: Any,
    classify: bool,
    multi_output: bool = True,
    reset: bool = True,
    known_classes: list[Array] | None = None,
) -> Training:
    """Check the arguments of `fit`, and record X's columns and categories in the model."""
    X = check_table(
        model, X, reset=reset, wanted=categorical_features, allow_nan=not sp.issparse(X),
        keep_fortran=True,
    )  # fmt: skip
    n_rows, classes = X.shape[0], None
    y = (check_labels if classify else check_targets)(y, n_rows, multi_output=multi_output)
    y = y.reshape(n_rows, -1)
    if classify:
        classes, y = _class_codes(y, known_classes)
    return Training(X, y, check_weights(sample_weight, n_rows), classes, category_counts(model))


def class_factors(class_weight: Any, data: Training, mass: Array) -> Array:
    """Each row's product of class weights over the outputs. "balanced" evens out `mass`."""
    classes, factors = data.classes or [], np.ones(len(mass))
    if isinstance(class_weight, str) or (isinstance(class_weight, dict) and len(classes) == 1):
        class_weight = [class_weight] * len(classes)
    elif not (
        isinstance(class_weight, list)
        and len(class_weight) == len(classes)
        and all(isinstance(entry, dict) for entry in class_weight)
    ):
        raise ValueError(f"class_weight must hold a dict for each of the {len(classes)} outputs.")
    for entry, labels, codes in zip(class_weight, classes, data.y.T, strict=True):
        factors *= class_weights(entry, labels, codes, mass)[codes]
    if not (factors * mass).any():
        raise ValueError("class_weight leaves no row with a weight above zero.")
    return factors


def monotonic_signs(
    constraints: Any, n_features: int, n_categories: Array | None, multiclass: bool
) -> Array | None:
    if constraints is None:
        return None
    signs = np.asarray(constraints)
    if multiclass:
        raise ValueError("monotonic_cst is not supported with multiclass classification.")
    if signs.shape != (n_features,):
        raise ValueError(f"monotonic_cst has shape {signs.shape}, but X has {n_features} features.")
    if not np.isin(signs, (-1, 0, 1)).all():
        raise ValueError(f"monotonic_cst may hold only -1, 0 and 1, got {constraints!r}.")
    if n_categories is not None and signs[n_categories > 0].any():
        raise ValueError("monotonic_cst must be 0 for categorical features, which have no order.")
    return frozen(signs, np.int8)


def max_features_of(wanted: Any, n_features: int) -> int:
    if wanted is None or isinstance(wanted, Integral):
        return int(wanted or n_features)
    if isinstance(wanted, str):
        return max(1, math.isqrt(n_features) if wanted == "sqrt" else int(math.log2(n_features)))
    return max(1, int(wanted * n_features))


def _require_counts(data: Training) -> None:
    if data.y.min() < 0:
        row = int(np.argmax((data.y < 0).any(axis=1)))
        raise ValueError(
            f"y is negative at row {row}, which is not allowed for Poisson regression."
        )
    if not data.y[data.weights > 0].any():
        raise ValueError("Sum of y is not positive, as Poisson regression needs it to be.")


def make_plan(tree: Any, data: Training) -> Plan:
    """Resolve a decision tree's checked parameters against its data."""
    n_rows, n_features = np.count_nonzero(data.weights), data.X.shape[1]
    if tree.criterion == "poisson":
        _require_counts(data)

    def rows(limit: Any) -> int:
        return int(limit) if isinstance(limit, Integral) else math.ceil(limit * n_rows)

    if tree.monotonic_cst is not None and data.y.shape[1] > 1:
        raise ValueError("monotonic_cst is not supported with multiple outputs.")
    multiclass = data.n_classes[0] > 2
    signs = monotonic_signs(tree.monotonic_cst, data.X.shape[1], data.n_categories, multiclass)
    return Plan(
        criterion="entropy" if tree.criterion == "log_loss" else tree.criterion,
        max_features=min(max_features_of(tree.max_features, n_features), n_features),
        random=tree.splitter == "random",
        multiway=tree.categorical_split == "multiway",
        max_depth=tree.max_depth,
        max_leaf_nodes=tree.max_leaf_nodes,
        min_samples_split=rows(tree.min_samples_split),
        min_samples_leaf=rows(tree.min_samples_leaf),
        min_weight_fraction_leaf=float(tree.min_weight_fraction_leaf),
        min_impurity_decrease=float(tree.min_impurity_decrease),
        ccp_alpha=float(tree.ccp_alpha),
        monotonic=signs,
    )


def seed_of(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(as_random_state(random_state).randint(MAX_SEED))
