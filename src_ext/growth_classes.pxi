# What Python drives: a `Growth` for each tree being grown, and a `Searcher` for each thread on it.


@cython.final
cdef class Leaf:
    """A leaf that may yet split."""

    cdef Task task

    @property
    def size(self):
        return self.task.stop - self.task.start


cdef Leaf leaf_of(const Task* task):
    cdef Leaf leaf = Leaf.__new__(Leaf)
    leaf.task = task[0]
    return leaf


@cython.final
cdef class Growth:
    """The samples and splits of one tree at a time."""

    cdef Problem problem
    cdef Columns columns
    cdef Memory memory
    cdef object arrays, outdone
    cdef int root, n_samples

    def __init__(
        self, Columns columns, y, int n_classes, int criterion, monotonic, bint random,
        bint multiway
    ):
        cdef Problem* problem = &self.problem
        cdef Memory memory = Memory()
        cdef Py_ssize_t n = columns.n_rows, i
        self.columns, self.memory, self.arrays = columns, memory, (y, monotonic)
        problem.columns, problem.n_features = columns.columns, columns.n_features
        problem.criterion = <Criterion>criterion
        problem.n_outputs, problem.n_classes = y.shape[1], n_classes
        problem.labels, problem.targets = <const int*>address(y), <const double*>address(y)
        problem.monotonic = <const int8_t*>address(monotonic)
        problem.random, problem.multiway = random, multiway
        problem.samples = <Sample*>memory.take(n + 1, sizeof(Sample))
        problem.spare = <Sample*>memory.take(n, sizeof(Sample))
        problem.cells = <int*>memory.take(n, sizeof(int))
        problem.spare_cells = <int*>memory.take(n, sizeof(int))
        problem.pairs = <Pair*>memory.take(n, sizeof(Pair))
        problem.splits = <Split*>memory.take(n, sizeof(Split))
        problem.identity = <int*>memory.take(n, sizeof(int))
        for i in range(n):
            problem.identity[i] = i
        if not (random or multiway):
            for i in range(columns.n_features):
                problem.row_bytes += columns.columns[i].rank_bytes
        if columns.has_lists:
            problem.position = <int*>memory.take(n, sizeof(int))
        if criterion == ABSOLUTE:
            problem.places = <int*>memory.take(n * problem.n_outputs, sizeof(int))
            problem.sorted_targets = <Pair*>memory.take(n * problem.n_outputs, sizeof(Pair))

    def plant(self, weights, bint repeats):
        """Take the rows of positive weight, and return their number and their weight. With
        `repeats`, weights are counts that sum to at most the number of rows."""
        cdef Problem* problem = &self.problem
        cdef const double* weight = <const double*>address(weights)
        cdef Sample* samples = problem.samples
        cdef int row, label = 0, n = 0, _
        cdef double total = 0
        problem.planted, problem.repeats, self.root = problem.planted + 1, repeats, 0
        with nogil:
            for row in range(self.columns.n_rows):
                if classifies(problem):
                    label = problem.labels[<Py_ssize_t>row * problem.n_outputs]
                total += weight[row]
                if repeats:
                    for _ in range(<int>weight[row]):
                        samples[n] = Sample(row, label, label, 1)
                        n += 1
                else:
                    samples[n] = Sample(row, label, label, weight[row])
                    n += weight[row] > 0
            for row in range(n):
                problem.cells[row] = samples[row].row
            if problem.position:
                memset(problem.position, 0xFF, self.columns.n_rows * sizeof(int))
                for row in range(n):
                    problem.position[samples[row].row] = row
        self.n_samples = n
        return n, total

    def start(
        self, uint64_t seed, int max_features, int max_depth, int min_split, int min_leaf,
        double min_weight, double min_gain, outdone,
    ):
        """Set the limits, and return the root."""
        cdef Problem* problem = &self.problem
        problem.max_features, problem.max_depth = max_features, max_depth
        problem.min_split, problem.min_leaf = min_split, min_leaf
        problem.min_weight, problem.min_gain = min_weight, min_gain
        self.outdone, problem.outdone = outdone, <const uint8_t*>address(outdone)
        problem.constrained = min_leaf > 1 or min_weight > 0 or problem.monotonic != NULL
        cdef Task task = Task(
            0, self.n_samples, 0, problem.n_classes, 0, &self.root, random_bits(&seed),
            Bounds(-INFINITY, INFINITY),
        )
        return leaf_of(&task)

    def mistakes(self, leaf_samples, leaf_labels):
        """Which rows differ from their leaf's label. Leaves in preorder own consecutive samples."""
        result = np.zeros(self.columns.n_rows, bool)
        cdef uint8_t* wrong = <uint8_t*>address(result)
        cdef const int* sizes = <const int*>address(leaf_samples)
        cdef const int* labels = <const int*>address(leaf_labels)
        cdef const Sample* samples = self.problem.samples
        cdef Py_ssize_t n_leaves = len(leaf_samples), leaf, i
        with nogil:
            for leaf in range(n_leaves):
                for i in range(sizes[leaf]):
                    wrong[samples[i].row] = samples[i].label != labels[leaf]
                samples += sizes[leaf]
        return result


