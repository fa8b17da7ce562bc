"""Growing exact trees on encoded columns: threads over features near the root, over subtrees below.

The best split of a node depends on that node alone, so the tree is the same however work is shared.
"""

import heapq
import math
import sys
import threading
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from fastml._engines.matrix import frozen
from fastml._engines.tree import Tree
from fastml._engines.tree_columns import EncodedColumns
from fastml._engines.tree_pruning import prune
from fastml._ext.tree_growth import Growth, Leaf, Searcher
from fastml._kernels.rows import Array
from fastml._runtime.config import thread_count
from fastml._runtime.pool import checkpoint, row_blocks, run_tasks
from fastml._runtime.progress import Progress

CRITERIA = ("gini", "entropy", "gain_ratio", "squared_error", "poisson", "absolute_error")
_UNLIMITED = 2**31 - 1
_LONGEST_CALL = 100_000_000  # nanoseconds, roughly; Ctrl-C waits for a call to end
_SUBTREES_PER_THREAD = 4


@dataclass(frozen=True)
class Plan:
    """How to grow a tree, with all counts resolved to whole numbers."""

    criterion: str
    max_features: int
    random: bool = False
    multiway: bool = False
    max_depth: int | None = None
    max_leaf_nodes: int | None = None
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    ccp_alpha: float = 0.0
    monotonic: Array | None = None  # int8, for each feature

    def among(self, kept: Array, n_features: int) -> "Plan":
        """For the `kept` features alone, of which a node draws as many as it would on average."""
        return replace(
            self,
            max_features=max(round(self.max_features * len(kept) / n_features), 1),
            monotonic=None if self.monotonic is None else self.monotonic[kept],
        )


class _Split(NamedTuple):
    record: int
    gain: float
    leaves: list[Leaf]


def _extreme_exponent(magnitude: float, highest: int = 50) -> int:
    """The power of two to take out of numbers whose products could overflow or underflow."""
    exponent = math.frexp(magnitude)[1]
    return exponent if exponent < -50 else max(exponent - highest, 0)


