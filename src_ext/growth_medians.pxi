# Absolute error. Medians do not add up, so samples are sorted and join a Fenwick tree one by one.


cdef int by_moment(const void* a, const void* b) noexcept nogil:
    cdef const Pair* x = <const Pair*>a
    cdef const Pair* y = <const Pair*>b
    if x.moment != y.moment:
        return 1 if x.moment > y.moment else -1
    return (x.weight > y.weight) - (x.weight < y.weight)


cdef Pair median_loss(
    const Problem* problem, const Sample* samples, int n, double* medians, Pair* order,
    Py_ssize_t step,
) noexcept nogil:
    """(weight, loss). Each output's sorted (sample, target) pairs go `step` on in `order`."""
    cdef double weight = 0, loss = 0, below
    cdef int output, i
    for i in range(n):
        weight += samples[i].weight
    for output in range(problem.n_outputs):
        for i in range(n):
            order[i] = Pair(i, target_of(problem, samples + i, output))
        qsort(order, n, sizeof(Pair), by_moment)
        i, below = 0, samples[<int>order[0].weight].weight
        while i < n - 1 and 2 * below < weight:
            i += 1
            below += samples[<int>order[i].weight].weight
        medians[output] = order[i].moment
        if i < n - 1 and 2 * below == weight:
            medians[output] = order[i].moment / 2 + order[i + 1].moment / 2
        for i in range(n):
            loss += samples[<int>order[i].weight].weight * fabs(order[i].moment - medians[output])
        order += step
    return Pair(weight, loss / problem.n_outputs)


cdef Pair prepare_medians(const Problem* problem, Node* node) noexcept nogil:
    cdef Py_ssize_t first = <Py_ssize_t>node.task.start * problem.n_outputs, output
    cdef Pair* order = problem.sorted_targets + first
    cdef Pair summary = median_loss(problem, node.samples, node.n, node.mean, order, node.n)
    cdef int i
    for output in range(problem.n_outputs):
        for i in range(node.n):
            problem.places[first + output * node.n + <int>order[output * node.n + i].weight] = i
            order[output * node.n + i].moment -= node.mean[output]
    node.kind, node.width = MEDIANS, 0
    return summary


cdef void radix_sort(Search* search, Span* span) noexcept nogil:
    cdef int starts[65]
    cdef int* keys = span.keys
    cdef int i, digit, shift = 0
    memcpy(search.opened_index, span.index, span.n * sizeof(int))
    span.index = search.opened_index
    while shift < 31 and (span.high - span.low) >> shift:
        memset(starts, 0, sizeof(starts))
        for i in range(span.n):
            starts[((keys[i] - span.low) >> shift & 63) + 1] += 1
        for digit in range(64):
            starts[digit + 1] += starts[digit]
        for i in range(span.n):
            digit = (keys[i] - span.low) >> shift & 63
            search.spare_keys[starts[digit]] = keys[i]
            search.spare_index[starts[digit]] = span.index[i]
            starts[digit] += 1
        memcpy(keys, search.spare_keys, span.n * sizeof(int))
        memcpy(span.index, search.spare_index, span.n * sizeof(int))
        shift += 6


cdef inline Pair weight_below(
    const Pair* fenwick, int n, int top, double half, bint inclusive, int* place
) noexcept nogil:
    """The sums of the most leading places that weigh less than `half`, or no more than it."""
    cdef Pair below = Pair(0, 0)
    cdef int at = 0, step = top
    cdef double reached
    while step:
        if step < n - at:
            reached = below.weight + fenwick[at + step].weight
            if reached < half or (inclusive and reached == half):
                at += step
                below = Pair(reached, below.moment + fenwick[at].moment)
        step >>= 1
    place[0] = at
    return below


cdef void subtract_side_losses(
    Search* search, const Span* span, int output, bint left
) noexcept nogil:
    """Take from the gain of each cut the absolute error on one of its sides."""
    cdef const Problem* problem = search.problem
    cdef const Node* node = search.node
    cdef Py_ssize_t first = <Py_ssize_t>node.task.start * problem.n_outputs
    first += <Py_ssize_t>output * node.n
    cdef const Pair* targets = problem.sorted_targets + first
    cdef Pair* fenwick = search.fenwick
    cdef Pair whole = Pair(0, 0), below
    cdef int n = node.n, top = 1, step, i, cut, place
    cdef Py_ssize_t at
    cdef double weight, moment, median
    while top <= n >> 1:
        top *= 2
    memset(fenwick, 0, (n + 1) * sizeof(Pair))
    for step in range(n - 1):
        cut = step if left else n - 2 - step
        i = span.index[cut if left else cut + 1]
        at = problem.places[first + i] + 1
        weight = node.samples[i].weight
        moment = weight * targets[at - 1].moment
        whole = Pair(whole.weight + weight, whole.moment + moment)
        while at <= n:
            fenwick[at].weight += weight
            fenwick[at].moment += moment
            at += at & -at
        if span.keys[cut] == span.keys[cut + 1]:
            continue
        below = weight_below(fenwick, n, top, whole.weight / 2, False, &place)
        median = targets[place].moment
        search.gains[cut] -= (
            whole.moment - 2 * below.moment + median * (2 * below.weight - whole.weight)
        ) / problem.n_outputs
        if problem.monotonic:
            weight_below(fenwick, n, top, whole.weight / 2, True, &place)
            median = node.mean[0] + (median + targets[place].moment) / 2
            if left:
                search.side_values[cut].weight = median
            else:
                search.side_values[cut].moment = median


cdef void search_medians(Search* search, Span* span) noexcept nogil:
    """Try every cut of a span that holds the whole node."""
    cdef const Node* node = search.node
    cdef double weight = 0, gain
    cdef int cut, output
    radix_sort(search, span)
    for cut in range(node.n):
        search.gains[cut] = node.loss
    for output in range(search.problem.n_outputs):
        subtract_side_losses(search, span, output, True)
        subtract_side_losses(search, span, output, False)
    for cut in range(node.n - 1):
        weight += node.samples[span.index[cut]].weight
        gain = max(search.gains[cut], 0.0)
        if gain >= search.bar and span.keys[cut] != span.keys[cut + 1]:
            offer(search, span, gain, span.keys[cut], cut + 1, Pair(weight, 0), cut)
