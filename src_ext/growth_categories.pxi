# Splits of a categorical column. NaN is one more category.


cdef int group_samples(Search* search, Span* span) noexcept nogil:
    """Copy the node's samples into `grouped` by category, and turn ranks into group numbers."""
    cdef const Node* node = search.node
    cdef Group* groups = search.groups
    cdef int i, g, start = 0, n_groups = 0
    for i in range(node.n):
        if search.group_of[span.keys[i]] < 0:
            search.group_of[span.keys[i]] = 0
            search.group_order[n_groups] = Pair(0, span.keys[i])
            n_groups += 1
    qsort(search.group_order, n_groups, sizeof(Pair), by_moment)
    for g in range(n_groups):
        groups[g].rank, groups[g].n = <int>search.group_order[g].moment, 0
        search.group_of[groups[g].rank] = g
    for i in range(node.n):
        span.keys[i] = search.group_of[span.keys[i]]
        groups[span.keys[i]].n += 1
    for g in range(n_groups):
        search.group_of[groups[g].rank] = -1
        groups[g].start, start, groups[g].n = start, start + groups[g].n, 0
    for i in range(node.n):
        g = span.keys[i]
        search.grouped[groups[g].start + groups[g].n] = node.samples[i]
        groups[g].n += 1
    return n_groups


cdef void summarise_groups(Search* search, int n_groups) noexcept nogil:
    cdef Py_ssize_t width = search.problem.n_outputs * search.problem.n_classes, g
    cdef Group* group
    cdef Pair summary
    for g in range(n_groups):
        group = search.groups + g
        summary = summarise(
            search, search.grouped + group.start, group.n, search.group_values + g * width
        )
        group.weight, group.loss = summary.weight, summary.moment


cdef void offer_branch_per_category(Search* search, Cut cut, int n_groups) noexcept nogil:
    cdef const Problem* problem = search.problem
    cdef const Node* node = search.node
    cdef double loss = 0, information = xlogx(node.weight)
    cdef Group* group
    cdef int g, output
    summarise_groups(search, n_groups)
    for g in range(n_groups):
        group = search.groups + g
        if group.n < problem.min_leaf or group.weight < problem.min_weight:
            return
        if problem.criterion == POISSON:
            for output in range(problem.n_outputs):
                if search.group_values[g * problem.n_outputs + output] <= 0 < node.mean[output]:
                    return
        loss += group.loss
        information -= xlogx(group.weight)
    cut.gain = max(node.loss - loss / loss_scale(node), 0.0)
    information = max(information, 1e-10 * node.weight)
    keep_if_best(
        search, &cut, cut.gain / information if problem.criterion == GAIN_RATIO else cut.gain
    )


cdef void try_every_subset(Search* search, Span* span, int n_groups) noexcept nogil:
    cdef const Node* node = search.node
    cdef double* bins = span.histogram
    cdef double* left = search.nested[1].histogram
    cdef int subset, g, k, n_left
    span.low, span.shift, span.bins = 0, 0, n_groups
    tally(search.problem, node, span, bins)
    for subset in range(1, 1 << (n_groups - 1)):
        memset(left, 0, node.width * sizeof(double))
        n_left = 0
        for g in range(n_groups - 1):
            if subset >> g & 1:
                n_left += search.groups[g].n
                for k in range(node.width):
                    left[k] += bins[g * node.width + k]
        if offer_sums(search, span, left, subset, n_left):
            for g in range(n_groups):
                put_in_subset(search.subset, search.groups[g].rank, subset >> g & 1)


cdef void try_order(Search* search, Span* span, int n_groups, int n_first) noexcept nogil:
    """Try the cuts of the groups as `group_order` sorts them, or only that after `n_first`."""
    cdef int* key_of = search.spare_index
    cdef int i, g
    qsort(search.group_order, n_groups, sizeof(Pair), by_moment)
    for i in range(n_groups):
        key_of[<int>search.group_order[i].weight] = i >= n_first if n_first else i
    for i in range(span.n):
        span.keys[i] = key_of[search.listed_index[i]]
    span.index, span.low, span.high = search.problem.identity, 0, 1 if n_first else n_groups - 1
    start_at_left(search.node, span)
    search_span(search, span)
    if search.best.draw == span.cut.draw and search.best.variant == span.cut.variant:
        for i in range(n_groups):
            g = <int>search.group_order[i].weight
            put_in_subset(
                search.subset, search.groups[g].rank, i < (n_first or search.best.rank + 1)
            )


cdef bint search_categories(
    Search* search, const Column* column, Cut cut, uint64_t seed
) noexcept nogil:
    """For one target or two classes, some cut of the categories in the order of their means is the
    best subset (Fisher; Breiman). Otherwise each class or output gives an order to try."""
    cdef const Problem* problem = search.problem
    cdef const Node* node = search.node
    cdef Span* span = search.nested
    cdef Py_ssize_t width = problem.n_outputs * problem.n_classes, k
    cdef int g
    gather(search, column, span)
    cdef int n_groups = group_samples(search, span)
    if n_groups < 2:
        return False
    span.cut = cut
    memcpy(search.listed_index, span.keys, node.n * sizeof(int))
    if problem.multiway:
        offer_branch_per_category(search, cut, n_groups)
    elif problem.random:
        for g in range(n_groups):
            search.group_order[g] = Pair(g, random_fraction(&seed))
        try_order(search, span, n_groups, 1 + <int>(random_fraction(&seed) * (n_groups - 1)))
    elif n_groups <= EXHAUSTIVE and node.width > 2:
        try_every_subset(search, span, n_groups)
    else:
        summarise_groups(search, n_groups)
        for k in range(width):
            for g in range(n_groups):
                search.group_order[g] = Pair(g, search.group_values[g * width + k])
            for g in range(1, n_groups):
                if search.group_order[g].moment != search.group_order[0].moment:
                    break
            else:
                if k < width - 1:  # a class that the node lacks
                    continue
            span.cut.variant = k
            try_order(search, span, n_groups, 0)
            if node.width == 2:
                break
    return True
