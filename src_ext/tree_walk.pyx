"""Prediction from trees packed into one array. Many walks advance in turn, hiding latency."""

from libc.math cimport isfinite
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, malloc

from tree_shared cimport CATEGORICAL, MISSING_LEFT, address, in_subset, key_of, real, value_of

cdef enum:
    WALKS = 1024
    ABREAST = 8
    LANES = 16  # of a sum
    SPREAD_CELLS = 4_000_000  # of sparse rows at a time, unless one row has more

ctypedef fused cell_t:
    float
    double
    uint64_t  # see `key_of`

cdef struct Node:
    # The bits of the threshold, or its key if the forest is `keyed`. At a leaf, the bits of its
    # output or of that output's row in `values`. At a categorical split, the number of its subset.
    uint64_t key
    uint32_t feature
    # Twice the distance to the left child, plus 1; the right child follows it. 0 at a leaf.
    uint32_t link

cdef struct Forest:
    const Node* nodes
    const uint8_t* flags
    const int64_t* roots
    const int* depths
    const int* columns
    const double* values
    const uint8_t* subsets
    Py_ssize_t width
    Py_ssize_t subset_bytes
    bint keyed

cdef struct Mode:  # constants that the compiler can use
    bint plain  # no NaN and no categories
    bint keyed
    Py_ssize_t across  # from a row's cell to the next

cdef union Word:
    uint64_t bits
    double value


def pack(tree, leaf_outputs, Py_ssize_t first_subset, bint keyed, nodes_out, flags_out, scratch):
    """Lay a checked tree out with siblings side by side, and return its depth."""
    cdef const int* right = <const int*>address(tree.children_right)
    cdef const int* feature = <const int*>address(tree.feature)
    cdef const uint8_t* flags = <const uint8_t*>address(tree.flags)
    cdef const double* thresholds = <const double*>address(tree.split_threshold)
    cdef const double* outputs = <const double*>address(leaf_outputs)
    cdef Node* nodes = <Node*>address(nodes_out)
    cdef uint8_t* packed_flags = <uint8_t*>address(flags_out)
    cdef Py_ssize_t n = len(tree.feature), i, at, used = 1, n_splits = 0
    cdef int* place = <int*>address(scratch)
    cdef int* depth = place + n
    cdef int deepest = 0
    cdef Word word
    with nogil:
        place[0] = depth[0] = 0
        for i in range(n):
            at = place[i]
            packed_flags[at] = flags[i]
            if right[i] < 0:
                word.value = outputs[i - n_splits]
                nodes[at] = Node(word.bits, 0, 0)
                deepest = max(deepest, depth[i])
                continue
            word.value = thresholds[n_splits] + 0.0
            nodes[at] = Node(
                key_of(word.value) if keyed else word.bits, feature[i], 2 * (used - at) + 1
            )
            if flags[i] & CATEGORICAL:
                nodes[at].key = first_subset
                first_subset += 1
            place[i + 1], place[right[i]] = used, used + 1
            depth[i + 1] = depth[right[i]] = depth[i] + 1
            used, n_splits = used + 2, n_splits + 1
    return deepest


cdef inline const Node* step(
    const Forest* forest, const Node* node, const cell_t* row, Mode mode
) noexcept nogil:
    """One level down; a leaf stays where it is."""
    cdef cell_t value = row[node.feature * mode.across]
    cdef size_t right
    cdef const uint8_t* subset
    cdef int flags
    if cell_t is uint64_t:
        right = value > node.key
    else:
        right = value > (value_of(node.key) if mode.keyed else (<const Word*>&node.key).value)
    if cell_t is not uint64_t and not mode.plain:
        flags = forest.flags[node - forest.nodes]
        right |= (value != value) & ~flags & MISSING_LEFT
        if flags & CATEGORICAL:
            right = not flags & MISSING_LEFT
            if 0 <= value < 8 * forest.subset_bytes:
                subset = forest.subsets + node.key * forest.subset_bytes
                right = not in_subset(subset, <Py_ssize_t>value)
    return <const Node*>(<const double*>node + ((node.link + right) & ~<size_t>1))  # 2 a node


