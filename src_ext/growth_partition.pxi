# Carrying out the best cut: samples move, the split is recorded, and its sides become tasks.


cdef inline void find_neighbours(
    const Node* node, const int* keys, int rank, Split* split
) noexcept nogil:
    """Keys up to `rank` wrap around, so the extremes are the rows on either side of the cut."""
    cdef uint64_t tagged, below = 0, above = ~<uint64_t>0
    cdef Py_ssize_t i
    for i in range(node.n):
        tagged = <uint64_t>(<uint32_t>keys[i] - <uint32_t>rank - 1) << 32 | <uint64_t>i
        below, above = max(below, tagged), min(above, tagged)
    split.below, split.above = node.samples[<uint32_t>below].row, node.samples[<uint32_t>above].row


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
    cdef int* keys = search.waiting.keys
    cdef int start = node.task.start
    cdef Rule rule = right_of(cut.rank, column.missing, cut.missing == GOES_LEFT)
    if column.categorical:
        gather(search, column, search.waiting)
        rule = outside(search.subset)
        if search.waiting.high == column.missing:
            cut.missing = GOES_RIGHT if goes_back(rule, column.missing) else GOES_LEFT
    elif problem.random:
        gather_values(search, column)
        mark_sides(search.values, node.n, &cut, keys)
        rule = right_of(0, -1, False)
    else:
        gather(search, column, search.waiting)
        find_neighbours(node, keys, cut.rank, &split)
    cdef RowList rows = RowList(
        node.cells, problem.spare_cells + start, node.samples, problem.spare + start, node.n
    )
    cdef int n_left = partition(rows, keys, False, rule, False), middle = start + n_left
    if missing_go_left(cut.missing != UNSEEN, cut.missing == GOES_LEFT, n_left, node.n):
        split.flags |= MISSING_LEFT
    split.boundary = middle
    problem.splits[middle] = split
    cdef Task* right = push_child(search, middle, node.task.stop, &problem.splits[middle].right, 1)
    cdef Task* left = push_child(search, start, middle, &problem.splits[middle].left, 0)
    if problem.monotonic:
        constrain(&left.bounds, &right.bounds, problem.monotonic[cut.feature], cut.middle)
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
            split.boundary = stop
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
        0, 0, cut.feature, CATEGORICAL if categorical else 0, 0, -1, -1, cut.threshold,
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
