# Sums are integers, so that they are exact: no order of rows, threads or subtractions changes them.

cdef enum:
    MISSING = 255  # in a column of bins
    BUNDLE_STRIDE = 260  # 256 bins and a cache line, so that bundles fall into different cache sets
    BLOCK = 2048  # rows that stay in the second cache while they are summed
    MOST_GATHERED = 4096  # rows
    TILE_ROWS = MOST_GATHERED + 8  # likewise a cache line more

cdef struct Sums:
    int64_t gradient
    int64_t mass  # the curvature, above `count_bits` bits that count rows

cdef struct Feature:
    int offset  # in a node's histogram
    int n_bins  # a bin for missing values comes after these
    int has_missing
    int categorical
    int monotonic

# Features with few bins share a byte, as the digits of one number, so that one sum serves them all.
cdef struct Bundle:
    int first  # its features in `members`, from the lowest digit up
    int last
    int size

cdef struct Cut:
    double gain
    Sums left
    int feature  # -1 while there is none
    int bin  # the last on the left
    bint missing_left
    uint8_t subset[32]

cdef struct Node:
    Sums total
    double value
    double floor
    double ceiling
    double priority
    Sums* histogram
    int parent
    int left  # 0 at a leaf; the right child is the next node
    int depth
    Cut cut

cdef struct Span:
    int start
    int stop

# Three lists of `capacity` rows: for the root, for nodes of odd depth, and for the others.
cdef struct Rows:
    int* order
    int capacity
    Span* spans  # for each node

# A thread owns stripes of rows while it sums them, and a range of bundles while it searches them.
cdef struct Share:
    Rows training
    Rows held
    Sums* bins  # by bundle
    Sums* gathered_sums
    uint8_t* gathered_codes
    int first_bundle
    int last_bundle
    char own_cache_lines[64]
    int n_gathered
    Cut best[2]
    char after[128]

cdef struct Table:
    const uint8_t* columns  # (features, column_length): training rows, then held-out ones
    const uint8_t* codes  # (training rows, row_length), by bundle
    const Feature* features
    const Bundle* bundles
    const int* members
    const double* edges  # (features, 256)
    const uint8_t* seen  # (features, 256): whether a training row has the category
    Py_ssize_t column_length
    Py_ssize_t row_length
    int n_features
    int n_bundles
    int n_rows
    int first_held
    int n_held

# Values, gains and these limits are all in the units of the integer sums.
cdef struct Limits:
    double l2
    int64_t min_curvature
    int64_t min_rows
    int64_t count_mask
    int count_bits

# See `derive` in fastml/_kernels/boosting.py.
ctypedef void (*Derive)(
    int64_t kind, double threshold, const double* data, int64_t n_outputs, int64_t length, double* state,
    double* totals, int64_t with_value, int64_t start, int64_t stop,
) noexcept nogil

cdef struct Objective:
    Derive derive
    int64_t kind
    double threshold
    const double* data  # (2, length): targets and weights
    double* state  # (3, n_outputs, length): scores, gradients and curvatures
    double* totals  # for each stripe, training ones first
    Py_ssize_t n_outputs
    Py_ssize_t length
    Py_ssize_t totals_length
    bint with_value

cdef struct Growth:
    Table table
    Objective objective
    Share* shares
    Node* nodes
    Sums* row_sums
    uint8_t* allowed  # the features that each of the pair may use; NULL allows all
    # The tree under way.
    Limits limits
    int output
    double gradient_scale
    double curvature_scale
    const double* leaf_values
    int* leaves
    int n_leaves
    Team team
    # The split under way: its node, the child that is summed, the other, and which to search.
    int parent
    int pair[2]
    bint wanted[2]
    bint by_rows  # whether the shares exchange gathered rows, not bins
    int8_t goes_right[256]  # all bits set, or none
    # The rest is the leader's alone.
    char own_cache_lines[64]
    int n_nodes
    int max_nodes
    int max_depth
    int most_by_rows
    bint best_first
    int* heap
    int n_open
    Sums** free_histograms
    int n_free
    const uint8_t* groups  # (n_groups, features)
    int n_groups
    int max_interacting
    double feature_share
    uint64_t seed


cdef inline Sums plus(Sums a, Sums b) noexcept nogil:
    a.gradient += b.gradient
    a.mass += b.mass
    return a


cdef inline Sums minus(Sums a, Sums b) noexcept nogil:
    a.gradient -= b.gradient
    a.mass -= b.mass
    return a


cdef inline int64_t count_of(const Limits* limits, Sums sums) noexcept nogil:
    return sums.mass & limits.count_mask


cdef inline int64_t curvature_of(const Limits* limits, Sums sums) noexcept nogil:
    return sums.mass >> limits.count_bits
