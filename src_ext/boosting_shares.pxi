# What each thread does with its own rows: scores, derivatives, and the sides of a split.

cdef enum:
    LOPSIDED = 20  # a side so many times the other makes a branch on each row predictable


cdef inline int stripe_length(int n_rows) noexcept nogil:
    """Shares take stripes of rows in turn, which spreads sorted data evenly. Stripes are whole
    vectors, and long, because a processor that reads ahead takes the next one from its owner."""
    return 64 * (n_rows // (64 * 8 * (n_rows // 65536 + 1)) + 1)


cdef inline int stripes_in(int n_rows) noexcept nogil:
    return (n_rows + stripe_length(n_rows) - 1) // stripe_length(n_rows)


cdef void list_rows(const Rows* rows, int s, int n_shares) noexcept nogil:
    """Put a share's stripes into the root."""
    cdef int stripe = stripe_length(rows.n), start = s * stripe, first = rows.first, n, i
    cdef int* order = rows.order
    while start < rows.n:
        n = min(stripe, rows.n - start)
        for i in range(n):
            order[i] = first + start + i
        start, order = start + stripe * n_shares, order + n
    rows.spans[0] = Span(0, order - rows.order)


cdef inline double* state_of(const Growth* growth, int part, int output) noexcept nogil:
    """One tree's scores (0), gradients (1) or curvatures (2)."""
    return growth.objective.state + (part * growth.objective.n_outputs + output) * growth.objective.length


cdef inline void add_output(const Rows* rows, int node, double output, double* scores) noexcept nogil:
    cdef const int* order = rows.order
    cdef Py_ssize_t i
    for i in range(rows.spans[node].start, rows.spans[node].stop):
        scores[order[i]] += output


cdef void add_last_tree(const Growth* growth, const Share* share) noexcept nogil:
    cdef double* scores = state_of(growth, 0, growth.last_output)
    cdef int leaf
    for leaf in range(growth.n_leaves):
        add_output(&share.training, growth.leaves[leaf], growth.leaf_values[leaf], scores)
        add_output(&share.held, growth.leaves[leaf], growth.leaf_values[leaf], scores)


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
    add_last_tree(growth, growth.shares + s)
    derive_rows(growth, s, 0, table.n_rows, totals)
    if growth.objective.with_value:
        totals += stripes_in(table.n_rows) * growth.objective.totals_length
        derive_rows(growth, s, table.first_held, table.n_held, totals)


cdef inline Sums round_rows(const Growth* growth, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Turn gradients and curvatures into integers, and return their sum."""
    cdef const double* gradients = state_of(growth, 1, growth.output)
    cdef const double* curvatures = state_of(growth, 2, growth.output)
    cdef Sums* row_sums = growth.row_sums
    cdef double gradient_scale = growth.gradient_scale, curvature_scale = growth.curvature_scale
    cdef int64_t unit = growth.limits.count_mask + 1
    cdef Sums own, total = Sums(0, 0)
    cdef Py_ssize_t row
    for row in range(start, stop):
        own.gradient = <int64_t>(gradients[row] * gradient_scale)
        own.mass = max(<int64_t>(curvatures[row] * curvature_scale + 0.5), 1) * unit + 1
        row_sums[row], total = own, plus(total, own)
    return total


cdef void plant_share(void* context, int s) noexcept nogil:
    """Sum the share's rows for the root. Narrow ones are summed as they lie, while in cache."""
    cdef const Growth* growth = <Growth*>context
    cdef const Table* table = &growth.table
    cdef const Share* share = growth.shares + s
    cdef Py_ssize_t stripe = stripe_length(table.n_rows), start = s * stripe, stop, row, n
    cdef Sums total = Sums(0, 0)
    add_last_tree(growth, share)
    list_rows(&share.training, s, growth.team.size)
    list_rows(&share.held, s, growth.team.size)
    clear_offer(table, share)
    while start < table.n_rows:
        row, stop = start, min(start + stripe, table.n_rows)
        while row < stop:
            n = min(stop - row, BLOCK)
            total = plus(total, round_rows(growth, row, row + n))
            if table.n_bundles <= NARROW:
                add_narrow(table, Pass(
                    share.bins, table.codes + row * table.row_length, table.row_length,
                    growth.row_sums + row, NULL, n, False,
                ))
            row += n
        start += stripe * growth.team.size
    if table.n_bundles > NARROW:
        add_listed(growth, share, share.training.order, share.training.spans[0].stop)
    share.best.left = total


cdef void move_rows(const Growth* growth, const Rows* rows, int* spare) noexcept nogil:
    """Only the smaller child's rows leave the parent's part of the list."""
    cdef const Orders* orders = growth.orders
    cdef Span span = rows.spans[orders.parent]
    cdef bint few = (
        LOPSIDED * count_of(&growth.limits, orders.pair[0].total)
        < count_of(&growth.limits, orders.pair[1].total)
    )
    cdef int middle = span.start + partition(
        RowList(rows.order + span.start, spare, NULL, NULL, span.stop - span.start),
        growth.table.columns + orders.feature * growth.table.column_length, True, orders.rule, few,
        growth.table.n_rows > CACHED_ROWS,
    )
    rows.spans[orders.nodes[1]] = Span(span.start, middle)
    rows.spans[orders.nodes[0]] = Span(middle, span.stop)


cdef void split_share(void* context, int s) noexcept nogil:
    cdef const Growth* growth = <Growth*>context
    cdef const Share* share = growth.shares + s
    move_rows(growth, &share.training, share.spare)
    move_rows(growth, &share.held, share.spare)
    if growth.orders.wanted[0] or growth.orders.wanted[1]:
        offer_rows(growth, share, share.training.spans[growth.orders.nodes[0]])
