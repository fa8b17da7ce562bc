"""Prediction from any list of trees, packed into one array."""

from collections.abc import Sequence

import numpy as np

from fastml._engines.matrix import frozen
from fastml._engines.tree import Tree
from fastml._ext.tree_walk import Walker, pack
from fastml._kernels.rows import Array, Csr, Matrix
from fastml._runtime.pool import map_blocks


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
        offsets = np.zeros(len(trees), np.int32) if columns is None else frozen(columns, np.int32)
        self.width = int(offsets.max()) + width
        values = np.empty((1, 1))
        if width > 1:
            outputs, values = _tabulate(outputs)
        starts = np.cumsum([0, *(tree.node_count for tree in trees)])
        nodes, flags = np.empty((starts[-1], 2)), np.empty(starts[-1], np.uint8)
        scratch = np.empty(2 * max(tree.node_count for tree in trees), np.int32)
        depths, n_subsets = [], 0
        for tree, output, start in zip(trees, outputs, starts, strict=False):
            held = frozen(output, np.float64)
            depths.append(pack(tree, held, n_subsets, nodes[start:], flags[start:], scratch))
            n_subsets += len(tree.subsets)
        self._tree_cost = 2 + sum(min(depth, 20) for depth in depths) / len(depths)
        self._walker = Walker(
            nodes, flags, starts, frozen(depths, np.int32), offsets, values, np.concatenate(subsets)
        )

    def add(
        self, X: Matrix, out: Array, first: int = 0, last: int | None = None,
        rows: Array | None = None, finite: bool = False,
    ) -> bool:  # fmt: skip
        """Add trees `first` to `last` into float64 `out`, for all rows or some int32 `rows`.

        Returns whether dense X may hold NaN or infinity, so that callers need no pass of their own.
        A caller that knows X to be `finite` saves the look.
        """
        last = self.n_trees if last is None else last
        if X.shape[1] != self._n_features or out.shape != (X.shape[0], self.width):
            raise ValueError("The trees do not fit the model's features, classes or outputs.")
        if not 0 <= first <= last <= self.n_trees:
            raise ValueError(f"There are no trees {first} to {last} among {self.n_trees}.")
        add = self._walker.add_sparse if isinstance(X, Csr) else self._walker.add_dense
        return any(
            map_blocks(
                lambda start, stop: add(X, rows, start, stop, first, last, out, finite),
                X.shape[0] if rows is None else len(rows),
                (last - first) * self._tree_cost,
            )
        )

    def sums(self, X: Matrix) -> tuple[Array, bool]:
        """`add` all trees to zeros."""
        out = np.zeros((X.shape[0], self.width))
        return out, self.add(X, out)


def leaf_finder(trees: Sequence[Tree]) -> Predictor:
    """A predictor whose column t is the node that a row reaches in tree t."""
    return Predictor(trees, [tree.leaves[:, None] for tree in trees], range(len(trees)))
