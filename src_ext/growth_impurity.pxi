# The criteria: the value and loss of a set of samples, and the statistics of a node.

cdef enum:
    TABULATED = 4096

cdef double WHOLE_XLOGX[TABULATED]
WHOLE_XLOGX[0] = 0
cdef int whole
for whole in range(1, TABULATED):
    WHOLE_XLOGX[whole] = whole * log2(whole)


cdef inline double xlogx(double x) noexcept nogil:
    if 0 <= x < TABULATED and x == <int>x:
        return WHOLE_XLOGX[<int>x]
    return x * log2(x) if x > 0 else 0


cdef inline double deviance(double expected, double excess) noexcept nogil:
    """Half the Poisson deviance of ``expected + excess``."""
    if expected <= 0:
        return 0
    if excess <= -expected:
        return expected
    return (expected + excess) * log1p(excess / expected) - excess


cdef inline bint classifies(const Problem* problem) noexcept nogil:
    return problem.criterion <= GAIN_RATIO


cdef inline double target_of(
    const Problem* problem, const Sample* sample, int output
) noexcept nogil:
    return problem.targets[<Py_ssize_t>sample.row * problem.n_outputs + output]


cdef inline void add_labels(
    const Problem* problem, const Sample* sample, double* sums
) noexcept nogil:
    cdef const int* labels = problem.labels + <Py_ssize_t>sample.row * problem.n_outputs
    cdef int output
    for output in range(problem.n_outputs):
        sums[output * problem.n_classes + labels[output]] += sample.weight


cdef void weigh_classes(
    const Problem* problem, const Sample* samples, int n, double* sums
) noexcept nogil:
    cdef double lanes[32][4]  # so that an addition seldom waits for the one before
    cdef int i, k
    memset(sums, 0, problem.n_outputs * problem.n_classes * sizeof(double))
    if problem.n_outputs > 1:
        for i in range(n):
            add_labels(problem, samples + i, sums)
    elif problem.n_classes <= 32 and n >= 8 * problem.n_classes:
        memset(lanes, 0, problem.n_classes * sizeof(lanes[0]))
        for i in range(n):
            lanes[samples[i].label][i & 3] += samples[i].weight
        for k in range(problem.n_classes):
            sums[k] = (lanes[k][0] + lanes[k][1]) + (lanes[k][2] + lanes[k][3])
    else:
        for i in range(n):
            sums[samples[i].label] += samples[i].weight


cdef Pair class_loss(const Problem* problem, const double* sums) noexcept nogil:
    """(weight, loss), as sums of terms that are not negative, so that a tiny class still counts."""
    cdef double weight = 0, loss = 0, pairs
    cdef const double* own
    cdef int output, k
    for output in range(problem.n_outputs):
        own, weight, pairs = sums + output * problem.n_classes, 0, 0
        for k in range(problem.n_classes):
            pairs += weight * own[k]
            weight += own[k]
        if problem.criterion == GINI:
            loss += 2 * pairs / weight
        elif pairs > 0:
            for k in range(problem.n_classes):
                if own[k] > 0:
                    loss += own[k] * log2(weight / own[k])
    return Pair(weight, loss / problem.n_outputs)


cdef Pair mean_loss(
    const Problem* problem, const Sample* samples, int n, double* means
) noexcept nogil:
    """(weight, loss). Equal targets give exactly their value, and a loss of exactly 0."""
    cdef double weight = 0, loss = 0, pivot, offset, excess
    cdef int output, i
    for output in range(problem.n_outputs):
        pivot, offset, weight = target_of(problem, samples, output), 0, 0
        for i in range(n):
            weight += samples[i].weight
            offset += samples[i].weight * (target_of(problem, samples + i, output) - pivot)
        offset /= weight
        means[output] = pivot + offset
        for i in range(n):
            excess = (target_of(problem, samples + i, output) - pivot) - offset
            loss += samples[i].weight * (
                excess * excess if problem.criterion == SQUARED else deviance(means[output], excess)
            )
    return Pair(weight, loss / problem.n_outputs)


cdef Pair summarise(Search* search, const Sample* samples, int n, double* value) noexcept nogil:
    """(weight, loss) of some samples; `value` gets what a leaf of them would predict."""
    cdef const Problem* problem = search.problem
    cdef Pair summary
    cdef int k
    if n == 1 and not classifies(problem):
        for k in range(problem.n_outputs):
            value[k] = target_of(problem, samples, k)
        return Pair(samples.weight, 0)
    if problem.criterion == ABSOLUTE:
        return median_loss(problem, samples, n, value, search.fenwick, 0)
    if not classifies(problem):
        return mean_loss(problem, samples, n, value)
    weigh_classes(problem, samples, n, value)
    summary = class_loss(problem, value)
    for k in range(problem.n_outputs * problem.n_classes):
        value[k] /= summary.weight
    return summary


