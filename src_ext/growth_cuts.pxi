# The best cut of a span, mostly without sorting. `survey` tries the cuts between coarse bins and
# bounds those inside each; `open_bins` searches only the bins whose bound could win.

cdef double[2] IF_TIED = [0, -INFINITY]


cdef inline Pair fall_and_rise(
    const Node* node, Kind kind, const double* bins, Py_ssize_t b
) noexcept nogil:
    """The moments of a bin's samples below the mean, and of those above."""
    if kind == ONE_TARGET:
        return Pair(bins[4 * b + 1], bins[4 * b + 3])
    return Pair(bins[2 * b] * node.extreme[0], bins[2 * b + 1] * node.extreme[1])


cdef inline double scan_moments(Search* search, Span* span, Node node, Kind kind) noexcept nogil:
    cdef const double* bins = span.histogram + 4
    cdef double* gains = search.gains
    cdef double* reaches = span.reaches
    cdef Pair* sums = span.sums
    cdef double weight = span.histogram[0], moment = span.histogram[1], top = -1, far
    cdef double before = leverage(weight, node.weight), after, gain
    cdef Pair moves
    cdef Py_ssize_t b, last = span.bins - 1
    sums[0] = Pair(weight, moment)
    for b in range(last + 1):
        moves = fall_and_rise(&node, kind, bins, b)
        far = max(moment + moves.moment, -(moment + moves.weight))
        if kind == ONE_TARGET:
            weight += bins[4 * b] + bins[4 * b + 2]
        else:
            weight += bins[2 * b] + bins[2 * b + 1]
        moment += moves.weight + moves.moment
        after = leverage(weight, node.weight)
        gain = moment * moment * after
        gains[b], reaches[b], sums[b + 1] = gain, far * far * max(before, after), Pair(
            weight, moment
        )
        before = after
        if b < last:
            top = max(top, gain)
    return top


cdef double scan_statistics(Search* search, Span* span) noexcept nogil:
    """Leaves the histogram cumulative."""
    cdef const Problem* problem = search.problem
    cdef Node node = search.node[0]
    cdef double* left = span.histogram
    cdef Sides before = sides_of(problem, &node, left), after
    cdef double top = -1
    cdef Py_ssize_t b, k
    for b in range(span.bins):
        left += node.width
        for k in range(node.width):
            left[k] += left[k - node.width]
        after = sides_of(problem, &node, left)
        search.gains[b], span.sums[b + 1] = score_of(problem, &node, &after), after.left
        span.reaches[b] = loss_reach(problem, &node, &before, &after)
        before = after
        if b < span.bins - 1:
            top = max(top, search.gains[b])
    return top


cdef inline void choose(
    Search* search, const Span* span, double top, int n_cuts, bint binned
) noexcept nogil:
    """Offer the cuts whose `gains` could win; `top` is the highest."""
    cdef int at
    if top < search.bar:
        return
    cdef double least = search.bar if search.problem.constrained else max(
        search.bar, top - 2 * search.node.unit
    )
    for at in range(n_cuts):
        if search.gains[at] >= least:
            if binned:
                offer(
                    search, span, search.gains[at], span.low + ((at + 1) << span.shift) - 1,
                    span.counts[at + 1], span.sums[at + 1], at,
                )
            else:
                offer(
                    search, span, search.gains[at], search.cut_ranks[at], span.n_before + at + 1,
                    span.sums[at + 1], at,
                )
            least = max(least, search.bar)


cdef inline void sort_few(const Span* span, int* keys, int* index) noexcept nogil:
    """Count the smaller keys of each: no branches, and the inner loop becomes vector code."""
    cdef int tagged[SORTED_ROWS + 4]
    cdef int place[SORTED_ROWS]
    cdef int i, j, a, b, c, d, n = span.n, padded = (span.n + 3) & ~3
    for i in range(padded):
        tagged[i] = ((span.keys[i] - span.low) * SORTED_ROWS | i) if i < n else INT_MAX
    a, b, c, d = tagged[0], tagged[1], tagged[2], tagged[3]
    for i in range(padded):
        place[i] = (tagged[i] > a) + (tagged[i] > b) + (tagged[i] > c) + (tagged[i] > d)
    for j in range(4, padded, 4):
        a, b, c, d = tagged[j], tagged[j + 1], tagged[j + 2], tagged[j + 3]
        for i in range(padded):
            place[i] += (tagged[i] > a) + (tagged[i] > b) + (tagged[i] > c) + (tagged[i] > d)
    for i in range(n):
        keys[place[i]], index[place[i]] = span.keys[i], span.index[i]


