# The best cut of a node's histogram, by the second-order gain of Chen and Guestrin.

cdef enum:
    FETCHED_AHEAD = 2  # bundles
    LEAP = 8  # bins

cdef double NOISE = 1e-11  # of a node's own score; a smaller gain is rounding
cdef double TIED = 1 - 1e-8  # no lower share of a gain has its level
cdef double CATEGORY_SUPPORT = 10  # rows


cdef inline int64_t level_of(double gain) noexcept nogil:
    """Gains are compared by their leading 28 bits, so that equal ones tie however they rounded."""
    cdef int64_t bits
    memcpy(&bits, &gain, 8)
    return (bits + (1 << 23)) >> 24


cdef inline bint outdoes(double gain, int feature, const Cut* best) noexcept nogil:
    cdef int64_t lead = level_of(gain) - level_of(best.gain)
    return lead > 0 or (lead == 0 and feature < best.feature)


cdef inline double newton_value(
    const Limits* limits, const Candidate* node, Sums sums
) noexcept nogil:
    cdef double value = -sums.gradient / (curvature_of(limits, sums) + limits.l2)
    return min(max(value, node.bounds.floor), node.bounds.ceiling)


cdef inline double score_of(const Limits* limits, Sums sums, double value) noexcept nogil:
    """Twice the fall of the loss's quadratic model, if these rows get this value."""
    return -value * (2.0 * sums.gradient + value * (curvature_of(limits, sums) + limits.l2))


cdef struct Bar:  # see `scan`
    double mean
    double whole
    double height
    double l2
    int count_bits


cdef inline Py_ssize_t leap(
    const Bar* bar, const Sums* bins, int step, Py_ssize_t n, Sums* near
) noexcept nogil:
    """Pass over groups of bins in which no cut clears the bar, and return how many bins those are.
    The bar is concave, so it is lowest at an end of the group."""
    cdef Sums so_far = near[0]
    cdef int64_t low, high
    cdef double a, b, d
    cdef Py_ssize_t passed = 0, k
    while passed + LEAP <= n:
        so_far = plus(so_far, bins[0])
        low = high = so_far.gradient
        a = (so_far.mass >> bar.count_bits) + bar.l2
        for k in range(1, LEAP):
            so_far.gradient += bins[k * step].gradient
            so_far.mass += bins[k * step].mass
            low, high = min(low, so_far.gradient), max(high, so_far.gradient)
        b = (so_far.mass >> bar.count_bits) + bar.l2
        d = max(high - min(bar.mean * a, bar.mean * b), max(bar.mean * a, bar.mean * b) - low)
        if not d * d < bar.height * min(a * (bar.whole - a), b * (bar.whole - b)):
            break
        near[0], bins, passed = so_far, bins + LEAP * step, passed + LEAP
    return passed


cdef inline int scan(
    const Limits* limits, const Candidate* node, const Sums* bins, int step, int n, int feature,
    int direction, Cut* best
) noexcept nogil:
    """Move n bins, `step` apart, to one side in turn; its value may not exceed the other's if
    `direction` is 1. Return the last bin moved for a cut that beats `best`, or else -1.

    Sides with curvatures a and b score G²/(a + b) + d² (a + b)/(ab), where d is the first side's
    gradient less its share of G. Bounds only lower that, so most cuts fail with no division.
    """
    cdef double whole = curvature_of(limits, node.total) + 2 * limits.l2
    cdef double mean = node.total.gradient / whole, shared = mean * node.total.gradient
    cdef double own = score_of(limits, node.total, node.value), a, d, gain, near_value, far_value
    cdef double base = own * (1 - NOISE / 10) - shared
    cdef Bar bar = Bar(
        mean, whole, (best.gain * TIED + base) / whole, limits.l2, limits.count_bits,
    )
    cdef Py_ssize_t found = -1, i = 0, at
    cdef Sums near = Sums(0, 0), far
    while i < n and count_of(limits, plus(near, bins[i * step])) < limits.min_rows:
        near, i = plus(near, bins[i * step]), i + 1
    while i < n:
        i += leap(&bar, bins + i * step, step, n - i, &near)
        for at in range(i, min(i + LEAP, n)):
            near = plus(near, bins[at * step])
            a = (near.mass >> bar.count_bits) + bar.l2
            d = near.gradient - mean * a
            if cython.likely(d * d < bar.height * a * (whole - a)):
                continue
            far = minus(node.total, near)
            if (
                count_of(limits, far) < limits.min_rows
                or curvature_of(limits, far) < limits.min_curvature
            ):
                return found
            near_value = newton_value(limits, node, near)
            far_value = newton_value(limits, node, far)
            if (
                curvature_of(limits, near) < limits.min_curvature
                or direction * (near_value - far_value) > 0
            ):
                continue
            gain = score_of(limits, near, near_value) + score_of(limits, far, far_value) - own
            if outdoes(gain, feature, best):
                best.gain, best.left, best.feature, found = gain, near, feature, at
                bar.height = (gain * TIED + base) / whole
        i += LEAP
    return found


cdef void cut_numbers(const Growth* growth, const Candidate* node, int j, Cut* best) noexcept nogil:
    """Missing values go right, alone if need be; then they are tried on the left."""
    cdef const Feature* feature = growth.table.features + j
    cdef const Sums* sums = node.histogram.sums + feature.offset
    cdef const uint8_t* bins = node.histogram.bins + feature.offset
    cdef int n = node.histogram.lengths[feature.offset], direction = growth.table.monotonic[j]
    cdef bint missing = bins[n - 1] == feature.n_bins
    cdef int found = scan(&growth.limits, node, sums, 1, n - 1, j, direction, best)
    if found >= 0:
        best.bin, best.missing_left = bins[found], False
    if missing:
        found = scan(
            &growth.limits, node, sums + n - 2, -1, n - 1 - (bins[0] == 0), j, -direction, best
        )
        if found >= 0:
            best.bin, best.missing_left = bins[n - 2 - found] - 1, True
            best.left = minus(node.total, best.left)