cdef Pair prepare_classes(Search* search, Node* node) noexcept nogil:
    cdef const Problem* problem = search.problem
    cdef int* slot_of = search.spare_keys
    cdef int i, k, present = 0
    weigh_classes(problem, node.samples, node.n, node.total)
    cdef Pair summary = class_loss(problem, node.total)
    if problem.n_outputs > 1:
        node.kind, node.width = OUTPUTS, problem.n_outputs * problem.n_classes
        return summary
    for k in range(problem.n_classes):
        slot_of[k], node.total[present] = present, node.total[k]
        present += node.total[present] > 0
    if 1 < present < node.task.n_present:
        for i in range(node.n):
            node.samples[i].slot = slot_of[node.samples[i].label]
    node.kind, node.width, node.task.n_present = CLASSES, present, present
    if present == 2:
        node.mean[0] = node.total[1] / summary.weight
        if problem.criterion == GINI:
            node.kind = TWO_CLASSES
            node.extreme[0], node.extreme[1] = -node.mean[0], node.total[0] / summary.weight
            node.total[0], node.total[1] = summary.weight, 0
            summary.moment /= 2
    return summary


cdef Pair prepare_target(const Problem* problem, Node* node) noexcept nogil:
    cdef Sample* samples = node.samples
    cdef Pair* pairs = node.pairs
    cdef double pivot = problem.targets[samples[0].row]
    cdef double weight = 0, offset = 0, loss = 0, lowest = 0, highest = 0, excess
    cdef int i
    for i in range(node.n):
        pairs[i] = Pair(samples[i].weight, problem.targets[samples[i].row] - pivot)
        weight += pairs[i].weight
        offset += pairs[i].weight * pairs[i].moment
    offset /= weight
    for i in range(node.n):
        excess = pairs[i].moment - offset
        lowest, highest = min(lowest, excess), max(highest, excess)
        samples[i].slot = excess > 0
        pairs[i].moment = pairs[i].weight * excess
        loss += pairs[i].moment * excess
    node.kind, node.width, node.mean[0] = ONE_TARGET, 2, pivot + offset
    node.extreme[0], node.extreme[1] = lowest, highest
    node.total[0], node.total[1] = weight, 0
    return Pair(weight, loss)


cdef inline void add_outputs(
    const Problem* problem, const Node* node, int i, double* sums
) noexcept nogil:
    """Class weights by output; or weight, loss about the node's means, and for each output the
    moment and the number of positive targets."""
    cdef const Sample* sample = node.samples + i
    cdef double target
    cdef int output
    if classifies(problem):
        add_labels(problem, sample, sums)
        return
    sums[0] += sample.weight
    sums[1] += node.pairs[i].moment
    for output in range(problem.n_outputs):
        target = target_of(problem, sample, output)
        sums[2 + 2 * output] += sample.weight * (target - node.mean[output])
        sums[3 + 2 * output] += target > 0


cdef Pair prepare_outputs(const Problem* problem, Node* node) noexcept nogil:
    cdef Pair summary = mean_loss(problem, node.samples, node.n, node.mean)
    cdef double loss, excess
    cdef int i, output
    node.kind, node.width = OUTPUTS, 2 + 2 * problem.n_outputs
    memset(node.total, 0, node.width * sizeof(double))
    for i in range(node.n):
        loss = 0
        for output in range(problem.n_outputs):
            excess = target_of(problem, node.samples + i, output) - node.mean[output]
            loss += excess * excess if problem.criterion == SQUARED else deviance(
                node.mean[output], excess
            )
        node.pairs[i].moment = node.samples[i].weight * loss
        add_outputs(problem, node, i, node.total)
    return summary


cdef inline double loss_scale(const Node* node) noexcept nogil:
    """From the search's losses and gains to those of the criterion."""
    return 2 if node.kind == TWO_CLASSES else 1


cdef bint prepare(Search* search, Node* node, const Task* task) noexcept nogil:
    """Make the node ready for the search, or tell that it stays a leaf."""
    cdef const Problem* problem = search.problem
    cdef Pair summary
    cdef double most
    node.n = task.stop - task.start
    if task.depth >= problem.max_depth or node.n < problem.min_split:
        return False
    node.task = task[0]
    node.samples, node.pairs = problem.samples + task.start, problem.pairs + task.start
    node.cells = problem.cells + task.start
    if classifies(problem):
        summary = prepare_classes(search, node)
    elif problem.criterion == ABSOLUTE:
        summary = prepare_medians(problem, node)
    elif problem.criterion == SQUARED and problem.n_outputs == 1:
        summary = prepare_target(problem, node)
    else:
        summary = prepare_outputs(problem, node)
    node.weight, node.loss = summary.weight, summary.moment
    if not node.loss > 1e-290 or node.weight < 2 * problem.min_weight:
        return False
    # The unit lies above rounding errors, so that equal gains tie however they were summed.
    most = 1 if problem.criterion == GAIN_RATIO else node.loss
    node.unit = most * 2.0 ** -36
    if classifies(problem) and node.kind != TWO_CLASSES and problem.criterion != GAIN_RATIO:
        node.unit = max(node.unit, node.weight * 2.0 ** -46)
    node.perfect = <int64_t>(most / node.unit + 0.5)
    return True
