"""Passes over the nodes of a tree in preorder, where a left child follows its parent."""

from libc.stdint cimport int64_t, uint8_t

from tree_shared cimport CATEGORICAL, LINK, address

import heapq

import numpy as np


def is_walkable(children_right, features, node_flags, int64_t n_features, Py_ssize_t n_subsets):
    """Whether the nodes make one whole tree within these bounds. All other passes rely on it."""
    cdef const int* right = <const int*>address(children_right)
    cdef const int* feature = <const int*>address(features)
    cdef const uint8_t* flags = <const uint8_t*>address(node_flags)
    cdef Py_ssize_t n = len(children_right), i, top = 1
    pending = np.empty(n + 1, np.int64)
    cdef int64_t* stack = <int64_t*>address(pending)
    cdef bint is_leaf, wrong = False
    stack[0] = n
    for i in range(n):
        if top == 0:
            return False
        is_leaf = right[i] < 0
        wrong |= (is_leaf != (feature[i] < 0)) | (feature[i] >= n_features)
        wrong |= is_leaf & ((stack[top - 1] != i + 1) | (flags[i] != 0))
        stack[top] = right[i]
        top += 1 - 2 * is_leaf
        n_subsets -= (flags[i] & CATEGORICAL) != 0
    return top == 0 and n_subsets == 0 and not wrong and not flags[0] & LINK


def preorder(children_left, children_right):
    """The nodes of a tree numbered in any way, from node 0 on. A leaf's left child is -1."""
    cdef const int* left = <const int*>address(children_left)
    cdef const int* right = <const int*>address(children_right)
    result, pending = np.empty(len(children_left), np.int32), np.zeros(len(children_left), np.int32)
    cdef int* order = <int*>address(result)
    cdef int* stack = <int*>address(pending)
    cdef Py_ssize_t n = 0, top = 1
    while top:
        top -= 1
        order[n] = stack[top]
        if left[order[n]] >= 0:
            stack[top], stack[top + 1] = right[order[n]], left[order[n]]
            top += 2
        n += 1
    return result[:n]


def sum_up(children_right, table):
    """Make each split's row of a float64 table the sum of its children's."""
    cdef const int* right = <const int*>address(children_right)
    cdef double* rows = <double*>address(table)
    cdef Py_ssize_t width = table.shape[1], i, k
    for i in range(len(children_right) - 1, -1, -1):
        if right[i] >= 0:
            for k in range(width):
                rows[i * width + k] = rows[(i + 1) * width + k] + rows[right[i] * width + k]


def depths(children_right, node_flags):
    """The depth of each node. The links of a multiway split share that of its first node."""
    cdef const int* right = <const int*>address(children_right)
    cdef const uint8_t* flags = <const uint8_t*>address(node_flags)
    result = np.zeros(len(children_right), np.int64)
    cdef int64_t* depth = <int64_t*>address(result)
    cdef Py_ssize_t i
    for i in range(len(children_right)):
        if right[i] >= 0:
            depth[i + 1] = depth[i] + 1
            depth[right[i]] = depth[i] + (not flags[right[i]] & LINK)
    return result


def parents(children_right, node_flags):
    """The parent of each node but the root. That of a branch of a multiway split is its first
    node."""
    cdef const int* right = <const int*>address(children_right)
    cdef const uint8_t* flags = <const uint8_t*>address(node_flags)
    result = np.zeros(len(children_right), np.int32)
    cdef int* parent = <int*>address(result)
    cdef Py_ssize_t i
    for i in range(len(children_right)):
        if right[i] >= 0:
            parent[i + 1] = parent[right[i]] = parent[i] if flags[i] & LINK else i
    return result


def paths(all_parents, all_depths, leaves):
    """The nodes from a root to each of the int64 `leaves`, and where each path starts."""
    cdef const int64_t* parent = <const int64_t*>address(all_parents)
    cdef const int64_t* depth = <const int64_t*>address(all_depths)
    cdef const int64_t* leaf = <const int64_t*>address(leaves)
    cdef Py_ssize_t n = leaves.size, i, at, node
    bounds = np.zeros(n + 1, np.int64)
    cdef int64_t* starts = <int64_t*>address(bounds)
    for i in range(n):
        starts[i + 1] = starts[i] + depth[leaf[i]]
    result = np.empty(starts[n], np.int64)
    cdef int64_t* out = <int64_t*>address(result)
    with nogil:
        for i in range(n):
            node = leaf[i]
            for at in range(starts[i + 1] - 1, starts[i] - 1, -1):
                out[at], node = node, parent[node]
    return result, bounds


def weakest_links(children_right, node_flags, node_risks):
    """Breiman's pruning sequence: (alpha, rise in risk) for each split; alpha is NaN for one that
    goes with an ancestor.

    Each subtree keeps a heap of its own steps. A split absorbs those whose alpha exceeds its own,
    and smaller heaps merge into larger ones, so this takes O(n log² n).
    """
    cdef const int* right = <const int*>address(children_right)
    cdef const uint8_t* flags = <const uint8_t*>address(node_flags)
    cdef const double* risk = <const double*>address(node_risks)
    cdef Py_ssize_t n = len(children_right), i, step
    alphas, rises, leaves_lost = np.full(n, np.nan), np.zeros(n), np.zeros(n)
    cdef double* alpha = <double*>address(alphas)
    cdef double* rise = <double*>address(rises)
    cdef double* lost = <double*>address(leaves_lost)
    cdef list heaps = [], heap, other
    for i in range(n - 1, -1, -1):
        if right[i] < 0:
            heaps.append([])
            continue
        heap, other = heaps.pop(), heaps.pop()
        if len(heap) < len(other):
            heap, other = other, heap
        for entry in other:
            heapq.heappush(heap, entry)
        heaps.append(heap)
        rise[i], lost[i] = risk[i] - risk[i + 1] - risk[right[i]], 1
        if flags[right[i]] & LINK:
            rise[i], lost[i] = rise[i] + rise[right[i]], 1 + lost[right[i]]
        if flags[i] & LINK:
            continue
        while heap and alpha[<Py_ssize_t>heap[0][1]] * lost[i] >= rise[i]:
            step = heapq.heappop(heap)[1]
            rise[i], lost[i], alpha[step] = rise[i] + rise[step], lost[i] + lost[step], np.nan
        alpha[i] = max(rise[i] / lost[i], 0.0)
        heapq.heappush(heap, (-alpha[i], i))
    return alphas, rises