cdef inline double scan_sorted_gini(Search* search, Span* span, const int* index) noexcept nogil:
    """A sample changes one class, so the sums of squared class weights are updated in O(1)."""
    cdef const Node* node = search.node
    cdef const int* keys = search.cut_ranks
    cdef double* left = span.histogram
    cdef double weight = 0, left_squares = 0, right_squares = 0, top = -1, own, rest, gain
    cdef double whole = node.weight, base = whole - node.loss, least = 1e-17 * whole
    cdef int at, k
    for k in range(node.width):
        rest = node.total[k] - left[k]
        weight += left[k]
        left_squares, right_squares = left_squares + left[k] * left[k], right_squares + rest * rest
    for at in range(span.n - 1):
        k, own = node.samples[index[at]].slot, node.samples[index[at]].weight
        left_squares += own * (2 * left[k] + own)
        right_squares -= own * (2 * (node.total[k] - left[k]) - own)
        left[k] += own
        weight += own
        rest = max(whole - weight, least)
        gain = left_squares * rest + min(fabs(right_squares), rest * rest) * weight
        gain = fabs(gain / (weight * rest) - base) + IF_TIED[keys[at] == keys[at + 1]]
        search.gains[at], span.sums[at + 1].weight, top = gain, weight, max(top, gain)
    return top


cdef void search_sorted(Search* search, Span* span) noexcept nogil:
    cdef const Problem* problem = search.problem
    cdef const Node* node = search.node
    cdef int index[SORTED_ROWS]
    cdef int* keys = search.cut_ranks
    cdef double top = -1, whole = node.weight, gain
    cdef Pair left, own
    cdef Sides sides
    cdef int at
    sort_few(span, keys, index)
    if is_scalar(node):
        left = Pair(span.histogram[0], span.histogram[1])
        for at in range(span.n - 1):
            own = pair_of(node, index[at])
            left = Pair(left.weight + own.weight, left.moment + own.moment)
            gain = moment_gain(left.weight, left.moment, whole) + IF_TIED[keys[at] == keys[at + 1]]
            search.gains[at], span.sums[at + 1], top = gain, left, max(top, gain)
    elif node.kind == CLASSES and problem.criterion == GINI:
        top = scan_sorted_gini(search, span, index)
    else:
        for at in range(span.n - 1):
            tally_one(problem, node, node.kind, span.histogram, index[at])
            search.gains[at] = -1
            if keys[at] != keys[at + 1]:
                sides = sides_of(problem, node, span.histogram)
                gain = score_of(problem, node, &sides)
                search.gains[at], span.sums[at + 1], top = gain, sides.left, max(top, gain)
    choose(search, span, top, span.n - 1, False)


cdef void tighten_reaches(const Search* search, Span* span) noexcept nogil:
    """Give the bins that pass the quick bound a closer one."""
    cdef const Problem* problem = search.problem
    cdef const Node* node = search.node
    cdef const double* before
    cdef double bar = search.bar
    cdef Pair moves
    cdef int b
    for b in range(span.bins):
        if span.reaches[b] < bar:
            continue
        if problem.min_leaf > 1 and (
            span.counts[b + 1] <= problem.min_leaf or node.n - span.counts[b] <= problem.min_leaf
        ):
            span.reaches[b] = -1
        elif is_scalar(node):
            moves = fall_and_rise(node, node.kind, span.histogram + 4, b)
            span.reaches[b] = moment_reach(
                node, span.sums[b], span.sums[b + 1], moves.weight, moves.moment
            )
        elif node.kind == CLASSES and problem.criterion == GINI:
            before = span.histogram + b * node.width
            span.reaches[b] = min(span.reaches[b], gini_reach(node, before, before + node.width))
        span.reach = max(span.reach, span.reaches[b])