class Grower:
    """Grows trees one after another, reusing its memory.

    `y` is (rows, outputs): int32 class codes below `n_classes`, or float64 targets with
    `n_classes` all 1. A `shared` grower spreads each tree over the pool.
    """

    def __init__(
        self, encoded: EncodedColumns, y: Array, n_classes: Array, plan: Plan, shared: bool = True
    ) -> None:
        if encoded.kept is not None:
            plan = plan.among(encoded.kept, encoded.n_features)
        self._encoded, self._n_classes, self._plan = encoded, frozen(n_classes, np.intp), plan
        self._threads = thread_count() if shared else 1
        self._y_exponent = _extreme_exponent(max(y.max(), -y.min()), highest=400)
        self._loss_exponent = self._y_exponent * (2 if plan.criterion == "squared_error" else 1)
        with np.errstate(over="ignore"):
            self._least_decrease = float(np.ldexp(plan.min_impurity_decrease, -self._loss_exponent))
        self._growth = Growth(
            encoded.columns, frozen(np.ldexp(y, -self._y_exponent) if self._y_exponent else y),
            max(n_classes), CRITERIA.index(plan.criterion), plan.monotonic, plan.random,
            plan.multiway,
        )  # fmt: skip
        self._idle: list[Searcher] = []
        self._n_searched = plan.max_features
        self._cell_cost = y.shape[1] * (100 if plan.criterion == "absolute_error" else 3)
        self._budget = _LONGEST_CALL // (3 * self._cell_cost)

    def _searcher(self) -> Searcher:
        try:
            return self._idle.pop()
        except IndexError:
            return Searcher(self._growth)

    def _cost(self, leaf: Leaf) -> int:
        return leaf.size * self._n_searched * self._cell_cost

    def _search_in_parts(self, prepared: Searcher, n_parts: int) -> Searcher | None:
        """The searcher that holds the best cut, or None if no feature drawn varies."""
        best: list[tuple[tuple[int, int], Searcher]] = []
        lock = threading.Lock()

        def search(part: int) -> bool:
            searcher = self._searcher()
            varied, key = searcher.search_part(prepared, part, n_parts)
            with lock:
                best.append((key, searcher))
                best.sort(key=lambda entry: entry[0])
                self._idle.extend(loser for _, loser in best[:-1])
                del best[:-1]
            return varied

        if any(run_tasks(search, range(n_parts))):
            return best[0][1]
        self._idle.append(best[0][1])
        return None

    def _split(self, leaf: Leaf) -> _Split:
        """Split one leaf, which stays a leaf of the tree until it is attached."""
        checkpoint()
        prepared, split = self._searcher(), _Split(0, 0.0, [])
        if prepared.prepare(leaf):
            worth = len(row_blocks(self._n_searched, leaf.size * self._cell_cost))
            n_parts = min(max(self._threads, self._cost(leaf) // _LONGEST_CALL), worth)
            winner = self._search_in_parts(prepared, n_parts) if n_parts > 1 else None
            if winner is None:
                prepared.search_part(prepared, 0, 1)
            split = _Split(*(winner or prepared).split())
            self._idle.extend([winner] if winner else [])
        self._idle.append(prepared)
        return split

    def _grow_subtree(self, leaf: Leaf, progress: Progress) -> None:
        searcher = self._searcher()
        searcher.push(leaf)
        while searcher.grow(self._budget):
            progress.advance(0)
        self._idle.append(searcher)
        progress.advance(leaf.size)

    def _grow_depth_first(self, root: Leaf, attacher: Searcher) -> None:
        shared = min(self._threads, self._n_searched if self._plan.max_depth == 1 else 2) > 1
        shared = shared and len(row_blocks(1 << 20, self._cost(root) / (1 << 20))) > 1
        share = self._cost(root) // (_SUBTREES_PER_THREAD * self._threads)
        largest = min(share, _LONGEST_CALL) if shared else _LONGEST_CALL
        if self._cost(root) <= largest:
            attacher.push(root)
            while attacher.grow(self._budget):
                checkpoint()
            return
        pending, subtrees = [root], []
        with Progress("Growing a tree", root.size, "row") as progress:
            while pending:
                leaf = pending.pop()
                if self._cost(leaf) <= largest:
                    subtrees.append(leaf)
                    continue
                split = self._split(leaf)
                attacher.attach(leaf, split.record)
                pending += split.leaves
                progress.advance(0 if split.leaves else leaf.size)
            subtrees.sort(key=lambda leaf: -leaf.size)
            run_tasks(lambda leaf: self._grow_subtree(leaf, progress), subtrees)

    def _grow_best_first(self, root: Leaf, attacher: Searcher, most_leaves: int) -> None:
        frontier: list[tuple[float, int, Leaf, _Split]] = []
        fresh, n_leaves, order = [root], 1, count()
        with Progress("Growing a tree", most_leaves, "leaf") as progress:
            while n_leaves < most_leaves:
                for leaf in fresh:
                    if (split := self._split(leaf)).record:
                        heapq.heappush(frontier, (-split.gain, next(order), leaf, split))
                if not frontier:
                    break
                _, _, leaf, split = heapq.heappop(frontier)
                fresh = split.leaves if n_leaves + len(split.leaves) - 1 <= most_leaves else []
                if fresh:
                    attacher.attach(leaf, split.record)
                    n_leaves += len(fresh) - 1
                    progress.advance(len(fresh) - 1)

    def _unscale(self, arrays: dict[str, Any], weight_exponent: int) -> None:
        exponents = {
            "leaf_weight": weight_exponent,
            "impurity": self._loss_exponent,
            "leaf_value": self._y_exponent,
            "split_value": self._y_exponent,
        }
        for name, exponent in exponents.items():
            if exponent and arrays[name] is not None:
                with np.errstate(over="ignore"):
                    arrays[name] = np.ldexp(arrays[name], exponent)

    def grow(
        self, weights: Array, seed: int, repeats: bool = False, outdone: Array | None = None
    ) -> Tree:
        """A tree on the rows of positive float64 weight, of which there must be one.

        With `repeats`, weights are counts that sum to no more than the number of rows, and each
        repeat counts towards the limits on samples. Features marked `outdone` are not searched.
        """
        plan = self._plan
        self._n_searched = plan.max_features - (0 if outdone is None else int(outdone.sum()))
        _, total = self._growth.plant(weights, repeats)
        if exponent := _extreme_exponent(min(total, sys.float_info.max)):
            _, total = self._growth.plant(np.ldexp(weights, -exponent), repeats)
        root = self._growth.start(
            seed, plan.max_features, min(plan.max_depth or _UNLIMITED, _UNLIMITED),
            min(max(plan.min_samples_split, 2 * plan.min_samples_leaf), _UNLIMITED),
            min(plan.min_samples_leaf, _UNLIMITED), plan.min_weight_fraction_leaf * total,
            self._least_decrease * total, outdone,
        )  # fmt: skip
        searcher = self._searcher()
        self._idle.append(searcher)  # tasks may borrow it, since attaching uses none of its memory
        if plan.max_leaf_nodes is None:
            self._grow_depth_first(root, searcher)
        else:
            self._grow_best_first(root, searcher, plan.max_leaf_nodes)
        arrays = searcher.export(self._encoded.subset_bytes)
        self._unscale(arrays, exponent)
        if (kept := self._encoded.kept) is not None:
            splits = arrays["feature"] >= 0
            arrays["feature"][splits] = kept[arrays["feature"][splits]]
        tree = Tree.grown(self._encoded.n_features, self._n_classes, arrays)
        return prune(tree, plan.ccp_alpha) if plan.ccp_alpha else tree

    def mistakes(self, tree: Tree) -> Array:
        """Which rows the classifier grown last gets wrong, among those that it was grown on."""
        labels = frozen(tree.leaf_value.argmax(axis=1), np.int32)
        return self._growth.mistakes(frozen(tree.leaf_samples, np.int32), labels)
