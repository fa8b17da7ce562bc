# The search of a node: draw features, and turn each into spans.


cdef Span* free_span(Search* search) noexcept nogil:
    """Bins wait to be opened for as long as there is room, since a later feature may outdo them."""
    cdef int i
    for i in range(WAITING):
        if search.waiting[i].reach < search.bar:
            return search.waiting + i
    return open_most_promising(search)


cdef Span* open_most_promising(Search* search) noexcept nogil:
    cdef Span* span = search.waiting
    cdef int i
    for i in range(1, WAITING):
        if search.waiting[i].reach > span.reach:
            span = search.waiting + i
    if span.reach < search.bar:
        return NULL
    open_bins(search, span, search.nested)
    return span


cdef void search_with_missing(Search* search, const Column* column, Span* span) noexcept nogil:
    """Search twice: with NaN just above the other keys, and just below them."""
    cdef int* keys = span.keys
    cdef Span* mirror = search.nested
    cdef int i, high = 0, missing = column.missing, low = span.low
    for i in range(span.n):
        high = max(high, keys[i] if keys[i] != missing else 0)
    for i in range(span.n):
        mirror.keys[i] = keys[i] if keys[i] != missing else low - 1
        keys[i] = min(keys[i], high + 1)
    span.high, span.cut.missing = high + 1, GOES_RIGHT
    survey(search, span)
    mirror.cut, mirror.index, mirror.n = span.cut, search.problem.identity, span.n
    mirror.low, mirror.high, mirror.cut.missing, mirror.cut.variant = low - 1, high, GOES_LEFT, 1
    start_at_left(search.node, mirror)
    search_span(search, mirror)


cdef bint search_dense(Search* search, const Column* column, Cut cut) noexcept nogil:
    cdef const Node* node = search.node
    cdef Span* span = free_span(search)
    search.nested[0].keys = search.own_keys
    span.reach, span.cut = -1, cut
    start_at_left(node, span)
    gather(search, column, span)
    if span.low == span.high:
        return False
    if span.high == column.missing:
        search_with_missing(search, column, span)
    else:
        survey(search, span)
    return True


cdef void search_beside_usual(Search* search, Span* span, int usual, bint above) noexcept nogil:
    """Search listed samples that all lie on one side of the usual rank, and the cut next to it."""
    cdef const Node* node = search.node
    cdef double* sums = search.nested[1].histogram
    cdef int k
    sum_span(search, span, sums)
    start_at_left(node, span)
    if above:
        span.n_before = node.n - span.n
        for k in range(node.width):
            span.histogram[k] = node.total[k] - sums[k]
    if span.n < node.n:
        offer_sums(
            search, span, span.histogram if above else sums, usual if above else usual - 1,
            span.n_before if above else span.n,
        )
    find_range(span)
    search_span(search, span)


cdef bint search_listed(Search* search, const Column* column, Cut cut) noexcept nogil:
    """The work follows the listed rows: the others are what the node's total leaves over."""
    cdef Span* span = search.nested
    cdef int* keys = search.own_keys
    cdef int* index = search.listed_index
    cdef int i, n_below = 0, n = match_listed(search, column, keys, index)
    if n == 0:
        return False
    for i in range(n):
        keys[i] = column.listed_ranks[keys[i]]
        if keys[i] < column.usual:
            keys[i], keys[n_below] = keys[n_below], keys[i]
            index[i], index[n_below] = index[n_below], index[i]
            n_below += 1
    span.cut = cut
    if n == search.node.n:
        span.keys, span.n = keys, n
        find_range(span)
        if span.low == span.high:
            return False
    if n_below:
        span.keys, span.index, span.n = keys, index, n_below
        search_beside_usual(search, span, column.usual, False)
    if n_below < n:
        span.keys, span.index, span.n = keys + n_below, index + n_below, n - n_below
        search_beside_usual(search, span, column.usual, True)
    return True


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
    cut.threshold = low * (1 - fraction) + high * fraction
    if not low <= cut.threshold < high:
        cut.threshold = low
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


cdef inline void search_feature(
    Search* search, int feature, int draw, uint64_t seed
) noexcept nogil:
    cdef const Problem* problem = search.problem
    cdef const Column* column = problem.columns + feature
    cdef const Node* node = search.node
    cdef Cut cut = Cut(0, draw, 0, 0, feature, UNSEEN, 0, NAN, NAN)
    cdef bint varies
    if known_constant(search, feature, &node.task) or (
        problem.outdone and problem.outdone[feature]
    ):
        return
    if column.categorical:
        search.nested[0].keys = search.own_keys
        varies = search_categories(search, column, cut, seed)
    elif problem.random:
        varies = try_random_threshold(search, column, cut, seed)
    elif node.kind != MEDIANS and (
        column.sparse or (0 <= column.n_listed < 2 * <int64_t>node.n and not problem.repeats)
    ):
        varies = search_listed(search, column, cut)
    else:
        varies = search_dense(search, column, cut)
    if varies:
        search.varied = True
    else:
        search.constants[feature] = Constant(problem.planted, node.task.start, node.task.stop)


cdef inline void draw_features(Search* search, uint64_t* seed, int start, int stop) noexcept nogil:
    """Continue a Fisher-Yates shuffle. Sparse columns are many and short, so each is touched here,
    where the cache misses overlap."""
    cdef const Problem* problem = search.problem
    cdef const Column* column
    cdef int* features = search.features
    cdef int draw, other
    for draw in range(start, stop):
        other = draw + <int>(
            (random_bits(seed) >> 32) * <uint64_t>(problem.n_features - draw) >> 32
        )
        search.swaps[draw] = other
        features[draw], features[other] = features[other], features[draw]
    for draw in range(start, stop if problem.columns.sparse else start):
        column = problem.columns + features[draw]
        search.touched ^= search.constants[features[draw]].stop
        if column.n_listed:
            search.touched ^= column.listed_rows[0]


cdef void search_node(Search* search, Node* node, int part, int n_parts) noexcept nogil:
    """Search every n_parts-th of the `max_features` features drawn. A search that is not shared
    draws on until it has met one that varies."""
    cdef const Problem* problem = search.problem
    cdef int* features = search.features
    cdef uint64_t seed = node.task.seed
    cdef int draw = 0, drawn = 0, other, i, batch = 32 if problem.columns.sparse else 1
    search.node, search.bar, search.varied = node, 0, False
    search.best.level, search.best.draw = -1, -1
    for i in range(WAITING):
        search.waiting[i].reach = -1
    while draw < problem.n_features and search.best.level < node.perfect:
        if draw >= problem.max_features and (search.varied or n_parts > 1):
            break
        if draw == drawn:
            drawn += min(batch, problem.n_features - draw)
            draw_features(search, &seed, draw, drawn)
        if n_parts == 1 or draw % n_parts == part:
            search_feature(
                search, features[draw], draw, node.task.seed ^ <uint64_t>(draw + 1) << 32
            )
        draw += 1
    while open_most_promising(search):
        pass
    for draw in range(drawn - 1, -1, -1):  # the next node's draws must depend on its seed alone
        other = search.swaps[draw]
        features[draw], features[other] = features[other], features[draw]
