# From the bins of bundles to the histograms of a pair of nodes.

cdef uint8_t ALL_BINS[256]
ALL_BINS[:] = range(256)


cdef inline void fetch_bundle(const Growth* growth, int s, Py_ssize_t b) noexcept nogil:
    cdef int other
    for other in range(growth.team.size):
        if other != s:
            fetch(
                growth.shares[other].bins + b * BUNDLE_STRIDE,
                growth.table.bundles[b].size * sizeof(Sums)
            )


cdef inline void merge_bundle(const Growth* growth, int s, Py_ssize_t b) noexcept nogil:
    """Add the other shares' bins to this one's."""
    cdef Sums* own = growth.shares[s].bins + b * BUNDLE_STRIDE
    cdef const Sums* part
    cdef Py_ssize_t size = growth.table.bundles[b].size, turn, i
    for turn in range(1, growth.team.size):
        part = growth.shares[(s + turn) % growth.team.size].bins + b * BUNDLE_STRIDE
        for i in range(size):
            own[i] = plus(own[i], part[i])


cdef inline void unbundle(
    const Table* table, const Feature* feature, const Sums* joint, Sums total, Sums* bins
) noexcept nogil:
    """A member's bins, as differences of a running sum over the codes of each."""
    cdef const int* starts = table.joint_starts + feature.offset
    cdef const uint8_t* codes = table.joint_codes + starts[0]
    cdef Py_ssize_t size = feature.n_bins + feature.has_missing, i
    cdef Sums running[257]
    cdef Sums so_far = Sums(0, 0)
    running[0] = so_far
    for i in range(starts[size] - starts[0]):
        so_far = plus(so_far, joint[codes[i]])
        running[i + 1] = so_far
    for i in range(size):
        bins[i] = minus(running[starts[i + 1] - starts[0]], running[starts[i] - starts[0]])
    bins[feature.usual] = minus(total, so_far)


cdef enum Keeping:  # what a node's histogram gets of its parent's bins
    NO_BINS, EVERY_BIN, FILLED_BINS


cdef inline void divide_bins(
    const Orders* orders, Py_ssize_t offset, Sums* summed, const uint8_t* held, Py_ssize_t n,
    Keeping first_keeps, Keeping second_keeps,
) noexcept nogil:
    """Move the sums of the n bins that the parent `held` into the first node's histogram, and take
    them off the parent's, which becomes the second node's."""
    cdef Histogram first = orders.pair[0].histogram, second = orders.pair[1].histogram
    cdef Sums* sums = first.sums + offset
    cdef Sums* rests = second.sums + offset
    cdef uint8_t* bins = first.bins + offset
    cdef uint8_t* rest_bins = second.bins + offset
    cdef Py_ssize_t n_first = 0, n_second = 0, i, at
    cdef Sums own, rest
    if first_keeps == EVERY_BIN:
        memcpy(bins, held, n)
    for i in range(n):
        at = held[i]
        own, summed[at] = summed[at], Sums(0, 0)
        if first_keeps == EVERY_BIN:
            sums[i] = own
        elif first_keeps == FILLED_BINS:
            sums[n_first], bins[n_first] = own, at
            n_first += own.mass != 0
        if second_keeps == EVERY_BIN:
            rests[i] = minus(rests[i], own)
        elif second_keeps == FILLED_BINS:
            rest = minus(rests[i], own)
            rests[n_second], rest_bins[n_second] = rest, at
            n_second += rest.mass != 0
    first.lengths[offset] = n if first_keeps == EVERY_BIN else n_first
    if second_keeps == FILLED_BINS:
        second.lengths[offset] = n_second


cdef inline bint fill_histograms(
    const Growth* growth, const Feature* feature, Sums* summed, bint bundled
) noexcept nogil:
    """Give the pair their bins of a feature, and return whether it can still be cut."""
    cdef const Orders* orders = growth.orders
    cdef Histogram parent = orders.pair[1].histogram
    cdef const uint8_t* held = &ALL_BINS[0] if orders.parent < 0 else parent.bins + feature.offset
    cdef int size = feature.n_bins + feature.has_missing
    cdef int n = size if orders.parent < 0 else parent.lengths[feature.offset]
    cdef Sums bins[256]
    if bundled:
        if n < 2:
            orders.pair[0].histogram.lengths[feature.offset] = 0
            return False
        unbundle(&growth.table, feature, summed, orders.pair[0].total, bins)
        summed = bins
    # Dropping empty bins pays where rows are few, or where the feature may turn out constant.
    cdef int64_t many = 3 * n if n > 8 else INT_MAX
    if not orders.wanted[1]:
        divide_bins(orders, feature.offset, summed, held, n, FILLED_BINS, NO_BINS)
    elif count_of(&growth.limits, orders.pair[0].total) > 2 * many:
        divide_bins(orders, feature.offset, summed, held, n, EVERY_BIN, EVERY_BIN)
    elif count_of(&growth.limits, orders.pair[1].total) > many:
        if orders.wanted[0]:
            divide_bins(orders, feature.offset, summed, held, n, FILLED_BINS, EVERY_BIN)
        else:
            divide_bins(orders, feature.offset, summed, held, n, NO_BINS, EVERY_BIN)
    elif orders.wanted[0]:
        divide_bins(orders, feature.offset, summed, held, n, FILLED_BINS, FILLED_BINS)
    else:
        divide_bins(orders, feature.offset, summed, held, n, NO_BINS, FILLED_BINS)
    return n > 1