@cython.final
cdef class Searcher:
    """One thread's scratch space, and the steps of growth."""

    cdef Search search
    cdef Node node
    cdef Growth growth
    cdef Memory memory

    def __init__(self, Growth growth):
        cdef Search* search = &self.search
        cdef Problem* problem = &growth.problem
        cdef Memory memory = Memory()
        cdef Py_ssize_t n = max(growth.columns.n_rows, problem.n_classes) + 4, i
        cdef Py_ssize_t n_values = <Py_ssize_t>problem.n_outputs * problem.n_classes
        cdef Py_ssize_t width = n_values if classifies(problem) else 2 + 2 * problem.n_outputs
        cdef Py_ssize_t categories = growth.columns.most_categories
        cdef Span* span
        self.growth, self.memory, search.problem = growth, memory, problem
        search.most_bins = min(max(16384 // width, EXHAUSTIVE), MOST_BINS)
        for i in range(WAITING + DEEPEST):
            span = &search.waiting[i] if i < WAITING else &search.nested[i - WAITING]
            span.histogram = <double*>memory.take(
                (search.most_bins + 2) * width + LANES_ROOM, sizeof(double)
            )
            span.sums = <Pair*>memory.take(MOST_BINS + 1, sizeof(Pair))
            span.counts = <int*>memory.take(MOST_BINS + 1, sizeof(int))
            span.reaches = <double*>memory.take(MOST_BINS, sizeof(double))
            if i < WAITING:
                span.keys = <int*>memory.take(n, sizeof(int))
        search.own_keys = <int*>memory.take(n, sizeof(int))
        search.spare_keys = <int*>memory.take(n, sizeof(int))
        search.spare_index = <int*>memory.take(n, sizeof(int))
        search.opened_index = <int*>memory.take(n, sizeof(int))
        search.listed_index = <int*>memory.take(n, sizeof(int))
        search.cut_ranks = <int*>memory.take(SORTED_ROWS, sizeof(int))
        search.gains = <double*>memory.take(max(n, MOST_BINS), sizeof(double))
        search.values = <double*>memory.take(QUEUED * n, sizeof(double))
        search.stack = <Task*>memory.take(n, sizeof(Task))
        self.node.total = <double*>memory.take(width + 1, sizeof(double))
        self.node.mean = <double*>memory.take(problem.n_outputs, sizeof(double))
        self.node.mean[0] = 0
        search.features = <int*>memory.take(problem.n_features, sizeof(int))
        search.swaps = <int*>memory.take(problem.n_features, sizeof(int))
        search.constants = <Constant*>memory.take(problem.n_features, sizeof(Constant))
        for i in range(STAGES + 1):
            search.ranks[i] = <const void**>memory.take(problem.n_features, sizeof(void*))
            search.stages[i] = <char*>memory.take(min(STAGE_BYTES[i], problem.row_bytes * n), 1)
        for i in range(problem.n_features):
            search.ranks[0][i] = problem.columns[i].ranks
            search.features[i], search.constants[i] = i, Constant(0, 0, 0)
        if problem.criterion == ABSOLUTE:
            search.fenwick = <Pair*>memory.take(n, sizeof(Pair))
            search.side_values = <Pair*>memory.take(n, sizeof(Pair))
        if categories:
            search.grouped = <Sample*>memory.take(n, sizeof(Sample))
            search.groups = <Group*>memory.take(categories, sizeof(Group))
            search.group_values = <double*>memory.take(categories * n_values, sizeof(double))
            search.group_order = <Pair*>memory.take(categories, sizeof(Pair))
            search.subset = <uint8_t*>memory.zeros(categories // 8 + 1, 1)
            search.group_of = <int*>memory.take(categories, sizeof(int))
            memset(search.group_of, 0xFF, categories * sizeof(int))

    def prepare(self, Leaf leaf):
        """Whether the leaf is worth a search."""
        cdef bint ready
        with nogil:
            ready = prepare(&self.search, &self.node, &leaf.task)
        return ready

    def search_part(self, Searcher prepared, int part, int n_parts):
        """Search a share of the features of another's node. Returns whether any varied, and a
        key by which the best of all parts is the greatest."""
        with nogil:
            search_node(&self.search, &prepared.node, part, n_parts)
        return self.search.varied, (self.search.best.level, -self.search.best.draw)

    def split(self):
        """Carry out the best cut, but leave it to `attach`. Returns its index, gain and leaves."""
        cdef int index
        with nogil:
            index = apply_best(&self.search)
        leaves = [leaf_of(self.search.stack + i) for i in range(self.search.n_tasks)]
        self.search.n_tasks = 0
        return index, self.search.best.gain * loss_scale(self.search.node), leaves

    def attach(self, Leaf leaf, int index):
        leaf.task.link[0] = index

    def push(self, Leaf leaf):
        self.search.stack[self.search.n_tasks] = leaf.task
        self.search.n_tasks += 1

    def grow(self, int64_t budget):
        """Grow the pushed leaves for a while, and return whether there is more to do."""
        with nogil:
            grow_depth_first(&self.search, &self.node, budget)
        return self.search.n_tasks > 0

    def export(self, int subset_bytes):
        """The arrays of the finished tree, by their names in `Tree`."""
        cdef const Problem* problem = self.search.problem
        cdef Store store = Store(
            problem.splits, self.growth.root, self.growth.n_samples, problem.monotonic,
            &self.search, describe, write_subset,
        )
        cdef int* listed = self.search.spare_index
        cdef int n_splits
        with nogil:
            n_splits = list_splits(&store, listed)
            find_thresholds(problem, listed, n_splits)
        # The stack of tasks is free by now, and its records are the larger.
        return export_tree(
            &store, listed, n_splits, <Visit*>self.search.stack,
            problem.n_outputs * problem.n_classes, subset_bytes,
            problem.monotonic != NULL or problem.criterion == ABSOLUTE,
        )
