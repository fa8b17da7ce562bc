# What the store asks of exact growth: thresholds, categories and values, all from the samples.


cdef void find_thresholds(const Problem* problem, const int* listed, int n) noexcept nogil:
    """A loop of its own, so that the reads of X overlap."""
    cdef Split* split
    cdef double below, above
    cdef int i
    for i in range(n):
        split = problem.splits + listed[i]
        if split.below < 0:
            continue
        below = value_at(problem.columns + split.feature, split.below)
        above = value_at(problem.columns + split.feature, split.above)
        if below != below or above != above:  # NaN against all else
            split.threshold = INFINITY if below == below else -INFINITY
        else:
            split.threshold = between(below, above)


cdef void write_subset(void* search, const Visit* visit, uint8_t* bits, int n_bytes) noexcept nogil:
    """Set the bits of the categories that go left. Those that the node lacks go where NaN goes."""
    cdef const Problem* problem = (<Search*>search).problem
    cdef const Split* split = problem.splits + visit.link
    cdef bint others_left = split.flags & MISSING_LEFT
    cdef int start = split.boundary if others_left else visit.start, i
    cdef double code
    memset(bits, 255 * others_left, n_bytes)
    for i in range(start, visit.stop if others_left else split.boundary):
        code = value_at(problem.columns + split.feature, problem.samples[i].row)
        if code == code:
            put_in_subset(bits, <int>code, not others_left)


cdef Pair describe(void* search, const Visit* visit, double* value) noexcept nogil:
    cdef const Problem* problem = (<Search*>search).problem
    cdef Pair summary = summarise(
        <Search*>search, problem.samples + visit.start, visit.stop - visit.start, value
    )
    cdef int last = problem.n_classes - 1
    if problem.monotonic and not visit.bounds.floor <= value[last] <= visit.bounds.ceiling:
        value[last] = min(max(value[last], visit.bounds.floor), visit.bounds.ceiling)
        if last:
            value[0] = 1 - value[1]
    return summary
