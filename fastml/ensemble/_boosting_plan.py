"""From the parameters of a gradient boosting model to the engine's plan."""

from numbers import Integral
from typing import Any

import numpy as np

from fastml._api.categories import category_counts
from fastml._engines.boosting import Plan
from fastml._kernels.losses import Loss
from fastml._kernels.rows import Array
from fastml.tree._training import monotonic_signs


def _signs_by_name(model: Any) -> Any:
    wanted = model.monotonic_cst
    if not isinstance(wanted, dict):
        return wanted
    names = list(getattr(model, "feature_names_in_", ()))
    if unknown := [name for name in wanted if name not in names]:
        raise ValueError(f"monotonic_cst names {unknown}, which are not columns of X.")
    return [wanted.get(name, 0) for name in names] or None


def _interactions(wanted: Any, n_features: int) -> tuple[Array, int]:
    """`Plan.groups` and `Plan.max_interacting`. Features that no group lists form one more."""
    if wanted is None or isinstance(wanted, str):
        most = {None: n_features, "no_interactions": 1, "pairwise": 2}[wanted]
        return np.zeros((0, n_features), bool), most
    groups = np.zeros((len(wanted) + 1, n_features), bool)
    for mask, group in zip(groups, wanted, strict=False):
        if not np.iterable(group) or not all(
            isinstance(j, Integral) and 0 <= int(j) < n_features for j in group
        ):
            raise ValueError(
                f"interaction_cst must hold groups of feature indices from 0 to {n_features - 1}. "
                f"Got the group {group!r}."
            )
        mask[[int(j) for j in group]] = True
    groups[-1] = ~groups.any(axis=0)
    return groups, n_features


def make_plan(model: Any, loss: Loss, n_outputs: int, seed: int) -> Plan:
    n_features, n_categories = model.n_features_in_, category_counts(model)
    signs = monotonic_signs(_signs_by_name(model), n_features, n_categories, n_outputs > 1)
    groups, max_interacting = _interactions(model.interaction_cst, n_features)
    if n_categories is not None and n_categories.max() > model.max_bins:
        raise ValueError(f"max_bins is below the model's {n_categories.max()} categories.")
    return Plan(
        loss=loss,
        learning_rate=float(model.learning_rate),
        max_leaves=model.max_leaf_nodes and int(model.max_leaf_nodes),
        max_depth=model.max_depth and int(model.max_depth),
        min_rows=int(model.min_samples_leaf),
        l2=float(model.l2_regularization),
        max_bins=int(model.max_bins),
        n_categories=np.zeros(n_features, int) if n_categories is None else n_categories,
        monotonic=np.zeros(n_features, np.int8) if signs is None else signs,
        feature_share=float(model.max_features),
        groups=groups,
        max_interacting=max_interacting,
        seed=seed,
    )
