# Random thresholds, as extra trees draw them.


cdef inline uint64_t seed_of_draw(const Node* node, int draw) noexcept nogil:
    return node.task.seed ^ <uint64_t>(draw + 1) << 32


cdef inline double threshold_in(double low, double high, double fraction) noexcept nogil:
    cdef double threshold = low * (1 - fraction) + high * fraction
    return threshold if low <= threshold < high else low


cdef inline void mark_sides(const double* values, int n, const Cut* cut, int* keys) noexcept nogil:
    cdef double threshold = cut.threshold
    cdef int i
    if cut.missing == GOES_RIGHT:
        for i in range(n):
            keys[i] = not values[i] <= threshold
    else:
        for i in range(n):
            keys[i] = values[i] > threshold


cdef bint try_random_threshold(
    Search* search, const Column* column, Cut cut, uint64_t seed
) noexcept nogil:
    cdef const Node* node = search.node
    cdef Span* span = search.nested
    cdef double* values = search.values
    cdef double low = INFINITY, high = -INFINITY, fraction = random_fraction(&seed)
    cdef int i, n_missing = 0, n = node.n, usual
    cdef bint listed = column.sparse and node.kind != MEDIANS
    span.keys, span.index = search.own_keys, search.problem.identity
    if listed:
        span.index = search.listed_index
        n = match_listed(search, column, span.keys, span.index)
        for i in range(n):
            values[i] = stored_value(column, span.keys[i])
        if n < node.n:
            low = high = 0
    else:
        gather_values(search, column)
    for i in range(n):
        low = values[i] if values[i] < low else low
        high = values[i] if values[i] > high else high
        n_missing += values[i] != values[i]
    if not (low < high or (low == high and n_missing)):
        return False
    cut.threshold = threshold_in(low, high, fraction)
    if n_missing:
        cut.missing = GOES_LEFT if low < high and random_bits(&seed) & 1 else GOES_RIGHT
    mark_sides(values, n, &cut, span.keys)
    span.cut, span.n, span.low, span.high = cut, n, 0, 1
    if listed:
        span.n, usual = 0, cut.threshold < 0
        for i in range(n):
            if span.keys[i] != usual:
                span.keys[span.n], span.index[span.n] = span.keys[i], span.index[i]
                span.n += 1
        search_beside_usual(search, span, usual, usual == 0)
    else:
        start_at_left(node, span)
        survey(search, span)
    return True


cdef inline void gather_abreast(
    Search* search, const real** columns, double* low, double* high, double* probe
) noexcept nogil:
    """The values of the queued features, sample by sample. A probe is NaN if any value is."""
    cdef const int* rows = search.node.cells  # random trees are never staged
    cdef double* values = search.values
    cdef double value
    cdef Py_ssize_t i, k, row
    for k in range(QUEUED):
        low[k], high[k], probe[k] = INFINITY, -INFINITY, 0
    for i in range(search.node.n):
        row = rows[i]
        for k in range(QUEUED):
            values[QUEUED * i + k] = value = columns[k][row]
            low[k] = low[k] if low[k] < value else value
            high[k] = high[k] if high[k] > value else value
            probe[k] += value


cdef inline void sum_abreast(
    const Search* search, const double* thresholds, Pair* left, int* n_left
) noexcept nogil:
    cdef double[2] counted = [0, 1]
    cdef Node node = search.node[0]
    cdef const double* values = search.values
    cdef Pair pair
    cdef Py_ssize_t i, k, inside
    for k in range(QUEUED):
        left[k], n_left[k] = Pair(0, 0), 0
    for i in range(node.n):
        pair = pair_of(&node, i)
        for k in range(QUEUED):
            inside = values[QUEUED * i + k] <= thresholds[k]
            left[k].weight += counted[inside] * pair.weight
            left[k].moment += counted[inside] * pair.moment
            n_left[k] += inside


cdef void try_queued(Search* search) noexcept nogil:
    """`try_random_threshold` for several dense columns in one pass over the node."""
    cdef const Node* node = search.node
    cdef const Column* columns = search.problem.columns
    cdef Span* span = search.nested
    cdef const void* starts[QUEUED]
    cdef double[QUEUED] low, high, probe, thresholds
    cdef Pair left[QUEUED]
    cdef int n_left[QUEUED]
    cdef int count = search.n_queued, k, i
    cdef uint64_t seed
    cdef Cut cut
    cdef bint varies
    search.n_queued = 0
    for k in range(QUEUED):
        starts[k] = columns[search.queued[min(k, count - 1)].feature].values
    if columns.single:
        gather_abreast(search, <const float**>starts, &low[0], &high[0], &probe[0])
    else:
        gather_abreast(search, <const double**>starts, &low[0], &high[0], &probe[0])
    for k in range(QUEUED):
        seed = seed_of_draw(node, search.queued[min(k, count - 1)].draw)
        thresholds[k] = threshold_in(low[k], high[k], random_fraction(&seed))
    if is_scalar(node):
        sum_abreast(search, thresholds, left, n_left)
    for k in range(count):
        if probe[k] != probe[k]:
            continue
        span.cut, varies = search.queued[k], low[k] < high[k]
        span.cut.threshold = thresholds[k]
        note_variation(search, span.cut.feature, varies)
        if varies and is_scalar(node):
            offer_sums(search, span, &left[k].weight, 0, n_left[k])
        elif varies:
            span.keys, span.index = search.own_keys, search.problem.identity
            for i in range(node.n):
                span.keys[i] = search.values[QUEUED * <Py_ssize_t>i + k] > thresholds[k]
            span.n, span.low, span.high = node.n, 0, 1
            start_at_left(node, span)
            survey(search, span)
    for k in range(count):
        if probe[k] != probe[k]:
            cut = search.queued[k]
            varies = try_random_threshold(
                search, columns + cut.feature, cut, seed_of_draw(node, cut.draw)
            )
            note_variation(search, cut.feature, varies)
