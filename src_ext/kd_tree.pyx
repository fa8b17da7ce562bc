"""Growing a kd-tree. Points are stored feature by feature and reordered so that a node is a range.

Nodes are rows of (feature, offset of the right child, start, stop) in preorder. Offsets are
relative, so subtrees grown on different threads join by concatenation.
"""

from libc.stdint cimport int32_t, uint64_t
from libc.stdlib cimport qsort

cdef enum:
    LEAF = -1
    IDENTICAL = -2  # a leaf of any size, whose points are equal and sorted by index
    MOST_SAMPLES = 63


cdef int compare_indices(const void* a, const void* b) noexcept nogil:
    return (<int32_t*>a)[0] - (<int32_t*>b)[0]


cdef inline (double, double) extent(const double* values, Py_ssize_t count) noexcept nogil:
    cdef double low = values[0], high = values[0]
    cdef Py_ssize_t i
    for i in range(1, count):
        low, high = min(low, values[i]), max(high, values[i])
    return low, high


cdef inline Py_ssize_t count_below(
    const double* values, Py_ssize_t count, double cut, bint inclusive
) noexcept nogil:
    cdef Py_ssize_t i, below = 0
    for i in range(count):
        below += values[i] <= cut if inclusive else values[i] < cut
    return below


cdef class Grower:
    """Reorders `points` and `order` in place. Threads may work on ranges that do not overlap."""

    cdef double[:, ::1] points
    cdef int32_t[::1] order, spare
    cdef Py_ssize_t leaf_size

    def __init__(self, points, order, spare, leaf_size):
        self.points, self.order, self.spare, self.leaf_size = points, order, spare, leaf_size

    cdef (Py_ssize_t, double) sampled_cut(self, Py_ssize_t start, Py_ssize_t size) noexcept nogil:
        """The widest feature of a few random points, or -1 if they are equal, and its median."""
        cdef Py_ssize_t rows[MOST_SAMPLES]
        cdef double sample[MOST_SAMPLES]
        cdef Py_ssize_t count = MOST_SAMPLES if size > 4096 else 21 if size > 256 else 9
        cdef Py_ssize_t i, at, f, feature = -1
        cdef uint64_t state = start + (<uint64_t>size << 32)
        cdef double low, high, value, widest = 0
        for i in range(count):
            state = state * 6364136223846793005ULL + 1442695040888963407ULL
            rows[i] = start + <Py_ssize_t>((state >> 32) * <uint64_t>size >> 32)
        for f in range(self.points.shape[0]):
            for i in range(count):
                sample[i] = self.points[f, rows[i]]
            low, high = extent(sample, count)
            if high - low > widest:
                feature, widest = f, high - low
        if feature < 0:
            return -1, 0
        for i in range(count):
            value, at = self.points[feature, rows[i]], i
            while at > 0 and sample[at - 1] > value:
                sample[at] = sample[at - 1]
                at -= 1
            sample[at] = value
        return feature, sample[count // 2]

    cdef (Py_ssize_t, double) rare_cut(self, Py_ssize_t start, Py_ssize_t size) noexcept nogil:
        """The first feature that varies at all, or -1, and a value of it."""
        cdef Py_ssize_t f
        cdef double low, high
        for f in range(self.points.shape[0]):
            low, high = extent(&self.points[f, start], size)
            if low < high:
                return f, self.points[f, start + size // 2]
        return -1, 0

    cdef (Py_ssize_t, Py_ssize_t) divide(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t size = stop - start, feature, f, i, below, swaps = 0, listed = 0
        cdef double cut
        cdef bint inclusive = False
        if size <= self.leaf_size:
            return LEAF, stop
        feature, cut = self.sampled_cut(start, size)
        if feature < 0:
            feature, cut = self.rare_cut(start, size)
        cdef int32_t* order = &self.order[start]
        if feature < 0:
            qsort(order, size, sizeof(int32_t), compare_indices)
            return IDENTICAL, stop
        cdef double* values = &self.points[feature, start]
        below = count_below(values, size, cut, False)
        if below == 0:
            inclusive, below = True, count_below(values, size, cut, True)

        # List the misplaced points of both sides without a branch, then swap them in pairs.
        cdef int32_t* left = &self.spare[start]
        cdef int32_t* right = left + below
        for i in range(below):
            left[swaps] = <int32_t>i
            swaps += values[i] > cut if inclusive else values[i] >= cut
        for i in range(below, size):
            right[listed] = <int32_t>i
            listed += values[i] <= cut if inclusive else values[i] < cut
        for f in range(self.points.shape[0]):
            values = &self.points[f, start]
            for i in range(swaps):
                values[left[i]], values[right[i]] = values[right[i]], values[left[i]]
        for i in range(swaps):
            order[left[i]], order[right[i]] = order[right[i]], order[left[i]]
        return feature, start + below

    cdef (Py_ssize_t, Py_ssize_t) fill(
        self, Py_ssize_t start, Py_ssize_t stop, int32_t* node
    ) noexcept nogil:
        cdef Py_ssize_t feature, middle, n_left, n_right, left_depth, right_depth
        feature, middle = self.divide(start, stop)
        node[0], node[1], node[2], node[3] = feature, 0, start, stop
        if feature < 0:
            return 1, 0
        n_left, left_depth = self.fill(start, middle, node + 4)
        node[1] = 1 + n_left
        n_right, right_depth = self.fill(middle, stop, node + 4 * (1 + n_left))
        return 1 + n_left + n_right, 1 + max(left_depth, right_depth)

    def split(self, Py_ssize_t start, Py_ssize_t stop):
        cdef Py_ssize_t feature, middle
        with nogil:
            feature, middle = self.divide(start, stop)
        return feature, middle

    def grow(self, Py_ssize_t start, Py_ssize_t stop, int32_t[:, ::1] nodes):
        cdef Py_ssize_t count, depth
        with nogil:
            count, depth = self.fill(start, stop, &nodes[0, 0])
        return count, depth

    def bound(self, const int32_t[:, ::1] nodes, double[:, :, ::1] boxes):
        cdef Py_ssize_t node, f, right, start
        with nogil:
            for node in range(nodes.shape[0] - 1, -1, -1):
                right, start = node + nodes[node, 1], nodes[node, 2]
                for f in range(self.points.shape[0]):
                    if nodes[node, 0] < 0:
                        boxes[node, 0, f], boxes[node, 1, f] = extent(
                            &self.points[f, start], nodes[node, 3] - start
                        )
                    else:
                        boxes[node, 0, f] = min(boxes[node + 1, 0, f], boxes[right, 0, f])
                        boxes[node, 1, f] = max(boxes[node + 1, 1, f], boxes[right, 1, f])
