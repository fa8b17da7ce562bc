"""A fitted tree as indented text, or in Graphviz's DOT language."""

import html
import os
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fastml._api import params
from fastml._kernels.rows import Array
from fastml.tree._description import Branch, Description, printable

_DEPTH = params.NONE | params.integer(0)


def _height(description: Description, depths: Array, node: int) -> int:
    """The levels of the subtree at a node."""
    last = node
    while description.tree.children_right[last] >= 0:
        last = description.tree.children_right[last]
    return int(depths[node : last + 1].max() - depths[node]) + 1


def _leaf_text(model: Any, description: Description, node: int, show_weights: bool) -> str:
    tree, value = description.tree, description.tree.value[node]

    def listed(numbers: Array) -> str:
        return "[" + ", ".join(f"{number:.{description.decimals}f}" for number in numbers) + "]"

    if not description.classifies:
        return f"value: {listed(value[:, 0])}"
    if tree.n_outputs == 1:
        label = (description.classes or model.classes_)[value.argmax()]
    else:
        pairs = zip(model.classes_, value, strict=True)
        label = "[" + ", ".join(str(classes[own.argmax()]) for classes, own in pairs) + "]"
    weights = ", ".join(map(listed, value * tree.weighted_n_node_samples[node]))
    return f"weights: {weights} " * show_weights + f"class: {printable(label)}"


def export_text(
    decision_tree: Any,
    *,
    feature_names: Any = None,
    class_names: Any = None,
    max_depth: int | None = 10,
    spacing: int = 3,
    decimals: int = 2,
    show_weights: bool = False,
) -> str:
    """The rules of a fitted tree as indented text.

    Parameters
    ----------
    decision_tree : DecisionTreeClassifier or DecisionTreeRegressor
    feature_names, class_names : sequence of str, optional
        Line breaks and other control characters in names are spelt out.
    max_depth : int or None, default=10
        Deeper branches are summed up in one line.
    spacing : int, default=3
    decimals : int, default=2
    show_weights : bool, default=False
        Whether a classifier's leaves show the weight of each class.

    Examples
    --------
    >>> from fastml.tree import DecisionTreeClassifier, export_text
    >>> model = DecisionTreeClassifier().fit([[1], [2]], ["no", "yes"])
    >>> print(export_text(model, feature_names=["size"]))
    |--- size <= 1.50
    |   |--- class: no
    |--- size >  1.50
    |   |--- class: yes
    """
    _DEPTH.check("max_depth", max_depth, "export_text")
    params.integer(1).check("spacing", spacing, "export_text")
    params.integer(0).check("decimals", decimals, "export_text")
    description = Description(decision_tree, feature_names, class_names, decimals)
    depths, lines = description.tree.compute_node_depths(), []
    pending: list[int | str] = [0]
    while pending:
        if isinstance(node := pending.pop(), str):
            lines.append(node)
            continue
        depth, branches = depths[node] - 1, description.branches(node, fixed=True)
        indent = ("|" + " " * spacing) * depth + "|" + "-" * spacing
        if not branches:
            lines.append(f"{indent} {_leaf_text(decision_tree, description, node, show_weights)}")
        elif max_depth is not None and depth > max_depth:
            lines.append(f"{indent} truncated branch of depth {_height(description, depths, node)}")
        else:
            feature = description.tree.feature[node]
            name = description.features[feature] if description.features else f"feature_{feature}"
            for child, relation, operand in reversed(branches):
                relation = "> " if relation == ">" else relation
                pending += [child, f"{indent} {name} {relation} {operand}"]
    return "\n".join(lines) + "\n"


def _quoted(text: str) -> str:
    """Text for a DOT string, in which backslashes and entities have meanings of their own."""
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")


@dataclass
class _Labels:
    """The text of the boxes in a graph."""

    description: Description
    criterion: str | None
    named: str
    node_ids: bool
    proportion: bool
    markup: bool
    symbolic_classes: bool

    def _escaped(self, text: str) -> str:
        return html.escape(text).replace("\\", "&#92;") if self.markup else _quoted(text)

    def _symbol(self, letter: str, index: int) -> str:
        return f"{letter}<SUB>{index}</SUB>" if self.markup else f"{letter}[{index}]"

    def _question(self, node: int, branches: list[Branch]) -> str:
        feature, names = self.description.tree.feature[node], self.description.features
        name = self._escaped(names[feature]) if names else self._symbol("x", feature)
        if len(branches) > 2:
            return name
        _, relation, operand = branches[0]
        relation = "&le;" if self.markup and relation == "<=" else relation
        return f"{name} {relation} {self._escaped(operand)}"

    def _value(self, node: int) -> list[str]:
        tree, value = self.description.tree, self.description.tree.value[node]
        weighed = self.description.classifies and not self.proportion
        value = np.round(
            value * (tree.weighted_n_node_samples[node] if weighed else 1),
            self.description.decimals,
        )
        if weighed and (value % 1 == 0).all():
            value = value.astype(int)
        if tree.n_outputs > 1:
            return ("[" + "\n".join(map(str, value.tolist())) + "]").split("\n")
        return [str(value[0].tolist() if self.description.classifies else value.item())]

    def text(self, node: int, branches: list[Branch]) -> str:
        description, tree = self.description, self.description.tree
        named = self.named == "all" or (self.named == "root" and node == 0)
        lines = ["node " * named + f"{'&#35;' if self.markup else '#'}{node}"] * self.node_ids
        if branches:
            lines.append(self._question(node, branches))
        if self.criterion:
            impurity = round(float(tree.impurity[node]), description.decimals)
            lines.append(f"{self.criterion} = " * named + str(impurity))
        samples = tree.n_node_samples[node]
        share = f"{100 * samples / tree.n_node_samples[0]:.1f}%"
        lines.append("samples = " * named + (share if self.proportion else str(samples)))
        first, *others = self._value(node)
        lines += ["value = " * named + first, *others]
        best = int(tree.value[node].argmax())
        if description.classes:
            lines.append("class = " * named + self._escaped(description.classes[best]))
        elif self.symbolic_classes and description.classifies and tree.n_outputs == 1:
            lines.append("class = " * named + self._symbol("y", best))
        return "<" + "<br/>".join(lines) + ">" if self.markup else '"' + "\\n".join(lines) + '"'


