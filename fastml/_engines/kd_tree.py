"""Building a kd-tree on all threads, and searching it."""

from typing import NamedTuple

import numpy as np

from fastml._engines.matrix import frozen
from fastml._ext.kd_tree import Grower
from fastml._kernels.kd_tree import LEAF_LANES, KdTree, Walk, find_regions, search_tree
from fastml._kernels.neighbors import Found
from fastml._kernels.rows import Array
from fastml._runtime.pool import map_blocks, run_tasks
from fastml._runtime.simd import register_lanes

_SUBTREE_POINTS = 2**16  # larger ranges are split one node at a time, and their halves shared out
_WORTH_SORTING = 512  # queries
_CACHED_ROWS = 2048


class _Subtree(NamedTuple):
    nodes: list[Array]
    boxes: list[Array]
    depth: int


def _grow(grower: Grower, start: int, stop: int, side: int) -> _Subtree:
    feature, middle = grower.split(start, stop) if stop - start > _SUBTREE_POINTS else (-1, stop)
    if feature < 0:
        nodes = np.empty((2 * (stop - start), 4), np.int32)
        count, depth = grower.grow(start, stop, nodes)
        boxes = np.zeros((count, 2, side))
        grower.bound(nodes[:count], boxes)
        return _Subtree([nodes[:count].copy()], [boxes], depth)
    left, right = run_tasks(
        lambda half: _grow(grower, *half, side), [(start, middle), (middle, stop)]
    )
    node = np.array([[feature, 1 + sum(map(len, left.nodes)), start, stop]], np.int32)
    corners = np.concatenate([left.boxes[0][0], right.boxes[0][0]])
    box = np.array([[corners.min(0), corners.max(0)]])
    return _Subtree(
        [node, *left.nodes, *right.nodes],
        [box, *left.boxes, *right.boxes],
        1 + max(left.depth, right.depth),
    )


def build(X: Array, leaf_size: int) -> KdTree:
    n, depth = X.shape
    points, order = np.empty((depth, n + LEAF_LANES)), np.arange(n, dtype=np.int32)
    points[:, n:] = 0

    def transpose(start: int, stop: int) -> None:
        for first in range(start, stop, _CACHED_ROWS):
            rows = slice(first, min(first + _CACHED_ROWS, stop))
            points[:, rows] = X[rows].T

    map_blocks(transpose, n, 2 * depth)
    side = depth + -depth % register_lanes(np.float64)
    whole = _grow(Grower(points, order, np.empty_like(order), leaf_size), 0, n, side)
    nodes, boxes = np.concatenate(whole.nodes), np.concatenate(whole.boxes)
    return KdTree(frozen(points), frozen(order), frozen(nodes), frozen(boxes), whole.depth)


def new_walk(tree: KdTree) -> Walk:
    height = tree.depth + 1
    return Walk(np.zeros(tree.boxes.shape[2]), np.empty(height, np.intp), np.empty(height))


def leaf_order(tree: KdTree, queries: Array) -> Array | None:
    """An order in which successive queries need the same leaves; None if they are too few."""
    if len(queries) < _WORTH_SORTING:
        return None
    keys = np.empty(len(queries), np.int64)

    def locate(start: int, stop: int) -> None:
        find_regions(tree, frozen(queries[start:stop], np.float64), keys[start:stop])

    map_blocks(locate, len(keys), 5 * tree.depth)
    return np.sort(keys << 32 | np.arange(len(keys))) & 0xFFFFFFFF  # quicker than argsort


def search(tree: KdTree, queries: Array, p: float, found: Found) -> None:
    search_tree(tree, queries, p, new_walk(tree), np.empty((1, len(tree.points))), found)
