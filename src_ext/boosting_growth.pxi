# Leaf-wise growth. Each split is two jobs for the team: move and sum rows, then search bins.

cdef enum:
    ABREAST = 4  # rows that move together
    FAR_AHEAD = 256


cdef inline int stripe_length(int n_rows) noexcept nogil:
    """Shares take stripes of rows in turn, which spreads sorted data evenly. Stripes are whole
    vectors, and long, because a processor that reads ahead takes the next one from its owner."""
    return 64 * (n_rows // (64 * 8 * (n_rows // 65536 + 1)) + 1)


cdef inline int stripes_in(int n_rows) noexcept nogil:
    return (n_rows + stripe_length(n_rows) - 1) // stripe_length(n_rows)


cdef void derive_rows(const Growth* growth, int s, int first, int n, double* totals) noexcept nogil:
    cdef const Objective* o = &growth.objective
    cdef int stripe = stripe_length(n)
    while s * stripe < n:
        o.derive(
            o.kind, o.threshold, o.data, o.n_outputs, o.length, o.state, totals + s * o.totals_length,
            o.with_value, first + s * stripe, first + min((s + 1) * stripe, n),
        )
        s += growth.team.size


cdef void derive_share(void* context, int s) noexcept nogil:
    cdef const Growth* growth = <Growth*>context
    cdef const Table* table = &growth.table
    cdef double* totals = growth.objective.totals
    derive_rows(growth, s, 0, table.n_rows, totals)
    if growth.objective.with_value:
        totals += stripes_in(table.n_rows) * growth.objective.totals_length
        derive_rows(growth, s, table.first_held, table.n_held, totals)


cdef inline double* state_of(const Growth* growth, int part) noexcept nogil:
    """This tree's scores (0), gradients (1) or curvatures (2)."""
    return growth.objective.state + (part * growth.objective.n_outputs + growth.output) * growth.objective.length


cdef void plant_share(void* context, int s) noexcept nogil:
    """Round the share's gradients and curvatures to integers, and sum them for the root."""
    cdef const Growth* growth = <Growth*>context
    cdef Share* share = growth.shares + s
    cdef const int* order = share.training.order
    cdef const double* gradients = state_of(growth, 1)
    cdef const double* curvatures = state_of(growth, 2)
    cdef Sums* row_sums = growth.row_sums
    cdef double gradient_scale = growth.gradient_scale, curvature_scale = growth.curvature_scale
    cdef int bits = growth.limits.count_bits
    cdef Py_ssize_t i, row
    for i in range(share.training.spans[0].stop):
        row = order[i]
        row_sums[row].gradient = <int64_t>(gradients[row] * gradient_scale)
        row_sums[row].mass = <int64_t>max(curvatures[row] * curvature_scale + 0.5, 1.0) << bits | 1
    offer_rows(growth, share, 0)


cdef void move_rows(const Growth* growth, Rows* rows) noexcept nogil:
    """Fill the children's list from both ends, so that nothing is copied back."""
    cdef const Node* node = growth.nodes + growth.parent
    cdef const uint8_t* column = growth.table.columns + node.cut.feature * growth.table.column_length
    cdef const int8_t* goes_right = &growth.goes_right[0]
    cdef Span span = rows.spans[growth.parent]
    cdef int start = span.start + (rows.capacity if node.depth == 0 or node.depth & 1 else -rows.capacity)
    cdef const int* order = rows.order + span.start
    cdef Py_ssize_t n = span.stop - span.start, i = 0, k
    cdef int* left = rows.order + start
    cdef int* right = left + n - 1
    cdef Py_ssize_t moving[ABREAST]
    cdef Py_ssize_t sides[ABREAST]
    cdef bint far = growth.table.n_rows > CACHED_ROWS
    while i + ABREAST <= n:  # loads come first, so that none waits behind a store
        for k in range(ABREAST):
            moving[k] = order[i + k]
            sides[k] = goes_right[column[moving[k]]]
        if far:
            prefetch(column + order[i + FAR_AHEAD])
        for k in range(ABREAST):
            left[0] = right[0] = moving[k]
            left, right = left + 1 + sides[k], right + sides[k]
        i += ABREAST
    for i in range(i, n):
        left[0] = right[0] = order[i]
        k = goes_right[column[order[i]]]
        left, right = left + 1 + k, right + k
    cdef int middle = left - rows.order
    rows.spans[node.left] = Span(start, middle)
    rows.spans[node.left + 1] = Span(middle, start + n)


cdef void split_share(void* context, int s) noexcept nogil:
    cdef const Growth* growth = <Growth*>context
    cdef Share* share = growth.shares + s
    fetch(growth.goes_right, 256 + 64)
    move_rows(growth, &share.training)
    move_rows(growth, &share.held)
    if growth.wanted[0] or growth.wanted[1]:
        offer_rows(growth, share, growth.pair[0])


cdef inline void add_output(const Rows* rows, int node, double output, double* scores) noexcept nogil:
    cdef const int* order = rows.order
    cdef Py_ssize_t i
    for i in range(rows.spans[node].start, rows.spans[node].stop):
        scores[order[i]] += output


cdef void update_share(void* context, int s) noexcept nogil:
    cdef const Growth* growth = <Growth*>context
    cdef int leaf
    for leaf in range(growth.n_leaves):
        add_output(&growth.shares[s].training, growth.leaves[leaf], growth.leaf_values[leaf], state_of(growth, 0))
        add_output(&growth.shares[s].held, growth.leaves[leaf], growth.leaf_values[leaf], state_of(growth, 0))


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
    growth.by_rows = False
    lead(&growth.team, plant_share)
    for s in range(growth.team.size):
        for i in range(growth.table.bundles[0].size):
            root.total = plus(root.total, growth.shares[s].bins[i])
    growth.n_nodes, growth.parent, growth.pair[0], growth.pair[1] = 1, -1, 0, 0
    growth.wanted[0], growth.wanted[1] = may_split(growth, root), False
    search_pair(growth, 1)


cdef void choose_sides(Growth* growth, Node* node) noexcept nogil:
    """Fill `goes_right`. Values that no training row has go with the missing ones, and those go to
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
            growth.goes_right[code] = (cut.subset[code >> 3] >> (code & 7) & 1) - 1
    else:
        memset(growth.goes_right, -1, 256)
        memset(growth.goes_right, 0, cut.bin + 1)
    growth.goes_right[MISSING] = 0 if cut.missing_left else -1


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
    growth.by_rows = count_of(limits, children[smaller].total) <= growth.most_by_rows
    choose_sides(growth, node)
    lead(&growth.team, split_share)
    search_pair(growth, 2)
    return count_of(limits, node.total)