def _graph_body(
    labels: _Labels, max_depth: int | None, filled: bool, rotate: bool, leaves_parallel: bool
) -> list[str]:
    description, lines, ranks = labels.description, [], defaultdict(list)
    pending = [(0, 0, "")]
    while pending:
        node, depth, edge = pending.pop()
        shown = max_depth is None or depth <= max_depth
        branches = description.branches(node) if shown else []
        text = labels.text(node, branches) if shown else '"(...)"'
        fill = f', fillcolor="{description.colour(node) if shown else "#C0C0C0"}"' if filled else ""
        lines += [f"{node} [label={text}{fill}] ;", *([edge] if edge else [])]
        ranks[str(depth) if branches else "leaves"].append(str(node))
        for side, (child, relation, operand) in reversed(list(enumerate(branches))):
            style = ""
            if len(branches) > 2:
                style = f' [label="{_quoted(operand) if relation == "=" else "(others)"}"]'
            elif node == 0:
                angle = 45 if side == rotate else -45
                style = f' [labeldistance=2.5, labelangle={angle}, headlabel="{side == 0}"]'
            pending.append((child, depth + 1, f"{node} -> {child}{style} ;"))
    if leaves_parallel:
        lines += ["{rank=same ; " + "; ".join(ranks[rank]) + "} ;" for rank in sorted(ranks)]
    return lines


def export_graphviz(
    decision_tree: Any,
    out_file: Any = None,
    *,
    max_depth: int | None = None,
    feature_names: Any = None,
    class_names: Any = None,
    label: str = "all",
    filled: bool = False,
    leaves_parallel: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rotate: bool = False,
    rounded: bool = False,
    special_characters: bool = False,
    precision: int = 3,
    fontname: str = "helvetica",
) -> str | None:
    """A fitted tree in the DOT language. Names and categories are escaped, so they stay text.

    Parameters
    ----------
    decision_tree : DecisionTreeClassifier or DecisionTreeRegressor
    out_file : path or open text file, optional
        Without it, the graph is returned.
    max_depth : int, optional
    feature_names : sequence of str, optional
    class_names : sequence of str, or True for symbols, optional
    label : {"all", "root", "none"}, default="all"
        Which boxes name their figures.
    filled, rounded : bool, default=False
        Colour boxes by class or value; round their corners.
    leaves_parallel, rotate : bool, default=False
        Put all leaves in one row; draw from left to right.
    impurity, node_ids : bool
        Whether boxes show these.
    proportion : bool, default=False
        Show shares in place of counts.
    special_characters : bool, default=False
        Use subscripts and the sign ≤.
    precision : int, default=3
    fontname : str, default="helvetica"

    Examples
    --------
    >>> from fastml.tree import DecisionTreeRegressor, export_graphviz
    >>> export_graphviz(DecisionTreeRegressor().fit([[1], [2]], [3, 5])).splitlines()[0]
    'digraph Tree {'
    """
    _DEPTH.check("max_depth", max_depth, "export_graphviz")
    params.one_of("all", "root", "none").check("label", label, "export_graphviz")
    params.integer(0).check("precision", precision, "export_graphviz")
    names = None if isinstance(class_names, bool) else class_names
    description = Description(decision_tree, feature_names, names, precision)
    criterion = "entropy" if decision_tree.criterion == "gain_ratio" else decision_tree.criterion
    labels = _Labels(
        description, criterion if impurity else None, label, node_ids, proportion,
        special_characters, class_names is True,
    )  # fmt: skip
    font = f'fontname="{_quoted(printable(fontname))}"'
    styles = ", ".join(["filled"] * filled + ["rounded"] * rounded)
    style = f', style="{styles}", color="black"' if styles else ""
    lines = [
        "digraph Tree {",
        f"node [shape=box{style}, {font}] ;",
        *["graph [ranksep=equally, splines=polyline] ;"] * leaves_parallel,
        f"edge [{font}] ;",
        *["rankdir=LR ;"] * rotate,
        *_graph_body(labels, max_depth, filled, rotate, leaves_parallel),
        "}",
    ]
    graph = "\n".join(lines)
    if out_file is None:
        return graph
    if isinstance(out_file, str | os.PathLike):
        Path(out_file).write_text(graph, encoding="utf-8")
    else:
        out_file.write(graph)
    return None
