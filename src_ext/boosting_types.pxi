# Sums are integers, so that they are exact: no order of rows, threads or subtractions changes them.

cdef enum:
    BUNDLE_STRIDE = 260  # 256 bins and a cache line, so that bundles fall into different cache sets
    BLOCK = 2048  # rows that stay in the second cache while they are summed
    MOST_GATHERED = 4096  # rows
    TILE_ROWS = MOST_GATHERED + 8  # likewise a cache line more

cdef struct Sums:
    int64_t gradient
    int64_t mass  # the curvature, above `count_bits` bits that count rows

cdef struct Feature:
    int offset  # in a histogram
    int n_bins  # the bin for missing values comes after these
    int has_missing
    int categorical
    int usual  # the bin that a bundle leaves to subtraction

# Features whose bins occur in few combinations share a byte, so that one sum serves them all.
cdef struct Bundle:
    int first  # its features in `members`
    int last
    int size

# For each feature, from its offset on, some of its bins: all that hold rows.
cdef struct Histogram:
    Sums* sums
    uint8_t* bins
    uint16_t* lengths

cdef struct Cut:
    double gain
    Sums left
    int feature  # -1 while there is none
    uint8_t bin  # the last on the left
    uint8_t missing_left
    uint8_t subset[32]

cdef struct Candidate:  # what the search needs of a node
    Sums total
    double value
    Bounds bounds
    Histogram histogram

cdef struct Node:
    Candidate own
    Cut cut
    int64_t priority
    double gain_below
    int* link  # the reference to it in the store
    int start  # the rows of all leaves to the left of it
    int parent
    int depth

cdef struct Span:
    int start
    int stop

cdef struct Rows:
    int* order
    Span* spans  # for each node
    int first  # the team's rows, of which this share has some stripes
    int n

# A thread owns stripes of rows while it sums them, and a range of bundles while it searches them.
cdef struct Share:
    Cut* best  # for each of the pair
    Sums* bins  # by bundle; its own bundles are all 0 between splits
    Sums* gathered_sums  # the entry before the first holds their number
    uint8_t* gathered_codes
    Rows training
    Rows held
    int* spare
    int first_bundle
    int last_bundle

cdef struct Orders:  # the split under way
    Candidate pair[2]  # the child that is summed, and the one that has the parent's histogram
    int nodes[2]
    bint wanted[2]  # whether to search them
    int parent
    int feature
    Rule rule  # sends the first of the pair to the back
    uint8_t subset[32]
    bint by_rows  # whether the shares exchange gathered rows, not bins

cdef struct Table:
    const uint8_t* columns  # (features, column_length): training rows, then held-out ones
    const uint8_t* codes  # (training rows, row_length), by bundle
    const Feature* features
    const Bundle* bundles
    const int* members
    const uint8_t* joint_codes  # for each bin of a bundled feature but the usual one, its codes
    const int* joint_starts  # of each bin in `joint_codes`
    const int8_t* monotonic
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

# See fastml/_kernels/boosting.py.
ctypedef void (*Derive)(
    int64_t kind, double threshold, const double* data, int64_t n_outputs, int64_t length,
    const double* scores, Sums* sums, const double* scales, int64_t count_bits, double* totals,
    int64_t with_value, int64_t start, int64_t stop,
) noexcept nogil

cdef struct Objective:
    Derive derive
    int64_t kind
    double threshold
    const double* data  # (2, length): targets and weights
    double* scores  # (n_outputs, length), as are the sums
    Sums* sums
    double* scales  # (n_outputs, 2)
    double* totals  # for each stripe, training ones first
    Py_ssize_t n_outputs
    Py_ssize_t length
    Py_ssize_t totals_length
    bint with_value

cdef struct Growth:
    Table table
    Objective objective
    Share* shares
    uint8_t* allowed  # the features that each of the pair may use; NULL allows all
    Orders* orders
    Team team
    # The tree under way.
    Limits limits
    int output
    const Sums* row_sums
    double gradient_scale
    double curvature_scale
    # The last tree, while its values have yet to reach the scores.
    double* leaf_values
    int* leaves
    int n_leaves
    int last_output
    # The rest is the leader's alone.
    char own_cache_lines[128]
    Node* nodes
    Store store  # node i is split i + 1, or leaf -i
    int n_described
    double value_unit
    int n_nodes
    int max_nodes
    int max_depth
    int most_by_rows
    bint best_first
    int* heap
    int n_open
    Histogram* free_histograms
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
