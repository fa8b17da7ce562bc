"""Minimal cost-complexity pruning (Breiman, Friedman, Olshen and Stone)."""

import numpy as np

from fastml._engines.tree import Tree
from fastml._ext.tree_nodes import weakest_links
from fastml._kernels.rows import Array


def pruning_path(tree: Tree) -> tuple[Array, Array]:
    """The alpha of each pruning step, and the total impurity of the leaves after it."""
    risks = tree.risks()
    alphas, rises = weakest_links(tree.children_right, tree.flags, risks)
    steps = np.argsort(alphas, kind="stable")[: np.count_nonzero(~np.isnan(alphas))]
    return np.append(0.0, alphas[steps]), np.append(risks[tree.leaves].sum(), rises[steps]).cumsum()


def prune(tree: Tree, alpha: float) -> Tree:
    """The smallest subtree that minimises impurity plus `alpha` for each leaf."""
    alphas, _ = weakest_links(tree.children_right, tree.flags, tree.risks())
    return Tree.from_nodes(
        tree.n_features,
        tree.n_classes,
        left=np.where(alphas <= alpha, -1, tree.children_left),
        right=tree.children_right,
        feature=tree.feature,
        flags=tree.flags,
        threshold=tree.threshold,
        impurity=tree.impurity,
        samples=tree.n_node_samples,
        weight=tree.weighted_n_node_samples,
        value=tree.value,
        subsets=tree.subsets,
        keep_split_values=tree.split_value is not None,
    )
