# Leaf-wise growth. Each split is two jobs for the team: move and sum rows, then search bins.

cdef enum:
    STRIPE = 1024  # rows; shares take them in turn, so that sorted data is spread evenly


cdef void deal_rows(Rows* rows, int first, int n, int share, int n_shares) noexcept nogil:
    cdef int stripe = min(STRIPE, n // n_shares + 1), start = share * stripe, count = 0, length, i
    cdef int* order = rows.order
    while start < n:
        length = min(stripe, n - start)
        for i in range(length):
            order[count + i] = first + start + i
        start, count = start + stripe * n_shares, count + length
    rows.spans[0] = Span(0, count)


cdef void plant_share(void* context, int s) noexcept nogil:
    """Round the share's gradients and curvatures to integers, and sum them for the root."""
    cdef const Growth* growth = <Growth*>context
    cdef Share* share = growth.shares + s
    deal_rows(&share.training, 0, growth.table.n_rows, s, growth.team.size)
    deal_rows(&share.held, growth.table.first_held, growth.table.n_held, s, growth.team.size)
    cdef const int* order = share.training.order
    cdef const double* gradients = growth.gradients
    cdef const double* curvatures = growth.curvatures
    cdef Sums* row_sums = growth.row_sums
    cdef double gradient_scale = growth.gradient_scale, curvature_scale = growth.curvature_scale
    cdef int bits = growth.limits.count_bits
    cdef Py_ssize_t i, row
    for i in range(share.training.spans[0].stop):
        row = order[i]
        row_sums[row].gradient = <int64_t>(gradients[row] * gradient_scale)
        row_sums[row].mass = <int64_t>max(curvatures[row] * curvature_scale + 0.5, 1.0) << bits | 1
    sum_rows(growth, share, 0)


cdef void move_rows(const Growth* growth, Rows* rows, int* right) noexcept nogil:
    cdef const Node* node = growth.nodes + growth.parent
    cdef const uint8_t* column = growth.table.columns + node.cut.feature * growth.table.column_length
    cdef const uint8_t* goes_left = &growth.goes_left[0]
    cdef Span span = rows.spans[growth.parent]
    cdef int* order = rows.order + span.start
    cdef Py_ssize_t n = span.stop - span.start, n_left = 0, i
    cdef int row
    for i in range(n):
        row = order[i]
        order[n_left] = row
        right[i - n_left] = row
        n_left += goes_left[column[row]]
    memcpy(order + n_left, right, (n - n_left) * sizeof(int))
    rows.spans[node.left] = Span(span.start, span.start + n_left)
    rows.spans[node.left + 1] = Span(span.start + n_left, span.stop)


cdef void split_share(void* context, int s) noexcept nogil:
    cdef const Growth* growth = <Growth*>context
    cdef Share* share = growth.shares + s
    move_rows(growth, &share.training, share.spare)
    move_rows(growth, &share.held, share.spare)
    if growth.wanted[0] or growth.wanted[1]:
        sum_rows(growth, share, growth.pair[0])


cdef inline void add_output(const Rows* rows, int node, double output, double* scores) noexcept nogil:
    cdef const int* order = rows.order
    cdef Py_ssize_t i
    for i in range(rows.spans[node].start, rows.spans[node].stop):
        scores[order[i]] += output


cdef void update_share(void* context, int s) noexcept nogil:
    cdef const Growth* growth = <Growth*>context
    cdef int leaf
    for leaf in range(growth.n_leaves):
        add_output(&growth.shares[s].training, growth.leaves[leaf], growth.outputs[leaf], growth.scores)
        add_output(&growth.shares[s].held, growth.leaves[leaf], growth.outputs[leaf], growth.scores)


cdef inline bint precedes(const Growth* growth, int a, int b) noexcept nogil:
    cdef double first = growth.nodes[a].priority, second = growth.nodes[b].priority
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


cdef inline Sums* take_histogram(Growth* growth) noexcept nogil:
    growth.n_free -= 1
    return growth.free_histograms[growth.n_free]


cdef inline void free_histogram(Growth* growth, Sums* histogram) noexcept nogil:
    growth.free_histograms[growth.n_free] = histogram
    growth.n_free += 1


cdef inline bint may_split(const Growth* growth, const Node* node) noexcept nogil:
    return (
        growth.n_nodes < growth.max_nodes
        and node.depth < growth.max_depth
        and count_of(&growth.limits, node.total) >= 2 * growth.limits.min_rows
        and curvature_of(&growth.limits, node.total) >= 2 * growth.limits.min_curvature
    )


cdef void search_pair(Growth* growth, int n_sides) noexcept nogil:
    """Open each node of the pair that has a cut; the others stay leaves."""
    cdef Node* node
    cdef const Cut* cut
    cdef int side, s
    for side in range(n_sides):
        if growth.allowed and growth.wanted[side]:
            allow_interactions(growth, growth.parent, growth.allowed + side * growth.table.n_features)
            draw_features(growth, growth.allowed + side * growth.table.n_features)
    if growth.wanted[0] or growth.wanted[1]:
        lead(&growth.team, search_share)
    for side in range(n_sides):
        node = growth.nodes + growth.pair[side]
        node.cut.feature, node.cut.gain = -1, 0
        for s in range(growth.team.size if growth.wanted[side] else 0):
            cut = growth.shares[s].best + side
            if cut.feature >= 0 and (cut.gain > node.cut.gain or (cut.gain == node.cut.gain and cut.feature < node.cut.feature)):
                node.cut = cut[0]
        if node.cut.feature < 0:
            free_histogram(growth, node.histogram)
        else:
            # With no limit on leaves any order will do, and small nodes first keep few histograms.
            node.priority = node.cut.gain if growth.best_first else -count_of(&growth.limits, node.total)
            push_open(growth, growth.pair[side])


cdef void plant(Growth* growth) noexcept nogil:
    cdef Node* root = growth.nodes
    cdef int s, i
    while growth.n_open:
        free_histogram(growth, growth.nodes[pop_open(growth)].histogram)
    memset(root, 0, sizeof(Node))
    root.floor, root.ceiling, root.parent, root.histogram = -INFINITY, INFINITY, -1, take_histogram(growth)
    lead(&growth.team, plant_share)
    for s in range(growth.team.size):
        for i in range(growth.table.bundles[0].size):
            root.total = plus(root.total, growth.shares[s].bins[i])
    growth.n_nodes, growth.parent, growth.pair[0], growth.pair[1] = 1, -1, 0, 0
    growth.wanted[0], growth.wanted[1] = may_split(growth, root), False
    search_pair(growth, 1)


cdef void choose_sides(Growth* growth, Node* node) noexcept nogil:
    """Fill `goes_left`. Values that no training row has go with the missing ones, and those go to
    the larger side if no training row lacks the feature."""
    cdef Cut* cut = &node.cut
    cdef const Feature* feature = growth.table.features + cut.feature
    cdef const uint8_t* seen = growth.table.seen + 256 * <Py_ssize_t>cut.feature
    cdef int code
    if not feature.has_missing:
        cut.missing_left = 2 * count_of(&growth.limits, cut.left) > count_of(&growth.limits, node.total)
    if feature.categorical:
        for code in range(feature.n_bins):
            cut.subset[code >> 3] |= (cut.missing_left and not seen[code]) << (code & 7)
            growth.goes_left[code] = cut.subset[code >> 3] >> (code & 7) & 1
    else:
        memset(growth.goes_left, 0, 256)
        memset(growth.goes_left, 1, cut.bin + 1)
    growth.goes_left[MISSING] = cut.missing_left


cdef int64_t split_best(Growth* growth) noexcept nogil:
    """Split the first open node, and return its number of rows."""
    cdef const Limits* limits = &growth.limits
    growth.parent = pop_open(growth)
    cdef Node* node = growth.nodes + growth.parent
    cdef Node* children = growth.nodes + growth.n_nodes
    cdef int side, direction = growth.table.features[node.cut.feature].monotonic
    node.left = growth.n_nodes
    growth.n_nodes += 2
    children[0].total, children[1].total = node.cut.left, minus(node.total, node.cut.left)
    for side in range(2):
        children[side].value = newton_value(limits, node, children[side].total)
        children[side].floor, children[side].ceiling = node.floor, node.ceiling
        children[side].parent, children[side].left, children[side].depth = growth.parent, 0, node.depth + 1
    if direction:
        children[direction < 0].ceiling = children[direction > 0].floor = (children[0].value + children[1].value) / 2
    cdef int smaller = count_of(limits, children[1].total) < count_of(limits, children[0].total)
    children[smaller].histogram, children[1 - smaller].histogram = take_histogram(growth), node.histogram
    for side in range(2):
        growth.pair[side] = node.left + (smaller ^ side)
        growth.wanted[side] = may_split(growth, growth.nodes + growth.pair[side])
    choose_sides(growth, node)
    lead(&growth.team, split_share)
    search_pair(growth, 2)
    return count_of(limits, node.total)
