"""A fitted tree in words, for any format. No step recurses, so any depth can be described."""

import colorsys
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastml._engines.tree import CATEGORICAL, LINK, MISSING_LEFT
from fastml.tree._base import BaseDecisionTree


class Branch(NamedTuple):
    node: int
    relation: str  # "<=", ">", "in", "not in" or "="
    operand: str


def printable(name: Any) -> str:
    """Users' text on one line: control characters are spelt out, so they cannot forge structure."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(name))


def _names(given: Any, count: int, argument: str) -> list[str]:
    names = [printable(name) for name in given]
    if isinstance(given, str) or len(names) != count:
        raise ValueError(f"{argument} must contain {count} elements, got {len(names)}.")
    return names


class Description:
    def __init__(self, model: Any, feature_names: Any, class_names: Any, decimals: int) -> None:
        if not isinstance(model, BaseDecisionTree):
            raise TypeError(f"decision_tree must be a fastml decision tree, got {model!r}.")
        model._require_fitted()
        self.tree, self.decimals = model.tree_, decimals
        self.categories = vars(model)["categories_"]
        self.classifies = hasattr(model, "classes_")
        self.features = self.classes = None
        if feature_names is not None:
            self.features = _names(feature_names, self.tree.n_features, "feature_names")
        if class_names is not None and self.classifies and self.tree.n_outputs == 1:
            self.classes = _names(class_names, self.tree.max_n_classes, "class_names")

    def _threshold(self, node: int, fixed: bool) -> str:
        """To `decimals` places, or as many significant digits where that would leave only 0."""
        threshold = float(self.tree.threshold[node])
        rounded = round(threshold, self.decimals)
        if rounded == 0 and abs(threshold) < 10.0 ** (-2 * self.decimals - 1) and threshold != 0:
            return f"{threshold:.{self.decimals}e}"
        return f"{threshold:.{self.decimals}f}" if fixed else str(rounded)

    def _listed(self, node: int, left: bool) -> list[str]:
        """The categories on one side of a split."""
        categories = self.categories[self.tree.feature[node]]
        on_left = np.isin(np.arange(len(categories)), self.tree.left_categories[node])
        return [printable(category) for category in categories[on_left == left].tolist()]

    def _multiway(self, node: int) -> list[Branch]:
        branches: list[Branch] = []
        taken = []
        while not branches or self.tree.flags[node] & LINK:
            missing = self.tree.flags[node] & MISSING_LEFT
            taken.append("(missing)" if missing else self._listed(node, left=True)[0])
            branches.append(Branch(node + 1, "=", taken[-1]))
            node = int(self.tree.children_right[node])
        return [*branches, Branch(node, "not in", "{" + ", ".join(taken) + "}")]

    def branches(self, node: int, fixed: bool = False) -> list[Branch]:
        """The children of a node with the condition for each; none for a leaf."""
        tree = self.tree
        left, right = node + 1, int(tree.children_right[node])
        if right < 0:
            return []
        if not tree.flags[node] & CATEGORICAL:
            threshold = self._threshold(node, fixed)
            return [Branch(left, "<=", threshold), Branch(right, ">", threshold)]
        if tree.flags[right] & LINK:
            return self._multiway(node)
        # Name the side that gaps and unseen categories avoid, so that both conditions are exact.
        named_left = not tree.flags[node] & MISSING_LEFT
        named = "{" + ", ".join(self._listed(node, named_left)) + "}"
        relations = ("in", "not in") if named_left else ("not in", "in")
        return [Branch(left, relations[0], named), Branch(right, relations[1], named)]

    @cached_property
    def _shades(self) -> Any:
        shades = -self.tree.impurity if self.tree.n_outputs > 1 else self.tree.value[:, 0, 0]
        return (shades - shades.min()) / (np.ptp(shades) or 1)

    def colour(self, node: int) -> str:
        """A hue for each class, paler as the node is less pure or its value lower."""
        tree, hue = self.tree, 0.07
        if self.classifies and tree.n_outputs == 1:
            shares = tree.value[node, 0]
            second, first = np.sort(np.append(shares, 0))[-2:]
            hue, strength = hue + shares.argmax() / len(shares), (first - second) / (1 - second)
        else:
            strength = self._shades[node]
        channels = colorsys.hsv_to_rgb(hue % 1, 0.75 * strength, 1 - 0.1 * strength)
        return "#" + bytes(round(255 * channel) for channel in channels).hex()
