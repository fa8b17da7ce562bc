# The search of a node: draw features, and give each to the search that suits it.


cdef inline void search_feature(Search* search, int feature, int draw) noexcept nogil:
    cdef const Problem* problem = search.problem
    cdef const Column* column = problem.columns + feature
    cdef const Node* node = search.node
    cdef Cut cut = Cut(0, draw, 0, 0, feature, UNSEEN, 0, NAN, NAN)
    cdef uint64_t seed = seed_of_draw(node, draw)
    cdef bint varies
    if known_constant(search, feature, &node.task) or (
        problem.outdone and problem.outdone[feature]
    ):
        return
    if column.categorical:
        search.nested[0].keys = search.own_keys
        varies = search_categories(search, column, cut, seed)
    elif problem.random and not column.sparse:
        search.queued[search.n_queued] = cut
        search.n_queued += 1
        return
    elif problem.random:
        varies = try_random_threshold(search, column, cut, seed)
    elif node.kind != MEDIANS and (
        column.sparse or (0 <= column.n_listed < 2 * <int64_t>node.n and not problem.repeats)
    ):
        varies = search_listed(search, column, cut)
    else:
        varies = search_dense(search, column, cut)
    note_variation(search, feature, varies)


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
    search.node, search.bar, search.varied, search.n_queued = node, 0, False, 0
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
            search_feature(search, features[draw], draw)
        draw += 1
        if search.n_queued == QUEUED or (search.n_queued and draw >= problem.max_features):
            try_queued(search)
    if search.n_queued:
        try_queued(search)
    while open_most_promising(search):
        pass
    for draw in range(drawn - 1, -1, -1):  # the next node's draws must depend on its seed alone
        other = search.swaps[draw]
        features[draw], features[other] = features[other], features[draw]