cdef inline void descend(
    const Forest* forest, const Node** at, const cell_t** rows, int n, int depth, Mode mode
) noexcept nogil:
    """Take n walks to their leaves, a few levels per round; finished ones drop out."""
    cdef int active[WALKS + ABREAST]
    cdef const Node* nodes[ABREAST]
    cdef const cell_t* own_rows[ABREAST]
    cdef int group, i, j, kept, _, steps = min(depth, 10)
    for i in range(n):
        active[i] = i
    while n:
        for j in range(ABREAST - 1):
            active[n + j] = active[n - 1]
        for group in range((n + ABREAST - 1) // ABREAST):
            i = group * ABREAST
            for j in range(ABREAST):
                nodes[j], own_rows[j] = at[active[i + j]], rows[active[i + j]]
            for _ in range(steps):
                for j in range(ABREAST):
                    nodes[j] = step(forest, nodes[j], own_rows[j], mode)
            for j in range(ABREAST):
                at[active[i + j]] = nodes[j]
        kept = 0
        for i in range(n):
            active[kept] = active[i]
            kept += at[active[i]].link != 0
        n, steps = kept, 6


cdef inline void add_leaves(
    const Forest* forest, const Node** at, double** outs, int n, int column, Py_ssize_t width
) noexcept nogil:
    cdef const double* value
    cdef double held
    cdef Py_ssize_t i, k
    for i in range(n):
        held, value = (<const Word*>&at[i].key).value, &held
        if width > 1:
            value = forest.values + <Py_ssize_t>held * width
        for k in range(width):
            outs[i][column + k] += value[k]


cdef void add_block(
    const Forest* forest, int first, int last, const cell_t** rows, double** outs, int n_rows,
    bint plain, Py_ssize_t across,
) noexcept nogil:
    """Add some trees, in order, for at most WALKS rows. Few rows take many trees at once."""
    cdef const Node* at[WALKS]
    cdef const cell_t* walk_rows[WALKS]
    cdef int together = min(WALKS // n_rows, last - first), tree, stop, i, n, depth
    for tree in range(together):
        for i in range(n_rows):
            walk_rows[tree * n_rows + i] = rows[i]
    while first < last:
        stop, n, depth = min(first + together, last), 0, 0
        for tree in range(first, stop):
            depth = max(depth, forest.depths[tree])
            for i in range(n_rows):
                at[n + i] = forest.nodes + forest.roots[tree]
            n += n_rows
        if cell_t is uint64_t:
            descend(forest, at, walk_rows, n, depth, Mode(True, True, 1))
        elif not plain:
            descend(forest, at, walk_rows, n, depth, Mode(False, forest.keyed, across))
        elif forest.keyed:
            descend(forest, at, walk_rows, n, depth, Mode(True, True, across))
        else:
            descend(forest, at, walk_rows, n, depth, Mode(True, False, across))
        n = 0
        for tree in range(first, stop):
            if forest.width == 1:  # constant widths unroll
                add_leaves(forest, at + n, outs, n_rows, forest.columns[tree], 1)
            elif forest.width == 2:
                add_leaves(forest, at + n, outs, n_rows, forest.columns[tree], 2)
            else:
                add_leaves(forest, at + n, outs, n_rows, forest.columns[tree], forest.width)
            n += n_rows
        first = stop


cdef struct Batch:
    const int* chosen  # the rows to take, or NULL for all
    Py_ssize_t start
    Py_ssize_t stop
    int first  # a range of trees
    int last
    double* out
    Py_ssize_t n_out
    Py_ssize_t n_features


cdef bint add_dense(
    const Forest* forest, Batch batch, const real* X, Py_ssize_t down, Py_ssize_t across,
    bint finite
) noexcept nogil:
    cdef const real* rows[WALKS]
    cdef double* outs[WALKS]
    cdef const uint64_t* keyed_rows[WALKS]
    cdef uint64_t* keys = NULL
    cdef Py_ssize_t width = batch.n_features, row, i, j, n
    cdef bint odd, any_odd = False
    if forest.keyed and width <= 2 * <int64_t>(batch.last - batch.first):
        keys = <uint64_t*>malloc(min(batch.stop - batch.start, WALKS) * width * sizeof(uint64_t))
    while batch.start < batch.stop:
        n, odd = min(batch.stop - batch.start, WALKS), False
        for i in range(n):
            row = batch.chosen[batch.start + i] if batch.chosen else batch.start + i
            rows[i], outs[i] = X + row * down, batch.out + row * batch.n_out
        if finite:
            pass
        elif batch.chosen:
            odd = True
        elif across == 1:
            odd = has_non_finite(rows[0], n * width)
        else:
            for j in range(width):
                odd |= has_non_finite(rows[0] + j * across, n)
        if keys and not odd:
            for i in range(n):
                keyed_rows[i] = keys + i * width
                for j in range(width):
                    keys[i * width + j] = key_of(rows[i][j * across])
            add_block(forest, batch.first, batch.last, keyed_rows, outs, n, True, 1)
        else:
            add_block(
                forest, batch.first, batch.last, rows, outs, n, not odd and forest.subsets == NULL,
                across,
            )
        batch.start, any_odd = batch.start + n, any_odd | odd
    free(keys)
    return any_odd


cdef bint add_sparse(
    const Forest* forest, Batch batch, const real* data, const int* indices, const int64_t* starts
) noexcept nogil:
    """Spread out enough rows at a time to keep the walks abreast. False if memory is lacking."""
    cdef const real* rows[4 * ABREAST]
    cdef double* outs[4 * ABREAST]
    cdef Py_ssize_t size = 4 * ABREAST // max(batch.last - batch.first, 1), n, i, row, at
    size = max(min(size, batch.stop - batch.start, SPREAD_CELLS // batch.n_features), 1)
    cdef real* spread = <real*>calloc(size * batch.n_features, sizeof(real))
    cdef real* own
    while spread and batch.start < batch.stop:
        n = min(batch.stop - batch.start, size)
        for i in range(n):
            row = batch.chosen[batch.start + i] if batch.chosen else batch.start + i
            rows[i] = own = spread + i * batch.n_features
            outs[i] = batch.out + row * batch.n_out
            for at in range(starts[row], starts[row + 1]):
                own[indices[at]] = data[at]
        add_block(forest, batch.first, batch.last, rows, outs, n, forest.subsets == NULL, 1)
        for i in range(n):
            row = batch.chosen[batch.start + i] if batch.chosen else batch.start + i
            own = spread + i * batch.n_features
            for at in range(starts[row], starts[row + 1]):
                own[indices[at]] = 0
        batch.start += n
    free(spread)
    return batch.start >= batch.stop


cdef inline bint has_non_finite(const real* cells, Py_ssize_t n) noexcept nogil:
    """NaN and infinity survive a sum. One that merely overflows raises a harmless false alarm."""
    cdef real sums[LANES]
    cdef real total = 0
    cdef Py_ssize_t i, k
    for k in range(LANES):
        sums[k] = 0
    for i in range(n // LANES):
        for k in range(LANES):
            sums[k] += cells[k]
        cells += LANES
    for k in range(n % LANES):
        total += cells[k]
    for k in range(LANES):
        total += sums[k]
    return not isfinite(total)


cdef class Walker:
    """Pointers into the arrays of a `Predictor`."""

    cdef Forest forest
    cdef object arrays

    def __init__(self, nodes, flags, roots, depths, columns, values, subsets, bint keyed):
        self.arrays = nodes, flags, roots, depths, columns, values, subsets
        self.forest = Forest(
            <Node*>address(nodes), <uint8_t*>address(flags), <int64_t*>address(roots),
            <int*>address(depths), <int*>address(columns), <double*>address(values),
            <uint8_t*>address(subsets if len(subsets) else None), values.shape[1], subsets.shape[1],
            keyed,
        )

    def add(
        self, X, out, int first, int last, rows, bint finite, Py_ssize_t start, Py_ssize_t stop
    ):
        """Add trees first to last into `out`, for a range of X's rows or of the chosen `rows`. X is
        contiguous in either order, or a finite `Csr`. Returns whether those rows may hold NaN or
        infinity, unless they are known to be `finite`."""
        cdef Py_ssize_t n_rows, n_features
        n_rows, n_features = X.shape
        cdef Batch batch = Batch(
            <const int*>address(rows), start, stop, first, last, <double*>address(out),
            out.shape[1], n_features,
        )
        if isinstance(X, tuple):
            return self.add_sparse(batch, X)
        cdef const void* cells = address(X)
        cdef bint single = X.itemsize == 4, by_row = X.flags.c_contiguous, odd
        cdef Py_ssize_t down = n_features if by_row else 1, across = 1 if by_row else n_rows
        with nogil:
            if single:
                odd = add_dense(&self.forest, batch, <const float*>cells, down, across, finite)
            else:
                odd = add_dense(&self.forest, batch, <const double*>cells, down, across, finite)
        return odd

    cdef add_sparse(self, Batch batch, X):
        cdef const void* data = address(X.data)
        cdef const int* indices = <const int*>address(X.indices)
        cdef const int64_t* starts = <const int64_t*>address(X.indptr)
        cdef bint single = X.data.itemsize == 4, done
        with nogil:
            if single:
                done = add_sparse(&self.forest, batch, <const float*>data, indices, starts)
            else:
                done = add_sparse(&self.forest, batch, <const double*>data, indices, starts)
        if not done:
            raise MemoryError
        return False
