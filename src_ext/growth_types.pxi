# The records of tree growth. A "loss" is an impurity times the weight of its rows, and a "gain" is
# the loss that a split removes.

cdef enum:
    SORTED_ROWS = 32  # up to this many rows are sorted; more are binned
    MOST_BINS = 1024
    LANES_ROOM = 2048  # numbers in all the copies of a small histogram
    WAITING = 6  # features whose bins may wait to be opened
    DEEPEST = 18  # each opening takes at least two bits off 31-bit keys
    STAGES = 2
    QUEUED = 4  # features whose random thresholds are tried together
    EXHAUSTIVE = 8  # up to this many categories, every subset can be tried

cdef int64_t[STAGES + 1] STAGE_BYTES = [0, 4_000_000, 300_000]

cdef enum Criterion:  # in the order of CRITERIA in fastml._engines.tree_growth
    GINI, ENTROPY, GAIN_RATIO, SQUARED, POISSON, ABSOLUTE

cdef enum Kind:  # the statistics that are added up in one node
    TWO_CLASSES  # weight and moment: on two classes, Gini is twice the squared error
    ONE_TARGET  # weight and moment
    CLASSES  # the weight of each class present
    OUTPUTS  # see `add_outputs`
    MEDIANS  # none

cdef enum Missing:
    UNSEEN, GOES_RIGHT, GOES_LEFT

cdef struct Column:
    const void* ranks  # of every row, or NULL
    int rank_bytes
    int levels
    int missing  # the rank of NaN, or -1
    bint categorical
    # Where most rows have the `usual` rank, a list of the others; else n_listed is -1.
    int n_listed
    int usual
    const int* listed_rows
    const int* listed_ranks
    const char* values  # of every row or, for sparse input, of the listed ones
    Py_ssize_t stride
    bint single
    bint sparse

cdef struct Problem:  # what the threads that grow one tree share
    const Column* columns
    int n_features
    Criterion criterion
    int n_outputs
    int n_classes  # the most in any output; 1 in regression
    const int* labels
    const double* targets
    const int8_t* monotonic
    const uint8_t* outdone  # for each feature, whether its search can be skipped; or NULL
    int64_t row_bytes  # of all ranks, or 0 if they are never staged
    int max_features
    int max_depth
    int min_split
    int min_leaf
    double min_weight
    double min_gain
    bint constrained  # whether the cut of highest gain may be refused
    bint random
    bint multiway
    bint repeats  # whether a row may be several samples
    int planted  # counts trees, to date what searches remember
    # A node owns one range of these. Samples stay in row order within it.
    Sample* samples
    Sample* spare
    int* cells  # where each sample's ranks are, in the columns or in a stage
    int* spare_cells
    Pair* pairs
    int* places  # for each output, a target's place in `sorted_targets`
    Pair* sorted_targets
    Split* splits  # indexed by the first sample of the right side, so threads never collide
    int* position  # of each row in `samples`; NULL unless some column has a list
    int* identity

cdef struct Task:  # a leaf that may yet split
    int start
    int stop
    int depth
    int n_present  # classes in the parent
    int stage  # 0 while its ranks are read from the columns; see `restage`
    int* link  # the parent's reference to it
    uint64_t seed
    Bounds bounds

cdef struct Node:  # a task made ready for the search
    Task task
    Sample* samples
    Pair* pairs
    int* cells
    int n
    Kind kind
    int width  # of its statistics
    double* total
    double* mean  # of each output; for two classes, the share of the second
    double weight
    double loss
    double extreme[2]  # the lowest and the highest target, less the mean
    double unit  # gains are compared as whole numbers of this
    int64_t perfect  # the level of a split that leaves no loss

cdef struct Cut:
    # Cuts are ordered by these four, so the best one does not depend on the order of the search.
    int64_t level
    int draw  # the feature's place in the node's random order
    int variant
    int rank  # keys up to this go left
    int feature
    Missing missing
    double gain
    double threshold
    double middle

cdef struct Span:  # samples that are neighbours in one feature's order
    Cut cut  # what all its cuts have in common
    int* keys
    int* index  # into the node's samples
    int n
    int low
    int high
    int shift  # a key's bin is (key - low) >> shift
    int bins
    int n_before  # samples of the node that lie to the left of the span
    double* histogram  # their statistics, then those of each bin
    Pair* sums  # of all that lies left of each bin
    int* counts  # likewise; only kept under min_samples_leaf
    double* reaches  # no cut inside a bin gains more than this
    double reach  # the highest of them

cdef struct Constant:  # the last range of samples in which a feature did not vary
    int planted
    int start
    int stop

cdef struct Group:  # the samples of one category in a node
    int rank
    int start
    int n
    double weight
    double loss

cdef struct Search:  # one thread's state
    Problem* problem
    Node* node
    Cut best
    double bar  # a lower gain cannot be the best
    bint varied  # whether any feature drawn so far varies in the node
    Span waiting[WAITING]
    Span nested[DEEPEST]
    Cut queued[QUEUED]
    int n_queued
    int most_bins
    double* gains
    int* cut_ranks
    Pair* side_values  # (left, right) for each cut, where sums do not give them
    int* features
    int* swaps
    int touched  # keeps the compiler from dropping reads that only warm the cache
    Constant* constants
    int* own_keys  # for the first nested span
    int* spare_keys
    int* spare_index
    int* opened_index
    int* listed_index
    double* values
    Pair* fenwick
    Sample* grouped
    Group* groups
    int* group_of  # by rank; -1 between uses
    double* group_values
    Pair* group_order
    uint8_t* subset  # the ranks that the best categorical cut sends left
    const void** ranks[STAGES + 1]  # of each feature, in the columns and in each stage
    char* stages[STAGES + 1]
    Task* stack
    int n_tasks
