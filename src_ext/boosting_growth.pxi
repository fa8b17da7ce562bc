# The leader's part of leaf-wise growth. A split is two steps for the team: move and sum rows, then
# search bins.


cdef inline bint precedes(const Growth* growth, int a, int b) noexcept nogil:
    cdef int64_t first = growth.nodes[a].priority, second = growth.nodes[b].priority
    return first > second or (first == second and a < b)


cdef void push_open(Growth* growth, int node) noexcept nogil:
    cdef int at = growth.n_open
    growth.n_open += 1
    while at and precedes(growth, node, growth.heap[(at - 1) // 2]):
        growth.heap[at] = growth.heap[(at - 1) // 2]
        at = (at - 1) // 2
    growth.heap[at] = node


cdef int pop_open(Growth* growth) noexcept nogil:
    cdef int* heap = growth.heap
    growth.n_open -= 1
    cdef int top = heap[0], last = heap[growth.n_open], at = 0, child = 1
    while child < growth.n_open:
        child += child + 1 < growth.n_open and precedes(growth, heap[child + 1], heap[child])
        if precedes(growth, last, heap[child]):
            break
        heap[at] = heap[child]
        at, child = child, 2 * child + 1
    heap[at] = last
    return top


cdef inline Histogram take_histogram(Growth* growth) noexcept nogil:
    growth.n_free -= 1
    return growth.free_histograms[growth.n_free]


cdef inline void free_histogram(Growth* growth, Histogram histogram) noexcept nogil:
    growth.free_histograms[growth.n_free] = histogram
    growth.n_free += 1


cdef inline bint may_split(const Growth* growth, const Node* node) noexcept nogil:
    return (
        growth.n_nodes < growth.max_nodes
        and node.depth < growth.max_depth
        and count_of(&growth.limits, node.own.total) >= 2 * growth.limits.min_rows
        and curvature_of(&growth.limits, node.own.total) >= 2 * growth.limits.min_curvature
    )


cdef void search_pair(Growth* growth, Orders* orders, int n_sides) noexcept nogil:
    """Have the team carry out the orders. Open each node of the pair that has a cut."""
    cdef Node* node
    cdef const Cut* cut
    cdef int side, s
    for side in range(2):
        node = growth.nodes + orders.nodes[side]
        orders.pair[side] = node.own
        orders.wanted[side] = side < n_sides and may_split(growth, node)
        if growth.allowed and orders.wanted[side]:
            allow_interactions(
                growth, orders.parent, growth.allowed + side * growth.table.n_features
            )
            draw_features(growth, growth.allowed + side * growth.table.n_features)
    growth.orders[0] = orders[0]
    if orders.parent < 0:
        lead(&growth.team, search_share, NULL)
    elif orders.wanted[0] or orders.wanted[1]:
        lead(&growth.team, split_share, search_share)
    else:
        lead(&growth.team, split_share, NULL)
    for s in range(1, growth.team.size):
        fetch(growth.shares[s].best, 2 * sizeof(Cut))
    for side in range(n_sides):
        node = growth.nodes + orders.nodes[side]
        node.cut.feature, node.cut.gain = -1, 0
        for s in range(growth.team.size if orders.wanted[side] else 0):
            cut = growth.shares[s].best + side
            if cut.feature >= 0 and outdoes(cut.gain, cut.feature, &node.cut):
                node.cut = cut[0]
        if node.cut.feature < 0:
            free_histogram(growth, node.own.histogram)
            continue
        # With no limit on leaves any order will do, and small nodes first keep few histograms.
        node.priority = -count_of(&growth.limits, node.own.total)
        if growth.best_first:
            node.priority = level_of(node.cut.gain)
        push_open(growth, orders.nodes[side])


cdef void plant(Growth* growth) noexcept nogil:
    cdef Node* root = growth.nodes
    cdef Orders orders
    cdef int s
    while growth.n_open:
        free_histogram(growth, growth.nodes[pop_open(growth)].own.histogram)
    lead(&growth.team, plant_share, NULL)
    memset(root, 0, sizeof(Node))
    root.own.bounds, root.own.histogram = Bounds(-INFINITY, INFINITY), take_histogram(growth)
    root.parent, root.link = -1, &growth.store.root
    for s in range(growth.team.size):
        root.own.total = plus(root.own.total, growth.shares[s].best.left)
    memset(&orders, 0, sizeof(orders))
    growth.n_nodes, growth.n_leaves, growth.store.root, orders.parent = 1, 0, 0, -1
    search_pair(growth, &orders, 1)


cdef Split* record_split(Growth* growth, int index) noexcept nogil:
    """Store a node's cut. Categories that no training row has go with the missing values."""
    cdef Node* node = growth.nodes + index
    cdef Cut* cut = &node.cut
    cdef const Feature* feature = growth.table.features + cut.feature
    cdef Py_ssize_t row = 256 * <Py_ssize_t>cut.feature, code
    cdef int n_left = count_of(&growth.limits, cut.left), left = growth.n_nodes
    cut.missing_left = missing_go_left(
        feature.has_missing, cut.missing_left, n_left, count_of(&growth.limits, node.own.total)
    )
    for code in range(256 * feature.categorical):
        if code >= feature.n_bins or not growth.table.seen[row + code]:
            put_in_subset(cut.subset, code, cut.missing_left)
    node.link[0] = index + 1
    growth.store.splits[index + 1] = Split(
        -left, -left - 1, cut.feature,
        CATEGORICAL * feature.categorical | MISSING_LEFT * cut.missing_left,
        node.start + n_left, -1, -1,
        NAN if feature.categorical else growth.table.edges[row + cut.bin],
        0, NAN,
    )
    return growth.store.splits + index + 1


cdef Node* add_children(Growth* growth, int index, Split* split) noexcept nogil:
    cdef const Node* node = growth.nodes + index
    cdef Node* children = growth.nodes + growth.n_nodes
    cdef int side
    growth.n_nodes += 2
    children[0].own.total = node.cut.left
    children[1].own.total = minus(node.own.total, node.cut.left)
    children[0].link, children[1].link = &split.left, &split.right
    children[0].start, children[1].start = node.start, split.boundary
    for side in range(2):
        children[side].own.value = newton_value(&growth.limits, &node.own, children[side].own.total)
        children[side].own.bounds, children[side].gain_below = node.own.bounds, 0
        children[side].parent, children[side].depth = index, node.depth + 1
    split.middle = (children[0].own.value + children[1].own.value) / 2
    constrain(
        &children[0].own.bounds, &children[1].own.bounds, growth.table.monotonic[split.feature],
        split.middle,
    )
    return children


cdef int64_t split_best(Growth* growth) noexcept nogil:
    """Split the first open node, and return its number of rows."""
    cdef const Limits* limits = &growth.limits
    cdef Orders orders
    orders.parent = pop_open(growth)
    cdef const Node* node = growth.nodes + orders.parent
    cdef const Feature* feature = growth.table.features + node.cut.feature
    cdef Node* children = add_children(growth, orders.parent, record_split(growth, orders.parent))
    cdef int smaller = 2 * count_of(limits, node.cut.left) > count_of(limits, node.own.total)
    children[smaller].own.histogram = take_histogram(growth)
    children[1 - smaller].own.histogram = node.own.histogram
    orders.nodes[0], orders.nodes[1] = growth.n_nodes - 2 + smaller, growth.n_nodes - 1 - smaller
    orders.by_rows = count_of(limits, children[smaller].own.total) <= growth.most_by_rows
    orders.feature = node.cut.feature
    orders.rule = right_of(node.cut.bin, feature.n_bins, node.cut.missing_left)
    if feature.categorical:
        memcpy(orders.subset, node.cut.subset, sizeof(orders.subset))
        orders.rule = outside(growth.orders.subset)
    if smaller == 0:
        orders.rule = opposite(orders.rule)
    search_pair(growth, &orders, 2)
    return count_of(limits, node.own.total)