cdef void survey_bins(Search* search, Span* span) noexcept nogil:
    cdef const Node* node = search.node
    cdef double top
    if node.kind == TWO_CLASSES:
        top = scan_moments(search, span, node[0], TWO_CLASSES)
    elif node.kind == ONE_TARGET:
        top = scan_moments(search, span, node[0], ONE_TARGET)
    else:
        top = scan_statistics(search, span)
    choose(search, span, top, span.bins - 1, True)
    if span.shift:
        tighten_reaches(search, span)


cdef inline void survey(Search* search, Span* span) noexcept nogil:
    """Needs the span's range of keys, `n_before`, and those samples' statistics in `histogram`."""
    cdef const Node* node = search.node
    cdef int n_left
    span.reach = -1
    if span.low >= span.high:
        return
    if node.kind == MEDIANS:
        search_medians(search, span)
    elif is_scalar(node) and span.high - span.low == 1:
        n_left = span.n_before + add_up_to(node, span, span.low, span.histogram)
        offer_sums(search, span, span.histogram, span.low, n_left)
    elif span.n <= SORTED_ROWS and span.n // 2 <= span.high - span.low < INT_MAX // SORTED_ROWS:
        search_sorted(search, span)
    else:
        choose_bins(search, span)
        tally(search.problem, node, span, bins_of(node, span))
        if search.problem.min_leaf > 1:
            count_bins(span)
        survey_bins(search, span)


cdef void open_bins(Search* search, Span* span, Span* inner) noexcept nogil:
    """Finish a surveyed span, whose keys are lost. `inner` and the spans after it are free."""
    cdef const Node* node = search.node
    cdef uint8_t wanted[MOST_BINS]
    cdef int ends[MOST_BINS + 1]
    cdef int* keys = span.keys
    cdef int* index = span.index
    cdef int* kept = search.spare_index
    cdef int low = span.low, shift = span.shift, b, at
    cdef Py_ssize_t i, n_kept = 0
    if span.reach < search.bar:
        return
    span.reach = -1
    for b in range(span.bins):
        wanted[b], ends[b + 1] = span.reaches[b] >= search.bar, 0
    for i in range(span.n):
        kept[n_kept] = i
        n_kept += wanted[<unsigned int>(keys[i] - low) >> shift]
    for i in range(n_kept):
        search.spare_keys[i], kept[i] = keys[kept[i]], index[kept[i]]
        ends[((search.spare_keys[i] - low) >> shift) + 1] += 1
    ends[0] = 0
    for b in range(span.bins):
        ends[b + 1] += ends[b]
    if index == search.problem.identity:
        index = search.opened_index
    for i in range(n_kept):
        b = (search.spare_keys[i] - low) >> shift
        keys[ends[b]], index[ends[b]] = search.spare_keys[i], kept[i]
        ends[b] += 1
    at, inner.cut = 0, span.cut
    for b in range(span.bins):
        if ends[b] - at > 1 and span.reaches[b] >= search.bar:
            inner.keys, inner.index, inner.n = keys + at, index + at, ends[b] - at
            inner.n_before = span.counts[b]
            if is_scalar(node):
                inner.histogram[0], inner.histogram[1] = span.sums[b].weight, span.sums[b].moment
            else:
                memcpy(
                    inner.histogram, span.histogram + b * node.width, node.width * sizeof(double)
                )
            find_range(inner)
            search_span(search, inner)
        at = ends[b]


cdef inline void search_span(Search* search, Span* span) noexcept nogil:
    """Survey and finish one of the `nested` spans."""
    survey(search, span)
    open_bins(search, span, span + 1)


cdef inline void start_at_left(const Node* node, Span* span) noexcept nogil:
    span.n_before = 0
    span.histogram[0] = span.histogram[1] = 0
    if node.width > 2:
        memset(span.histogram, 0, node.width * sizeof(double))
