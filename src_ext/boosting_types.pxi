# Sums are integers, so that they are exact: no order of rows, threads or subtractions changes them.

cdef enum:
    MISSING = 255  # in a column of bins
    BUNDLE_STRIDE = 260  # 256 bins and a cache line, so that bundles fall into different cache sets
    TILE = 8  # bundles whose bins fit the first cache
    BLOCK = 2048  # rows whose bins fit the second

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

cdef struct Rows:
    int* order
    Span* spans  # for each node

# A thread owns stripes of rows while it sums them, and a range of bundles while it searches them.
cdef struct Share:
    Rows training
    Rows held
    int* spare
    Sums* bins  # by bundle
    Sums* staged_sums
    uint8_t* staged_codes
    int first_bundle
    int last_bundle
    Cut best[2]
    char own_cache_lines[128]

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

cdef struct Growth:
    Table table
    Limits limits
    Team team
    Share* shares
    Sums* row_sums
    const double* gradients
    const double* curvatures
    double gradient_scale
    double curvature_scale
    double* scores
    const double* outputs  # for each of `leaves`
    int* leaves
    int n_leaves
    Node* nodes
    int n_nodes
    int max_nodes
    int max_depth
    bint best_first
    int* heap
    int n_open
    Sums** free_histograms
    int n_free
    # The split under way: its node, the child that is summed, the other, and which to search.
    int parent
    int pair[2]
    bint wanted[2]
    uint8_t goes_left[256]
    # Which features each of the pair may use; NULL allows all.
    uint8_t* allowed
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
