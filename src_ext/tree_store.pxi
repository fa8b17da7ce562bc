# How every grower records its splits, and the way from those records to the arrays of `Tree`.

cdef struct Split:
    int left  # a split's index if above 0; else a leaf, which the grower may number downwards
    int right
    int feature
    int flags
    int boundary  # the samples of all leaves to the left of it
    int below  # the rows on either side of a threshold that is yet to be found, or -1
    int above
    double threshold
    double impurity
    double middle  # parts the values of the two sides under a monotonic constraint

cdef struct Bounds:  # monotonic constraints keep a node's value within these
    double floor
    double ceiling

cdef struct Visit:
    int link  # as in `Split.left`
    int start
    int stop
    int parent  # the node whose right child this is, or -1
    Bounds bounds

cdef struct Pair:
    double weight
    double moment  # weight times a distance from the mean, or times an impurity

cdef struct Store:
    Split* splits
    int root  # as in `Split.left`
    int n_samples
    const int8_t* monotonic  # for each feature, or NULL
    # What only the grower knows of a node: its value, weight and loss; and its categories.
    void* grower
    Pair (*describe)(void* grower, const Visit* node, double* value) noexcept nogil
    void (*write_subset)(void* grower, const Visit* node, uint8_t* bits, int n_bytes) noexcept nogil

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
    Py_ssize_t width


cdef inline void constrain(
    Bounds* left, Bounds* right, int direction, double middle
) noexcept nogil:
    if direction > 0:
        left.ceiling = right.floor = middle
    elif direction < 0:
        left.floor = right.ceiling = middle


cdef inline bint missing_go_left(bint seen, bint chosen, int64_t n_left, int64_t n) noexcept nogil:
    """Where no missing value was seen, later ones follow the majority."""
    return chosen if seen else n_left > n - n_left


cdef int list_splits(const Store* store, int* found) noexcept nogil:
    """The indices of the tree's splits, parents first. `found` has room for one more."""
    cdef int n = store.root > 0, done = 0
    cdef const Split* split
    found[0] = store.root
    while done < n:
        split = store.splits + found[done]
        done += 1
        found[n] = split.left
        n += split.left > 0
        found[n] = split.right
        n += split.right > 0
    return n


cdef void write_tree(const Store* store, Visit* stack, Arrays out) noexcept nogil:
    cdef Py_ssize_t node = 0, top = 1
    cdef const Split* split
    cdef Visit visit
    cdef Pair summary
    stack[0] = Visit(store.root, 0, store.n_samples, -1, Bounds(-INFINITY, INFINITY))
    while top:
        top -= 1
        visit = stack[top]
        if visit.parent >= 0:
            out.right[visit.parent] = node
        if visit.link <= 0:
            summary = store.describe(store.grower, &visit, out.leaf_value)
            out.right[node], out.feature[node], out.flags[node] = -1, -2, 0
            out.impurity[node] = summary.moment / summary.weight
            out.leaf_samples[0], out.leaf_weight[0] = visit.stop - visit.start, summary.weight
            out.leaf_samples, out.leaf_weight = out.leaf_samples + 1, out.leaf_weight + 1
            out.leaf_value, node = out.leaf_value + out.width, node + 1
            continue
        split = store.splits + visit.link
        out.feature[node], out.flags[node] = split.feature, split.flags
        out.impurity[node], out.threshold[0] = split.impurity, split.threshold
        if out.split_value or split.flags & LINK:  # the next leaf's row is still free
            summary = store.describe(
                store.grower, &visit, out.split_value if out.split_value else out.leaf_value
            )
            out.impurity[node] = summary.moment / summary.weight
        if out.split_value:
            out.split_value += out.width
        if split.flags & CATEGORICAL:
            store.write_subset(store.grower, &visit, out.subsets, out.subset_bytes)
            out.subsets, out.threshold[0] = out.subsets + out.subset_bytes, NAN
        stack[top] = Visit(split.right, split.boundary, visit.stop, node, visit.bounds)
        stack[top + 1] = Visit(split.left, visit.start, split.boundary, -1, visit.bounds)
        if store.monotonic:
            constrain(
                &stack[top + 1].bounds, &stack[top].bounds, store.monotonic[split.feature],
                split.middle,
            )
        top, node, out.threshold = top + 2, node + 1, out.threshold + 1


cdef void* add_array(dict arrays, str name, shape, dtype) except? NULL:
    arrays[name] = array = np.empty(shape, dtype)
    return address(array)


cdef dict export_tree(
    const Store* store, const int* listed, int n_splits, Visit* stack, Py_ssize_t width,
    int subset_bytes, bint with_split_values,
):
    """The arrays of `Tree` by name, for the splits from `list_splits`. The stack has room for each
    leaf, and a value has `width` numbers."""
    cdef int64_t n_nodes = 2 * <int64_t>n_splits + 1, n_subsets = 0, i
    if n_nodes > INT_MAX:
        raise ValueError(f"The tree has {n_nodes} nodes; the limit is {INT_MAX}.")
    for i in range(n_splits if subset_bytes else 0):
        n_subsets += (store.splits[listed[i]].flags & CATEGORICAL) != 0
    cdef dict arrays = {"split_value": None}
    cdef Arrays out = Arrays(
        <int*>add_array(arrays, "children_right", n_nodes, np.int32),
        <int*>add_array(arrays, "feature", n_nodes, np.int32),
        <uint8_t*>add_array(arrays, "flags", n_nodes, np.uint8),
        <double*>add_array(arrays, "impurity", n_nodes, float),
        <double*>add_array(arrays, "split_threshold", n_splits, float),
        NULL,
        <int*>add_array(arrays, "leaf_samples", n_splits + 1, np.int32),
        <double*>add_array(arrays, "leaf_weight", n_splits + 1, float),
        <double*>add_array(arrays, "leaf_value", (n_splits + 1, width), float),
        <uint8_t*>add_array(arrays, "subsets", (n_subsets, subset_bytes), np.uint8),
        subset_bytes, width,
    )
    if with_split_values:
        out.split_value = <double*>add_array(arrays, "split_value", (n_splits, width), float)
    with nogil:
        write_tree(store, stack, out)
    return arrays