cdef void cut_categories(
    const Growth* growth, const Candidate* node, int j, Cut* best
) noexcept nogil:
    """Fisher's grouping: order the categories by their smoothed step, and take up to half from
    either end to the left. Rare categories stay on the right."""
    cdef const Limits* limits = &growth.limits
    cdef const Feature* feature = growth.table.features + j
    cdef const Sums* bins = node.histogram.sums + feature.offset
    cdef double rows_per_curvature = count_of(limits, node.total)
    cdef double key, smoothing = CATEGORY_SUPPORT * growth.curvature_scale
    cdef double keys[256]
    cdef Sums ordered[256]
    cdef int codes[256]
    cdef int n = 0, code, i, end, step, found
    rows_per_curvature /= curvature_of(limits, node.total)
    for code in range(node.histogram.lengths[feature.offset]):
        if curvature_of(limits, bins[code]) * rows_per_curvature >= CATEGORY_SUPPORT * (1 - NOISE):
            key, i = bins[code].gradient / (curvature_of(limits, bins[code]) + smoothing), n
            while i and keys[i - 1] > key:
                keys[i], codes[i] = keys[i - 1], codes[i - 1]
                i -= 1
            keys[i], codes[i], n = key, code, n + 1
    if n < 2:
        return
    for i in range(n):
        ordered[i] = bins[codes[i]]
    for step in range(1, -2, -2):
        end = 0 if step > 0 else n - 1
        found = scan(limits, node, ordered + end, step, (n + step) // 2, j, 0, best)
        if found >= 0:
            memset(best.subset, 0, sizeof(best.subset))
            best.missing_left = False
            for i in range(found + 1):
                code = node.histogram.bins[feature.offset + codes[end + i * step]]
                if code == feature.n_bins:
                    best.missing_left = True
                else:
                    put_in_subset(best.subset, code, True)


cdef void search_share(void* context, int s) noexcept nogil:
    """Complete the pair's histograms for a range of bundles, and find each node's best cut
    there."""
    cdef const Growth* growth = <Growth*>context
    cdef const Table* table = &growth.table
    cdef const Orders* orders = growth.orders
    cdef const Share* share = growth.shares + s
    cdef const Candidate* node
    cdef const Feature* feature
    cdef Cut best[2]
    cdef Bundle bundle
    cdef Sums* summed
    cdef Py_ssize_t b
    cdef int member, j, side
    for side in range(2):
        node, best[side].feature = orders.pair + side, -1
        best[side].gain = NOISE * fabs(score_of(&growth.limits, node.total, node.value))
    if orders.by_rows:
        collect_rows(growth, s)
    for b in range(share.first_bundle, share.first_bundle if orders.by_rows else share.last_bundle):
        if b < share.first_bundle + FETCHED_AHEAD:
            fetch_bundle(growth, s, b)
    for b in range(share.first_bundle, share.last_bundle):
        bundle, summed = table.bundles[b], share.bins + b * BUNDLE_STRIDE
        if not orders.by_rows:
            merge_bundle(growth, s, b)
            if b + FETCHED_AHEAD < share.last_bundle:
                fetch_bundle(growth, s, b + FETCHED_AHEAD)
        for member in range(bundle.first, bundle.last):
            j = table.members[member]
            feature = table.features + j
            if not fill_histograms(growth, feature, summed, bundle.last - bundle.first > 1):
                continue
            for side in range(2):
                node = orders.pair + side
                if not orders.wanted[side] or node.histogram.lengths[feature.offset] < 2:
                    continue
                if growth.allowed and not growth.allowed[side * table.n_features + j]:
                    continue
                if feature.categorical:
                    cut_categories(growth, node, j, best + side)
                else:
                    cut_numbers(growth, node, j, best + side)
        if bundle.last - bundle.first > 1:
            memset(summed, 0, bundle.size * sizeof(Sums))
    memcpy(share.best, best, sizeof(best))


cdef void allow_interactions(const Growth* growth, int parent, uint8_t* allowed) noexcept nogil:
    """Mark the features that may join those split on from the root down to `parent`."""
    cdef Py_ssize_t n = growth.table.n_features, j, g
    cdef const uint8_t* group
    cdef int node = parent, distinct = 0
    memset(allowed, 0, n)
    while node >= 0:
        distinct += not allowed[growth.nodes[node].cut.feature]
        allowed[growth.nodes[node].cut.feature], node = True, growth.nodes[node].parent
    if not growth.n_groups and distinct < growth.max_interacting:
        memset(allowed, 1, n)
    for g in range(growth.n_groups):
        group, node = growth.groups + g * n, parent
        while node >= 0 and group[growth.nodes[node].cut.feature]:
            node = growth.nodes[node].parent
        if node < 0:
            for j in range(n):
                allowed[j] |= group[j]


cdef void draw_features(Growth* growth, uint8_t* allowed) noexcept nogil:
    """Keep a random share of the allowed features: Knuth's selection sampling."""
    cdef int remaining = 0, wanted, j
    for j in range(growth.table.n_features):
        remaining += allowed[j]
    wanted = <int>ceil(growth.feature_share * remaining)
    for j in range(growth.table.n_features):
        if allowed[j]:
            allowed[j] = random_fraction(&growth.seed) * remaining < wanted
            wanted, remaining = wanted - allowed[j], remaining - 1
