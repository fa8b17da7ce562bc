"""A decision tree as boxes and labelled branches."""

import textwrap
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from fastml._api import params
from fastml.plot._axes import LITERAL, axes_or_new
from fastml.tree._description import Branch, Description, printable

MAX_BOXES = 500
_FONT_SIZE, _LINE_HEIGHT, _GAP = 10.0, 1.25, 1.6  # in points, then in font sizes
_SLACK = 1.1  # small text is drawn wider than it measures
_LINE_WIDTH, _MOST_LINES = 22, 4
_LARGEST_FIGURE = 40  # inches
_SIGNS = {"<=": "≤ ", ">": "> ", "=": "", "in": "", "not in": "not "}


@dataclass
class _Box:
    """Lengths are in font sizes."""

    node: int
    depth: int
    parent: "_Box | None"
    condition: str
    text: str = ""
    children: list["_Box"] = field(default_factory=list)
    span: float = 0  # of the box and all below it
    left: float = 0
    x: float = 0


def _wrapped(text: str) -> str:
    return "\n".join(textwrap.wrap(text, _LINE_WIDTH, max_lines=_MOST_LINES, placeholder=" …"))


def _width(text: str) -> float:
    font = FontProperties(size=_FONT_SIZE)
    measure = text_to_path.get_text_width_height_descent
    return max(measure(line, font, ismath=False)[0] for line in text.split("\n")) / _FONT_SIZE


def _condition(branch: Branch, multiway: bool) -> str:
    if multiway and branch.relation == "not in":
        return "(others)"
    return _wrapped(_SIGNS[branch.relation] + branch.operand)


def _prediction(model: Any, description: Description, node: int) -> str:
    value = description.tree.value[node]
    if not description.classifies:
        return ", ".join(f"{number:.{description.decimals + 1}g}" for number in value[:, 0])
    classes = [description.classes or model.classes_] if len(value) == 1 else model.classes_
    return ", ".join(
        f"{printable(names[shares.argmax()])} ({shares.max():.0%})"
        for names, shares in zip(classes, value, strict=True)
    )


def _boxes(model: Any, description: Description, max_depth: int | None) -> list[_Box]:
    """Parents before their children."""
    boxes, own = [_Box(0, 0, None, "")], description.tree
    for box in boxes:
        branches, rows = description.branches(box.node), int(own.n_node_samples[box.node])
        lines = [_prediction(model, description, box.node), f"{rows:,} row{'s' * (rows != 1)}"]
        if branches and box.depth == max_depth:
            branches, lines = [], [*lines, "(…)"]
        elif branches:
            feature = own.feature[box.node]
            name = description.features[feature] if description.features else f"x[{feature}]"
            lines.append(f"{name}?")
        box.text = "\n".join(map(_wrapped, lines))
        box.children = [
            _Box(branch.node, box.depth + 1, box, _condition(branch, len(branches) > 2))
            for branch in branches
        ]
        boxes += box.children
        if len(boxes) > MAX_BOXES:
            raise ValueError(
                f"The picture would need over {MAX_BOXES} boxes. Pass max_depth={box.depth} or "
                "less, or use fastml.tree.export_text."
            )
    return boxes


def _arrange(boxes: list[_Box]) -> None:
    """Give each subtree a strip of its own, and centre each box over its children."""
    for box in reversed(boxes):
        own = _SLACK * max(_width(box.text), _width(box.condition)) + _GAP
        box.span = max(own, sum(child.span for child in box.children))
    for box in boxes:
        box.x = box.left + box.span / 2
        left = box.x - sum(child.span for child in box.children) / 2
        for child in box.children:
            child.left, left = left, left + child.span


def tree(
    model: Any,
    *,
    max_depth: int | None = 3,
    feature_names: Any = None,
    class_names: Any = None,
    decimals: int = 3,
    ax: Axes | None = None,
) -> Axes:
    """Draw a decision tree, with thresholds or categories on its branches.

    Each box gives the node's prediction, its training rows, and the feature that it asks about.

    Parameters
    ----------
    model : fastml decision tree
        For a forest or AdaBoost, pass one of `estimators_`.
    max_depth : int or None, default=3
        The levels of splits to draw; a box with more below it ends in "(…)". At most 500 boxes.
    feature_names, class_names : sequence of str, optional
        By default the model's `feature_names_in_` and `classes_`.
    decimals : int, default=3
        Of thresholds.
    ax : matplotlib Axes, optional
        Text shrinks to fit it. By default a new figure of the size that the tree needs.

    Examples
    --------
    >>> from fastml import plot
    >>> from fastml.tree import DecisionTreeClassifier
    >>> ax = plot.tree(DecisionTreeClassifier().fit([[0], [1]], ["no", "yes"]))
    >>> ax.texts[-1].get_text()
    '> 0.5'
    """
    (params.NONE | params.integer(0)).check("max_depth", max_depth, "plot.tree")
    params.integer(0).check("decimals", decimals, "plot.tree")
    if feature_names is None:
        feature_names = getattr(model, "feature_names_in_", None)
    description = Description(model, feature_names, class_names, decimals)
    _arrange(boxes := _boxes(model, description, max_depth))

    box_height = _LINE_HEIGHT * max(box.text.count("\n") + 1 for box in boxes) + 1
    label_height = _LINE_HEIGHT * max(box.condition.count("\n") + 1 for box in boxes)
    level = box_height + label_height + 3
    width, height = boxes[0].span, boxes[-1].depth * level + box_height + 1
    inches = np.minimum(np.array([width, height]) * _FONT_SIZE / 72 + 0.2, _LARGEST_FIGURE)
    ax = axes_or_new(ax, tuple(inches))
    ax.set(xlim=(0, width), ylim=(height - 0.5, -0.5))
    ax.set_axis_off()
    figure: Any = ax.get_figure(root=True)
    if engine := figure.get_layout_engine():
        engine.execute(figure)  # so that the size of the axes is final
    points = np.array(ax.get_window_extent().size) * 72 / figure.dpi
    size = min(_FONT_SIZE * 1.2, *(points / (width, height)))
    style: dict[str, Any] = LITERAL | {"ha": "center", "fontsize": size, "in_layout": False}

    for box in boxes:
        top, colour = box.depth * level + 0.5, description.colour(box.node)
        frame = {"boxstyle": "round,pad=0.4", "fc": colour, "ec": "0.3", "lw": size / 14}
        ax.text(box.x, top, box.text, va="top", bbox=frame, **style)
        if box.parent is not None:
            fork = top - label_height - 2.6
            xs, ys = [box.parent.x] * 2 + [box.x] * 2, [top - level, fork, fork, top]
            ax.plot(xs, ys, color="0.45", lw=size / 10)
            blank = {"boxstyle": "square,pad=0.1", "fc": "white", "ec": "none"}
            ax.text(box.x, top - 1.4, box.condition, va="bottom", bbox=blank, **style)
    return ax
