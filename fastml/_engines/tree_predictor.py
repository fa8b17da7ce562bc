"""Prediction from any list of trees: by walking them, or for small ones by `tree_vectors`."""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from fastml._engines import tree_vectors
from fastml._engines.matrix import frozen, row_length
from fastml._engines.tree import Tree
from fastml._ext import tree_nodes
from fastml._ext.tree_walk import Walker, pack
from fastml._kernels.rows import Array, Csr, Matrix
from fastml._kernels.tree_vectors import Layout
from fastml._runtime.pool import map_blocks

_MOST_KEYS = 256  # in a row that is turned into integers before its walks
_LEAST_SAVING = 100_000  # nanoseconds, in all, that must be lost before vectors are laid out


def _tabulate(outputs: Sequence[Array]) -> tuple[list[Array], Array]:
    """Each leaf's row in one table. Pure leaves, as most are, share the rows of the identity."""
    width = outputs[0].shape[1]
    shared = width if width <= sum(map(len, outputs)) else 0
    tables, rows, used = [np.eye(shared, width)], [], shared
    for output in outputs:
        mixed = (output != 0) @ np.ones(width) != 1
        mixed |= (output @ np.ones(width) != 1) | (not shared)
        rows.append(np.where(mixed, used - 1 + mixed.cumsum(), output @ np.arange(width)))
        tables.append(output[mixed])
        used += len(tables[-1])
    return rows, np.concatenate(tables)


class Predictor:
    """Adds up what the trees' leaves hold, always in the order of the trees.

    `outputs` has a (leaves, width) array for each tree, by default its `leaf_value`. Tree t adds
    into the `width` columns of the result from ``columns[t]`` on, by default from 0.
    """

    def __init__(
        self,
        trees: Sequence[Tree],
        outputs: Sequence[Array] | None = None,
        columns: Sequence[int] | None = None,
    ) -> None:
        outputs = [tree.leaf_value for tree in trees] if outputs is None else outputs
        self.n_trees, self._n_features, width = len(trees), trees[0].n_features, outputs[0].shape[1]
        subsets = [tree.subsets for tree in trees if len(tree.subsets)] or [trees[0].subsets]
        if any(
            tree.n_features != self._n_features or output.shape != (tree.n_leaves, width)
            for tree, output in zip(trees, outputs, strict=True)
        ):
            raise ValueError("The trees differ in their features, classes or outputs.")
        self._columns = frozen(np.zeros(len(trees)) if columns is None else columns, np.int32)
        self._trees, self._outputs = trees, outputs
        self.width = int(self._columns.max()) + width
        values = np.empty((1, 1))
        if width > 1:
            outputs, values = _tabulate(outputs)
        starts = np.cumsum([0, *(tree.node_count for tree in trees)])
        nodes, flags = np.empty((starts[-1], 2)), np.empty(starts[-1], np.uint8)
        scratch = np.empty(2 * max(tree.node_count for tree in trees), np.int32)
        keyed = not len(subsets[0]) and self._n_features <= min(2 * len(trees), _MOST_KEYS)
        depths, n_subsets = [], 0
        for tree, output, start in zip(trees, outputs, starts, strict=False):
            held = frozen(output, np.float64)
            depths.append(pack(tree, held, n_subsets, keyed, nodes[start:], flags[start:], scratch))
            n_subsets += len(tree.subsets)
        self._walker = Walker(
            nodes, flags, starts, frozen(depths, np.int32), self._columns, values,
            np.concatenate(subsets), keyed,
        )  # fmt: skip
        # Costs are rough nanoseconds for a row.
        self._tree_cost = 2 + width / 4 + sum(min(depth, 12) for depth in depths) / len(depths)
        n_splits, n_terms = int(starts[-1] - len(trees)) // 2, len(trees) * width
        self._vector_cost = tree_vectors.row_cost(n_splits, self._n_features, n_terms)
        self._patience = _LEAST_SAVING + 20_000.0 * min(self._n_features, n_splits)

    @cached_property
    def _layout(self) -> Layout | None:
        if not tree_vectors.fit_bytes(self._trees):
            return None
        return tree_vectors.lay_out(self._trees, self._outputs, self._columns)

    def _layout_for(self, n_rows: int) -> Layout | None:
        """Vectors, once the time that they would have saved has paid for laying them out."""
        walking = n_rows * self.n_trees * self._tree_cost * 0.7
        saving = walking - (n_rows + tree_vectors.BLOCK) * self._vector_cost - 10_000
        if saving <= 0:
            return None
        self._patience -= saving
        return self._layout if self._patience < 0 else None

    def add(
        self, X: Matrix, out: Array, first: int = 0, last: int | None = None,
        rows: Array | None = None, finite: bool = False,
    ) -> bool:  # fmt: skip
        """Add trees `first` to `last` into float64 `out`, for all rows or some int32 `rows`.

        X is sparse and finite, or contiguous in either order. Returns whether it may hold NaN or
        infinity, so that callers seldom need a pass of their own. A caller that knows X to be
        `finite` saves the look.
        """
        last = self.n_trees if last is None else last
        n_rows, n_features = X.shape
        if n_features != self._n_features or out.shape != (n_rows, self.width):
            raise ValueError("The trees do not fit the model's features, classes or outputs.")
        if not 0 <= first <= last <= self.n_trees:
            raise ValueError(f"There are no trees {first} to {last} among {self.n_trees}.")
        n_rows = n_rows if rows is None else len(rows)
        if n_rows == 1:
            return self._walker.add(X, out, first, last, rows, finite, 0, 1)
        is_whole = rows is None and last - first == self.n_trees and not isinstance(X, Csr)
        if is_whole and (layout := self._layout_for(n_rows)):
            tree_vectors.add(layout, X, out, self._vector_cost)
            return not finite
        walk = partial(self._walker.add, X, out, first, last, rows, finite)
        return any(map_blocks(walk, n_rows, (last - first) * self._tree_cost + row_length(X) / 2))


def leaf_finder(trees: Sequence[Tree]) -> Predictor:
    """A predictor whose column t is the node that a row reaches in tree t."""
    return Predictor(trees, [tree.leaves[:, None] for tree in trees], range(len(trees)))


class PathFinder:
    """The ways to the leaves of some trees, whose nodes are numbered one tree after another."""

    def __init__(self, trees: Sequence[Tree]) -> None:
        self.roots = np.cumsum([0, *(tree.node_count for tree in trees)])
        parents = (tree_nodes.parents(tree.children_right, tree.flags) for tree in trees)
        self._parents = frozen(np.concatenate(list(map(np.add, parents, self.roots))), np.int64)
        self._depths = np.concatenate([tree.compute_node_depths() for tree in trees])

    def paths(self, leaves: Array) -> tuple[Array, Array]:
        """CSR indices and row starts of the nodes above `leaves`, of shape (rows, trees)."""
        numbered = frozen(leaves + self.roots[:-1], np.int64)
        nodes, starts = tree_nodes.paths(self._parents, self._depths, numbered)
        return nodes, starts[:: leaves.shape[1]]
