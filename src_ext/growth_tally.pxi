# Histograms: the statistics of the samples in each bin of a span.


cdef inline int bin_width(const Node* node) noexcept nogil:
    """One target's bins keep the sums below and above the mean apart."""
    return 4 if node.kind == ONE_TARGET else node.width


cdef inline void tally_one(
    const Problem* problem, const Node* node, Kind kind, double* bin, Py_ssize_t i
) noexcept nogil:
    cdef Pair pair, total
    if kind == CLASSES:
        bin[node.samples[i].slot] += node.samples[i].weight
    elif kind == ONE_TARGET:
        bin += 2 * node.samples[i].slot
        pair, total = node.pairs[i], (<Pair*>bin)[0]
        bin[0], bin[1] = total.weight + pair.weight, total.moment + pair.moment
    else:
        add_outputs(problem, node, i, bin)


cdef inline void tally_lanes(
    const Problem* problem, Node node, Span span, Kind kind, size_t width, double* bins,
    size_t stride, size_t room, bint whole,
) noexcept nogil:
    cdef size_t lane = 0, b
    cdef Py_ssize_t i
    for i in range(span.n):
        b = <uint32_t>(span.keys[i] - span.low) >> span.shift
        tally_one(problem, &node, kind, bins + lane + b * width, i if whole else span.index[i])
        lane = (lane + stride) & (room - 1)


cdef inline void tally_kind(
    const Problem* problem, const Node* node, const Span* span, double* bins, size_t stride,
    size_t room, bint whole,
) noexcept nogil:
    """The calls differ in constants that the compiler can use."""
    if node.kind == ONE_TARGET:
        tally_lanes(problem, node[0], span[0], ONE_TARGET, 4, bins, stride, room, whole)
    elif node.width == 2:
        tally_lanes(problem, node[0], span[0], CLASSES, 2, bins, stride, room, whole)
    else:
        tally_lanes(problem, node[0], span[0], CLASSES, node.width, bins, stride, room, whole)


cdef void tally(
    const Problem* problem, const Node* node, const Span* span, double* bins
) noexcept nogil:
    """Samples take turns over copies of a small histogram, so that an addition seldom waits for
    the one before."""
    cdef size_t size = span.bins * bin_width(node), stride = 2, room, k
    cdef bint whole = span.index == problem.identity
    if node.kind == OUTPUTS or 8 * size > <size_t>span.n or 2 * size > LANES_ROOM:
        memset(bins, 0, size * sizeof(double))
        if node.kind == OUTPUTS:
            tally_lanes(problem, node[0], span[0], OUTPUTS, node.width, bins, 0, 1, False)
        elif whole:
            tally_kind(problem, node, span, bins, 0, 1, True)
        else:
            tally_kind(problem, node, span, bins, 0, 1, False)
        return
    while stride < size:
        stride *= 2
    room = 2 * stride
    while room < min(32 * stride, <size_t>LANES_ROOM) and 4 * room <= <size_t>span.n:
        room *= 2
    memset(bins, 0, room * sizeof(double))
    if whole:
        tally_kind(problem, node, span, bins, stride, room, True)
    else:
        tally_kind(problem, node, span, bins, stride, room, False)
    while room > stride:
        room >>= 1
        for k in range(room):
            bins[k] += bins[room + k]


cdef inline Pair pair_of(const Node* node, Py_ssize_t i) noexcept nogil:
    if node.kind == ONE_TARGET:
        return node.pairs[i]
    return Pair(node.samples[i].weight, node.samples[i].weight * node.extreme[node.samples[i].slot])


cdef int add_up_to(const Node* node, const Span* span, int rank, double* sums) noexcept nogil:
    """Add the weight and moment of the samples with keys up to `rank`, and return their number."""
    cdef double[2] counted = [0, 1]
    cdef double weight = 0, moment = 0
    cdef Pair pair
    cdef int i, inside, n_inside = 0
    for i in range(span.n):
        pair, inside = pair_of(node, span.index[i]), span.keys[i] <= rank
        weight += counted[inside] * pair.weight
        moment += counted[inside] * pair.moment
        n_inside += inside
    sums[0], sums[1] = sums[0] + weight, sums[1] + moment
    return n_inside


cdef void sum_span(const Search* search, Span* span, double* sums) noexcept nogil:
    """The statistics of all the span's samples. `sums` needs the room of a histogram."""
    if is_scalar(search.node):
        sums[0] = sums[1] = 0
        add_up_to(search.node, span, INT_MAX, sums)
    else:
        span.low, span.shift, span.bins = 0, 31, 1
        tally(search.problem, search.node, span, sums)


cdef inline double* bins_of(const Node* node, const Span* span) noexcept nogil:
    return span.histogram + (4 if is_scalar(node) else node.width)


cdef inline void choose_bins(const Search* search, Span* span) noexcept nogil:
    cdef int extent = span.high - span.low
    cdef int per_bin = 4 if is_scalar(search.node) else 3 + search.node.width // 2
    cdef int wanted = min(max(span.n // per_bin, 8), search.most_bins)
    span.shift = 0
    if extent >= min(2 * wanted, search.most_bins):  # else a bin per rank leaves nothing to open
        while extent >> span.shift >> 4 >= wanted:
            span.shift += 4
        while extent >> span.shift >= wanted:
            span.shift += 1
    span.bins = (extent >> span.shift) + 1


cdef void count_bins(Span* span) noexcept nogil:
    cdef int i
    memset(span.counts, 0, (span.bins + 1) * sizeof(int))
    span.counts[0] = span.n_before
    for i in range(span.n):
        span.counts[((span.keys[i] - span.low) >> span.shift) + 1] += 1
    for i in range(span.bins):
        span.counts[i + 1] += span.counts[i]
