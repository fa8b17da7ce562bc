# What each thread does with its own rows: scores, derivatives, and the sides of a split.

cdef enum:
    LOPSIDED = 30  # times more rows on one side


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


cdef inline void add_output(
    const Rows* rows, int node, double output, double* scores
) noexcept nogil:
    cdef const int* order = rows.order
    cdef Py_ssize_t i
    for i in range(rows.spans[node].start, rows.spans[node].stop):
        scores[order[i]] += output


cdef void add_last_tree(const Growth* growth, const Share* share) noexcept nogil:
    cdef double* scores = growth.objective.scores + growth.last_output * growth.objective.length
    cdef int leaf
    for leaf in range(growth.n_leaves):
        add_output(&share.training, growth.leaves[leaf], growth.leaf_values[leaf], scores)
        add_output(&share.held, growth.leaves[leaf], growth.leaf_values[leaf], scores)


cdef void derive_rows(const Growth* growth, int s, int first, int n, double* totals) noexcept nogil:
    cdef const Objective* o = &growth.objective
    cdef int stripe = stripe_length(n)
    while s * stripe < n:
        o.derive(
            o.kind, o.threshold, o.data, o.n_outputs, o.length, o.scores, o.sums, o.scales,
            growth.limits.count_bits, totals + s * o.totals_length, o.with_value,
            first + s * stripe, first + min((s + 1) * stripe, n),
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


cdef void plant_share(void* context, int s) noexcept nogil:
    """Sum the share's rows for the root. Narrow ones are summed as they lie, with no list."""
    cdef const Growth* growth = <Growth*>context
    cdef const Table* table = &growth.table
    cdef const Share* share = growth.shares + s
    cdef Py_ssize_t stripe = stripe_length(table.n_rows), start = s * stripe, stop, row
    cdef Sums total = Sums(0, 0)
    add_last_tree(growth, share)
    list_rows(&share.training, s, growth.team.size)
    list_rows(&share.held, s, growth.team.size)
    clear_offer(table, share)
    if table.n_bundles > NARROW:
        add_listed(growth, share, share.training.order, share.training.spans[0].stop)
        start = table.n_rows
    while start < table.n_rows:
        row, stop = start, min(start + stripe, table.n_rows)
        while row < stop:
            add_narrow(table, Pass(
                share.bins, table.codes + row * table.row_length, table.row_length,
                growth.row_sums + row, NULL, min(stop - row, BLOCK), False,
            ))
            row += BLOCK
        start += stripe * growth.team.size
    for row in range(table.bundles[0].size):
        total = plus(total, share.bins[row])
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
