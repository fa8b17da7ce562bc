# The gain of a cut, and bounds on the gain of any cut inside a bin.

cdef struct Sides:
    double left_loss
    double right_loss
    Pair left
    bint valid


cdef inline bint is_scalar(const Node* node) noexcept nogil:
    return node.kind == TWO_CLASSES or node.kind == ONE_TARGET


cdef inline double leverage(double left, double weight) noexcept nogil:
    """A cut's gain in squared error, over the square of its left side's moment."""
    return weight / max(left * (weight - left), 1e-17 * weight * weight + 1e-300)


cdef inline double moment_gain(double left, double moment, double weight) noexcept nogil:
    return moment * moment * leverage(left, weight)


cdef double moment_reach(
    const Node* node, Pair before, Pair after, double fall, double rise
) noexcept nogil:
    """Within a bin the moment can at most `fall` or `rise`, and no faster than the extreme targets
    allow. That leaves a hexagon, and the gain is convex, so one of its corners bounds it."""
    cdef double falling = fall / node.extreme[0] if fall < 0 else 0
    cdef double rising = rise / node.extreme[1] if rise > 0 else 0
    cdef double low = before.moment + fall, high = before.moment + rise
    cdef double reach = max(
        moment_gain(before.weight + falling, low, node.weight),
        moment_gain(before.weight + rising, high, node.weight),
    )
    if node.kind == ONE_TARGET:  # with two classes, the corners coincide in pairs
        reach = max(
            reach,
            moment_gain(after.weight - rising, low, node.weight),
            moment_gain(after.weight - falling, high, node.weight),
        )
    return reach


cdef double gini_reach(const Node* node, const double* before, const double* after) noexcept nogil:
    """By Ward's formula, a sample that joins a side adds at least its squared distance from that
    side's class shares, shrunk by the weight that the whole bin could bring along."""
    cdef double left = 0, right = 0, inside = 0, left_squares = 0, right_squares = 0, rest
    cdef int k
    for k in range(node.width):
        rest = node.total[k] - after[k]
        left, right, inside = left + before[k], right + rest, inside + (after[k] - before[k])
        left_squares += before[k] * before[k]
        right_squares += rest * rest
    if left <= 0 or right <= 0:
        return INFINITY
    left_squares, right_squares = left + left_squares / left, right + right_squares / right
    cdef double to_left = 1 / (left + inside), to_right = 1 / (right + inside)
    cdef double loss = (2 * left - left_squares) + (2 * right - right_squares)
    for k in range(node.width):
        loss += (after[k] - before[k]) * min(
            (left_squares - 2 * before[k]) * to_left,
            (right_squares - 2 * (node.total[k] - after[k])) * to_right,
        )
    return max(node.loss - loss, 0.0)


cdef inline Sides class_sides(
    const Problem* problem, const Node* node, const double* left
) noexcept nogil:
    cdef double weight = 0, left_terms = 0, right_terms = 0, rest, share = 1
    cdef Sides sides
    cdef int k
    if problem.criterion == GINI:
        for k in range(node.width):
            rest = node.total[k] - left[k]
            weight += left[k]
            left_terms, right_terms = left_terms + left[k] * left[k], right_terms + rest * rest
    else:
        for k in range(node.width):
            weight += left[k]
            left_terms += xlogx(left[k])
            right_terms += xlogx(node.total[k] - left[k])
    if node.kind == OUTPUTS:
        share = 1.0 / problem.n_outputs
        weight /= problem.n_outputs
    rest = node.weight - weight
    if problem.criterion == GINI:
        sides.left_loss = weight - share * left_terms / max(weight, 1e-300)
        sides.right_loss = max(rest - share * right_terms / max(rest, 1e-300), 0.0)
    else:
        sides.left_loss = xlogx(weight) - share * left_terms
        sides.right_loss = xlogx(rest) - share * right_terms
    sides.left, sides.valid = Pair(weight, left[1] - weight * node.mean[0]), True
    return sides


cdef Sides target_sides(
    const Problem* problem, const Node* node, const double* left
) noexcept nogil:
    cdef Sides sides = Sides(left[1], node.total[1] - left[1], Pair(left[0], left[2]), True)
    cdef double weight = max(left[0], 1e-300), moment, other, positives
    cdef double rest = max(node.total[0] - left[0], 1e-17 * node.weight)
    cdef int output
    for output in range(problem.n_outputs):
        moment, positives = left[2 + 2 * output], left[3 + 2 * output]
        other = node.total[2 + 2 * output] - moment
        if problem.criterion == SQUARED:
            sides.left_loss -= moment * moment / weight
            sides.right_loss -= other * other / rest
        elif node.mean[output] > 0:
            sides.left_loss -= deviance(left[0] * node.mean[output], moment)
            sides.right_loss -= deviance(rest * node.mean[output], other)
            sides.valid &= 0 < positives < node.total[3 + 2 * output]  # no side may predict 0
    sides.left_loss /= problem.n_outputs
    sides.right_loss /= problem.n_outputs
    return sides


