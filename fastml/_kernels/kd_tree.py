"""Walking a kd-tree, nearer side first, with a vector of points at a time in the leaves."""

from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.distances import COSINE, add_gaps, row_distance
from fastml._kernels.neighbors import Found, offer, reach
from fastml._kernels.rows import Array, to_index
from fastml._runtime.jit import inline, kernel
from fastml._runtime.simd import (
    iota,
    lanes,
    largest,
    load,
    load_as,
    lowest_bit,
    mask_bits,
    maximum,
    minimum,
    peek,
    poke,
    register_lanes,
    smallest,
    total,
    where,
    zeros,
)
from fastml._runtime.vector import Vector

FEATURE, RIGHT, START, STOP = range(4)
IDENTICAL = -2  # in place of a feature: a leaf of equal points, sorted by index
LEAF_LANES = 32  # points measured at once; also the padding after the last point
_REGION_NODES = 16
_LEAF_REGISTERS = LEAF_LANES // register_lanes(np.float64)


class KdTree(NamedTuple):
    points: Array  # float64 (features, points + LEAF_LANES), in leaf order
    order: Array  # each point's original row
    nodes: Array  # (nodes, 4) in preorder; a leaf has a negative FEATURE, and RIGHT is relative
    boxes: Array  # (nodes, 2, features padded to whole registers): lowest and highest corner
    depth: int


class Walk(NamedTuple):
    """One thread's scratch space."""

    query: Array  # padded like a corner
    nodes: Array  # a stack of subtrees to come back to
    gaps: Array  # how far each of them lies along its parent's feature


@inline
def point_range(tree: KdTree, node: int) -> tuple[int, int]:
    return to_index(peek(tree.nodes, 4 * node + START)), to_index(peek(tree.nodes, 4 * node + STOP))


@inline
def begin_walk(walk: Walk, queries: Array, i: int) -> Any:
    """Put the root on the stack, and return the stack's height."""
    for f in range(queries.shape[1]):
        poke(walk.query, f, peek(queries, i * queries.shape[1] + f))
    poke(walk.nodes, 0, 0)
    poke(walk.gaps, 0, 0.0)
    return to_index(1)


@inline
def descend(tree: KdTree, walk: Walk, node: int, height: int) -> tuple[int, int]:
    """The query's leaf below `node`, and the stack's height with the other children on it."""
    side = tree.boxes.shape[2]
    while peek(tree.nodes, 4 * node + FEATURE) >= 0:
        feature, left = peek(tree.nodes, 4 * node + FEATURE), node + 1
        right, value = node + peek(tree.nodes, 4 * node + RIGHT), peek(walk.query, feature)
        to_left = value - peek(tree.boxes, (2 * left + 1) * side + feature)
        to_right = peek(tree.boxes, 2 * right * side + feature) - value
        node = left if to_left < to_right else right
        poke(walk.nodes, height, left + right - node)
        poke(walk.gaps, height, to_right if to_left < to_right else to_left)
        height += 1
    return node, height


@inline
def box_powers(tree: KdTree, walk: Walk, node: int, p: float) -> float:
    """The least sum of `add_gaps` that any point of a node can have."""
    side, powers = tree.boxes.shape[2], zeros(tree.boxes, 1)
    for f in range(0, side, lanes(powers)):
        query = load(walk.query, f)
        below = load(tree.boxes, 2 * node * side + f) - query
        above = query - load(tree.boxes, (2 * node + 1) * side + f)
        powers = add_gaps(powers, maximum(maximum(below, above), 0.0), p)
    return float(largest(powers) if p == np.inf else total(powers))


@inline
def point_powers(tree: KdTree, walk: Walk, first: int, p: float, powers: Vector) -> Vector:
    """`add_gaps` over all features, for the points from `first` on."""
    for f in range(len(tree.points)):
        column = load_as(powers, tree.points, f * tree.points.shape[1] + first)
        powers = add_gaps(powers, column - peek(walk.query, f), p)
    return powers


@inline
def _power_limit(distance: float, p: float) -> float:
    power = distance * distance if p == 2 else distance if p == 1 or p == np.inf else distance**p
    return power + 1e-300 if power < 1e300 else np.inf


@kernel
def find_regions(tree: KdTree, queries: Array, out: Array) -> None:
    """A small subtree near each query. The levels above such subtrees stay in cache."""
    side = tree.boxes.shape[2]
    for i in range(len(queries)):
        node = to_index(0)
        while peek(tree.nodes, 4 * node + RIGHT) > _REGION_NODES:
            feature, right = (
                peek(tree.nodes, 4 * node + FEATURE),
                peek(tree.nodes, 4 * node + RIGHT),
            )
            edge = peek(tree.boxes, (2 * node + 3) * side + feature)
            node += 1 + (right - 1) * (peek(queries, i * queries.shape[1] + feature) > edge)
        out[i] = node


@kernel
def search_tree(
    tree: KdTree, queries: Array, p: float, walk: Walk, point: Array, found: Found
) -> None:
    order, zero = 2.0 if p == COSINE else p, zeros(tree.points, _LEAF_REGISTERS)
    most_equals = len(tree.order) if len(found.pairs) else found.distances.shape[1]
    for i in range(len(queries)):
        height, wanted = begin_walk(walk, queries, i), reach(found, i, p)
        limit = _power_limit(wanted, order)
        while height:
            height -= 1
            node = peek(walk.nodes, height)
            if peek(walk.gaps, height) > wanted or box_powers(tree, walk, node, order) > limit:
                continue
            leaf, height = descend(tree, walk, node, height)
            start, stop = point_range(tree, leaf)
            if peek(tree.nodes, 4 * leaf + FEATURE) == IDENTICAL:
                stop = minimum(stop, start + most_equals)
            for first in range(start, stop, lanes(zero)):
                powers = point_powers(tree, walk, first, order, zero)
                powers = where(iota(zero) < stop - first, powers, np.inf)
                pending = (1 << minimum(LEAF_LANES, stop - first)) - 1
                # Nearest first, so that few points enter the heap only to leave it again.
                while pending:
                    least = smallest(powers)
                    if not least <= limit:
                        break
                    chosen = lowest_bit(mask_bits(powers == least) & pending)
                    pending ^= 1 << chosen
                    powers = where(iota(zero) == chosen, np.inf, powers)
                    for f in range(len(tree.points)):
                        poke(point, f, peek(tree.points, f * tree.points.shape[1] + first + chosen))
                    distance = row_distance(queries, i, point, len(point) - 1, p)
                    offer(found, i, distance, to_index(peek(tree.order, first + chosen)))
                    wanted = reach(found, i, p)
                    limit = _power_limit(wanted, order)
