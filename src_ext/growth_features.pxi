# From a numeric column to the spans that are searched.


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
