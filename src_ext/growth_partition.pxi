# Carrying out the best cut: samples move, the split is recorded, and its sides become tasks.


cdef int partition(
    const Problem* problem, const Node* node, const int* keys, int rank, Split* split
) noexcept nogil:
    """Move samples with keys up to `rank` to the front, in order, and return their number."""
    cdef Sample* samples = node.samples
    cdef Sample* right = problem.spare + node.task.start
    cdef int* cells = node.cells
    cdef int* right_cells = problem.spare_cells + node.task.start
    cdef Sample sample
    cdef int cell
    cdef Py_ssize_t i, n_left = 0
    cdef uint64_t tagged, below = 0, above = ~<uint64_t>0
    for i in range(node.n):
        sample, cell = samples[i], cells[i]
        # Keys on the left wrap around, so the extremes are the two neighbours of the cut.
        tagged = <uint64_t>(<uint32_t>keys[i] - <uint32_t>rank - 1) << 32 | <uint32_t>sample.row
        below, above = max(below, tagged), min(above, tagged)
        samples[n_left], cells[n_left] = sample, cell
        right[i - n_left], right_cells[i - n_left] = sample, cell
        n_left += tagged >> 63
    memcpy(samples + n_left, right, (node.n - n_left) * sizeof(Sample))
    memcpy(cells + n_left, right_cells, (node.n - n_left) * sizeof(int))
    split.below, split.above = <uint32_t>below, <uint32_t>above
    return n_left


cdef inline Task* push_child(
    Search* search, int start, int stop, int* link, int branch
) noexcept nogil:
    cdef Task* task = search.stack + search.n_tasks
    cdef uint64_t seed = ~search.node.task.seed + branch
    search.n_tasks += 1
    task[0] = search.node.task
    task.start, task.stop, task.link, task.seed = start, stop, link, random_bits(&seed)
    task.depth += 1
    return task


cdef int split_in_two(Search* search, Split split) noexcept nogil:
    cdef const Problem* problem = search.problem
    cdef const Node* node = search.node
    cdef Cut cut = search.best
    cdef const Column* column = problem.columns + cut.feature
    cdef Span* span = search.waiting
    cdef int* keys = span.keys
    cdef int i
    if problem.random and not column.categorical:
        gather_values(search, column)
        mark_sides(search.values, node.n, &cut, keys)
        cut.rank = 0
    else:
        gather(search, column, span)
    if column.categorical:
        cut.rank = 0
        for i in range(node.n):
            if keys[i] == column.missing:
                cut.missing = GOES_RIGHT if search.goes_right[keys[i]] else GOES_LEFT
            keys[i] = search.goes_right[keys[i]]
    elif cut.missing == GOES_LEFT and not problem.random:
        for i in range(node.n):
            keys[i] = -1 if keys[i] == column.missing else keys[i]
    cdef int n_left = partition(problem, node, keys, cut.rank, &split)
    cdef int middle = node.task.start + n_left
    if problem.random:
        split.below = -1
    if cut.missing == GOES_LEFT or (cut.missing == UNSEEN and n_left > node.n - n_left):
        split.flags |= MISSING_LEFT
    problem.splits[middle] = split
    cdef Task* right = push_child(search, middle, node.task.stop, &problem.splits[middle].right, 1)
    cdef Task* left = push_child(search, node.task.start, middle, &problem.splits[middle].left, 0)
    if problem.monotonic and problem.monotonic[cut.feature] > 0:
        left.ceiling = right.floor = cut.middle
    elif problem.monotonic and problem.monotonic[cut.feature] < 0:
        left.floor = right.ceiling = cut.middle
    return middle


cdef int split_by_category(Search* search, Split split) noexcept nogil:
    """A branch per category, stored as a chain of two-way splits that each take one category off.
    The largest comes last, where categories that match no other branch end up."""
    cdef const Problem* problem = search.problem
    cdef const Node* node = search.node
    cdef const Column* column = problem.columns + split.feature
    cdef Group* groups = search.groups
    cdef int first = 0, start = node.task.start, largest = 0, g, stop
    cdef int* link = &first
    gather(search, column, search.waiting)
    cdef int n_groups = group_samples(search, search.waiting)
    for g in range(n_groups):
        if groups[g].n > groups[largest].n:
            largest = g
    for g in range(n_groups):
        if g != largest:
            stop = start + groups[g].n
            memcpy(
                problem.samples + start, search.grouped + groups[g].start,
                groups[g].n * sizeof(Sample)
            )
            problem.splits[stop] = split
            if groups[g].rank == column.missing:
                problem.splits[stop].flags |= MISSING_LEFT
            push_child(search, start, stop, &problem.splits[stop].left, g)
            link[0] = stop
            link, start = &problem.splits[stop].right, stop
            split.flags |= LINK
    memcpy(
        problem.samples + start, search.grouped + groups[largest].start,
        groups[largest].n * sizeof(Sample)
    )
    push_child(search, start, node.task.stop, link, largest)
    for g in range(node.n):  # such trees are never staged
        node.cells[g] = node.samples[g].row
    return first


cdef int apply_best(Search* search) noexcept nogil:
    """Return the split's index for the task's `link`, or 0 if the node stays a leaf."""
    cdef const Problem* problem = search.problem
    cdef const Node* node = search.node
    cdef const Cut* cut = &search.best
    cdef int index, i
    if cut.level < 0 or (cut.gain + node.loss * 1e-14) * loss_scale(node) < problem.min_gain:
        return 0
    cdef bint categorical = problem.columns[cut.feature].categorical
    cdef Split split = Split(
        0, 0, cut.feature, CATEGORICAL if categorical else 0, -1, -1, cut.threshold,
        node.loss * loss_scale(node) / node.weight, cut.middle,
    )
    if categorical and problem.multiway:
        index = split_by_category(search, split)
    else:
        index = split_in_two(search, split)
    if problem.position:
        for i in range(node.task.start, node.task.stop):
            problem.position[problem.samples[i].row] = i
    return index


cdef void grow_depth_first(Search* search, Node* node, int64_t budget) noexcept nogil:
    """Work off the stack, until it is empty or about `budget` cells have been read."""
    cdef Task task
    while search.n_tasks and budget > 0:
        search.n_tasks -= 1
        task = search.stack[search.n_tasks]
        if prepare(search, node, &task):
            restage(search, node)
            search_node(search, node, 0, 1)
            task.link[0] = apply_best(search)
            budget -= <int64_t>(node.n + 8) * search.problem.max_features
