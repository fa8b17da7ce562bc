"""A fitted tree: the few arrays that define it, and scikit-learn's arrays derived on demand."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from fastml._engines.matrix import frozen
from fastml._ext import tree_nodes
from fastml._kernels.rows import Array

# The bits of `Tree.flags`. A multiway split is a chain of two-way splits down right children, of
# which all but the first are links.
MISSING_LEFT, CATEGORICAL, LINK = 1, 2, 4

_DTYPES = {
    "n_classes": np.intp,
    "children_right": np.int32,
    "feature": np.int32,
    "flags": np.uint8,
    "leaf_samples": np.int32,
    "subsets": np.uint8,
} | dict.fromkeys(
    ("impurity", "split_threshold", "split_value", "leaf_weight", "leaf_value"), np.float64
)


@dataclass(frozen=True, eq=False, repr=False)
class Tree:
    """Nodes in preorder, so that a left child follows its parent. All arrays are read-only.

    A ``split_`` array has a row for each split, and a ``leaf_`` array one for each leaf, in node
    order. A row goes left if its value is at most the threshold, or if the bit of its category
    code is set in the split's subset. Making a Tree checks that kernels can walk it safely.
    """

    n_features: int
    n_classes: Array  # for each output; 1 in regression
    children_right: Array  # -1 at a leaf
    feature: Array  # -2 at a leaf
    flags: Array
    impurity: Array
    split_threshold: Array  # NaN at a categorical split
    split_value: Array | None  # None where it is the weighted mean of the leaves below
    leaf_samples: Array
    leaf_weight: Array
    leaf_value: Array  # (leaves, outputs × most classes)
    subsets: Array  # (categorical splits, bytes), lowest bit first

    def __post_init__(self) -> None:
        state = self.__dict__
        for name, dtype in _DTYPES.items():
            if state[name] is not None:
                state[name] = frozen(state[name], dtype)
        n_nodes, width = len(self.feature), self.n_outputs * self.max_n_classes
        n_splits = n_nodes // 2
        if not (
            self.children_right.shape == self.feature.shape == self.flags.shape == (n_nodes,)
            and self.impurity.shape == (n_nodes,)
            and self.split_threshold.shape == (n_splits,)
            and (self.split_value is None or self.split_value.shape == (n_splits, width))
            and self.leaf_samples.shape == self.leaf_weight.shape == (n_splits + 1,)
            and self.leaf_value.shape == (n_splits + 1, width)
            and self.subsets.ndim == 2
            and width > 0
            and not (self.flags[1:] & LINK)[self.children_right[:-1] >= 0].any()  # left children
            and tree_nodes.is_walkable(
                self.children_right, self.feature, self.flags, self.n_features, len(self.subsets)
            )
        ):
            raise ValueError(
                "The arrays of tree_ do not describe a tree over the model's features."
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return Tree, tuple(getattr(self, field.name) for field in fields(self))

    @classmethod
    def grown(cls, n_features: int, n_classes: Array, arrays: dict[str, Any]) -> "Tree":
        """From the arrays that a grower has just exported, which need no check."""
        tree = object.__new__(cls)
        for array in arrays.values():
            if array is not None:
                array.setflags(False)
        tree.__dict__.update(arrays, n_features=n_features, n_classes=n_classes)
        return tree

    @classmethod
    def from_nodes(
        cls,
        n_features: int,
        n_classes: Any,
        *,
        left: Array,
        right: Array,
        feature: Array,
        flags: Array,
        threshold: Array,
        impurity: Array,
        samples: Array,
        weight: Array,
        value: Array,
        subsets: Array,
        keep_split_values: bool = False,
    ) -> "Tree":
        """From arrays with a row for each node, numbered in any order with the root first.

        `left` is -1 at leaves, and nodes out of the root's reach are dropped. `subsets` has a row
        for each node flagged as categorical. The links must form a tree: they are not checked.
        """
        order = tree_nodes.preorder(frozen(left, np.int32), frozen(right, np.int32))
        is_split = left[order] >= 0
        splits, leaves = order[is_split], order[~is_split]
        renumbered = np.empty(len(left), np.int32)
        renumbered[order] = np.arange(len(order))
        categorical = flags & CATEGORICAL != 0
        value = value.reshape(len(left), -1)
        return cls(
            n_features,
            n_classes,
            children_right=np.where(is_split, renumbered[right[order]], -1),
            feature=np.where(is_split, feature[order], -2),
            flags=flags[order] * is_split,
            impurity=impurity[order],
            split_threshold=threshold[splits],
            split_value=value[splits] if keep_split_values else None,
            leaf_samples=samples[leaves],
            leaf_weight=weight[leaves],
            leaf_value=value[leaves],
            subsets=subsets[np.cumsum(categorical)[splits[categorical[splits]]] - 1],
        )

    @property
    def node_count(self) -> int:
        return len(self.feature)

    @property
    def n_leaves(self) -> int:
        return len(self.leaf_weight)

    @property
    def n_outputs(self) -> int:
        return len(self.n_classes)

    @property
    def max_n_classes(self) -> int:
        return int(max(self.n_classes.tolist()))

    @property
    def leaves(self) -> Array:
        """The node of each leaf."""
        return np.flatnonzero(self.children_right < 0)

    def _summed(self, of_leaves: Array) -> Array:
        """For each node, the sum over the leaves below it."""
        table = np.empty((self.node_count, *of_leaves.shape[1:]))
        table[self.leaves] = of_leaves
        tree_nodes.sum_up(self.children_right, table.reshape(self.node_count, -1))
        return table

    @cached_property
    def max_depth(self) -> int:
        return int(self.compute_node_depths().max()) - 1

    @cached_property
    def children_left(self) -> Array:
        return frozen(np.where(self.children_right < 0, -1, np.arange(1, self.node_count + 1)))

    @cached_property
    def threshold(self) -> Array:
        threshold = np.full(self.node_count, -2.0)
        threshold[self.children_right >= 0] = self.split_threshold
        return frozen(threshold)

    @cached_property
    def missing_go_to_left(self) -> Array:
        return frozen(self.flags & MISSING_LEFT)

    @cached_property
    def n_node_samples(self) -> Array:
        return frozen(self._summed(self.leaf_samples), np.intp)

    @cached_property
    def weighted_n_node_samples(self) -> Array:
        return frozen(self._summed(self.leaf_weight))

    @cached_property
    def value(self) -> Array:
        """Class shares or predictions, of shape (nodes, outputs, most classes)."""
        shares = self.leaf_weight / self.leaf_weight.max()
        value = self._summed(self.leaf_value * shares[:, None]) / self._summed(shares)[:, None]
        value[self.leaves] = self.leaf_value
        if self.split_value is not None:
            value[self.children_right >= 0] = self.split_value
        return frozen(value.reshape(self.node_count, self.n_outputs, -1))

    @cached_property
    def left_categories(self) -> dict[int, Array]:
        """For each categorical split's node, the category codes that go left."""
        nodes = np.flatnonzero(self.flags & CATEGORICAL).tolist()
        return {
            node: np.flatnonzero(np.unpackbits(subset, bitorder="little"))
            for node, subset in zip(nodes, self.subsets, strict=True)
        }

    def compute_node_depths(self) -> Array:
        """The depth of each node, with the root at 1."""
        return tree_nodes.depths(self.children_right, self.flags) + 1

    def risks(self) -> Array:
        """Each node's impurity times its share of the weight."""
        weight = self._summed(self.leaf_weight)
        return self.impurity * (weight / weight[0])

    def value_unit(self) -> float | None:
        """The largest leaf value, if squared errors of that size overflow or underflow."""
        lost = self.node_count > 1 and not 1e-290 < self.impurity.max() < 1e290
        return float(abs(self.leaf_value).max()) or None if lost else None

    def gains(self, unit: float | None) -> Array:
        """The fall in impurity that each feature brings. With a `unit`, that of the squared error
        in this unit, found from the values alone."""
        splits = np.flatnonzero(self.children_right >= 0)
        left, right = splits + 1, self.children_right[splits]
        if unit is None:
            risks = self.risks()
            falls = (risks[splits] - risks[left] - risks[right]).clip(0)
        else:
            shares, values = (
                self.weighted_n_node_samples / self.leaf_weight.sum(),
                self.value / unit,
            )
            falls = shares[left] * shares[right] / shares[splits]
            falls *= ((values[left] - values[right]) ** 2).mean(axis=(1, 2))
        return np.bincount(self.feature[splits], falls, self.n_features).astype(float)

    def compute_feature_importances(self, normalize: bool = True) -> Array:
        """The fall in impurity that each feature brings, by default as shares."""
        totals = self.gains(self.value_unit() if normalize else None)
        return totals / totals.sum() if normalize and totals.any() else totals
