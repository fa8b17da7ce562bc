# From the records of a grown tree to the arrays of `Tree`, in preorder.

cdef struct Visit:
    int split
    int start
    int stop
    int parent  # the node whose right child this is, or -1
    double floor
    double ceiling

cdef struct Arrays:
    int* right
    int* feature
    uint8_t* flags
    double* impurity
    double* threshold
    double* split_value  # NULL where the leaves' values imply it
    int* leaf_samples
    double* leaf_weight
    double* leaf_value
    uint8_t* subsets
    int subset_bytes


cdef void list_splits(const Problem* problem, int root, int* found, int* sizes) noexcept nogil:
    """Count the splits, and the categorical ones."""
    cdef int n = root != 0, done = 0, n_categorical = 0
    cdef const Split* split
    found[0] = root
    while done < n:
        split = problem.splits + found[done]
        done += 1
        n_categorical += (split.flags & CATEGORICAL) != 0
        found[n] = split.left
        n += split.left != 0
        found[n] = split.right
        n += split.right != 0
    sizes[0], sizes[1] = n, n_categorical


cdef inline double threshold_of(const Problem* problem, const Split* split) noexcept nogil:
    if split.below < 0:
        return split.threshold
    cdef double below = value_at(problem.columns + split.feature, split.below)
    cdef double above = value_at(problem.columns + split.feature, split.above)
    if below != below or above != above:  # NaN against all else
        return INFINITY if below == below else -INFINITY
    cdef double middle = below / 2 + above / 2
    return middle if below <= middle < above else below


cdef void write_subset(
    const Problem* problem, const Visit* visit, uint8_t* bits, int n_bytes
) noexcept nogil:
    """Set the bits of the categories that go left. Those that the node lacks go where NaN goes."""
    cdef const Split* split = problem.splits + visit.split
    cdef bint others_left = split.flags & MISSING_LEFT
    cdef double code
    cdef int i
    memset(bits, 0, n_bytes)
    for i in range(
        visit.split if others_left else visit.start, visit.stop if others_left else visit.split
    ):
        code = value_at(problem.columns + split.feature, problem.samples[i].row)
        if code == code:
            bits[<int>code >> 3] |= 1 << (<int>code & 7)
    if others_left:
        for i in range(n_bytes):
            bits[i] = ~bits[i]


cdef inline Pair write_value(Search* search, const Visit* visit, double* value) noexcept nogil:
    cdef const Problem* problem = search.problem
    cdef Pair summary = summarise(
        search, problem.samples + visit.start, visit.stop - visit.start, value
    )
    cdef int last = problem.n_classes - 1
    if problem.monotonic and not visit.floor <= value[last] <= visit.ceiling:
        value[last] = min(max(value[last], visit.floor), visit.ceiling)
        if last:
            value[0] = 1 - value[1]
    return summary


cdef void write_tree(
    Search* search, int root, int n_samples, Visit* stack, Arrays out
) noexcept nogil:
    cdef const Problem* problem = search.problem
    cdef Py_ssize_t width = problem.n_outputs * problem.n_classes
    cdef Py_ssize_t node = 0, n_splits = 0, n_leaves = 0, n_subsets = 0, top = 1
    cdef int* splits = search.spare_index
    cdef const Split* split
    cdef Visit visit
    cdef Pair summary
    stack[0] = Visit(root, 0, n_samples, -1, -INFINITY, INFINITY)
    while top:
        top -= 1
        visit = stack[top]
        if visit.parent >= 0:
            out.right[visit.parent] = node
        if visit.split == 0:
            summary = write_value(search, &visit, out.leaf_value + n_leaves * width)
            out.right[node], out.feature[node], out.flags[node] = -1, -2, 0
            out.impurity[node] = summary.moment / summary.weight
            out.leaf_samples[n_leaves] = visit.stop - visit.start
            out.leaf_weight[n_leaves] = summary.weight
            node, n_leaves = node + 1, n_leaves + 1
            continue
        split = problem.splits + visit.split
        out.feature[node], out.flags[node] = split.feature, split.flags
        out.impurity[node] = split.impurity
        if out.split_value or split.flags & LINK:
            summary = write_value(
                search, &visit,
                out.split_value + n_splits * width if out.split_value else search.value,
            )
            out.impurity[node] = summary.moment / summary.weight
        if split.flags & CATEGORICAL:
            write_subset(
                problem, &visit, out.subsets + n_subsets * out.subset_bytes, out.subset_bytes
            )
            n_subsets += 1
        stack[top] = Visit(split.right, visit.split, visit.stop, node, visit.floor, visit.ceiling)
        stack[top + 1] = Visit(split.left, visit.start, visit.split, -1, visit.floor, visit.ceiling)
        if problem.monotonic and problem.monotonic[split.feature] > 0:
            stack[top + 1].ceiling = stack[top].floor = split.middle
        elif problem.monotonic and problem.monotonic[split.feature] < 0:
            stack[top + 1].floor = stack[top].ceiling = split.middle
        splits[n_splits] = visit.split
        top, node, n_splits = top + 2, node + 1, n_splits + 1
    for node in range(n_splits):  # a loop of its own, so that the reads of X overlap
        split = problem.splits + splits[node]
        out.threshold[node] = NAN if split.flags & CATEGORICAL else threshold_of(problem, split)
