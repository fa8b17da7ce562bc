# The face of the module: memory, and trees in the arrays of `Tree`.

cdef enum:
    CELLS_IN_A_CALL = 100000000


cdef inline double scale_for(double total, int bits) noexcept nogil:
    """The power of two that brings a sum of magnitudes just below 2**bits."""
    cdef int exponent
    frexp(total, &exponent)
    return ldexp(1, min(bits - exponent, 1000))


@cython.final
@cython.auto_pickle(False)
cdef class Grower:
    """Grows trees on a `BinnedTable` by a `Plan`. One thread leads, and others may `assist`."""

    cdef Growth growth
    cdef list arrays
    cdef double l2, min_curvature
    cdef Py_ssize_t n_bins, subset_bytes

    cdef void* keep(self, array) except? NULL:
        self.arrays.append(array)
        return address(array)

    cdef void* allocate(self, Py_ssize_t n_bytes) except NULL:
        """Zeros on cache lines of their own."""
        return <void*>(<size_t>self.keep(np.zeros(n_bytes + 128, np.uint8)) + 63 & ~<size_t>63)

    def __init__(self, table, plan, double min_curvature, int max_leaves, int n_histograms, int n_shares):
        cdef Growth* growth = &self.growth
        self.arrays = []
        self.l2, self.min_curvature = plan.l2, min_curvature
        self.n_bins, self.subset_bytes = table.n_bins, table.subset_bytes
        growth.table = Table(
            <uint8_t*>self.keep(table.columns), <uint8_t*>self.keep(table.codes),
            <Feature*>self.keep(table.features), <Bundle*>self.keep(table.bundles),
            <int*>self.keep(table.members), <double*>self.keep(table.edges),
            <uint8_t*>self.keep(table.seen), table.columns.shape[1], table.codes.shape[1],
            len(table.columns), len(table.bundles), table.n_rows, table.first_held, table.n_held,
        )
        growth.limits.count_bits = table.n_rows.bit_length()
        growth.limits.count_mask = (<int64_t>1 << growth.limits.count_bits) - 1
        growth.limits.min_rows = min(plan.min_rows, table.n_rows)
        growth.max_nodes, growth.max_depth = 2 * max_leaves - 1, min(plan.max_depth or max_leaves, max_leaves)
        growth.best_first = plan.max_leaves is not None
        growth.row_sums = <Sums*>self.allocate(table.n_rows * sizeof(Sums))
        growth.nodes = <Node*>self.allocate(growth.max_nodes * sizeof(Node))
        growth.heap = <int*>self.allocate(max_leaves * sizeof(int))
        growth.leaves = <int*>self.allocate(max_leaves * sizeof(int))
        growth.free_histograms = <Sums**>self.allocate(n_histograms * sizeof(Sums*))
        cdef Sums* histograms = <Sums*>self.allocate(n_histograms * self.n_bins * sizeof(Sums))
        for i in range(n_histograms):
            free_histogram(growth, histograms + <Py_ssize_t>(n_histograms - 1 - i) * self.n_bins)
        growth.groups, growth.n_groups = <uint8_t*>self.keep(plan.groups), len(plan.groups)
        growth.max_interacting, growth.feature_share = plan.max_interacting, plan.feature_share
        if growth.n_groups or plan.max_interacting < len(table.columns) or plan.feature_share < 1:
            growth.allowed = <uint8_t*>self.allocate(2 * len(table.columns))
        self.form_team(table, n_shares)

    cdef form_team(self, table, int n_shares):
        cdef Growth* growth = &self.growth
        cdef Share* share
        growth.team.size, growth.team.context = n_shares, growth
        growth.team.seats = <Seat*>self.allocate(n_shares * sizeof(Seat))
        growth.shares = <Share*>self.allocate(n_shares * sizeof(Share))
        ends = np.cumsum(table.bundles[:, 2] + 8)
        middles = ends - np.diff(ends, prepend=0) / 2
        bounds = np.searchsorted(middles, np.linspace(0, ends[len(ends) - 1], n_shares + 1))
        for s in range(n_shares):
            share = growth.shares + <int>s
            share.first_bundle, share.last_bundle = bounds[s], bounds[s + 1]
            self.deal(&share.training, 0, table.n_rows, s)
            self.deal(&share.held, table.first_held, table.n_held, s)
            share.bins = <Sums*>self.allocate(len(ends) * BUNDLE_STRIDE * sizeof(Sums))
            share.gathered_sums = <Sums*>self.allocate(min(table.n_rows, MOST_GATHERED) * sizeof(Sums))
            share.gathered_codes = <uint8_t*>self.allocate(TILE_ROWS * table.codes.shape[1])
        if n_shares > 1:
            row_bytes = sizeof(Sums) + table.codes.shape[1] // 2
            growth.most_by_rows = min(MOST_GATHERED, table.bundles[:, 2].sum() * sizeof(Sums) // row_bytes)

    cdef deal(self, Rows* rows, int first, int n, int share):
        cdef int n_shares = self.growth.team.size, stripe = stripe_length(n)
        cdef int start = share * stripe, count = 0, row
        rows.capacity = n // n_shares + stripe + FAR_AHEAD
        rows.order = <int*>self.allocate(3 * sizeof(int) * rows.capacity)
        rows.spans = <Span*>self.allocate(self.growth.max_nodes * sizeof(Span))
        while start < n:
            for row in range(start, min(start + stripe, n)):
                rows.order[count] = first + row
                count += 1
            start += stripe * n_shares
        rows.spans[0] = Span(0, count)

    def assist(self, int share):
        """Work on a share above 0 until dismissed, or, with the result True, until a lull."""
        cdef bint again
        with nogil:
            again = assist(&self.growth.team, share)
        return again

    def dismiss(self):
        atomic_store(&self.growth.team.dismissed, True, RELEASE)

    def set_objective(self, size_t derive, loss, data, state):
        """See `Objective`. `derive` is the address of the loss's kernel."""
        cdef const Table* table = &self.growth.table
        cdef Py_ssize_t n_outputs = state.shape[1], totals_length = 8 * (n_outputs // 4 + 1)
        cdef Py_ssize_t n_stripes = stripes_in(table.n_rows) + stripes_in(table.n_held)
        self.growth.objective = Objective(
            <Derive>derive, loss.kind, loss.threshold, <double*>self.keep(data), <double*>self.keep(state),
            <double*>self.allocate(n_stripes * totals_length * sizeof(double)), n_outputs, state.shape[2],
            totals_length, False,
        )

    cdef list totals(self, int first, int n_stripes):
        cdef const Objective* objective = &self.growth.objective
        cdef Py_ssize_t k, stripe
        cdef double total
        sums = []
        for k in range(1 + 2 * objective.n_outputs):
            total = 0
            for stripe in range(first, first + n_stripes):
                total += objective.totals[stripe * objective.totals_length + k]
            sums.append(total)
        return sums

    def derive(self, bint with_value):
        """Find all gradients and curvatures. Return the kernel's totals for the training rows, and
        `with_value` for the held-out ones."""
        cdef const Table* table = &self.growth.table
        cdef int n_training = stripes_in(table.n_rows)
        self.growth.objective.with_value = with_value
        with nogil:
            lead(&self.growth.team, derive_share)
        return self.totals(0, n_training), self.totals(n_training, stripes_in(table.n_held))

    def plant(self, int output, double gradient_mass, double curvature_mass, uint64_t seed):
        """Start a tree for one score, whose totals from `derive` must be finite."""
        cdef Growth* growth = &self.growth
        growth.output = output
        growth.gradient_scale = scale_for(gradient_mass, 62)
        growth.curvature_scale = scale_for(curvature_mass, 62 - growth.limits.count_bits)
        growth.limits.l2 = min(self.l2 * growth.curvature_scale, 1e100)
        growth.limits.min_curvature = <int64_t>min(max(ceil(self.min_curvature * growth.curvature_scale), 1.0), 4e18)
        growth.seed = seed
        with nogil:
            plant(growth)

    def grow(self):
        """Split for a while, and return whether there is more to do."""
        cdef Growth* growth = &self.growth
        cdef int64_t cells = 0
        with nogil:
            while growth.n_open and growth.n_nodes < growth.max_nodes and cells < CELLS_IN_A_CALL:
                cells += split_best(growth) * growth.table.n_bundles + 8 * self.n_bins
        return growth.n_open > 0 and growth.n_nodes < growth.max_nodes

    def export(self, double shrinkage):
        """The arguments of `Tree` from `children_right` on. A node's weight is its number of rows,
        and its impurity the gain of all splits below it, for each row."""
        cdef const Growth* growth = &self.growth
        cdef int n = growth.n_nodes, n_splits = 0, n_subsets = 0, i, at
        for i in range(n):
            n_subsets += growth.nodes[i].left and growth.table.features[growth.nodes[i].cut.feature].categorical
        arrays = (
            np.empty(n, np.int32), np.empty(n, np.int32), np.zeros(n, np.uint8), np.zeros(n),
            np.empty(n // 2), None, np.empty(n // 2 + 1, np.int32), np.empty(n // 2 + 1),
            np.empty((n // 2 + 1, 1)), np.empty((n_subsets, self.subset_bytes), np.uint8),
        )
        cdef int* right = <int*>address(arrays[0])
        cdef int* features = <int*>address(arrays[1])
        cdef uint8_t* flags = <uint8_t*>address(arrays[2])
        cdef double* impurity = <double*>address(arrays[3])
        cdef double* thresholds = <double*>address(arrays[4])
        cdef int* samples = <int*>address(arrays[6])
        cdef double* weights = <double*>address(arrays[7])
        cdef double* values = <double*>address(arrays[8])
        cdef uint8_t* subsets = <uint8_t*>address(arrays[9])
        scratch = np.zeros(3 * n, np.int32)
        cdef int* size = <int*>address(scratch)
        cdef int* place = size + n
        cdef int* order = place + n
        cdef double unit = growth.curvature_scale / growth.gradient_scale, gain
        cdef const Node* node
        for i in range(n - 1, -1, -1):
            at = growth.nodes[i].left
            size[i] = 1 + size[at] + size[at + 1] if at else 1
        for i in range(n):
            at, order[place[i]] = growth.nodes[i].left, i
            if at:
                place[at], place[at + 1] = place[i] + 1, place[i] + 1 + size[at]
        for at in range(n):
            node, i = growth.nodes + order[at], at - n_splits
            if not node.left:
                right[at], features[at], growth.leaves[i] = -1, -2, order[at]
                samples[i] = count_of(&growth.limits, node.total)
                weights[i], values[i] = samples[i], shrinkage * (unit * node.value)
                continue
            right[at], features[at] = place[node.left + 1], node.cut.feature
            flags[at] = MISSING_LEFT if node.cut.missing_left else 0
            if growth.table.features[node.cut.feature].categorical:
                flags[at], thresholds[n_splits] = flags[at] | CATEGORICAL, NAN
                memcpy(subsets, node.cut.subset, self.subset_bytes)
                subsets += self.subset_bytes
            else:
                thresholds[n_splits] = growth.table.edges[256 * <Py_ssize_t>node.cut.feature + node.cut.bin]
            n_splits += 1
        for at in range(n - 1, -1, -1):
            node = growth.nodes + order[at]
            if node.left:
                # The root's value is 0, but no feature earns the step that all rows share.
                gain = node.cut.gain + (0 if at else newton_value(&growth.limits, node, node.total) * node.total.gradient)
                impurity[at] = max(gain, 0.0) * unit / growth.gradient_scale + impurity[at + 1] + impurity[right[at]]
        for at in range(n):
            impurity[at] /= count_of(&growth.limits, growth.nodes[order[at]].total)
        self.growth.n_leaves = n - n_splits
        return arrays

    def rows_by_leaf(self):
        """The training rows of the exported tree, one leaf after another."""
        cdef const Growth* growth = &self.growth
        result = np.empty(growth.table.n_rows, np.int32)
        cdef int* out = <int*>address(result)
        cdef Span span
        cdef int leaf, s
        for leaf in range(growth.n_leaves):
            for s in range(growth.team.size):
                span = growth.shares[s].training.spans[growth.leaves[leaf]]
                memcpy(out, growth.shares[s].training.order + span.start, (span.stop - span.start) * sizeof(int))
                out += span.stop - span.start
        return result

    def add_outputs(self, leaf_values):
        """Add a float64 for each leaf of the exported tree to its rows' scores, held-out ones too."""
        self.growth.leaf_values = <double*>address(leaf_values)
        with nogil:
            lead(&self.growth.team, update_share)