cdef inline Sides sides_of(
    const Problem* problem, const Node* node, const double* left
) noexcept nogil:
    return class_sides(
        problem, node, left
    ) if classifies(problem) else target_sides(problem, node, left)


cdef inline double split_information(double left, double weight) noexcept nogil:
    """Floored, so that rounding errors in a gain are not divided by next to nothing."""
    return max(xlogx(weight) - xlogx(left) - xlogx(weight - left), 1e-10 * weight)


cdef inline double score_of(
    const Problem* problem, const Node* node, const Sides* sides
) noexcept nogil:
    """What cuts are compared by: the gain, or the gain ratio. It is -1 for a cut not allowed."""
    cdef double gain = max(node.loss - sides.left_loss - sides.right_loss, 0.0)
    if problem.criterion == GAIN_RATIO:
        return gain / split_information(sides.left.weight, node.weight)
    return gain if sides.valid else -1


cdef inline double loss_reach(
    const Problem* problem, const Node* node, const Sides* before, const Sides* after
) noexcept nogil:
    """No loss falls when samples are added, so leaving the bin out bounds every cut in it."""
    cdef double gain = max(node.loss - before.left_loss - after.right_loss, 0.0)
    if problem.criterion == GAIN_RATIO:
        gain /= min(
            split_information(before.left.weight, node.weight),
            split_information(after.left.weight, node.weight),
        )
    return gain


cdef inline bint beats(const Cut* cut, const Cut* other) noexcept nogil:
    if cut.level != other.level:
        return cut.level > other.level
    if cut.draw != other.draw:
        return cut.draw < other.draw
    if cut.variant != other.variant:
        return cut.variant < other.variant
    return cut.rank < other.rank


cdef inline bint keep_if_best(Search* search, Cut* cut, double score) noexcept nogil:
    cdef const Node* node = search.node
    cut.level = <int64_t>min(score / node.unit + 0.5, <double>node.perfect)
    if not beats(cut, &search.best):
        return False
    search.best, search.bar = cut[0], max(cut.level - 1, 0) * node.unit
    return True


cdef bint offer(
    Search* search, const Span* span, double score, int rank, int n_left, Pair left, int at
) noexcept nogil:
    """Keep a cut if it obeys the constraints and is the best so far."""
    cdef const Problem* problem = search.problem
    cdef const Node* node = search.node
    cdef Cut cut = span.cut
    cdef Bounds bounds = node.task.bounds
    cdef double right = node.weight - left.weight, left_value, right_value
    if problem.min_leaf > 1 and min(n_left, node.n - n_left) < problem.min_leaf:
        return False
    if problem.min_weight > 0 and min(left.weight, right) < problem.min_weight:
        return False
    if problem.monotonic and problem.monotonic[cut.feature]:
        if node.kind == MEDIANS:
            left_value, right_value = search.side_values[at].weight, search.side_values[at].moment
        else:
            left_value = node.mean[0] + left.moment / left.weight
            right_value = node.mean[0] - left.moment / right
        if not (
            (right_value - left_value) * problem.monotonic[cut.feature] >= 0
            and bounds.floor <= min(left_value, right_value) + 1e-14 * fabs(node.mean[0])
            and max(left_value, right_value) - 1e-14 * fabs(node.mean[0]) <= bounds.ceiling
        ):
            return False
        cut.middle = min(max(left_value / 2 + right_value / 2, bounds.floor), bounds.ceiling)
    cut.rank, cut.gain = rank, score
    if problem.criterion == GAIN_RATIO:
        cut.gain *= split_information(left.weight, node.weight)
    return keep_if_best(search, &cut, score)


cdef bint offer_sums(
    Search* search, const Span* span, const double* left, int rank, int n_left
) noexcept nogil:
    """`offer` for a cut known by the statistics of its left side."""
    cdef Sides sides
    cdef double score
    if is_scalar(search.node):
        sides.left = Pair(left[0], left[1])
        score = moment_gain(left[0], left[1], search.node.weight)
    else:
        sides = sides_of(search.problem, search.node, left)
        score = score_of(search.problem, search.node, &sides)
    return score >= search.bar and offer(search, span, score, rank, n_left, sides.left, 0)
